//! Bounds on connections and on the bytes that they hold. When either is reached, the stalled give way.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use pointsman_protocol::{Reason, Refusal};
use tokio::sync::Notify;
use tokio::task::AbortHandle;

/// What large bodies may hold, by [`Purpose`]. Small ones are bounded by the number of connections.
const BUDGET_BYTES: [usize; 2] = [128 << 20, 64 << 20];
/// Anything up to this is small.
pub const SMALL_BYTES: usize = 64 << 10;

/// Longer than clients' pools usually keep an idle connection, so that they are the ones to close it.
const IDLE_MS: u64 = 120_000;
/// For a new connection's first request head, and for a body or a reply that makes no progress.
const STALL_MS: u64 = 10_000;
/// The same, once others are being refused for want of memory.
const PRESSED_STALL_MS: u64 = 1_000;
/// For a whole body or reply, however steadily it trickles.
const TRANSFER_MS: u64 = 60_000;
/// Once the server is stopping, a client that makes no progress for this long is not waited for.
const DRAIN_STALL_MS: u64 = 300;

const ROOM_POLL: Duration = Duration::from_millis(20);

const WORKING: u64 = u64::MAX;

/// Reads and writes have a budget each, so that pollers cannot shut out rewards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Write,
}

impl Purpose {
    pub fn of(method: &hyper::Method) -> Self {
        if method == hyper::Method::POST { Self::Write } else { Self::Read }
    }
}

#[derive(Debug)]
pub struct Peers {
    origin: Instant,
    limit: usize,
    all: Mutex<HashMap<u64, Arc<Peer>>>,
    next_id: AtomicU64,
    memory: [Mutex<Memory>; 2],
}

#[derive(Debug, Default)]
struct Memory {
    bytes: usize,
    /// How many replies share each large buffer, by its address. It is counted once.
    sharers: HashMap<usize, usize>,
}

/// One connection.
#[derive(Debug)]
pub struct Peer {
    peers: Arc<Peers>,
    /// When the client last did its part, or [`WORKING`] while it is the one waiting.
    progress_ms: AtomicU64,
    /// When to give up on it, and when at the latest if it keeps making progress.
    deadline_ms: AtomicU64,
    last_deadline_ms: AtomicU64,
    holds: AtomicU64,
    finish: Notify,
    task: OnceLock<AbortHandle>,
}

/// Bytes counted against the budget until this is dropped.
#[derive(Debug)]
pub struct Hold {
    peer: Arc<Peer>,
    purpose: Purpose,
    bytes: usize,
    shared_at: Option<usize>,
}

impl Peers {
    pub fn new(limit: usize) -> Self {
        Self {
            origin: Instant::now(),
            limit,
            all: Mutex::default(),
            next_id: AtomicU64::new(0),
            memory: Default::default(),
        }
    }

    /// Runs a new connection, closing the one that has been silent longest if there is no room.
    pub fn admit<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        serve_connection: impl FnOnce(Arc<Peer>) -> F,
    ) {
        let mut all = self.all.lock();
        if all.len() >= self.limit {
            let silent = all.iter().map(|(&id, peer)| (peer.progress_ms.load(Relaxed), id)).min();
            match silent.filter(|&(since_ms, _)| since_ms != WORKING).and_then(|(_, id)| all.remove(&id)) {
                Some(peer) => peer.close(),
                None => return,
            }
        }
        let peer = Arc::new(Peer {
            peers: self.clone(),
            progress_ms: AtomicU64::new(0),
            deadline_ms: AtomicU64::new(0),
            last_deadline_ms: AtomicU64::new(0),
            holds: AtomicU64::new(0),
            finish: Notify::new(),
            task: OnceLock::new(),
        });
        peer.start_transfer();
        let id = self.next_id.fetch_add(1, Relaxed);
        all.insert(id, peer.clone());
        drop(all);
        let (connection, registration) = (serve_connection(peer.clone()), Registration(self.clone(), id));
        let task = tokio::spawn(async move {
            let _registration = registration;
            connection.await;
        });
        peer.task.get_or_init(|| task.abort_handle());
    }

    pub fn evict_stalled(&self) {
        let now_ms = self.now_ms();
        self.evict(|peer| peer.deadline_ms.load(Relaxed) <= now_ms);
    }

    /// Lets each connection finish the request that it is on, and returns when all are closed.
    pub async fn drain(&self) {
        self.all.lock().values().for_each(|peer| peer.finish.notify_one());
        while !self.all.lock().is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
            let now_ms = self.now_ms();
            self.evict(|peer| peer.silent_ms(now_ms) > DRAIN_STALL_MS);
        }
    }

    fn evict(&self, unwanted: impl Fn(&Peer) -> bool) {
        self.all.lock().values().filter(|peer| unwanted(peer)).for_each(|peer| peer.close());
    }

    fn now_ms(&self) -> u64 {
        self.origin.elapsed().as_millis() as u64
    }
}

