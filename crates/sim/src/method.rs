//! The ways of routing that are compared.

use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::Group;

/// A way of routing. Those up to [`SeparateKeys`](Self::SeparateKeys) are Thompson sampling; the rest
/// are what gateways offer, and run on realistic traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The learner's own rule.
    Pointsman,
    /// Never forgets.
    Plain,
    /// Stops learning about an arm once alpha + beta reaches 200.
    Frozen,
    /// Scales an arm's evidence down to keep alpha + beta at 200.
    Rescaled,
    /// Multiplies all evidence by 0.999 at each observation.
    FastDiscount,
    /// Multiplies all evidence by 0.9999 at each observation.
    SlowDiscount,
    /// Keeps the key's last 1,000 observations.
    Window,
    /// The learner's rule, but with a rating overwriting its call's reward. Runs only where there are ratings.
    Overwrite,
    /// The learner's rule, with keys that share nothing. Runs only where there are several keys.
    SeparateKeys,
    /// A random order.
    Shuffle,
    /// The arm with the fewest calls under way from this gateway.
    LeastOutstanding,
    /// The arm with the lowest moving average of latency.
    LowestLatency,
    /// The arm with the lowest list price.
    LowestPrice,
    /// The arm whose moving averages give the highest score, and now and then a random one.
    EpsilonGreedy,
    /// Thompson sampling on the score, with discounted Gaussian estimates of each fact.
    Gaussian,
}

/// A name that is not one of those on offer.
#[derive(Debug, thiserror::Error)]
#[error("choose from {}", .choices.join(", "))]
pub struct UnknownName {
    pub(crate) choices: Vec<&'static str>,
}

impl Method {
    /// Every method, the learner's first.
    pub const ALL: [Self; 15] = [
        Self::Pointsman,
        Self::Plain,
        Self::Frozen,
        Self::Rescaled,
        Self::FastDiscount,
        Self::SlowDiscount,
        Self::Window,
        Self::Overwrite,
        Self::SeparateKeys,
        Self::Shuffle,
        Self::LeastOutstanding,
        Self::LowestLatency,
        Self::LowestPrice,
        Self::EpsilonGreedy,
        Self::Gaussian,
    ];

    pub(crate) fn runs_in(self, group: Group) -> bool {
        match self {
            Self::Pointsman => true,
            Self::Overwrite => group == Group::Ratings,
            Self::SeparateKeys => group == Group::Families,
            _ if self as usize > Self::SeparateKeys as usize => group == Group::Traffic,
            _ => !matches!(group, Group::Traffic | Group::Families),
        }
    }

    /// Whether it learns ratings and measures apart from the reward.
    pub(crate) fn takes_facts(self) -> bool {
        matches!(self, Self::Pointsman | Self::SeparateKeys)
    }

    /// Its name in flags and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pointsman => "pointsman",
            Self::Plain => "plain",
            Self::Frozen => "frozen-200",
            Self::Rescaled => "rescaled-200",
            Self::FastDiscount => "discount-.999",
            Self::SlowDiscount => "discount-.9999",
            Self::Window => "window-1000",
            Self::Overwrite => "overwrite",
            Self::SeparateKeys => "separate-keys",
            Self::Shuffle => "shuffle",
            Self::LeastOutstanding => "least-outstanding",
            Self::LowestLatency => "lowest-latency",
            Self::LowestPrice => "lowest-price",
            Self::EpsilonGreedy => "epsilon-greedy",
            Self::Gaussian => "gaussian",
        }
    }
}

impl FromStr for Method {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        let found = Self::ALL.into_iter().find(|method| method.name() == name);
        found.ok_or_else(|| UnknownName { choices: Self::ALL.map(Self::name).into() })
    }
}

impl Serialize for Method {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
