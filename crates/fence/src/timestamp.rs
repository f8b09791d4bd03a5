use std::fmt;
use std::num::TryFromIntError;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

/// A time of day, in whole milliseconds since the Unix epoch.
///
/// It always fits an `i64`, and so a database's `BIGINT`. Arithmetic stops at [`MIN`](Self::MIN) and
/// [`MAX`](Self::MAX), so no time that a sender makes up can cause a panic.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use pointsman_fence::Timestamp;
///
/// let sent = Timestamp::from(SystemTime::UNIX_EPOCH + Duration::from_secs(5));
/// assert_eq!(sent, Timestamp::from_unix_ms(5_000));
/// assert_eq!((sent + Duration::from_secs(1)).unix_ms(), 6_000);
/// assert_eq!(sent - Duration::from_secs(9), Timestamp::MIN);
/// // To a database column and back.
/// assert_eq!(Timestamp::try_from(i64::from(sent)), Ok(sent));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(transparent))]
pub struct Timestamp(u64);

impl Timestamp {
    /// The Unix epoch.
    pub const MIN: Self = Self(0);
    /// The latest time that can be represented. No message with this time is ever admitted.
    pub const MAX: Self = Self(i64::MAX as u64);

    /// The time this many milliseconds after the epoch, or [`MAX`](Self::MAX) if that is earlier.
    pub const fn from_unix_ms(ms: u64) -> Self {
        if ms < Self::MAX.0 { Self(ms) } else { Self::MAX }
    }

    /// The milliseconds since the epoch.
    pub const fn unix_ms(self) -> u64 {
        self.0
    }

    /// How long after `earlier` this is; zero if it is not after it.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use pointsman_fence::Timestamp;
    /// let [sent, received] = [5_000, 5_250].map(Timestamp::from_unix_ms);
    /// assert_eq!(received.duration_since(sent), Duration::from_millis(250));
    /// assert_eq!(sent.duration_since(received), Duration::ZERO);
    /// ```
    pub const fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// One millisecond later.
    pub(crate) const fn next(self) -> Self {
        Self::from_unix_ms(self.0 + 1)
    }
}

/// Rounds up, so that a window is never shorter than was asked for.
pub(crate) fn whole_ms(duration: Duration) -> u64 {
    let part_ms = duration.subsec_nanos().div_ceil(1_000_000);
    duration.as_secs().saturating_mul(1_000).saturating_add(part_ms.into())
}

/// Part of a millisecond counts as a whole one.
impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_unix_ms(self.0.saturating_add(whole_ms(duration)))
    }
}

/// Part of a millisecond counts as a whole one.
impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(whole_ms(duration)))
    }
}

/// Rounds down to the millisecond. A time before the epoch becomes the epoch.
impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self::from_unix_ms(since_epoch.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

/// Unix milliseconds.
impl From<Timestamp> for i64 {
    fn from(time: Timestamp) -> Self {
        time.0 as i64
    }
}

/// From Unix milliseconds; an error if they are negative.
impl TryFrom<i64> for Timestamp {
    type Error = TryFromIntError;

    fn try_from(ms: i64) -> Result<Self, Self::Error> {
        ms.try_into().map(Self)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} (Unix ms)", self.0)
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Timestamp {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u64::deserialize(deserializer).map(Self::from_unix_ms)
    }
}
