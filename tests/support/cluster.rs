//! A PostgreSQL server of our own on loopback, from Debian's package. The benchmark uses it too.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub const PASSWORD: &str = "hunter2";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Cluster {
    pub folder: TempDir,
    pub port: u16,
}

impl Cluster {
    /// Creates and starts one, with these lines added to its configuration.
    pub fn start(configuration: &str) -> Self {
        let cluster = Self::empty();
        fs::write(cluster.path("password"), PASSWORD).unwrap();
        cluster.run(
            "initdb",
            &[
                "-D",
                "data",
                "-U",
                "postgres",
                "-E",
                "UTF8",
                "--no-locale",
                "--no-sync",
                "-A",
                "scram-sha-256",
                "--pwfile=password",
            ],
        );
        cluster.launch(configuration)
    }

    /// Creates and starts a streaming replica of this one.
    pub fn replica(&self) -> Self {
        let (replica, primary) = (Self::empty(), self.url("postgres"));
        replica.run("pg_basebackup", &["-D", "data", "-d", &primary, "--checkpoint=fast", "--no-sync"]);
        fs::write(replica.path("data/standby.signal"), "").unwrap();
        replica.launch(&format!("primary_conninfo = '{primary}'"))
    }

    fn empty() -> Self {
        let cluster = Self { folder: TempDir::new().unwrap(), port: free_port() };
        if rustix::process::geteuid().is_root() {
            chown(&cluster.folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        cluster
    }

    fn launch(self, configuration: &str) -> Self {
        let port = self.port;
        let own = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n{configuration}\n"
        );
        fs::write(self.path("data/postgresql.auto.conf"), own).unwrap();
        self.control(&["start"]);
        self
    }

    /// The URL of a database, through `port`.
    pub fn url_via(&self, port: u16, database: &str) -> String {
        format!("postgres://postgres:{PASSWORD}@127.0.0.1:{port}/{database}")
    }

    pub fn url(&self, database: &str) -> String {
        self.url_via(self.port, database)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs `pg_ctl`, and waits for it.
    pub fn control(&self, arguments: &[&str]) {
        self.run("pg_ctl", &[&["-D", "data", "-l", "server.log", "-w"], arguments].concat());
    }

    /// Runs a program in the folder, as the folder's owner.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let (mut command, folder) = (Command::new(program.as_ref()), fs::metadata(&self.folder).unwrap());
        command.current_dir(&self.folder).uid(folder.uid()).gid(folder.gid());
        command
    }

    /// One of PostgreSQL's client programs, with none of the caller's settings.
    pub fn client(&self, program: &str) -> Command {
        let mut command = self.command(programs().join(program));
        command.env_clear();
        command
    }

    fn run(&self, program: &str, arguments: &[&str]) {
        let output = self.command(programs().join(program)).args(arguments).output().unwrap();
        let log = fs::read_to_string(self.path("server.log")).unwrap_or_default();
        assert!(output.status.success(), "{program}: {}\n{log}", String::from_utf8_lossy(&output.stderr));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self
            .command(programs().join("pg_ctl"))
            .args(["-D", "data", "-m", "immediate", "-w", "stop"])
            .output();
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn programs() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("Debian's postgresql package is installed");
    versions
        .map(|version| version.unwrap().path().join("bin"))
        .filter(|bin| bin.join("initdb").exists())
        .max()
        .unwrap()
}
