//! Takes groups of requests through judging, commit and answer.
//!
//! Under load the three overlap, so that this thread and the database's are both at work:
//!
//! ```text
//! this thread    judge 1   judge 2    answer 1, judge 3   answer 2   answer 3
//! the database             commit 1   commit 2            commit 3
//! ```

use std::time::Duration;

use pointsman_store::{StoreError, chain};
use tokio::time::Instant;

use crate::judge::Verdict;
use crate::loaded_store::{LoadedStore, Overlap};
use crate::lookahead::NextGroup;
use crate::maintenance::Compactor;
use crate::pace::Pace;
use crate::queue::{Done, Job, unavailable};
use crate::shared::Shared;

/// After a commit this slow, renewing the lease matters more than keeping the next group's verdict.
const SLOW_COMMIT: Duration = Duration::from_millis(250);

/// A group that is on disk, and has yet to be published and answered.
struct Committed {
    group: Vec<Job>,
    verdict: Verdict,
}

/// Commits the next group, and goes on with those that it can judge meanwhile, until `until` or until other work waits.
/// Each job that it takes is answered, or put back if the store is locked.
pub(crate) async fn commit(
    loaded: &mut LoadedStore,
    compactor: &mut Compactor,
    pace: &mut Pace,
    until: Instant,
) -> Result<(), StoreError> {
    let shared = loaded.shared.clone();
    let mut group = pace.next_group(&shared.queue).await;
    let mut started = Instant::now();
    let mut verdict = match judge_making_room(loaded, compactor, &group).await {
        Ok(verdict) => verdict,
        Err(error) => return Err(turn_away(group, error, &shared)),
    };
    let mut previous = None;
    loop {
        let goes_on = started < until && !compactor.is_due() && !shared.queue.has_lookups();
        let commit = async {
            if verdict.changes.is_empty() && group.iter().any(Job::is_probe) {
                return loaded.probe().await.map(|()| None);
            }
            let next = if goes_on { NextGroup::after(&verdict.changes, loaded).await } else { None };
            loaded.commit(&mut verdict, next).await
        };
        // The group before is answered as soon as this one has to wait for the database.
        let (outcome, ()) = tokio::join!(biased; commit, async { answer(previous.take(), &shared) });
        pace.note_commit(group.iter().map(|job| job.weight).sum(), started, &shared.queue);
        let overlap = match outcome {
            Ok(overlap) => overlap,
            Err(error) => return Err(turn_away(group, error, &shared)),
        };
        previous = Some(Committed { group, verdict });
        let Some(Overlap { lookahead, tidied }) = overlap else {
            answer(previous, &shared);
            if loaded.store.is_fold_due() {
                // The answers leave first.
                tokio::task::yield_now().await;
            }
            return loaded.store.tidy(&loaded.registry).await;
        };
        let is_usable =
            tidied.is_ok() && started.elapsed() < SLOW_COMMIT && !must_compact(loaded, &lookahead.verdict);
        let Some(next) = is_usable.then(|| lookahead.take_from(&shared.queue)).flatten() else {
            answer(previous, &shared);
            return tidied;
        };
        ((group, verdict), started) = (next, Instant::now());
    }
}

/// While the store is locked, answers the new jobs that need no write: duplicates and refusals. All others go on
/// waiting, also after an error.
pub(crate) async fn answer_read_only_jobs(loaded: &mut LoadedStore) -> Result<(), StoreError> {
    let (mut waiting, mut result) = (Vec::new(), Ok(()));
    for mut job in loaded.shared.queue.take_unjudged() {
        if result.is_ok() {
            match judge_read_only(loaded, &job).await {
                Ok(Some(done)) => {
                    let _ = job.reply.send(Ok(done));
                    continue;
                }
                Ok(None) => job.needs_write = true,
                Err(error) => result = Err(error),
            }
        }
        waiting.push(job);
    }
    loaded.shared.queue.put_back(waiting);
    result
}

/// The job's answer, unless it needs a write.
async fn judge_read_only(loaded: &mut LoadedStore, job: &Job) -> Result<Option<Done>, StoreError> {
    let mut verdict = loaded.judge(std::slice::from_ref(job), loaded.shared.clock.now()).await?;
    if !verdict.changes.is_empty() || job.is_probe() || must_compact(loaded, &verdict) {
        return Ok(None);
    }
    loaded.commit(&mut verdict, None).await.map(|_| verdict.answers.pop())
}

/// If the group finds the budget full, this compacts what it can and judges the group again.
async fn judge_making_room(
    loaded: &mut LoadedStore,
    compactor: &mut Compactor,
    group: &[Job],
) -> Result<Verdict, StoreError> {
    let now = loaded.shared.clock.now();
    let verdict = loaded.judge(group, now).await?;
    if !must_compact(loaded, &verdict) {
        return Ok(verdict);
    }
    drop(verdict);
    for times_ms in loaded.reclaimable_ms(now) {
        compactor.compact_inline(loaded, times_ms).await?;
    }
    loaded.judge(group, now).await
}

fn must_compact(loaded: &LoadedStore, verdict: &Verdict) -> bool {
    verdict.found_budget_full()
        && loaded.reclaimable_ms(verdict.now).iter().any(|times_ms| loaded.store.has_work_in(times_ms))
}

fn answer(committed: Option<Committed>, shared: &Shared) {
    let Some(Committed { group, verdict }) = committed else { return };
    shared.publish(&verdict.changes);
    group.into_iter().zip(verdict.answers).for_each(|(job, done)| _ = job.reply.send(Ok(done)));
}

/// Refuses a group that met this error, or puts it back to wait for a lock.
fn turn_away(group: Vec<Job>, error: StoreError, shared: &Shared) -> StoreError {
    if matches!(error, StoreError::Locked) {
        shared.queue.put_back(group);
    } else {
        let refusal = unavailable(&chain(&error));
        group.into_iter().for_each(|job| job.refuse(refusal.clone()));
    }
    error
}
