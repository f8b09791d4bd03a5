//! Who writes. This only decides who gets to try: each commit is fenced by the `writer` row, whatever any clock says.

use std::time::{Duration, Instant};

use super::session::Session;
use crate::error::Result;

/// A writer speaks several times a second. One that has not for this long is frozen or cut off.
const PATIENCE: Duration = Duration::from_secs(10);

/// The lock is per store: it goes by the schema that holds the tables, or else the one that will.
macro_rules! schema {
    () => {
        "coalesce((SELECT relnamespace FROM pg_class WHERE oid = to_regclass('writer')),
                  (SELECT oid FROM pg_namespace WHERE nspname = current_schema()), 0)"
    };
}

const TRY_LOCK: &str = concat!("SELECT pg_try_advisory_lock(1349808972, ", schema!(), "::int)");

const HOLDER: &str = concat!(
    "SELECT pid, state_change::text FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND classid = 1349808972 AND objsubid = 2
      AND datname = current_database() AND state_change IS NOT NULL AND objid = ",
    schema!()
);

const END_HOLDER: &str =
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = $1 AND state_change::text = $2";

#[derive(Debug, Default)]
pub struct Election {
    /// The writer's session and its last sign of life, with when this learner first saw that.
    watched: Option<((i32, String), Instant)>,
}

impl Election {
    /// Takes the lock if it is free, and ends the session of a holder that has gone quiet.
    pub async fn stand(&mut self, session: &mut Session) -> Result<bool> {
        let (won,): (bool,) = session.one(sqlx::query_as(TRY_LOCK)).await?;
        let holder =
            if won { None } else { session.all::<(i32, String)>(sqlx::query_as(HOLDER)).await?.pop() };
        let unchanged = self.watched.take().filter(|(seen, _)| Some(seen) == holder.as_ref());
        self.watched = unchanged.or(holder.map(|holder| (holder, Instant::now())));
        if let Some(((pid, last_change), _)) = self.watched.take_if(|(_, since)| since.elapsed() > PATIENCE) {
            tracing::warn!(pid, "the writer has gone quiet; ending its database session");
            session.all::<(bool,)>(sqlx::query_as(END_HOLDER).bind(pid).bind(last_change)).await?;
        }
        Ok(won)
    }
}
