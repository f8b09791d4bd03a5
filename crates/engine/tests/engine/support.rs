use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use pointsman_engine::{Clock, Engine, Settings};
use pointsman_fence::{Floor, Window};
use pointsman_protocol::{Ack, Event, Reason, Refusal};
use pointsman_registry::Limits;
use pointsman_store::{MemoryDatabase, StoreError};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

pub const START_MS: u64 = 1_800_000_000_000;
pub const TIMEOUT: Duration = Duration::from_secs(5);
/// Long enough for the writer to have had its next tick.
pub const TICK: Duration = Duration::from_millis(300);
/// The window plus the skew.
pub const RETENTION: Duration = Duration::from_secs(61);

pub fn settings() -> Settings {
    Settings {
        window: Window::new(
            Duration::from_secs(60),
            Floor { skew: Duration::from_secs(1), ..Floor::default() },
        )
        .unwrap(),
        ts2_limit: 1_000_000,
        limits: Limits { ts1_events: 1_000, arms: 1_000 },
        weights: Default::default(),
        store_timeout: TIMEOUT,
        maintenance_interval: Duration::from_secs(10),
        metrics_arms: 200,
        usage: Default::default(),
    }
}

/// It follows tokio's paused time from [`START_MS`].
#[derive(Clone)]
pub struct TestClock {
    origin: Instant,
    offset_ms: Arc<AtomicI64>,
}

impl TestClock {
    /// Puts the wall clock this far ahead of the true time.
    pub fn set_offset_ms(&self, offset_ms: i64) {
        self.offset_ms.store(offset_ms, Relaxed);
    }
}

impl Clock for TestClock {
    fn wall_ms(&self) -> u64 {
        (START_MS + self.monotonic_ms()).strict_add_signed(self.offset_ms.load(Relaxed))
    }

    fn monotonic_ms(&self) -> u64 {
        self.origin.elapsed().as_millis() as u64
    }
}

pub struct Learner {
    engine: Engine,
    pub writer: JoinHandle<Result<(), StoreError>>,
    pub database: MemoryDatabase,
    pub clock: TestClock,
}

impl Learner {
    pub async fn start() -> Self {
        Self::start_on(&MemoryDatabase::new(None), settings()).await
    }

    pub async fn start_on(database: &MemoryDatabase, settings: Settings) -> Self {
        Self::start_under(TestClock { origin: Instant::now(), offset_ms: Arc::default() }, database, settings)
            .await
    }

    pub async fn start_under(clock: TestClock, database: &MemoryDatabase, settings: Settings) -> Self {
        let (engine, writer) = Engine::start(database.open(), clock.clone(), settings).await.unwrap();
        Self { engine, writer, database: database.clone(), clock }
    }

    /// Submits a completion that was decided at the start.
    pub async fn send(&self, id: &str) -> Result<Ack, Refusal> {
        self.submit(Ok(completion(id, START_MS))).await
    }

    /// The same in the background. It returns once the writer has had the chance to meet the event.
    pub async fn send_later(&self, id: &str) -> JoinHandle<Result<Ack, Refusal>> {
        let (engine, event) = (self.engine.clone(), completion(id, START_MS));
        let answer = tokio::spawn(async move { engine.submit(Ok(event)).await });
        sleep(Duration::from_millis(1)).await;
        answer
    }

    /// The published pulls of the arm that every completion names.
    pub async fn pulls(&self) -> Result<u64, Refusal> {
        let json: Value =
            serde_json::from_slice(&self.parameters(Vec::new(), async { Ok(()) }).await?.concat()).unwrap();
        Ok(json["keys"]["chat"]["arms"]["small"]["pulls"].as_u64().unwrap_or(0))
    }
}

impl Deref for Learner {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.engine
    }
}

pub fn event(id: &str, at_ms: u64, mut fields: Value) -> Event {
    (fields["decision_id"], fields["decision_at_ms"], fields["key"]) =
        (id.into(), at_ms.into(), "chat".into());
    Event::parse(fields.to_string().as_bytes()).unwrap()
}

pub fn completion(id: &str, at_ms: u64) -> Event {
    event(id, at_ms, json!({"kind": "completion", "arm": "small", "reward": 1}))
}

#[track_caller]
pub fn assert_unavailable<T: std::fmt::Debug>(result: Result<T, Refusal>, words: &str) {
    let refusal = result.unwrap_err();
    assert!(refusal.reason == Reason::StoreUnavailable && refusal.detail.contains(words), "{refusal:?}");
}
