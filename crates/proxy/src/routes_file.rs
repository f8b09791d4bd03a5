//! Reads `routes.toml`, and names the line of each mistake.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

use hyper::Uri;
use hyper::header::HeaderValue;
use pointsman_gateway::{Config, OfferedArm};
use pointsman_protocol::MAX_ARMS_PER_KEY;
use pointsman_protocol::fields::{NAME_RULE, is_name};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use crate::Timeouts;
use crate::api_key::ApiKey;
use crate::arm::ArmSettings;
use crate::price::Price;

const CHAT_PATH: &str = "/chat/completions";
const ARM_HINT: &str = "start each arm with a line such as [[routes.chat]]";

/// Why a routes file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum RoutesError {
    /// The file is missing, is not readable or is not UTF-8.
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        /// The routes file's path, as it was given.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// The file is not valid TOML, or breaks a rule for routes.
    #[error("{}, line {line}: {complaint}", path.display())]
    Mistake {
        /// The routes file's path, as it was given.
        path: PathBuf,
        /// The line of the mistake, counted from 1.
        line: usize,
        /// What is wrong.
        complaint: String,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    routes: BTreeMap<Spanned<String>, ArmEntries>,
}

/// Read by hand only to give a hint to whoever writes `[routes.chat]` with single brackets.
#[derive(Default)]
struct ArmEntries(Vec<Spanned<ArmEntry>>);

impl<'de> Deserialize<'de> for ArmEntries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for ArmEntries {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "arms; {ARM_HINT}")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, arms: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(arms)).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an arm's table")]
struct ArmEntry {
    name: Option<Spanned<String>>,
    url: Spanned<String>,
    model: Spanned<String>,
    base_model: Option<Spanned<String>>,
    api_key_env: Option<Spanned<String>>,
    usd_per_million: Option<Spanned<Price>>,
    weight: Option<Spanned<f64>>,
    timeout_s: Option<Spanned<f64>>,
}

struct Mistake {
    offset: usize,
    complaint: String,
}

type ArmsByRoute = BTreeMap<String, Vec<ArmSettings>>;
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn read(path: &Path, timeouts: Timeouts, variable: Variables) -> Result<ArmsByRoute, RoutesError> {
    let text =
        fs::read_to_string(path).map_err(|cause| RoutesError::Unreadable { path: path.into(), cause })?;
    parse(&text, timeouts, variable).map_err(|Mistake { offset, complaint }| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        RoutesError::Mistake { path: path.into(), line, complaint }
    })
}

fn parse(text: &str, timeouts: Timeouts, variable: Variables) -> Result<ArmsByRoute, Mistake> {
    // The parser's own rendering quotes the line, where someone may have pasted a key.
    let file: File = toml::from_str(text).map_err(|error| Mistake {
        offset: error.span().map_or(0, |span| span.start),
        complaint: error.message().into(),
    })?;
    if file.routes.is_empty() {
        return Err(Mistake { offset: 0, complaint: format!("there is no route; {ARM_HINT}") });
    }
    let mut routes = ArmsByRoute::new();
    for (route, ArmEntries(entries)) in file.routes {
        if !(1..=MAX_ARMS_PER_KEY).contains(&entries.len()) {
            return Err(mistake(&route, format!("a route must have from 1 to {MAX_ARMS_PER_KEY} arms")));
        }
        let arms: &mut Vec<ArmSettings> = routes.entry(name("a route's name", &route)?.into()).or_default();
        for entry in entries.iter().map(Spanned::get_ref) {
            let arm = entry.check(timeouts, variable)?;
            if arms.iter().any(|earlier| earlier.offered.name == arm.offered.name) {
                let complaint =
                    format!("this route already has an arm {:?}; give each its own `name`", arm.offered.name);
                return Err(mistake(entry.name.as_ref().unwrap_or(&entry.model), complaint));
            }
            arms.push(arm);
        }
    }
    Ok(routes)
}

