use std::fs;
use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{Client, eventually};

/// The binary with these arguments, and none of the caller's own settings.
pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_learner"));
    command.args(arguments).env_clear().stdin(Stdio::null());
    command
}

/// Runs a command that should end by itself, and returns its exit code and all that it printed.
#[track_caller]
pub fn run(command: &mut Command) -> (Option<i32>, String) {
    let log = NamedTempFile::new().unwrap();
    let child =
        command.stdout(log.as_file().try_clone().unwrap()).stderr(log.as_file().try_clone().unwrap()).spawn();
    let mut process = Process { child: child.unwrap(), log, client: Client::new("") };
    (process.wait().code(), process.log())
}

/// A running server, and a client for it. It is killed when dropped.
pub struct Process {
    child: Child,
    log: NamedTempFile,
    client: Client,
}

impl Process {
    /// Starts a command, with its standard error as the log.
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_logging_to(command, None)
    }

    /// Starts a server whose first line of output ends with its URL.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        Self::start_logging_to(command, None)
    }

    fn spawn_logging_to(command: &mut Command, stderr: Option<Stdio>) -> Self {
        let log = NamedTempFile::new().unwrap();
        let stderr = stderr.unwrap_or_else(|| log.reopen().unwrap().into());
        Self { child: command.stderr(stderr).spawn().unwrap(), log, client: Client::new("") }
    }

    /// The same as [`start`](Self::start), with another standard error if one is given.
    #[track_caller]
    pub fn start_logging_to(command: &mut Command, stderr: Option<Stdio>) -> Self {
        match Self::try_start(command, stderr) {
            Ok(process) => process,
            Err(log) => panic!("it did not start: {log}"),
        }
    }

    /// The same, or its log if it ends instead.
    pub fn try_start(command: &mut Command, stderr: Option<Stdio>) -> Result<Self, String> {
        let mut process = Self::spawn_logging_to(command.stdout(Stdio::piped()), stderr);
        let mut line = String::new();
        BufReader::new(process.child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        process.client = Client::new(line.split_whitespace().last().ok_or_else(|| process.log())?);
        Ok(process)
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    /// How many lines of its log hold all these words.
    pub fn logged(&self, words: &[&str]) -> usize {
        self.log().lines().filter(|line| words.iter().all(|word| line.contains(word))).count()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert!(self.wait().success(), "{}", self.log());
    }

    /// Sends SIGKILL, and waits.
    pub fn kill(self) {}

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    /// Makes any allocation fail that would take it past `bytes`.
    #[cfg(target_os = "linux")]
    pub fn cap_memory(&self, bytes: u64) {
        use rustix::process::{Resource, Rlimit, prlimit};
        let limit = Rlimit { current: Some(bytes), maximum: Some(bytes) };
        prlimit(Some(Pid::from_child(&self.child)), Resource::Data, limit).unwrap();
    }

    /// `VmRSS` or `VmHWM`, in bytes.
    #[cfg(target_os = "linux")]
    pub fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024
    }
}

impl Deref for Process {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the end of its log\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}
