use crate::moments::Moments;

/// The middle of a bucket is then within 2.2% of every value in it.
const BUCKETS_PER_DOUBLING: f64 = 16.0;

/// Latencies in microseconds, with a histogram for their percentiles.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Latencies {
    pub moments: Moments,
    /// Each bucket that is in use and its count, in order. It stays empty for a single value, which is the
    /// usual case with many arms.
    pub buckets: Vec<(u16, u64)>,
}

impl Latencies {
    pub fn of(micros: u64) -> Self {
        Self { moments: Moments::of(micros), buckets: Vec::new() }
    }

    pub fn add(&mut self, other: &Self) {
        if self.moments.count == 0 {
            return self.clone_from(other);
        } else if other.moments.count == 0 {
            return;
        }
        for micros in [self.moments.single(), other.moments.single()].into_iter().flatten() {
            self.count(bucket_of(micros), 1);
        }
        other.buckets.iter().for_each(|&(bucket, count)| self.count(bucket, count));
        self.moments.add(other.moments);
    }

    /// The least value that this share of them do not exceed.
    pub fn percentile(&self, share: f64) -> Option<f64> {
        let (mean, Moments { count, sum, squares }) = (self.moments.mean()?, self.moments);
        if (sum / i128::from(count)).checked_mul(sum) == Some(squares) {
            // They are all the same.
            return Some(mean);
        }
        let (rank, mut seen) = ((share * count as f64).ceil() as u64, 0);
        let &(bucket, _) = self.buckets.iter().find(|(_, count)| {
            seen += count;
            seen >= rank
        })?;
        Some(if bucket == 0 {
            0.0
        } else {
            ((f64::from(bucket) - 0.5) / BUCKETS_PER_DOUBLING).exp2().round()
        })
    }

    fn count(&mut self, bucket: u16, count: u64) {
        // A busy arm has every bucket near its middle one, so most are found without a search.
        let middle = self.buckets.len() / 2;
        let guess = self
            .buckets
            .get(middle)
            .and_then(|&(at_middle, _)| (middle + usize::from(bucket)).checked_sub(at_middle.into()));
        let guess = guess.filter(|&place| self.buckets.get(place).is_some_and(|&(there, _)| there == bucket));
        match guess.map_or_else(|| self.buckets.binary_search_by_key(&bucket, |&(bucket, _)| bucket), Ok) {
            Ok(place) => self.buckets[place].1 += count,
            Err(place) => self.buckets.insert(place, (bucket, count)),
        }
    }
}

/// Zero has the first bucket to itself.
fn bucket_of(micros: u64) -> u16 {
    if micros == 0 { 0 } else { ((micros as f64).log2() * BUCKETS_PER_DOUBLING) as u16 + 1 }
}