impl ArmEntry {
    fn check(&self, timeouts: Timeouts, variable: Variables) -> Result<ArmSettings, Mistake> {
        let model = name("`model`", &self.model)?;
        let arm = name("`name`", self.name.as_ref().unwrap_or(&self.model))?;
        let base_model = name("`base_model`", self.base_model.as_ref().unwrap_or(&self.model))?;
        let weight = optional(&self.weight, "`weight` must be a number, 0 or more", |&weight| {
            (0.0..=f64::MAX).contains(&weight).then_some(weight)
        })?;
        let price = optional(&self.usd_per_million, "each price must be a number, 0 or more", |&price| {
            price.is_valid().then_some(price)
        })?;
        let timeout =
            optional(&self.timeout_s, "`timeout_s` must be from a millisecond to a year", |&seconds| {
                Duration::try_from_secs_f64(seconds).ok().filter(|span| Config::SPANS.contains(span))
            })?;
        Ok(ArmSettings {
            offered: OfferedArm {
                name: arm.into(),
                model: Some(base_model.into()),
                weight: weight.unwrap_or(1.0),
            },
            name_header: HeaderValue::from_bytes(arm.as_bytes()).expect("a name has no control characters"),
            uri: chat_uri(self.url.get_ref()).map_err(|complaint| mistake(&self.url, complaint))?,
            model_json: serde_json::Value::from(model).to_string().into(),
            api_key: self.api_key_env.as_ref().map(|name| api_key(name, variable)).transpose()?,
            price,
            timeouts: Timeouts { answer: timeout.unwrap_or(timeouts.answer), ..timeouts },
        })
    }
}

fn mistake<T>(place: &Spanned<T>, complaint: impl Into<String>) -> Mistake {
    Mistake { offset: place.span().start, complaint: complaint.into() }
}

fn optional<T, U>(
    field: &Option<Spanned<T>>,
    rule: &str,
    check: impl Fn(&T) -> Option<U>,
) -> Result<Option<U>, Mistake> {
    field.as_ref().map(|field| check(field.get_ref()).ok_or_else(|| mistake(field, rule))).transpose()
}

fn name<'a>(what: &str, text: &'a Spanned<String>) -> Result<&'a str, Mistake> {
    let name = Some(text.get_ref().as_str()).filter(|name| is_name(name));
    name.ok_or_else(|| mistake(text, format!("{what} must be {NAME_RULE}")))
}

/// A query, such as Azure's `api-version`, stays at the end.
fn chat_uri(url: &str) -> Result<Uri, &'static str> {
    let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let base = base.trim_end_matches('/');
    if base.ends_with(CHAT_PATH) {
        return Err("`url` must be the base URL; leave out /chat/completions");
    }
    let is_sound = |uri: &Uri| {
        let host = uri.host().unwrap_or_default();
        // `Uri` reads a port that is out of range as none, and keeps a user's name in the authority.
        let bare = uri.port().map_or(host.into(), |port| format!("{host}:{port}"));
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.authority().is_some_and(|authority| authority.as_str() == bare)
            && uri.path().ends_with(CHAT_PATH)
    };
    let uri = format!("{base}{CHAT_PATH}{query}").parse().ok().filter(is_sound);
    uri.ok_or("`url` must be an http:// or https:// URL with a host, and no user or password")
}

fn api_key(name: &Spanned<String>, variable: Variables) -> Result<ApiKey, Mistake> {
    let text = name.get_ref();
    let value = variable(text).ok_or_else(|| {
        let looks_like_name = text.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
        if looks_like_name {
            mistake(name, format!("the environment variable {text} is not set"))
        } else {
            mistake(
                name,
                "`api_key_env` names no environment variable that is set; give the name, not the key",
            )
        }
    })?;
    ApiKey::new(&value).ok_or_else(|| {
        mistake(name, format!("{text} must be one or more visible ASCII characters, with no spaces"))
    })
}
