//! The order in which a learner starts and stops.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use pointsman_engine::{Clock, Engine, Settings};
use pointsman_store::{Location, Store, StoreError};
use tokio::task::JoinError;

use super::LearnerApi;
use crate::{Guard, Prometheus, Server};

/// What calls under way get to finish, beyond their wait for the store.
const DRAIN_MARGIN: Duration = Duration::from_secs(2);

/// A learner that is yet to start.
#[derive(Debug)]
pub struct Learner<C> {
    /// Its store.
    pub location: Location,
    /// How it judges and learns.
    pub settings: Settings,
    /// What it takes the time from.
    pub clock: C,
    /// The address to serve on.
    pub listen: SocketAddr,
    /// Its tokens.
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
    /// The writer met an error that waiting cannot mend.
    #[error("the writer stopped")]
    WriterStopped(#[source] StoreError),
    /// The writer panicked.
    #[error("the writer died")]
    WriterDied(#[source] JoinError),
}

impl<C: Clock> Learner<C> {
    /// Loads the store, and then serves for as long as `work` runs, which is told the address bound. At the end it
    /// answers the calls that it has taken in, and only then closes the store.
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
