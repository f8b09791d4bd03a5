/// What senders were promised, and so the shortest [`Window`] that keeps the promise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Floor {
    /// The longest from a message's time to its first sending.
    pub send_delay_ms: u64,
    /// The longest that a sender goes on retrying.
    pub retry_horizon_ms: u64,
    /// The most that a sender's clock may differ from the receiver's.
    pub skew_ms: u64,
}

impl Floor {
    /// The three added up.
    pub fn sum_ms(&self) -> u128 {
        u128::from(self.send_delay_ms) + u128::from(self.retry_horizon_ms) + u128::from(self.skew_ms)
    }
}

/// The window asked for would refuse messages that senders were promised a hearing for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a window of {length_ms} ms is shorter than send delay {} + retry horizon {} + skew {} = {} ms",
    floor.send_delay_ms, floor.retry_horizon_ms, floor.skew_ms, floor.sum_ms()
)]
pub struct BelowFloor {
    /// The length asked for.
    pub length_ms: u64,
    /// The floor that it missed.
    pub floor: Floor,
}

/// How far back messages are remembered. It cannot be shorter than its [`Floor`].
///
/// ```
/// use pointsman_fence::{Floor, Window};
///
/// let floor = Floor { send_delay_ms: 900, retry_horizon_ms: 1800, skew_ms: 300 };
/// assert_eq!(Window::new(3000, floor).unwrap().retention_ms(), 3300);
/// assert!(Window::new(2999, floor).is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    length_ms: u64,
    floor: Floor,
}

impl Window {
    /// A window of `length_ms`.
    ///
    /// # Errors
    /// If that is less than [`Floor::sum_ms`].
    pub fn new(length_ms: u64, floor: Floor) -> Result<Self, BelowFloor> {
        if u128::from(length_ms) < floor.sum_ms() {
            return Err(BelowFloor { length_ms, floor });
        }
        Ok(Self { length_ms, floor })
    }

    /// The length that it was made with.
    pub fn length_ms(&self) -> u64 {
        self.length_ms
    }

    /// The floor that it was made with.
    pub fn floor(&self) -> Floor {
        self.floor
    }

    /// How long a message stays: the length, plus the skew for a sender whose clock is behind.
    pub fn retention_ms(&self) -> u64 {
        self.length_ms.saturating_add(self.floor.skew_ms)
    }
}
