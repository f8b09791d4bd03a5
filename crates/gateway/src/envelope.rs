//! What a client needs to rate its answer at any gateway.

use std::time::Duration;

use pointsman_protocol::{Name, Reason, Refusal};
use serde::{Deserialize, Serialize};

use crate::Secrets;
use crate::decision::Subject;

const VERSION: &str = "v3";

#[derive(Serialize, Deserialize)]
struct Envelope {
    #[serde(flatten)]
    subject: Subject,
    arm: Name,
    /// The time to live runs from here, so that a long call does not use it up.
    sealed_at_ms: u64,
}

pub(crate) fn seal(secrets: &Secrets, subject: Subject, arm: Name, now_ms: u64) -> String {
    secrets.sign(VERSION, &Envelope { subject, arm, sealed_at_ms: now_ms })
}

pub(crate) fn open(secrets: &Secrets, text: &str, ttl: Duration, now_ms: u64) -> Result<Subject, Refusal> {
    let Some(Envelope { subject, sealed_at_ms, .. }) = secrets.open(VERSION, text) else {
        let detail =
            "`envelope` is not a v3 envelope signed with one of this gateway's secrets; send it unaltered";
        return Err(Refusal::new(Reason::BadEnvelope, detail));
    };
    check_age(sealed_at_ms, ttl, now_ms).map(|()| subject)
}

pub(crate) fn check_age(since_ms: u64, ttl: Duration, now_ms: u64) -> Result<(), Refusal> {
    if Duration::from_millis(now_ms.saturating_sub(since_ms)) > ttl {
        let detail = format!("an answer can be rated for {ttl:?}, and this one is older; do not retry");
        return Err(Refusal::new(Reason::EnvelopeExpired, detail));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TTL: Duration = Duration::from_secs(900);
    const SEALED_AT_MS: u64 = 7_200_000;

    fn subject() -> Subject {
        Subject {
            decision_id: "d".into(),
            decision_at_ms: 5,
            key: "é/?&".into(),
            composition: "default".into(),
        }
    }

    fn sealed(secrets: &Secrets) -> String {
        seal(secrets, subject(), "small".into(), SEALED_AT_MS)
    }

    fn opened(secrets: &Secrets, text: &str, now_ms: u64) -> Result<Subject, Reason> {
        open(secrets, text, TTL, now_ms).map_err(|refusal| refusal.reason)
    }

    #[test]
    fn it_lives_from_the_seal_and_keeps_the_decision_time() {
        let secrets = Secrets::random();
        let text = sealed(&secrets);
        assert!(text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)));
        assert_eq!(opened(&secrets, &text, SEALED_AT_MS - 1_000), Ok(subject()));
        assert_eq!(opened(&secrets, &text, SEALED_AT_MS + 900_000), Ok(subject()));
        assert_eq!(opened(&secrets, &text, SEALED_AT_MS + 900_001), Err(Reason::EnvelopeExpired));
    }

    #[test]
    fn no_character_can_be_changed_or_cut() {
        let secrets = Secrets::random();
        let text = sealed(&secrets);
        for at in 0..text.len() {
            let (before, after) = (&text[..at], &text[at + 1..]);
            let changed = ["A", "B", ".", "=", ""].map(|other| format!("{before}{other}{after}"));
            for altered in
                changed.iter().map(String::as_str).chain([before]).filter(|altered| *altered != text)
            {
                assert_eq!(opened(&secrets, altered, SEALED_AT_MS), Err(Reason::BadEnvelope), "{altered}");
            }
        }
    }

    #[test]
    fn other_versions_are_refused_though_well_signed() {
        let secrets = Secrets::random();
        let envelope = Envelope { subject: subject(), arm: "small".into(), sealed_at_ms: 0 };
        for version in ["v2", "v4", "v30"] {
            assert_eq!(opened(&secrets, &secrets.sign(version, &envelope), 0), Err(Reason::BadEnvelope));
        }
    }
}
