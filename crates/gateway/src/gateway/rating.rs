//! The calls that rate an answer.

use std::time::Instant;

use pointsman_protocol::fields::{NAME_RULE, is_name};
use pointsman_protocol::{MAX_INTEGER, Reason, Refusal, Signal};

use crate::decision::Subject;
use crate::decision_log::Entry;
use crate::recipe::fraction;
use crate::{About, Feedback, Gateway, Moment, envelope};

impl Gateway {
    /// Rates an answer from 0 to 1, or withdraws its rating with `None`. It never waits, so a decision id must be
    /// one that this gateway remembers; [`feedback`](Self::feedback) takes any, and a rater too.
    ///
    /// The highest `revision` wins. Choose it when the user clicks, from a counter or the time in
    /// milliseconds, and keep it across retries.
    ///
    /// # Errors
    /// `bad_envelope`, `envelope_expired` or `unknown_decision`; `invalid`, if a number is out of range;
    /// `overloaded`, if the queue is full.
    pub fn rate(&self, about: &About, rating: Option<f64>, revision: u64) -> Result<(), Refusal> {
        let (signal, subject) = (signal(rating, revision)?, self.known_subject(about)?);
        self.logged(&subject, self.admit(&subject, signal, None), || Entry::Rating { rating, revision })
    }

    /// As [`rate`](Self::rate), but it asks the learner about a decision id that this gateway does not remember,
    /// and counts one rater for at most 10 decisions of a key in an hour. Revisions and withdrawals always pass.
    ///
    /// ```
    /// # use pointsman_gateway::{About, Client, Config, Feedback, Gateway, Secrets};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let gateway = Gateway::start(Config::new(Client::new("http://127.0.0.1:0", None)?, Secrets::random()))?;
    /// # let decision = gateway.decide("chat", &["small", "large"])?;
    /// let about = About::DecisionId(decision.id().into());
    /// gateway.feedback(&Feedback { about, rating: Some(1.0), revision: 1, rater: Some("user-7".into()) }).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// As [`rate`](Self::rate); `rater_limit`; `store_unavailable`, if it must ask the learner and cannot.
    pub async fn feedback(&self, feedback: &Feedback) -> Result<(), Refusal> {
        let (signal, rater) = (signal(feedback.rating, feedback.revision)?, feedback.rater.as_deref());
        if rater.is_some_and(|rater| !is_name(rater)) {
            return Err(Refusal::invalid("rater", &format!("must be {NAME_RULE}")));
        }
        let subject = match (&feedback.about, self.known_subject(&feedback.about)) {
            (About::DecisionId(id), Err(_)) if is_name(id) => {
                let subject = self.0.lookup.subject(id).await?;
                envelope::check_age(
                    subject.decision_at_ms,
                    self.0.learner_state.ttl(),
                    Moment::now().unix_ms,
                )?;
                subject
            }
            (_, known) => known?,
        };
        let answer = match self.admit(&subject, signal.clone(), rater) {
            // The rating that this one revises may have gone through another gateway, or come before a restart.
            Err(Refusal { reason: Reason::RaterLimit, .. })
                if self.0.lookup.is_rated(&subject.decision_id).await =>
            {
                self.admit(&subject, signal, None)
            }
            admitted => admitted,
        };
        self.logged(&subject, answer, || Entry::Rating {
            rating: feedback.rating,
            revision: feedback.revision,
        })
    }

    fn known_subject(&self, about: &About) -> Result<Subject, Refusal> {
        match about {
            About::Envelope(text) => {
                envelope::open(&self.0.secrets, text, self.0.learner_state.ttl(), Moment::now().unix_ms)
            }
            About::DecisionId(id) => self.0.router.recall(id, Instant::now()).ok_or_else(|| {
                let detail =
                    "this gateway never saw `decision_id`, or has forgotten it; send the envelope instead";
                Refusal::new(Reason::UnknownDecision, detail)
            }),
        }
    }

    fn admit(&self, subject: &Subject, signal: Signal, rater: Option<&str>) -> Result<(), Refusal> {
        let is_withdrawal = matches!(signal, Signal::Rating { rating: None, .. });
        let keep = || self.0.queue.push(subject.clone().event(signal));
        // A withdrawal is not recorded as a rating. Otherwise sending one first would turn any rating into a
        // revision, which the rater limit lets pass.
        if is_withdrawal { keep() } else { self.0.raters.lock().admit(subject, rater, Instant::now(), keep) }
    }
}

fn signal(rating: Option<f64>, revision: u64) -> Result<Signal, Refusal> {
    let rating = rating.map(|rating| fraction("rating", rating)).transpose()?;
    if !(1..=MAX_INTEGER).contains(&revision) {
        return Err(Refusal::invalid("revision", &format!("must be from 1 to {MAX_INTEGER}")));
    }
    Ok(Signal::Rating { revision, rating })
}
