//! The gateway's side of a pointsman learner: route each request by what has been learned, and report how it went.
//!
//! Parameters are polled, and rewards delivered, by background tasks, so routing goes on at full speed while
//! the learner is down. Only [`Gateway::feedback`] may wait for it.
//!
//! ```
//! use std::time::Duration;
//! use pointsman_gateway::{About, Client, Config, Fault, Gateway, Secrets, Served};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let learner_url = "http://127.0.0.1:0";
//! let learner = Client::new(learner_url, None)?;
//! let gateway = Gateway::start(Config::new(learner, Secrets::random()))?;
//!
//! let decision = gateway.decide("chat", &["small", "large"])?;
//! let [first, second] = decision.ranking().to_vec().try_into().unwrap();
//!
//! // The first choice answers 503, and the second serves the request.
//! gateway.fail(&decision, &first, 1, Fault::of_status(503))?;
//! let served = Served { latency_ms: Some(420.0), cost_usd: Some(0.002), ..Served::default() };
//! let envelope = gateway.complete(&decision, &second, served)?;
//!
//! // The client got the envelope with its answer, and sends it back with a thumbs-up.
//! gateway.rate(&About::Envelope(envelope), Some(1.0), 1)?;
//!
//! let totals = gateway.shutdown(Duration::from_millis(100)).await;
//! assert_eq!(totals.delivered + totals.dropped.values().sum::<u64>(), 3);
//! # Ok(())
//! # }
//! ```
//!
//! [`Client`] is useful alone too, as a typed client for the learner's HTTP API.
//!
//! # Why are retries safe?
//!
//! A decision gets its id and time once, in [`Gateway::decide`], and every later event copies them, whether
//! from the [`Decision`], a ticket, an envelope or the gateway's memory of recent decisions. So the learner
//! recognises a repeat, whichever gateway sends it.
//!
//! # Where do the metrics go?
//!
//! To the [`metrics`] recorder, under `gateway.bandit.`; install one before [`Gateway::start`]. Warnings go
//! to [`tracing`].

mod answer_times;
mod backlog;
mod baseline;
mod batch_size;
mod breaker;
mod chooser;
mod client;
mod client_error;
mod config;
mod counts;
mod decision;
mod decision_log;
mod delivery;
mod endpoint;
mod envelope;
mod failure_log;
mod following;
mod gateway;
mod instruments;
mod learner_state;
mod lookup;
mod memo;
mod offer;
mod polling;
mod posteriors;
mod queue;
mod ranking;
mod raters;
mod recipe;
mod reflex;
mod report;
mod reward;
mod router;
mod secrets;
mod sessions;
mod shares;
mod state;
mod used_keys;

pub use baseline::guarded_share;
pub use client::Client;
pub use client_error::ClientError;
pub use config::{Config, ConfigError};
pub use counts::{Dropped, Totals};
pub use decision::{Decision, Fault};
pub use gateway::Gateway;
pub use pointsman_protocol as protocol;
pub use pointsman_protocol::sidecar::{About, Decide, Feedback, OfferedArm};
pub use pointsman_protocol::{Choice, Reason, Refusal};
pub use recipe::{Recipe, Served};
pub use router::{Moment, Router};
pub use secrets::Secrets;
