//! Turns a value between 0 and 1 into a win or a loss, repeatably.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
/// 2^32 divided by the golden ratio. Stepping by it spreads draws more evenly than chance would,
/// so an arm's share of wins follows its mean reward with almost no added noise.
const GOLDEN_STEP: u32 = 0x9E37_79B9;

/// The threshold that an observation's reward, and later its rating, has to beat to be a win.
///
/// ```
/// # use pointsman_posterior::Draw;
/// let draw = Draw(1 << 31);
/// assert_eq!(draw.as_f64(), 0.5);
/// assert!(draw.wins(0.6) && !draw.wins(0.5));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Draw(pub u32);

impl Draw {
    /// The threshold, from 0 up to but not including 1.
    pub fn as_f64(self) -> f64 {
        f64::from(self.0) / (1u64 << 32) as f64
    }

    /// Whether `value` is a win. 1 always is, and 0 never.
    pub fn wins(self, value: f64) -> bool {
        self.as_f64() < value
    }

    pub(crate) fn first(seed: [u8; 32]) -> Self {
        Self(ChaCha8Rng::from_seed(seed).next_u32())
    }

    pub(crate) fn following(self) -> Self {
        Self(self.0.wrapping_add(GOLDEN_STEP))
    }
}
