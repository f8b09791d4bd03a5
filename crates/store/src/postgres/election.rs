//! Elects the writer by an advisory lock. This only decides who may try: each commit is also checked against
//! the `writer` row, so safety depends on no clock.

use std::time::{Duration, Instant};

use super::session::Session;
use crate::StoreError;
use crate::error::Result;

/// A writer runs a statement several times a second. One that has been idle this long is frozen or cut off.
const PATIENCE: Duration = Duration::from_secs(10);
/// A healthy replica confirms a commit sooner than this.
const REPLICA_PATIENCE: Duration = Duration::from_millis(500);

/// The classes of advisory lock: one for the right to write, and one by which its holder shows which learner it is.
const WRITER_LOCK: i32 = 1_349_808_972;
const LEARNER_LOCK: i32 = WRITER_LOCK + 1;

/// The lock is per store: it goes by the schema that holds the tables, or else the one that will.
const TRY_LOCK: &str = "
    SELECT schema, CASE WHEN pg_try_advisory_lock($1, schema::int) THEN pg_try_advisory_lock_shared($2, $3) ELSE false END
    FROM coalesce((SELECT relnamespace FROM pg_class WHERE oid = to_regclass('writer')),
                  (SELECT oid FROM pg_namespace WHERE nspname = current_schema()), 0) AS schema";

/// Who may see and end a session depends on the current role, which `ALTER ROLE … SET role` changes. So if that
/// role cannot, the one that logged in is tried.
const AS_LOGIN_ROLE: &str = "SET LOCAL ROLE NONE;";

#[derive(Debug)]
pub struct Election {
    /// Tells this learner's sessions from others'. A process id would not: a pooler hands those on.
    learner_id: i32,
    /// The writer's process and its last sign of life, with when this learner first saw that.
    watched: Option<((String, String), Instant)>,
    warned_of_blindness: bool,
}

/// The session that holds the writer's lock.
struct LockHolder {
    pid: String,
    /// When the session last changed state; `None` if this learner may not see that.
    last_change: Option<String>,
    /// Whether it is an earlier session of this learner, which the server has not yet closed.
    is_own: bool,
    awaits_replica: bool,
}

impl Election {
    pub fn new() -> Self {
        Self { learner_id: rand::random_range(0..i32::MAX), watched: None, warned_of_blindness: false }
    }

    /// Takes the lock if it is free, and ends the session of a holder that has gone quiet. `false` means that
    /// another learner is the writer; whatever else is in the way is an error.
    pub async fn stand(&mut self, session: &mut Session) -> Result<bool> {
        let values = [&WRITER_LOCK as _, &LEARNER_LOCK as _, &self.learner_id as _];
        let watched = self.watched.take();
        let mut holder = None;
        // Try twice, in case the holder releases the lock between the two queries.
        for _ in 0..2 {
            let (schema, won): (u32, bool) = session.one(TRY_LOCK, &values).await?;
            if won {
                return Ok(true);
            }
            holder = self.holder(session, schema).await?;
            if holder.is_some() {
                break;
            }
        }
        let Some(holder) = holder else { return Ok(false) };
        let Some(last_change) = holder.last_change.clone() else {
            self.warn_of_blindness();
            return Ok(false);
        };
        let sign = (holder.pid.clone(), last_change);
        let since = watched.filter(|(seen, _)| *seen == sign).map_or_else(Instant::now, |(_, since)| since);
        let quiet = since.elapsed();
        self.watched = Some((sign, since));
        if holder.is_own {
            holder.end(session).await?;
        } else if quiet > PATIENCE {
            tracing::warn!(pid = holder.pid, "the writer has gone quiet; ending its database session");
            self.watched = None;
            holder.end(session).await?;
        }
        if holder.awaits_replica && (holder.is_own || quiet > REPLICA_PATIENCE) {
            Err(StoreError::Database("commits are waiting for a synchronous replica".into()))
        } else if holder.is_own {
            Err(StoreError::Database(
                "it still holds this learner's last session, which is being ended".into(),
            ))
        } else {
            Ok(false)
        }
    }

    async fn holder(&self, session: &mut Session, schema: u32) -> Result<Option<LockHolder>> {
        let sql = format!(
            "WITH held AS (
                SELECT pid, classid, objid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2
                AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            )
            SELECT pid, extract(epoch FROM state_change), wait_event = 'SyncRep',
                pid IN (SELECT pid FROM held WHERE classid = {LEARNER_LOCK} AND objid = {})
            FROM held LEFT JOIN pg_stat_activity USING (pid) WHERE classid = {WRITER_LOCK} AND objid = {schema}",
            self.learner_id
        );
        let mut holder = None;
        for role in ["", AS_LOGIN_ROLE] {
            holder = session.script(&format!("{role}{sql}")).await?.map(|row| LockHolder {
                pid: row.get(0).unwrap_or("NULL").into(),
                last_change: row.get(1).map(String::from),
                awaits_replica: row.get(2) == Some("t"),
                is_own: row.get(3) == Some("t"),
            });
            if holder.as_ref().is_none_or(|holder| holder.last_change.is_some()) {
                break;
            }
        }
        Ok(holder)
    }

    fn warn_of_blindness(&mut self) {
        if !std::mem::replace(&mut self.warned_of_blindness, true) {
            tracing::warn!(
                "this standby cannot see the writer's session, so it could not replace a frozen one; leave \
                 track_activities on, and log in as the writer's role or grant pg_read_all_stats and pg_signal_backend"
            );
        }
    }
}

impl LockHolder {
    /// Terminates the session, unless it has been active since it was seen.
    async fn end(&self, session: &mut Session) -> Result<()> {
        let (pid, last_change) = (&self.pid, self.last_change.as_deref().unwrap_or("NULL"));
        let sql = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE pid = {pid} AND extract(epoch FROM state_change) = {last_change}"
        );
        if let Ok(None) | Err(StoreError::Database(_)) = session.script(&sql).await {
            session.script(&format!("{AS_LOGIN_ROLE}{sql}")).await?;
        }
        Ok(())
    }
}
