//! Beta posteriors for Thompson sampling, learned from rewards, ratings, latencies and costs.
//!
//! A [`Bandit`] is one choice between arms. Tell it how each pull went, publish its posteriors, and
//! route by the highest draw of each arm's [`Sampler`]. It has no clock and does no I/O: the same
//! calls always lead to the same state.
//!
//! ```
//! use pointsman_posterior::{Bandit, Sampler, Weights};
//! use rand::SeedableRng;
//!
//! let mut bandit = Bandit::default();
//! let (flaky, steady) = (bandit.add_arm([1; 32]), bandit.add_arm([2; 32]));
//! for at_ms in 0..100 {
//!     bandit.observe(flaky, 0.4, at_ms);
//!     bandit.observe(steady, 0.9, at_ms);
//! }
//!
//! let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(7);
//! let arms = bandit.posteriors(Weights::default()).arms;
//! let mut draw = |arm: usize| Sampler::new(arms[arm].shape.alpha, arms[arm].shape.beta).sample(&mut rng);
//! assert!(draw(steady) > draw(flaky));
//! ```
//!
//! # Why four tracks for each arm?
//!
//! Blended into one number, a difference in price drowns in the noise of failures, and a few ratings drown among
//! many unrated answers. Kept apart, each fact is learned at its own pace, changes on its own, and can be given
//! another [weight](Weights) without forgetting anything.
//!
//! # Why are ratings counted in integers?
//!
//! A rating can be revised long after it was given, and must then leave no trace. So old ratings are
//! never shrunk; new ones weigh more instead, and a revision subtracts the very [`Share`] that was added.

mod ageing;
mod arm;
mod bandit;
mod detector;
mod draw;
mod estimate;
mod family;
mod lateness;
mod measurements;
mod observation;
mod prior;
mod publish;
mod ratings;
mod sampler;
mod score;
mod shape;
mod stated;
mod sums;
mod table;
mod track;

pub use bandit::Bandit;
pub use draw::Draw;
pub use estimate::Estimate;
pub use family::{Family, FamilyShift, Kin, MAX_INHERITED, Member};
pub use observation::{Observation, Observed, Rated};
pub use prior::{InvalidPrior, Prior};
pub use publish::{Facts, Posterior, Posteriors};
pub use ratings::{Share, Stale};
pub use sampler::Sampler;
pub use score::{FREE_DISCOUNT, Weights};
pub use shape::Shape;
pub use stated::StatedQuality;
pub use track::Shift;

/// The parts of a [`Bandit`], for a store to save and restore. Nothing else should set them.
pub mod state {
    pub use crate::ageing::{Ageing, AgeingClock};
    pub use crate::arm::{Arm, BestLatency, Rewards};
    pub use crate::detector::{Detector, Test};
    pub use crate::family::{FamilyArm, Gifts, Holding, Level, Likeness, Pool, Tie, Ties};
    pub use crate::lateness::{Lateness, Stragglers};
    pub use crate::measurements::Measurements;
    pub use crate::ratings::{EarliestRatings, Ratings};
    pub use crate::sums::Sums;
    pub use crate::track::{Arrivals, Evidence, Track};
}
