//! The row ids of `reward_events`, which do the work of an index on the decision time.

/// This layout makes ts2 rows sort by decision time, to within a bucket. ts1 rows are negative, and count up
/// from `i64::MIN`.
///
/// ```text
///   63  62                                30 29                          0
/// ┌────┬────────────────────────────────────┬─────────────────────────────┐
/// │ 0  │ decision time ÷ BUCKET_MS (33)     │ counter in the bucket (30)  │
/// └────┴────────────────────────────────────┴─────────────────────────────┘
/// ```
pub(crate) type RowId = i64;

/// The span of decision times in a bucket. It is wide so that late events touch few pages, and below 2^16 so
/// that an offset within it takes two bytes.
pub(crate) const BUCKET_MS: u64 = 64_000;
const COUNTER_BITS: u32 = 30;

/// `None` past a billion rows in a bucket, or for a time after the year 19,000.
pub(crate) fn ts2_row_id(bucket: u64, counter: usize) -> Option<RowId> {
    (bucket < 1 << (63 - COUNTER_BITS) && counter < 1 << COUNTER_BITS)
        .then_some((bucket << COUNTER_BITS) as RowId | counter as RowId)
}

pub(crate) fn ts1_row_id(earlier_ts1_events: i64) -> RowId {
    RowId::MIN + earlier_ts1_events
}

/// The bucket and counter of a ts2 row.
pub(crate) fn split(row: RowId) -> Option<(u64, usize)> {
    u64::try_from(row).ok().map(|row| (row >> COUNTER_BITS, (row & ((1 << COUNTER_BITS) - 1)) as usize))
}

/// The decision time's milliseconds into its bucket.
pub(crate) fn offset(decision_at_ms: Option<u64>) -> u16 {
    (decision_at_ms.unwrap_or_default() % BUCKET_MS) as u16
}
