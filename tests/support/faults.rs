//! The test's side of `faults.c`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Sandbox, now_ms};

pub const KILL: i64 = 0;
pub const IO_ERROR: i64 = 5;
pub const DISK_FULL: i64 = 28;
pub const FOR_GOOD: i64 = i64::MAX;

#[derive(Clone, Copy)]
enum Control {
    ClockOffsetS,
    CallsToSpare,
    CallsToFail,
    Error,
    CallsFailed,
    SyncDelayMs,
    KeepSynced,
}

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let built = tempfile::NamedTempFile::new_in(folder).unwrap().into_temp_path();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/support/faults.c");
    let flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Werror", source, "-ldl", "-o"];
    assert!(Command::new("cc").args(flags).arg(&built).status().unwrap().success());
    built.persist(folder.join("faults.so")).unwrap();
    folder.join("faults.so")
});

pub struct Faults(File);

impl Sandbox {
    /// Runs every later command under these faults, of which none is active yet.
    pub fn with_faults(self) -> (Self, Faults) {
        let path = self.path("faults");
        let file = File::create_new(&path).unwrap();
        file.set_len(64).unwrap();
        (self.set("LD_PRELOAD", LIBRARY.display()).set("FAULTS", path.display()), Faults(file))
    }
}

impl Faults {
    /// Puts the learner's wall clock this far ahead of the true one.
    pub fn set_clock(&self, offset_s: i64) {
        self.set(Control::ClockOffsetS, offset_s);
    }

    /// What the learner's wall clock says.
    pub fn clock_ms(&self) -> u64 {
        now_ms().strict_add_signed(self.get(Control::ClockOffsetS) * 1000)
    }

    /// Lets `spared` more disk calls through, then fails `failed` of them.
    pub fn fail(&self, spared: i64, failed: i64, error: i64) {
        self.heal();
        self.set(Control::CallsToSpare, spared);
        self.set(Control::Error, error);
        self.set(Control::CallsToFail, failed);
    }

    /// Ends the fault, and says whether it had struck.
    pub fn heal(&self) -> bool {
        // The learner counts down in the same word, and may overwrite a first attempt.
        while self.get(Control::CallsToFail) != 0 {
            self.set(Control::CallsToFail, 0);
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        let struck = self.get(Control::CallsFailed) > 0;
        self.set(Control::CallsFailed, 0);
        struck
    }

    pub fn slow_syncs(&self, delay_ms: i64) {
        self.set(Control::SyncDelayMs, delay_ms);
    }

    pub fn keep_synced(&self, keep: bool) {
        self.set(Control::KeepSynced, keep.into());
    }

    fn set(&self, control: Control, value: i64) {
        self.0.write_all_at(&value.to_ne_bytes(), control as u64 * 8).unwrap();
    }

    fn get(&self, control: Control) -> i64 {
        let mut bytes = [0; 8];
        self.0.read_exact_at(&mut bytes, control as u64 * 8).unwrap();
        i64::from_ne_bytes(bytes)
    }
}
