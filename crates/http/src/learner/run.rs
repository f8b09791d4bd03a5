//! The order in which a learner starts and stops.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use pointsman_engine::{Clock, Engine, Settings};
use pointsman_store::{Location, Store, StoreError};
use tokio::task::JoinError;

use super::LearnerApi;
use crate::{Guard, Prometheus, Server};

/// The time that calls under way get to finish at a stop, on top of the store's timeout.
const DRAIN_MARGIN: Duration = Duration::from_secs(2);

/// All that is needed to start a learner with [`run_during`](Self::run_during).
#[derive(Debug)]
pub struct Learner<C> {
    /// Where its store is. An empty one is created if there is none.
    pub location: Location,
    /// Its window, limits and weights, already checked.
    pub settings: Settings,
    /// What it takes the time from.
    pub clock: C,
    /// The address to serve on. Port 0 lets the system choose.
    pub listen: SocketAddr,
    /// The tokens that callers must send.
    pub guard: Guard,
}

/// Why a learner did not start, or stopped by itself.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// The store cannot be opened or loaded.
    #[error(transparent)]
    Open(StoreError),
    /// The address cannot be bound.
    #[error(transparent)]
    Listen(io::Error),
    /// The writer met a store error that no retry can fix.
    #[error("the writer stopped")]
    WriterStopped(#[source] StoreError),
    /// The writer panicked.
    #[error("the writer died")]
    WriterDied(#[source] JoinError),
}

impl<C: Clock> Learner<C> {
    /// Loads the store, and then serves for as long as `work` runs. `work` is given the bound address. At the
    /// end it answers the calls that it has accepted, and only then closes the store.
    ///
    /// # Errors
    /// If it cannot start, or the writer ends first.
    pub async fn run_during<T>(
        self,
        prometheus: Prometheus,
        work: impl AsyncFnOnce(SocketAddr) -> T,
    ) -> Result<T, RunError> {
        let Self { location, settings, clock, listen, guard } = self;
        let store = Store::open(&location).await.map_err(RunError::Open)?;
        let (engine, writer) = Engine::start(store, clock, settings).await.map_err(RunError::Open)?;
        let serving = async {
            let server = Server::bind(listen, guard)?;
            let (address, mut outcome) = (server.address()?, None);
            let stop = async { outcome = Some(work(address).await) };
            let api = LearnerApi::new(engine.clone(), prometheus);
            server.serve(api, stop, settings.store_timeout + DRAIN_MARGIN).await;
            Ok(outcome.expect("the server stops only once the work has ended"))
        };
        let serving = async {
            let served = serving.await;
            engine.stop();
            Ok(served)
        };
        let writing = async { writer.await.map_err(RunError::WriterDied)?.map_err(RunError::WriterStopped) };
        let (served, ()) = tokio::try_join!(serving, writing)?;
        served.map_err(RunError::Listen)
    }
}
