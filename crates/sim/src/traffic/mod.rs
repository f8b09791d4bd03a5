//! Requests in simulated time, routed by the real gateway library and the real learner's rules.
//!
//! ```
//! use pointsman_sim::traffic::{Deployment, Provider, World};
//!
//! let (cheap, dear) = (Provider::priced(1.0), Provider::priced(5.0));
//! let trace = World::new(20.0, [cheap, dear]).route(Deployment::default(), 2_000, 7);
//! assert!(trace.share(1, 500..2_000) < 0.1);
//! ```

mod alternatives;
mod pointsman;
mod policy;
mod run;
mod score;
mod trace;
mod world;
pub mod worlds;

pub(crate) use alternatives::Setting;
pub use policy::Deployment;
pub use trace::{Facts, FirstAttempt, Request, Trace};
pub use world::{Feedback, Incident, Lengths, Provider, Quota, World};
