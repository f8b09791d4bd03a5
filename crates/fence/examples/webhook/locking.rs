//! The locks that make the receiver safe. All else is the same on both databases.
//!
//! They must give two guarantees:
//!
//! 1. No compaction commits between a delivery's reading of the watermark and its reading of the rows. Otherwise the
//!    delivery sees a watermark that admits the message and no row that says it was paid, and pays again.
//! 2. Deliveries of one id take turns. The primary key would stop a plain retry, but not one with another time.
//!
//! Compactions must also take turns, or one overwrites the other's watermark.

/// How transactions begin. Their locks are held until they end.
#[derive(Clone, Copy)]
pub struct Locking {
    pub begin: &'static str,
    /// Run first in a delivery, with the message's id as `$1`.
    pub lock_id: Option<&'static str>,
    /// Run next in a delivery, before it reads the watermark.
    pub lock_against_compaction: Option<&'static str>,
    /// Run first in a compaction.
    pub lock_against_all: Option<&'static str>,
}

/// `IMMEDIATE` takes the file's one write lock before anything is read, so everybody takes turns. With a plain
/// `BEGIN`, a delivery that overlaps any other writer fails with "database is locked".
pub const SQLITE: Locking = Locking {
    begin: "BEGIN IMMEDIATE",
    lock_id: None,
    lock_against_compaction: None,
    lock_against_all: None,
};

/// Deliveries of different ids run side by side, on any number of replicas, and a compaction runs alone.
///
/// The isolation level is named because each statement must see what was committed while the locks were awaited.
/// Table locks are granted in turn, whereas `SELECT … FOR SHARE` would let a stream of deliveries starve compaction.
pub const POSTGRES: Locking = Locking {
    begin: "BEGIN ISOLATION LEVEL READ COMMITTED",
    lock_id: Some("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))"),
    lock_against_compaction: Some("LOCK TABLE fence IN ROW SHARE MODE"),
    lock_against_all: Some("LOCK TABLE fence IN EXCLUSIVE MODE"),
};
