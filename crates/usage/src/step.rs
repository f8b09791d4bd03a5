use pointsman_protocol::USAGE_STEP_S;

/// The length of the steps that events are added to.
pub const STEP_MS: u64 = USAGE_STEP_S * 1000;
/// The length of those that they are later rolled up into.
pub const HOUR_MS: u64 = 3_600_000;

/// Five minutes or an hour of decision time. An hour sorts before the short steps within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    /// Its start in Unix milliseconds, which is a multiple of its length.
    pub at_ms: u64,
    /// Whether it is five minutes long.
    pub is_short: bool,
}

impl Step {
    /// The short step that holds this time.
    pub fn short(time_ms: u64) -> Self {
        Self { at_ms: time_ms - time_ms % STEP_MS, is_short: true }
    }

    /// The hour that holds this time.
    pub fn hour(time_ms: u64) -> Self {
        Self { at_ms: time_ms - time_ms % HOUR_MS, is_short: false }
    }

    /// The first millisecond after it.
    pub fn end_ms(self) -> u64 {
        self.at_ms + if self.is_short { STEP_MS } else { HOUR_MS }
    }
}
