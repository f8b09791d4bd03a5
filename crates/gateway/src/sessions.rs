//! Keeps a conversation on the arm that holds its prompt cache.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use hashlink::LruCache;
use pointsman_protocol::Name;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

/// Beyond this many, the sessions that have been silent longest are forgotten.
const MOST_SESSIONS: usize = 200_000;
/// No provider keeps a prompt cache for longer by default.
const IDLE_LIMIT: Duration = Duration::from_secs(3_600);

/// A digest of a session's name, which is the same at every gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Session(u64);

impl Session {
    pub fn named(name: &str) -> Self {
        let digest = digest(&SHA256, name.as_bytes());
        Self(u64::from_le_bytes(*digest.as_ref().first_chunk().expect("a digest has 32 bytes")))
    }

    /// A fixed number from 0 up to 1, which decides whether the session is in the control group.
    pub fn fraction(self) -> f64 {
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A generator seeded by the session and the key, so that gateways which have not seen the session mostly
    /// choose the same arm.
    pub fn rng(self, key: &str) -> SmallRng {
        SmallRng::seed_from_u64(self.with(key))
    }

    /// A hash of this session together with a key or an arm.
    pub fn with(self, name: &str) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self, name).hash(&mut hasher);
        hasher.finish()
    }
}

/// The recent sessions, by [`Session::with`] their key.
pub(crate) struct Sessions(LruCache<u64, Placement>);

pub(crate) struct Placement {
    pub arm: Name,
    /// Whether it got there only because another arm failed.
    pub is_fallback: bool,
    pub noted_at: Instant,
}

impl Sessions {
    pub fn new() -> Self {
        Self(LruCache::new(MOST_SESSIONS))
    }

    pub fn placement(&mut self, session: Session, key: &str, now: Instant) -> Option<&Placement> {
        self.0.get(&session.with(key)).filter(|placement| now - placement.noted_at < IDLE_LIMIT)
    }

    pub fn place(&mut self, session: Session, key: &str, placement: Placement) {
        self.0.insert(session.with(key), placement);
    }
}
