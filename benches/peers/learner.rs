use pointsman_bench::{Connection, Scratch, rewards_request};
use pointsman_protocol::{Event, History, Name, Parameters};
use tempfile::TempDir;

use crate::drive::System;
use crate::followers::followed;

pub struct Learner {
    process: Option<Scratch>,
    db: String,
    _folder: Option<TempDir>,
}

impl Learner {
    pub fn on_sqlite(flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let learner = Self::on(folder.path().join("learner.db").to_str().unwrap().into(), flags);
        Self { _folder: Some(folder), ..learner }
    }

    pub fn on(db: String, flags: &[&str]) -> Self {
        let mut learner = Self { process: None, db, _folder: None };
        learner.restart(flags);
        learner
    }

    /// Kills it, and starts it with these flags, or else with a budget that is never reached.
    pub fn restart(&mut self, flags: &[&str]) {
        self.process = None;
        let flags = if flags.is_empty() { &["--history-max-events=100000000"] } else { flags };
        self.process = Some(Scratch::start(env!("CARGO_BIN_EXE_learner").as_ref(), &self.db, flags).unwrap());
    }

    pub async fn await_writer(&self) {
        while self.connect().await.get::<History>("/policy/history").await.is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    }

    pub async fn history(&self) -> History {
        self.connect().await.get("/policy/history").await.unwrap()
    }
}

impl System for Learner {
    type Request = Vec<u8>;
    type Client = Connection;

    fn prepare(&self, events: &[Event]) -> Vec<u8> {
        rewards_request(events)
    }

    async fn connect(&self) -> Connection {
        Connection::open(self.process.as_ref().unwrap().address).await.unwrap()
    }

    async fn send(client: &mut Connection, request: &Vec<u8>) {
        let (status, body) = client.http(request).await.unwrap();
        assert!([200, 507].contains(&status), "{}", body.escape_ascii());
    }

    async fn pulls(&self) -> u64 {
        let parameters: Parameters = self.connect().await.get("/policy/parameters").await.unwrap();
        parameters.keys.values().flat_map(|key| key.arms.values()).map(|arm| arm.pulls).sum()
    }

    fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Scratch::id)
    }

    async fn followed<T>(&self, keys: &[Name], writes: impl Future<Output = T>) -> T {
        followed(self, keys, writes).await
    }

    async fn kill_and_restart(&mut self) {
        self.restart(&[]);
        // On PostgreSQL it may find its predecessor's session still there, and start as a standby.
        self.await_writer().await;
    }
}
