use pointsman_fence::{PayloadHash, PayloadHasher};
use pointsman_posterior::{Draw, Share};
use pointsman_protocol::{Ack, Choice, Event, Measures, Outcome, Signal};

/// One accepted event and what it did. It is written once and never updated.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The event as it was accepted, which a retry must repeat.
    pub event: Event,
    /// Its position among all accepted events, counted from 1.
    pub sequence: u64,
    /// The outcome in its first acknowledgement, which every retry gets again.
    pub outcome: Outcome,
    /// What it added to its arm; `None` for a rating.
    pub pull: Option<Pull>,
    /// Where the decision's rating was added. It is set only on the event that added it: the first rating, or
    /// the completion that a rating waited for.
    pub rated: Option<RatingPlace>,
    /// 1 on a decision's first rating if that is pending, −1 on the completion that ends the wait. A decision
    /// is compacted whole, so the sum over deleted rows counts the ratings that expired while pending.
    pub pending: i8,
}

/// What an observation added to its arm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pull {
    /// The [`ArmLabel::id`](crate::ArmLabel::id) that the arm had.
    pub arm_id: u64,
    /// The threshold that made the reward a win or a loss. The decision's rating uses the same one.
    pub draw: Draw,
    /// The weight with which the reward was added.
    pub share: Share,
}

/// Where a decision's rating lies in its arm's evidence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RatingPlace {
    /// The weight with which the rating was added, so that a revision can subtract exactly that.
    pub share: Share,
    /// Store format 1 added a rating as a win or a loss, by the draw. Its revisions are counted in the same way.
    pub is_win_or_loss: bool,
}

/// A hash of the event's parsed values, its id included, which tells a retry from a conflicting event.
pub(crate) fn payload_hash(event: &Event) -> PayloadHash {
    let mut hasher = PayloadHasher::new();
    match &event.signal {
        Signal::Completion { arm, reward, .. } => hasher.integer(0).text(arm).number(*reward),
        Signal::FailedAttempt { arm, attempt, .. } => hasher.integer(1).text(arm).integer((*attempt).into()),
        Signal::Rating { revision, rating } => {
            hasher.integer(2).integer(*revision).number(rating.unwrap_or(-1.0))
        }
        Signal::Ts1 { arm, reward } => hasher.integer(3).text(arm).number(*reward),
    };
    let at_ms = event.decision_at_ms.unwrap_or(u64::MAX);
    hasher.text(&event.id).integer(at_ms).text(&event.key).text(&event.composition);
    // Hashed only if present, so that an event without them keeps the hash that it had in store format 1.
    let (Measures { latency_ms, cost_usd }, choice) = (event.signal.measures(), event.signal.choice());
    if latency_ms.or(cost_usd).is_some() || choice != Choice::default() {
        hasher.number(latency_ms.unwrap_or(-1.0)).number(cost_usd.unwrap_or(-1.0)).text(choice.as_str());
    }
    hasher.finish()
}

impl Record {
    /// The acknowledgement that it got, or that a retry gets.
    pub fn ack(&self, duplicate: bool) -> Ack {
        Ack { outcome: self.outcome, sequence: self.sequence, duplicate }
    }
}
