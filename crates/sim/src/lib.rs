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
mod market;
mod method;
mod replay;
mod router;
mod scenario;
mod seeds;
mod simulate;
mod table;
pub mod traffic;
mod world;

pub use chart::chart;
pub use comparison::{Comparison, Estimate, Plan, Standing};
pub use market::Earnings;
pub use method::{Method, UnknownName};
pub use replay::{Replay, ReplayError, Replayed, Started};
pub use router::Delays;
pub use scenario::{Group, Scenario};
pub use seeds::{LEAST_PROMPTS_OF_A_CONTEXT, Seed, Seeds};
pub use simulate::{GroupStanding, GroupSummary, Simulated, Simulation};
pub use table::{Layout, Reading, RoleColumns, Table, TableError};

/// The source of all randomness in a run.
pub type Random = rand::rngs::Xoshiro256PlusPlus;
