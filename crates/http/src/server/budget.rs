//! Counts the bytes that bodies and replies hold.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::limits::Limits;

/// Up to this a message is not counted, and never refused: the limit on connections bounds it.
pub const SMALL_BYTES: usize = 4 << 10;
/// Up to this a message may use the reserve, so that large ones cannot shut it out.
pub const MEDIUM_BYTES: usize = 64 << 10;
/// A stand-in size for a large message whose real size is not known yet.
pub const LARGE_BYTES: usize = MEDIUM_BYTES + 1;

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

/// A limit on bytes held. It has room while any is left, so the last message admitted may exceed it by its
/// own size.
#[derive(Debug)]
pub struct Budget(Mutex<Balances>);

#[derive(Debug)]
struct Balances {
    /// The bytes left in each [`Allowance`].
    left: [isize; 2],
    /// Each buffer of a reply, by its address, and how many replies share it. It is counted once.
    buffers: HashMap<usize, (Charge, usize)>,
}

#[derive(Clone, Copy, Debug)]
enum Allowance {
    Main,
    Reserve,
}

#[derive(Clone, Copy, Debug)]
struct Charge {
    allowance: Allowance,
    bytes: usize,
}

/// Bytes counted against a budget until this is dropped.
#[derive(Debug)]
pub struct Hold {
    budget: Arc<Budget>,
    held: Held,
    _holder: Holder,
}

#[derive(Debug)]
enum Held {
    Alone(Charge),
    SharedAt(usize),
}

/// Tracks whether a connection has any [`Hold`]. Each hold keeps a clone, so the reference count tells.
#[derive(Clone, Debug, Default)]
pub struct Holder(Arc<()>);

impl Holder {
    pub fn holds_memory(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl Budget {
    pub fn new(purpose: Purpose, limits: Limits) -> Arc<Self> {
        let main = if purpose == Purpose::Read { limits.read_bytes } else { limits.write_bytes };
        let left = [main as isize, limits.reserve_bytes as isize];
        Arc::new(Self(Mutex::new(Balances { left, buffers: HashMap::new() })))
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        bytes <= SMALL_BYTES || {
            let balances = self.0.lock();
            balances.left[balances.allowance_for(bytes) as usize] > 0
        }
    }

    /// A buffer that is held already takes no more room.
    pub fn has_room_for_buffer(&self, buffer: &Bytes) -> bool {
        self.has_room(buffer.len()) || self.0.lock().buffers.contains_key(&buffer.as_ptr().addr())
    }

    /// Counts `bytes`, whether or not there is room. `None` if they are too few to count.
    pub fn hold(self: &Arc<Self>, bytes: usize, holder: &Holder) -> Option<Hold> {
        (bytes > SMALL_BYTES).then(|| self.new_hold(Held::Alone(self.0.lock().charge(bytes)), holder))
    }

    /// The same for a buffer that others may hold too.
    pub fn hold_buffer(self: &Arc<Self>, buffer: &Bytes, holder: &Holder) -> Option<Hold> {
        (buffer.len() > SMALL_BYTES).then(|| {
            let (address, mut balances) = (buffer.as_ptr().addr(), self.0.lock());
            let (charge, sharers) =
                balances.buffers.remove(&address).unwrap_or_else(|| (balances.charge(buffer.len()), 0));
            balances.buffers.insert(address, (charge, sharers + 1));
            self.new_hold(Held::SharedAt(address), holder)
        })
    }

    fn new_hold(self: &Arc<Self>, held: Held, holder: &Holder) -> Hold {
        Hold { budget: self.clone(), held, _holder: holder.clone() }
    }
}

impl Balances {
    fn allowance_for(&self, bytes: usize) -> Allowance {
        if bytes <= MEDIUM_BYTES && self.left[Allowance::Reserve as usize] > 0 {
            Allowance::Reserve
        } else {
            Allowance::Main
        }
    }

    fn charge(&mut self, bytes: usize) -> Charge {
        let allowance = self.allowance_for(bytes);
        self.left[allowance as usize] -= bytes as isize;
        Charge { allowance, bytes }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut balances = self.budget.0.lock();
        let Charge { allowance, bytes } = match self.held {
            Held::Alone(charge) => charge,
            Held::SharedAt(address) => {
                let Entry::Occupied(mut buffer) = balances.buffers.entry(address) else {
                    unreachable!("a buffer is listed while it is held")
                };
                buffer.get_mut().1 -= 1;
                if buffer.get().1 > 0 {
                    return;
                }
                buffer.remove().0
            }
        };
        balances.left[allowance as usize] += bytes as isize;
    }
}
