use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use pointsman_bench::Connection;
use pointsman_protocol::Event;
use tempfile::TempDir;

use crate::drive::System;

/// Each takes an id, an arm and a reward for each event, and answers with a flag for each: new or not.
#[derive(Clone, Copy)]
pub enum Script {
    /// `SET NX`, then the arm's update.
    UpdateEach,
    /// `SET NX`, with one update for each arm at the end of the batch.
    SumFirst,
}

const UPDATE_EACH: &str = "
    local call, new = redis.call, {}
    for i = 1, #ARGV, 3 do
      local fresh = call('SET', ARGV[i], ARGV[i + 2], 'NX', 'EX', '7500')
      if fresh then call('HINCRBY', 'arms', ARGV[i + 1], ARGV[i + 2]) end
      new[#new + 1] = fresh and '1' or '0'
    end
    return {ok = table.concat(new)}";

const SUM_FIRST: &str = "
    local call, new, sums = redis.call, {}, {}
    for i = 1, #ARGV, 3 do
      local fresh = call('SET', ARGV[i], ARGV[i + 2], 'NX', 'EX', '7500')
      if fresh then sums[ARGV[i + 1]] = (sums[ARGV[i + 1]] or 0) + ARGV[i + 2] end
      new[#new + 1] = fresh and '1' or '0'
    end
    for arm, sum in pairs(sums) do call('HINCRBY', 'arms', arm, sum) end
    return {ok = table.concat(new)}";

pub struct Redis {
    process: Child,
    address: SocketAddr,
    folder: TempDir,
    script: Script,
    script_hash: String,
}

impl Redis {
    pub async fn start(script: Script) -> Self {
        let (address, folder) =
            (TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap(), TempDir::new().unwrap());
        let mut redis =
            Self { process: spawn(address, &folder), address, folder, script, script_hash: String::new() };
        redis.get_ready().await;
        redis
    }

    async fn get_ready(&mut self) {
        while !self.ask(&["DBSIZE"]).await.is_ok_and(|reply| reply.starts_with(':')) {
            assert!(self.process.try_wait().unwrap().is_none(), "redis-server has ended");
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let source = match self.script {
            Script::UpdateEach => UPDATE_EACH,
            Script::SumFirst => SUM_FIRST,
        };
        self.script_hash =
            self.ask(&["SCRIPT", "LOAD", source]).await.unwrap().lines().nth(1).unwrap().into();
    }

    async fn ask(&self, words: &[&str]) -> std::io::Result<String> {
        let mut connection = Connection::open(self.address).await?;
        Ok(String::from_utf8_lossy(connection.exchange(&command(words), ends_line).await?).into())
    }
}

fn spawn(address: SocketAddr, folder: &TempDir) -> Child {
    let mut server = Command::new("redis-server");
    server.args(["--bind", "127.0.0.1", "--port", &address.port().to_string(), "--save", ""]);
    // A small hash is searched from end to end by default, which is slower for 160 arms.
    server.args(["--appendonly", "yes", "--appendfsync", "always", "--hash-max-listpack-entries", "0"]);
    server.current_dir(folder).stdout(Stdio::null()).spawn().expect("redis-server is installed")
}

fn command(words: &[impl AsRef<str>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    words.iter().map(AsRef::as_ref).for_each(|word| write!(bytes, "${}\r\n{word}\r\n", word.len()).unwrap());
    bytes
}

fn ends_line(reply: &[u8]) -> bool {
    reply.ends_with(b"\r\n")
}

impl System for Redis {
    type Request = Vec<u8>;
    type Client = Connection;

    /// One integer adds a pull and its reward in thousandths, so that an arm's update is one cheap command.
    fn prepare(&self, events: &[Event]) -> Vec<u8> {
        let arguments = events.iter().flat_map(|event| {
            let (arm, reward) = event.signal.observation().unwrap();
            [event.id.to_string(), format!("{}/{arm}", event.key), format!("{:.0}", 1e9 + reward * 1000.0)]
        });
        command(
            &["EVALSHA", &self.script_hash, "0"]
                .map(String::from)
                .into_iter()
                .chain(arguments)
                .collect::<Vec<_>>(),
        )
    }

    async fn connect(&self) -> Connection {
        Connection::open(self.address).await.unwrap()
    }

    async fn send(client: &mut Connection, request: &Vec<u8>) {
        let reply = client.exchange(request, ends_line).await.unwrap();
        assert!(reply.starts_with(b"+"), "{}", reply.escape_ascii());
    }

    async fn pulls(&self) -> u64 {
        let sum = "local sum = 0 for _, n in ipairs(redis.call('HVALS', 'arms')) do sum = sum + math.floor(n / 1e9) end return sum";
        self.ask(&["EVAL", sum, "0"]).await.unwrap()[1..].trim().parse().unwrap()
    }

    fn process_id(&self) -> Option<u32> {
        Some(self.process.id())
    }

    async fn kill_and_restart(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        self.process = spawn(self.address, &self.folder);
        self.get_ready().await;
    }

    /// A rewrite of the log would otherwise outlive a kill, and slow whatever is measured next.
    async fn settle(&self) {
        while self.ask(&["INFO", "persistence"]).await.unwrap().contains("aof_rewrite_in_progress:1") {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        // SIGTERM, so that it ends a rewriting child too.
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.process),
            rustix::process::Signal::TERM,
        );
        let _ = self.process.wait();
    }
}