/// Gives up a connection's place however its task ends.
struct Registration(Arc<Peers>, u64);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.all.lock().remove(&self.1);
    }
}

impl Peer {
    /// The client is waiting for us, and cannot be blamed for the time.
    pub fn start_work(&self) {
        self.progress_ms.store(WORKING, Relaxed);
        self.deadline_ms.store(WORKING, Relaxed);
    }

    /// We are waiting for the client to send a body or take a reply.
    pub fn start_transfer(&self) {
        self.last_deadline_ms.store(self.peers.now_ms() + TRANSFER_MS, Relaxed);
        self.note_progress();
    }

    pub fn note_progress(&self) {
        let now_ms = self.peers.now_ms();
        self.progress_ms.store(now_ms, Relaxed);
        self.deadline_ms.store((now_ms + STALL_MS).min(self.last_deadline_ms.load(Relaxed)), Relaxed);
    }

    /// We are waiting for its next request.
    pub fn start_idling(&self) {
        let now_ms = self.peers.now_ms();
        self.progress_ms.store(now_ms, Relaxed);
        self.deadline_ms.store(now_ms + IDLE_MS, Relaxed);
    }

    /// A large reply has been written. A pipelined request may be under way already.
    pub fn end_transfer(&self) {
        if self.progress_ms.load(Relaxed) != WORKING {
            self.start_idling();
        }
    }

    pub async fn asked_to_finish(&self) {
        self.finish.notified().await;
    }

    /// Waits up to `patience` until more may be held.
    pub async fn make_room(&self, purpose: Purpose, patience: Duration) -> Result<(), Refusal> {
        let mut waited = Duration::ZERO;
        while waited < patience && self.check_room(purpose, None).is_err() {
            tokio::time::sleep(ROOM_POLL).await;
            waited += ROOM_POLL;
        }
        self.check_room(purpose, None)
    }

    /// Whether more may be held; a buffer that is held already takes no more room. If not, connections that hold
    /// memory and do nothing with it are closed.
    pub fn check_room(&self, purpose: Purpose, shared: Option<&Bytes>) -> Result<(), Refusal> {
        let memory = self.peers.memory[purpose as usize].lock();
        if memory.bytes < BUDGET_BYTES[purpose as usize]
            || shared.is_some_and(|buffer| memory.sharers.contains_key(&buffer.as_ptr().addr()))
        {
            return Ok(());
        }
        drop(memory);
        let now_ms = self.peers.now_ms();
        self.peers.evict(|peer| peer.holds.load(Relaxed) > 0 && peer.silent_ms(now_ms) > PRESSED_STALL_MS);
        Err(Refusal::new(Reason::Overloaded, "too many large requests are in progress; retry shortly"))
    }

    pub fn hold(self: &Arc<Self>, bytes: usize) -> Hold {
        self.peers.memory[Purpose::Write as usize].lock().bytes += bytes;
        self.holds.fetch_add(1, Relaxed);
        Hold { peer: self.clone(), purpose: Purpose::Write, bytes, shared_at: None }
    }

    pub fn hold_shared(self: &Arc<Self>, purpose: Purpose, buffer: &Bytes) -> Hold {
        let (address, mut memory) = (buffer.as_ptr().addr(), self.peers.memory[purpose as usize].lock());
        let sharers = memory.sharers.entry(address).or_default();
        *sharers += 1;
        if *sharers == 1 {
            memory.bytes += buffer.len();
        }
        self.holds.fetch_add(1, Relaxed);
        Hold { peer: self.clone(), purpose, bytes: buffer.len(), shared_at: Some(address) }
    }

    fn silent_ms(&self, now_ms: u64) -> u64 {
        now_ms.saturating_sub(self.progress_ms.load(Relaxed))
    }

    fn close(&self) {
        self.task.get().inspect(|task| task.abort());
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.peer.holds.fetch_sub(1, Relaxed);
        let mut memory = self.peer.peers.memory[self.purpose as usize].lock();
        if let Some(address) = self.shared_at
            && let Some(sharers @ 2..) = memory.sharers.remove(&address)
        {
            memory.sharers.insert(address, sharers - 1);
        } else {
            memory.bytes -= self.bytes;
        }
    }
}
