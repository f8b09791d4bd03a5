//! The open connections. When a limit is reached, the stalled ones are closed to make room.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use pointsman_protocol::{Reason, Refusal};
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};

use super::budget::{Budget, Hold, Holder, Purpose};
use super::limits::Limits;

/// Longer than clients' pools usually keep an idle connection, so that they are the ones to close it.
const IDLE_MS: u64 = 120_000;
/// The longest wait for a new connection's first request head, or for a body or a reply to make progress.
const STALL_MS: u64 = 10_000;
/// The shorter wait that applies while other requests are being refused for lack of memory.
const PRESSED_STALL_MS: u64 = 1_000;
/// The longest that a whole body or reply may take, even if it keeps making progress.
const TRANSFER_MS: u64 = 60_000;
/// Once the server is stopping, a client that makes no progress for this long is not waited for.
const DRAIN_STALL_MS: u64 = 300;
/// How often a call that waits for memory checks again, and the least time between evictions on its behalf.
const ROOM_POLL_MS: u64 = 20;

const WORKING: u64 = u64::MAX;

#[derive(Debug)]
pub struct Peers {
    origin: Instant,
    limits: Limits,
    all: Mutex<HashMap<u64, Arc<Peer>>>,
    next_id: AtomicU64,
    closed: Notify,
    large_buffers: AtomicUsize,
    /// By [`Purpose`].
    budgets: [Arc<Budget>; 2],
    next_pressed_eviction_ms: AtomicU64,
}

/// One connection.
#[derive(Debug)]
pub struct Peer {
    peers: Arc<Peers>,
    id: u64,
    /// When the client last sent or read anything, or [`WORKING`] while it waits for the server.
    progress_ms: AtomicU64,
    /// When to close it unless it makes progress, and the limit to which progress can extend that.
    deadline_ms: AtomicU64,
    last_deadline_ms: AtomicU64,
    /// Read from the socket since a head or a piece of a body was last handed on.
    buffered_bytes: AtomicUsize,
    has_large_buffer: AtomicBool,
    holder: Holder,
    finish: Notify,
    task: OnceLock<AbortHandle>,
}

impl Peers {
    pub fn new(limits: Limits) -> Self {
        Self {
            origin: Instant::now(),
            limits,
            all: Mutex::default(),
            next_id: AtomicU64::new(0),
            closed: Notify::new(),
            large_buffers: AtomicUsize::new(0),
            budgets: [Purpose::Read, Purpose::Write].map(|purpose| Budget::new(purpose, limits)),
            next_pressed_eviction_ms: AtomicU64::new(0),
        }
    }

    /// Starts a new connection. At the limit, it closes the one that has been silent longest and waits for
    /// its file to be freed. If all are waiting for the server, it drops the new one.
    pub async fn admit<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        serve: impl FnOnce(Arc<Peer>) -> F,
    ) {
        while self.all.lock().len() >= self.limits.connections {
            let closed = self.closed.notified();
            let Some(silent) = self.longest_silent(|_| true) else { return };
            silent.close();
            closed.await;
        }
        let peer = Arc::new(Peer {
            peers: self.clone(),
            id: self.next_id.fetch_add(1, Relaxed),
            progress_ms: AtomicU64::new(0),
            deadline_ms: AtomicU64::new(0),
            last_deadline_ms: AtomicU64::new(0),
            buffered_bytes: AtomicUsize::new(0),
            has_large_buffer: AtomicBool::new(false),
            holder: Holder::default(),
            finish: Notify::new(),
            task: OnceLock::new(),
        });
        peer.start_transfer();
        self.all.lock().insert(peer.id, peer.clone());
        // Boxed, or the task's future would hold space for it twice.
        let (connection, registration) = (Box::pin(serve(peer.clone())), Registration(peer.clone()));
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
            sleep(Duration::from_millis(5)).await;
            let now_ms = self.now_ms();
            self.evict(|peer| peer.silent_ms(now_ms) > DRAIN_STALL_MS);
        }
    }

    /// Closes every connection, and returns when their handlers have been dropped.
    pub async fn close_all(&self) {
        self.evict(|_| true);
        self.drain().await;
    }

    /// Returns the refusal for lack of memory, and closes the stalled connections that hold some.
    fn overloaded(&self) -> Refusal {
        let now_ms = self.now_ms();
        if self.next_pressed_eviction_ms.load(Relaxed) <= now_ms {
            self.next_pressed_eviction_ms.store(now_ms + ROOM_POLL_MS, Relaxed);
            self.evict(|peer| peer.holder.holds_memory() && peer.silent_ms(now_ms) > PRESSED_STALL_MS);
        }
        Refusal::new(Reason::Overloaded, "too many large requests are in progress; retry shortly")
    }

    fn longest_silent(&self, eligible: impl Fn(&Peer) -> bool) -> Option<Arc<Peer>> {
        let all = self.all.lock();
        let silent = all.values().filter(|peer| peer.progress_ms.load(Relaxed) != WORKING && eligible(peer));
        silent.min_by_key(|peer| (peer.progress_ms.load(Relaxed), peer.id)).cloned()
    }

    fn evict(&self, unwanted: impl Fn(&Peer) -> bool) {
        self.all.lock().values().filter(|peer| unwanted(peer)).for_each(|peer| peer.close());
    }

    fn now_ms(&self) -> u64 {
        self.origin.elapsed().as_millis() as u64
    }
}

