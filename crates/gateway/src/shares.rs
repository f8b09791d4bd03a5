//! Holds arms to their minimum and maximum shares of first choices.
//!
//! Shares are kept by counting, not by random draws, so each gateway can enforce them alone. They hold over a
//! few decisions, or over a few sessions where those stay on their arms.

use hashlink::LruCache;
use pointsman_protocol::{ArmControls, Name};
use rand::{Rng, RngExt};

use crate::offer::Candidate;

/// The most accounts over all keys. One that is dropped starts afresh, which biases nothing.
const MOST_ACCOUNTS: usize = 100_000;
/// An arm with a maximum share can save up credit for at most this many decisions.
const MOST_SAVED: f64 = 3.0;
/// An arm under its minimum is owed at most this many, or all new sessions would go to it for a while.
const MOST_OWED: f64 = 40.0;

/// What put an arm first.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Ranking,
    ControlGroup,
    Session,
}

impl Cause {
    /// How far an arm's balance may fall below 0, in decisions, when it comes first for this cause. It must
    /// make that up later.
    fn most_debt(self) -> f64 {
        match self {
            // What an arm wins on merit must not count against its minimum once it stops winning.
            Self::Ranking => 0.0,
            // Small, so that a period in shadow mode starves no arm afterwards.
            Self::ControlGroup => 40.0,
            Self::Session => 2_000.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bounds {
    least: f64,
    most: f64,
}

impl Bounds {
    pub const NONE: Self = Self { least: 0.0, most: 1.0 };

    /// A minimum and a maximum that were set on different keys can cross, and then the maximum holds.
    pub fn of(controls: &ArmControls) -> Self {
        let most = controls.max_share.unwrap_or(1.0);
        let least = controls.min_share.unwrap_or(0.0).min(most);
        Self { least, most }
    }
}

/// The account of each arm that has a minimum or maximum share, by key and arm.
pub(crate) struct Shares(LruCache<(Name, Name), Account>);

/// One arm's balances, in decisions: what its minimum share is owed, and what its maximum still allows.
struct Account {
    bounds: Bounds,
    owed: f64,
    allowed: f64,
}

impl Shares {
    pub fn new() -> Self {
        Self(LruCache::new(MOST_ACCOUNTS))
    }

    /// Credits each bounded arm with its part of this decision, and marks those that are capped or owed one.
    pub fn credit(&mut self, key: &Name, arms: &mut [Candidate], rng: &mut impl Rng) {
        for arm in arms.iter_mut().filter(|arm| arm.bounds != Bounds::NONE) {
            let bounds = arm.bounds;
            // A random start gives the right share even to keys that make one decision each.
            let phase = rng.random();
            let fresh = || Account { bounds, owed: phase, allowed: phase };
            let account = self.0.entry((key.clone(), arm.name.into())).or_insert_with(fresh);
            if account.bounds != bounds {
                *account = fresh();
            }
            account.owed = MOST_OWED.min(account.owed + bounds.least);
            account.allowed = MOST_SAVED.min(account.allowed + bounds.most);
            arm.is_capped = bounds.most < 1.0 && account.allowed < 1.0;
            arm.owed = if bounds.least == 1.0 { f64::INFINITY } else { account.owed };
        }
    }

    /// Charges the decision to the arm that came first.
    pub fn charge(&mut self, key: &Name, first: &Candidate, cause: Cause) {
        if first.bounds == Bounds::NONE {
            return;
        }
        let Some(account) = self.0.get_mut(&(key.clone(), first.name.into())) else { return };
        let charged = |balance: f64, most_debt: f64| (balance - 1.0).max(balance.min(-most_debt));
        account.owed = charged(account.owed, cause.most_debt());
        // A decision that its minimum forced counts against its maximum too.
        account.allowed = charged(account.allowed, cause.most_debt().max(1.0));
    }
}

/// The place of the arm that should come first: the one that is owed most, or else the best that is not capped.
pub(crate) fn first(ranked: &[Candidate]) -> usize {
    let owed = ranked.iter().enumerate().filter(|(_, arm)| arm.is_owed());
    let most_owed = owed.max_by(|one, other| one.1.owed.total_cmp(&other.1.owed));
    most_owed.map(|(place, _)| place).or_else(|| ranked.iter().position(|arm| !arm.is_capped)).unwrap_or(0)
}
