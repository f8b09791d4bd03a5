//! Processes one group of requests: fetches its history, judges it, commits, and answers.

use pointsman_fence::{Gate, Now};
use pointsman_protocol::Reason;
use pointsman_registry::Changes;
use pointsman_store::{StoreError, chain};

use crate::damage;
use crate::loaded_store::LoadedStore;
use crate::maintenance::Compactor;
use crate::queue::{Done, Job, Work, unavailable};

/// Answers every job, or puts them all back if the store is locked.
pub(crate) async fn commit(
    loaded: &mut LoadedStore,
    compactor: &mut Compactor,
    group: Vec<Job>,
) -> Result<(), StoreError> {
    match try_commit(loaded, compactor, &group).await {
        Ok(answers) => {
            group.into_iter().zip(answers).for_each(|(job, done)| _ = job.reply.send(Ok(done)));
            Ok(())
        }
        Err(StoreError::Locked) => {
            loaded.shared.queue.put_back(group);
            Err(StoreError::Locked)
        }
        Err(error) => {
            let refusal = unavailable(&chain(&error));
            group.into_iter().for_each(|job| job.refuse(refusal.clone()));
            Err(error)
        }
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
    let now = loaded.shared.clock.now();
    let (mut answers, changes) = judge(loaded, std::slice::from_ref(job), now).await?;
    if !changes.is_empty() || matches!(job.work, Work::Probe) || must_compact(loaded, &answers, now) {
        return Ok(None);
    }
    loaded.commit(&changes, now).await.map(|()| answers.pop())
}

async fn try_commit(
    loaded: &mut LoadedStore,
    compactor: &mut Compactor,
    group: &[Job],
) -> Result<Vec<Done>, StoreError> {
    let now = loaded.shared.clock.now();
    let (mut answers, mut changes) = judge(loaded, group, now).await?;
    if must_compact(loaded, &answers, now) {
        drop((answers, changes));
        for times_ms in loaded.reclaimable_ms(now) {
            compactor.compact_inline(loaded, times_ms).await?;
        }
        (answers, changes) = judge(loaded, group, now).await?;
    }
    if changes.is_empty() && group.iter().any(|job| matches!(job.work, Work::Probe)) {
        loaded.probe().await?;
    } else {
        loaded.commit(&changes, now).await?;
    }
    Ok(answers)
}

async fn judge(
    loaded: &mut LoadedStore,
    group: &[Job],
    now: Now,
) -> Result<(Vec<Done>, Changes), StoreError> {
    let ids: Vec<_> = group.iter().flat_map(Job::events).map(|(event, _)| &*event.id).collect();
    let (room, watermark) = (loaded.room(now), loaded.store.watermark().clone());
    let settings = &loaded.shared.settings;
    let gate = Gate::new(settings.window, &watermark, now);
    loaded.registry.prefetch(group.iter().flat_map(Job::events).map(|(event, _)| event));
    let mut draft = loaded.registry.draft(settings.limits, gate, room, Vec::new(), ids.len());
    // A decision may hold over a hundred events, so the history is fetched in parts to bound memory.
    let (mut answers, mut judged, mut fetched) = (Vec::with_capacity(group.len()), 0, 0);
    for job in group {
        answers.push(match &job.work {
            Work::Events(events) => {
                let mut results = Vec::with_capacity(events.len());
                for (event, hash) in events {
                    if judged == fetched {
                        let (stored, covered) = loaded.store.fetch(&ids[fetched..]).await?;
                        draft.replace_stored(stored);
                        fetched += covered;
                        loaded.publish_damage();
                    }
                    let judgeable = damage::check_event(loaded.store.damage(), event, gate, &draft);
                    results.push(judgeable.and_then(|()| draft.offer(event, *hash)));
                    judged += 1;
                }
                Done::Events(results)
            }
            Work::Reset(reset) => Done::Admin(draft.reset(reset)),
            Work::Delete(delete) => Done::Admin(draft.delete(delete)),
            Work::DeleteIdle(keys, before_ms) => Done::DeletedIdle(draft.delete_idle(keys, *before_ms)),
            Work::Set(set) => Done::Set(draft.set(set)),
            Work::Probe => Done::Probe,
        });
    }
    Ok((answers, draft.finish()))
}

fn must_compact(loaded: &LoadedStore, answers: &[Done], now: Now) -> bool {
    answers.iter().any(found_budget_full)
        && loaded.reclaimable_ms(now).iter().any(|times_ms| loaded.store.has_work_in(times_ms))
}

fn found_budget_full(done: &Done) -> bool {
    let Done::Events(answers) = done else { return false };
    answers
        .iter()
        .any(|answer| answer.as_ref().is_err_and(|refusal| refusal.reason == Reason::HistoryFullWithinWindow))
}
