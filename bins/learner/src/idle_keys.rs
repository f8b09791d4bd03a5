//! `learner delete --idle`.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use indicatif::HumanCount;
use pointsman_gateway::Client;
use pointsman_protocol::{DeleteIdle, DeleteIdleDone, KeySummary};

use crate::output::print;
use crate::remote::advise;
use crate::status::printable;

/// Prints each key as its commit is made, so that an interruption leaves a true record.
pub async fn delete(learner: &Client, idle_s: u64, dry_run: bool) -> Result<()> {
    let (mut request, mut keys, mut arms) = (DeleteIdle { idle_s, dry_run, after: None }, 0, 0);
    let verb = if dry_run { "would delete" } else { "deleted" };
    let DeleteIdleDone { before_ms, is_cautious, undated_keys, .. } = loop {
        let done = learner.delete_idle(&request).await.map_err(advise);
        let done =
            done.with_context(|| format!("stopped after {}; it is safe to run again", counted(keys, "key")))?;
        let line = |KeySummary { key, arms, last_seen_ms, .. }: &KeySummary| {
            let last_seen = date(last_seen_ms.unwrap_or_default());
            printable(&format!("{key}: {verb} {}, last used {last_seen}", counted(*arms, "arm")))
        };
        if !done.keys.is_empty() {
            print(Vec::from_iter(done.keys.iter().map(line)).join("\n"))?;
        }
        keys += done.keys.len();
        arms += done.keys.iter().map(|key| key.arms).sum::<usize>();
        let Some(next) = &done.next else { break done };
        request.after = Some(next.into());
    };
    let (keys, arms, since) = (counted(keys, "key"), counted(arms, "arm"), date(before_ms));
    let mut lines = vec![format!("In all, {verb} {keys} and {arms} with no decision since {since}.")];
    if is_cautious {
        lines.push(
            "That is earlier than you asked for: the learner's clock has stepped, or no key has had a decision for \
             an hour, so the clock may be ahead."
                .into(),
        );
    }
    if undated_keys > 0 {
        let undated = counted(undated_keys, "key");
        lines.push(format!(
            "Kept {undated} with no dated decision, and so of unknown age; delete those by name."
        ));
    }
    print(lines.join("\n"))
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count as u64), if count == 1 { "" } else { "s" })
}

pub fn date(at_ms: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(at_ms)).to_string()
}
