//! Compares pointsman's learning rule with other routers, on simulated models or a table of results.
//!
//! Every run is seeded, so the same [`Plan`] gives the same figures on any number of threads.
//!
//! ```
//! use pointsman_sim::{Method, Plan, Scenario, Simulation};
//!
//! let simulation = Simulation {
//!     plan: Plan { methods: vec![Method::Pointsman, Method::Plain], runs: 2, ..Plan::default() },
//!     scenarios: Scenario::select("outage")?,
//!     decisions: 20_000,
//!     ..Simulation::default()
//! };
//! let findings = simulation.run(&|_done, _all| {});
//! assert!(findings.groups[0].methods[1].ratio < 0.5);
//! # Ok::<(), pointsman_sim::UnknownName>(())
//! ```

mod baseline;
mod chart;
mod comparison;
mod families;
mod learner;
mod method;
mod replay;
mod router;
mod scenario;
mod simulate;
mod table;
pub mod traffic;
mod world;

pub use chart::chart;
pub use comparison::{Comparison, Estimate, Plan, Standing};
pub use method::{Method, UnknownName};
pub use replay::{Earnings, PriceError, Replay, Replayed};
pub use router::Delays;
pub use scenario::{Group, Scenario};
pub use simulate::{GroupStanding, GroupSummary, Simulated, Simulation};
pub use table::{Table, TableError};

/// The source of all randomness in a run.
pub type Random = rand::rngs::Xoshiro256PlusPlus;
