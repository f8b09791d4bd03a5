use std::time::Duration;

/// What senders were promised, and so the shortest [`Window`] that keeps the promise.
///
/// ```
/// use std::time::Duration;
/// use pointsman_fence::Floor;
///
/// let minute = Duration::from_secs(60);
/// let floor = Floor { send_delay: minute, retry_horizon: 10 * minute, skew: minute };
/// assert_eq!(floor.sum(), 12 * minute);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Floor {
    /// The longest from a message's time to its first sending.
    pub send_delay: Duration,
    /// The longest that a sender goes on retrying.
    pub retry_horizon: Duration,
    /// The most that a sender's clock may differ from the receiver's.
    pub skew: Duration,
}

impl Floor {
    /// The three added up, or [`Duration::MAX`] if that is less.
    pub fn sum(&self) -> Duration {
        self.send_delay.saturating_add(self.retry_horizon).saturating_add(self.skew)
    }
}

/// The window asked for would refuse messages that arrive as senders were promised they could.
///
/// ```
/// use std::time::Duration;
/// use pointsman_fence::{Floor, Window};
///
/// let floor = Floor { retry_horizon: Duration::from_secs(60), ..Floor::default() };
/// let error = Window::new(Duration::from_secs(59), floor).unwrap_err();
/// assert_eq!(
///     error.to_string(),
///     "a window of 59s is shorter than send delay 0ns + retry horizon 60s + skew 0ns = 60s"
/// );
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a window of {length:?} is shorter than send delay {:?} + retry horizon {:?} + skew {:?} = {:?}",
    floor.send_delay, floor.retry_horizon, floor.skew, floor.sum()
)]
pub struct BelowFloor {
    /// The length asked for.
    pub length: Duration,
    /// The floor that it missed.
    pub floor: Floor,
}

/// How far back messages are remembered. It cannot be shorter than its [`Floor`].
///
/// ```
/// use std::time::Duration;
/// use pointsman_fence::{Floor, Window};
///
/// let minute = Duration::from_secs(60);
/// let floor = Floor { send_delay: 15 * minute, retry_horizon: 30 * minute, skew: 5 * minute };
/// let window = Window::new(50 * minute, floor)?;
/// assert_eq!((window.length(), window.floor()), (50 * minute, floor));
/// assert_eq!(window.retention(), 55 * minute);
/// # Ok::<(), pointsman_fence::BelowFloor>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(try_from = "Unchecked"))]
pub struct Window {
    length: Duration,
    floor: Floor,
}

impl Window {
    /// A window of this length.
    ///
    /// # Errors
    /// [`BelowFloor`] if that is less than [`Floor::sum`].
    pub fn new(length: Duration, floor: Floor) -> Result<Self, BelowFloor> {
        if length < floor.sum() {
            return Err(BelowFloor { length, floor });
        }
        Ok(Self { length, floor })
    }

    /// How far back a message's time may lie. [`retention`](Self::retention) adds the skew to this.
    pub fn length(&self) -> Duration {
        self.length
    }

    /// The promises to senders that it was checked against, including the skew.
    pub fn floor(&self) -> Floor {
        self.floor
    }

    /// How long a message stays: the length, plus the skew for a sender whose clock is behind.
    pub fn retention(&self) -> Duration {
        self.length.saturating_add(self.floor.skew)
    }
}

#[cfg(feature = "serde")]
#[derive(serde::Deserialize)]
struct Unchecked {
    length: Duration,
    floor: Floor,
}

#[cfg(feature = "serde")]
impl TryFrom<Unchecked> for Window {
    type Error = BelowFloor;

    fn try_from(Unchecked { length, floor }: Unchecked) -> Result<Self, BelowFloor> {
        Self::new(length, floor)
    }
}
