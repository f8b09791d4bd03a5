use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::BenchError;

/// A learner in a process of its own, on a free loopback port. It is killed when dropped.
#[derive(Debug)]
pub struct Scratch {
    child: Child,
    /// Where it listens.
    pub address: SocketAddr,
}

impl Scratch {
    /// Runs `binary serve` on the store `db` with these flags, and with none of the caller's settings.
    ///
    /// # Errors
    /// If it does not start.
    pub fn start(binary: &Path, db: impl AsRef<OsStr>, flags: &[&str]) -> Result<Self, BenchError> {
        let mut command = Command::new(binary);
        command
            .env_clear()
            .args(["serve", "--listen", "127.0.0.1:0", "--log-level", "error", "--db"])
            .arg(db);
        let child = command.args(flags).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let mut scratch = Self { child, address: ([127, 0, 0, 1], 0).into() };
        let line = scratch.child.stdout.take().and_then(|output| BufReader::new(output).lines().next()?.ok());
        let address = line.and_then(|line| line.rsplit_once("http://")?.1.parse().ok());
        scratch.address = address.ok_or_else(|| BenchError::Learner("it did not start".into()))?;
        Ok(scratch)
    }

    /// Its process id, as [`resident_bytes`] takes it.
    pub fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A process's resident memory, where the system has `/proc`.
pub fn resident_bytes(process_id: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process_id}/status")).ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    Some(kilobytes.parse::<u64>().ok()? * 1024)
}
