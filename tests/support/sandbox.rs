use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::sql::Sql;
use super::{Process, command, run};

/// A store in a scratch folder, and the settings that its learners run with.
pub struct Sandbox {
    folder: TempDir,
    /// The value of `BANDIT_DB`.
    pub db: String,
    settings: Vec<(String, String)>,
}

impl Sandbox {
    /// A SQLite file, or a new database on the server whose URL is in `LEARNER_TEST_POSTGRES`.
    pub fn new() -> Self {
        let Ok(server) = std::env::var("LEARNER_TEST_POSTGRES") else { return Self::sqlite() };
        let name = format!("test_{}", rand::random::<u64>());
        let create = format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8'");
        // On a thread of its own, since the test may be async.
        std::thread::scope(|scope| {
            _ = scope.spawn(|| Sql::open(&format!("{server}/postgres")).execute(&create))
        });
        Self::on(format!("{server}/{name}"))
    }

    pub fn on(db: String) -> Self {
        Self { db, ..Self::sqlite() }
    }

    /// For tests of what only a file can suffer.
    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self { db: folder.path().join("learner.db").to_str().unwrap().into(), folder, settings: Vec::new() }
    }

    /// Sets an environment variable for every later command.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.push((name.into(), value.to_string()));
        self
    }

    /// A window with no floor but the skew, and maintenance every second.
    pub fn window(self, window_s: u64, skew_s: u64) -> Self {
        self.set("BANDIT_HISTORY_WINDOW_S", window_s)
            .set("BANDIT_HISTORY_SKEW_S", skew_s)
            .set("BANDIT_HISTORY_ENVELOPE_TTL_S", 0)
            .set("BANDIT_HISTORY_RETRY_HORIZON_S", 0)
            .set("BANDIT_HISTORY_MAINTENANCE_INTERVAL_S", 1)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The binary with these arguments, run in the folder and on the store.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = command(arguments);
        command.current_dir(&self.folder).env("BANDIT_DB", &self.db).env("BANDIT_LISTEN", "127.0.0.1:0");
        command.envs(self.settings.iter().cloned());
        command
    }

    /// Runs a command that must succeed, and returns what it printed.
    #[track_caller]
    pub fn succeeds(&self, arguments: &[&str]) -> String {
        let (code, output) = run(&mut self.command(arguments));
        assert_eq!(code, Some(0), "{output}");
        output
    }

    /// Runs a command that must fail with exit code 1 and these words.
    #[track_caller]
    pub fn fails(&self, arguments: &[&str], words: &str) {
        let (code, output) = run(&mut self.command(arguments));
        assert!(code == Some(1) && output.contains(words), "{code:?}: {output}");
    }

    #[track_caller]
    pub fn serve(&self) -> Process {
        self.serve_with(&[])
    }

    /// Starts a learner with these flags, and waits until it is the writer.
    #[track_caller]
    pub fn serve_with(&self, flags: &[&str]) -> Process {
        let learner = Process::start(self.command(&["serve"]).args(flags));
        learner.await_writer();
        learner
    }
}
