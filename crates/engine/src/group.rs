//! One group's way: fetch its history, judge, commit, publish, answer.

use std::time::Instant;

use metrics::{counter, histogram};
use pointsman_fence::Now;
use pointsman_protocol::{Change, Reason};
use pointsman_registry::Changes;
use pointsman_store::{StoreError, chain};

use crate::queue::{Done, Job, Work, unavailable};
use crate::writer::Writer;

impl Writer {
    /// Answers every job, or puts them all back if the store is locked.
    pub async fn commit(&mut self, group: Vec<Job>) -> Result<(), StoreError> {
        match self.try_commit(&group).await {
            Ok(answers) => {
                group.into_iter().zip(answers).for_each(|(job, done)| _ = job.reply.send(Ok(done)));
                Ok(())
            }
            Err(StoreError::Locked) => {
                self.shared.queue.put_back(group);
                Err(StoreError::Locked)
            }
            Err(error) => {
                let refusal = unavailable(&chain(&error));
                group.into_iter().for_each(|job| job.refuse(refusal.clone()));
                Err(error)
            }
        }
    }

    /// While the store is locked, answers the new jobs that need no write: duplicates and refusals.
    pub async fn screen(&mut self) -> Result<(), StoreError> {
        let (mut jobs, mut waiting) = (self.shared.queue.take_unscreened().into_iter(), Vec::new());
        let mut result = Ok(());
        while let (Ok(()), Some(job)) = (&result, jobs.next()) {
            match self.judge_unwritten(&job).await {
                Ok(Some(done)) => _ = job.reply.send(Ok(done)),
                unanswered => {
                    result = unanswered.map(drop);
                    waiting.push(Job { screened: true, ..job });
                }
            }
        }
        waiting.extend(jobs);
        self.shared.queue.put_back(waiting);
        result
    }

    async fn judge_unwritten(&mut self, job: &Job) -> Result<Option<Done>, StoreError> {
        let now = self.shared.clock.now();
        let (mut answers, changes) = self.judge(std::slice::from_ref(job), now).await?;
        if !changes.is_empty() || matches!(job.work, Work::Probe) || self.must_compact(&answers, now) {
            return Ok(None);
        }
        self.store.commit(&changes).await.map(|()| answers.pop())
    }

    fn must_compact(&self, answers: &[Done], now: Now) -> bool {
        self.store.has_expired(self.gate(now).expiry_ms()) && answers.iter().any(found_budget_full)
    }

    async fn try_commit(&mut self, group: &[Job]) -> Result<Vec<Done>, StoreError> {
        let now = self.shared.clock.now();
        let (mut answers, mut changes) = self.judge(group, now).await?;
        if self.must_compact(&answers, now) {
            self.compact_inline(self.gate(now).expiry_ms()).await?;
            (answers, changes) = self.judge(group, now).await?;
        }
        if changes.is_empty() && group.iter().any(|job| matches!(job.work, Work::Probe)) {
            self.store.probe().await?;
            self.note_commit();
            return Ok(answers);
        }
        let started = Instant::now();
        self.store.commit(&changes).await?;
        if !changes.is_empty() {
            histogram!("bandit.learner.commit.seconds").record(started.elapsed());
            histogram!("bandit.learner.commit.events").record(changes.records.len() as f64);
            self.publish(&changes, now);
        }
        Ok(answers)
    }

    async fn judge(&mut self, group: &[Job], now: Now) -> Result<(Vec<Done>, Changes), StoreError> {
        let ids: Vec<_> = group.iter().flat_map(Job::events).map(|(event, _)| &*event.id).collect();
        let stored = self.store.fetch(&ids).await?;
        let mut draft = self.registry.draft(
            self.shared.settings.limits,
            self.gate(now),
            self.room(now),
            stored,
            ids.len(),
        );
        let answers = group.iter().map(|job| match &job.work {
            Work::Events(events) => {
                Done::Events(events.iter().map(|(event, hash)| draft.offer(event, *hash)).collect())
            }
            Work::Reset(reset) => Done::Admin(draft.reset(reset)),
            Work::Delete(delete) => Done::Admin(draft.delete(delete)),
            Work::Probe => Done::Probe,
        });
        Ok((answers.collect(), draft.finish()))
    }

    fn publish(&mut self, changes: &Changes, now: Now) {
        self.registry.adopt(changes);
        self.shared.published.update(
            changes.counters.sequence,
            changes.keys.iter().map(|(name, key)| (name, key)),
            false,
        );
        self.publish_totals(now);
        self.note_commit();
        self.note_recovery();
        for Change { key, arm, track, sequence, .. } in &changes.detected {
            tracing::info!(
                ?key,
                ?arm,
                track = track.as_str(),
                sequence,
                "detected a change; the track starts afresh"
            );
            counter!("bandit.learner.changes.total", "track" => track.as_str()).increment(1);
        }
    }
}

fn found_budget_full(done: &Done) -> bool {
    let Done::Events(answers) = done else { return false };
    answers
        .iter()
        .any(|answer| answer.as_ref().is_err_and(|refusal| refusal.reason == Reason::HistoryFullWithinWindow))
}
