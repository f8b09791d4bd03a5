//! The dashboard's files, built into the binary.

use hyper::header;

use crate::Reply;

/// Only these files run, only this learner is called, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub struct File {
    path: &'static str,
    content_type: &'static str,
    text: &'static str,
}

macro_rules! files {
    ($($content_type:literal: $($name:literal)+;)*) => {
        &[
            File {
                path: "/",
                content_type: "text/html; charset=utf-8",
                text: include_str!("../../dashboard/index.html"),
            },
            $($(File {
                path: concat!("/dashboard/", $name),
                content_type: $content_type,
                text: include_str!(concat!("../../dashboard/", $name)),
            },)+)*
        ]
    };
}

const FILES: &[File] = files! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "chart.css" "learning.css" "page.css";
    "text/javascript; charset=utf-8":
        "address.js" "api.js" "app.js" "arms.js" "attention.js" "axes.js" "changes.js" "chart.js"
        "comparison.js" "control-form.js" "controls.js" "decision.js" "dom.js" "family.js" "folds.js"
        "forecast.js" "format.js" "guard.js" "history.js" "key.js" "keys.js" "notices.js" "palette.js"
        "panels.js" "ranges.js" "reading.js" "refusals.js" "series.js" "sign-in.js" "steps.js" "usage.js"
        "watcher.js";
};

pub fn find(path: &str) -> Option<&'static File> {
    FILES.iter().find(|file| file.path == path)
}

impl File {
    pub fn reply(&self) -> Reply {
        Reply::new(self.content_type, self.text)
            .with_header(header::CONTENT_SECURITY_POLICY, POLICY)
            .with_header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
            // After an upgrade, a browser must not mix old files with new.
            .with_header(header::CACHE_CONTROL, "no-cache")
    }
}
