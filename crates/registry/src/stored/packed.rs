//! The parts of format 2 that are packed by hand to save space. With many keys, a commit writes a head and an
//! arm for each event, and disk bandwidth limits the rate of events.

use pointsman_posterior::state::{Detector, Test};

use super::layout::Stored;
use crate::first_attempts::FirstAttempts;

const UNTOUCHED_TEST: Test = Test { ratio: 1.0, others: 0, run_length: 0, run_mean: 0.0, mean_before: 0.0 };
/// The detector of a track with no values, such as the ratings of most arms.
const UNTOUCHED_DETECTOR: Detector = Detector { wins: 0.0, outcomes: 0.0, tests: [UNTOUCHED_TEST; 4] };

/// Stored as a flag for `UNTOUCHED_DETECTOR`, followed by the fields only if the flag is not set.
impl Stored for Detector {
    fn write(&self, bytes: &mut Vec<u8>) {
        let is_untouched = *self == UNTOUCHED_DETECTOR;
        is_untouched.write(bytes);
        if !is_untouched {
            <[f64; 2]>::write(&[self.wins, self.outcomes], bytes);
            <[Test; 4]>::write(&self.tests, bytes);
        }
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        if bool::read(bytes)? {
            return Some(UNTOUCHED_DETECTOR);
        }
        Some(Self { wins: f64::read(bytes)?, outcomes: f64::read(bytes)?, tests: Stored::read(bytes)? })
    }
}

/// Stored as the count of entries and the bits per entry, `width`. Then each group of eight entries is packed
/// into `width` bytes, little-endian.
impl Stored for FirstAttempts {
    fn write(&self, bytes: &mut Vec<u8>) {
        let width = self.0.iter().fold(1, |all, arm| all | arm).ilog2() as usize + 1;
        [self.0.len(), width].write(bytes);
        for arms in self.0.chunks(8) {
            let eight = arms.iter().rfold(0, |eight, &arm| eight << width | u64::from(arm));
            // Appending a fixed length and cutting it back is quicker than appending a varying one.
            bytes.extend_from_slice(&eight.to_le_bytes());
            bytes.truncate(bytes.len() - (8 - width));
        }
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let [length, width] = <[usize; 2]>::read(bytes).filter(|[_, width]| (1..=8).contains(width))?;
        let arms =
            bytes.split_off(..length.div_ceil(8).checked_mul(width)?)?.chunks(width).flat_map(|packed| {
                let eight = packed.iter().rfold(0, |eight, &byte| eight << 8 | u64::from(byte));
                (0..8).map(move |place| (eight >> (place * width)) as u8 & u8::MAX >> (8 - width))
            });
        Some(Self(arms.take(length).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn first_attempts_come_back_whole_at_every_width_and_length() {
        for arms in [1, 2, 3, 8, 9, 20, 64, 100, 256] {
            let mut attempts = FirstAttempts::default();
            for number in 0..230 {
                let mut bytes = Vec::new();
                attempts.write(&mut bytes);
                let mut rest = bytes.as_slice();
                assert_eq!(FirstAttempts::read(&mut rest).as_ref(), Some(&attempts));
                assert!(rest.is_empty() && (arms > 8 || bytes.len() <= 78));
                attempts.note(number * 37 % arms);
            }
        }
    }
}
