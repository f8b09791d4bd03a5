//! Beta posteriors for Thompson sampling that age, notice changes and take revisable ratings.
//!
//! A [`Bandit`] is one choice between arms. Tell it how each pull went, publish its parameters, and
//! route by the highest draw of each arm's [`Sampler`]. It has no clock and does no I/O: the same
//! calls always lead to the same state.
//!
//! ```
//! use pointsman_posterior::{Bandit, Sampler};
//! use rand::SeedableRng;
//!
//! let mut bandit = Bandit::default();
//! let (flaky, steady) = (bandit.add_arm([1; 32]), bandit.add_arm([2; 32]));
//! for order in 0..100 {
//!     bandit.observe(flaky, 0.4, order);
//!     bandit.observe(steady, 0.9, order);
//! }
//!
//! let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(7);
//! let draws: Vec<f64> =
//!     bandit.published(0.5).map(|arm| Sampler::new(arm.alpha, arm.beta).sample(&mut rng)).collect();
//! assert!(draws[steady] > draws[flaky]);
//! ```
//!
//! # Why is evidence counted in integers?
//!
//! A rating can be revised long after it was given, and must then leave no trace. So old evidence is
//! never shrunk; new evidence weighs more instead, and a revision subtracts the very [`Share`] that
//! was added.
//!
//! # Why two tracks for each arm?
//!
//! Few answers are rated. Mixed in with the rewards, the ratings would drown; kept apart, a handful
//! of them still steers the traffic.

mod ageing;
mod bandit;
mod detector;
mod draw;
mod evidence;
mod lateness;
mod prior;
mod report;
mod sampler;
mod shape;
mod table;
mod track;

pub use bandit::{Bandit, Observed, Published, Rated};
pub use draw::Draw;
pub use evidence::{Share, Stale};
pub use prior::{InvalidPrior, Prior};
pub use report::ArmReport;
pub use sampler::Sampler;
