//! Holds arms to their minimum and maximum shares of first choices.
//!
//! Shares are counted and not drawn, so they hold over a few decisions, and each gateway can keep them alone.

use hashlink::LruCache;
use pointsman_protocol::{ArmControls, Name};
use rand::{Rng, RngExt};

use crate::offer::Candidate;

/// Over all keys. An account that is dropped starts afresh, which biases nothing.
const MOST_ACCOUNTS: usize = 100_000;
/// An arm under its maximum may save up for this many decisions in a row.
const MOST_SAVED: f64 = 3.0;
/// Sessions and the control group come before shares. Up to this many of their decisions are made up for later.
const MOST_MADE_UP: f64 = 40.0;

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

/// By key and arm.
pub(crate) struct Shares(LruCache<(Name, Name), Account>);

/// Both balances are in decisions.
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
            let name = (key.clone(), arm.name.into());
            if self.0.peek(&name).is_none_or(|account| account.bounds != bounds) {
                self.0.insert(name.clone(), fresh());
            }
            let Some(account) = self.0.get_mut(&name) else { continue };
            account.owed = MOST_MADE_UP.min(account.owed + bounds.least);
            account.allowed = MOST_SAVED.min(account.allowed + bounds.most);
            arm.is_capped = bounds.most < 1.0 && account.allowed < 1.0;
            arm.owed = if bounds.least == 1.0 { f64::INFINITY } else { account.owed };
        }
    }

    /// Charges the decision to the arm that came first. `is_imposed` if a session or the control group put it there.
    pub fn charge(&mut self, key: &Name, first: &Candidate, is_imposed: bool) {
        if first.bounds == Bounds::NONE {
            return;
        }
        let Some(account) = self.0.get_mut(&(key.clone(), first.name.into())) else { return };
        // What an arm wins on merit must not count against its minimum once it stops winning.
        let floor = if is_imposed { -MOST_MADE_UP } else { account.owed.min(0.0) };
        account.owed = floor.max(account.owed - 1.0);
        account.allowed = (-MOST_MADE_UP).max(account.allowed - 1.0);
    }
}

/// The place of the arm that should come first: the one that is owed most, or else the best that is not capped.
pub(crate) fn first(ranked: &[Candidate]) -> usize {
    let owed = ranked.iter().enumerate().filter(|(_, arm)| arm.owed >= 1.0);
    let most_owed = owed.max_by(|one, other| one.1.owed.total_cmp(&other.1.owed));
    most_owed.map(|(place, _)| place).or_else(|| ranked.iter().position(|arm| !arm.is_capped)).unwrap_or(0)
}