/// Removes a connection from [`Peers`] however its task ends.
struct Registration(Arc<Peer>);

impl Drop for Registration {
    fn drop(&mut self) {
        let Peer { peers, id, has_large_buffer, .. } = &*self.0;
        peers.all.lock().remove(id);
        peers.large_buffers.fetch_sub(has_large_buffer.swap(false, Relaxed).into(), Relaxed);
        peers.closed.notify_waiters();
    }
}

impl Peer {
    /// The client is now waiting for the server, so no deadline applies to it.
    pub fn start_work(&self) {
        self.note_consumed();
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

    /// A counted reply has been written. A pipelined request may be under way already.
    pub fn end_transfer(&self) {
        if self.progress_ms.load(Relaxed) != WORKING {
            self.start_idling();
        }
    }

    pub async fn asked_to_finish(&self) {
        self.finish.notified().await;
    }

    pub fn buffered_bytes(&self) -> usize {
        self.buffered_bytes.load(Relaxed)
    }

    pub fn note_buffered(&self, bytes: usize) {
        self.buffered_bytes.fetch_add(bytes, Relaxed);
    }

    pub fn note_consumed(&self) {
        self.buffered_bytes.store(0, Relaxed);
    }

    pub fn has_large_buffer(&self) -> bool {
        self.has_large_buffer.load(Relaxed)
    }

    /// Takes the right to a large read buffer for as long as the connection lasts, if one is free.
    pub fn claim_large_buffer(&self) -> bool {
        let one_more = |taken| (taken < self.peers.limits.large_buffers).then_some(taken + 1);
        let claimed = self.peers.large_buffers.fetch_update(Relaxed, Relaxed, one_more).is_ok();
        self.has_large_buffer.store(claimed, Relaxed);
        claimed
    }

    /// The same, but if none is free, takes it from the longest silent connection that has one, and closes
    /// that.
    pub fn seize_large_buffer(&self) -> bool {
        if !self.claim_large_buffer()
            && let Some(silent) = self.peers.longest_silent(Peer::has_large_buffer)
        {
            silent.close();
            self.has_large_buffer.store(silent.has_large_buffer.swap(false, Relaxed), Relaxed);
        }
        self.has_large_buffer()
    }

    /// Waits until `bytes` more may be held, or gives up after `deadline`.
    pub async fn wait_for_room(
        &self,
        purpose: Purpose,
        bytes: usize,
        deadline: Instant,
    ) -> Result<(), Refusal> {
        loop {
            match self.check_room(purpose, bytes) {
                Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(ROOM_POLL_MS)).await,
                result => return result,
            }
        }
    }

    pub fn check_room(&self, purpose: Purpose, bytes: usize) -> Result<(), Refusal> {
        if self.budget(purpose).has_room(bytes) { Ok(()) } else { Err(self.peers.overloaded()) }
    }

    pub fn check_room_for_buffer(&self, purpose: Purpose, buffer: &Bytes) -> Result<(), Refusal> {
        if self.budget(purpose).has_room_for_buffer(buffer) { Ok(()) } else { Err(self.peers.overloaded()) }
    }

    pub fn hold(&self, purpose: Purpose, bytes: usize) -> Option<Hold> {
        self.budget(purpose).hold(bytes, &self.holder)
    }

    pub fn hold_buffer(&self, purpose: Purpose, buffer: &Bytes) -> Option<Hold> {
        self.budget(purpose).hold_buffer(buffer, &self.holder)
    }

    fn budget(&self, purpose: Purpose) -> &Arc<Budget> {
        &self.peers.budgets[purpose as usize]
    }

    fn silent_ms(&self, now_ms: u64) -> u64 {
        now_ms.saturating_sub(self.progress_ms.load(Relaxed))
    }

    fn close(&self) {
        self.task.get().inspect(|task| task.abort());
    }
}
