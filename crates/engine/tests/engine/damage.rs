//! One damaged event costs its own decision only.

use std::time::Duration;

use pointsman_protocol::{Answer, Reason};
use pointsman_store::Faults;
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

/// Alters an id and a record.
type Harm = fn(&mut Vec<u8>, &mut Vec<u8>);

const HARMS: [Harm; 6] = [
    |_, record| record[7] ^= 1,
    |_, record| record.clear(),
    // Into the id of its neighbour.
    |id, _| id[2] ^= 1,
    |id, _| id[0] ^= 0x80,
    |id, _| *id = "two\nlines".into(),
    |id, record| (*id, *record) = Default::default(),
];

async fn restart(learner: Learner) -> Learner {
    learner.stop();
    learner.writer.await.unwrap().unwrap();
    Learner::start_under(learner.clock, &learner.database, settings()).await
}

#[tokio::test(start_paused = true)]
async fn its_decision_is_refused_and_the_rest_of_the_batch_goes_on() {
    for (harm, restarts_first) in HARMS.into_iter().flat_map(|harm| [(harm, false), (harm, true)]) {
        let mut learner = Learner::start().await;
        let rating =
            |id, revision| event(id, START_MS, json!({"kind": "rating", "revision": revision, "rating": 1}));
        learner.send("d-0").await.unwrap();
        learner.send("d-1").await.unwrap();
        learner.submit(Ok(rating("d-1", 1))).await.unwrap();
        learner.database.alter_event("d-1", harm);
        if restarts_first {
            learner = restart(learner).await;
        }
        for round in 0..2 {
            let [neighbour, retry, new] = ["d-0", "d-1", "new"].map(|id| completion(id, START_MS));
            let batch = [neighbour, retry, rating("d-1", 1), rating("d-1", 2), new];
            let answers = learner.submit_batch(batch.map(Ok).into()).await.unwrap();
            let answers = answers.into_iter().map(|answer| match answer {
                Answer::Ack(ack) => Ok((ack.sequence, ack.duplicate)),
                Answer::Refusal(refusal) => Err(refusal.reason),
            });
            let refused = Err(Reason::HistoryDamaged);
            assert_eq!(
                Vec::from_iter(answers),
                [Ok((1, true)), refused, refused, refused, Ok((4, round > 0))]
            );
            assert_eq!(learner.decision("d-1".into()).await.unwrap_err().reason, Reason::HistoryDamaged);
            assert!(learner.decision("d-0".into()).await.unwrap().is_some());
            assert_eq!((learner.pulls().await, learner.history().damaged_events), (Ok(3), 1));
            learner.check_ready().await.unwrap();
            learner = restart(learner).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn compaction_takes_it_with_the_rest() {
    for harm in HARMS {
        let learner = Learner::start().await;
        learner.send("d-1").await.unwrap();
        learner.database.alter_event("d-1", harm);
        let learner = restart(learner).await;
        assert_eq!(learner.send("d-1").await.unwrap_err().reason, Reason::HistoryDamaged);
        sleep(RETENTION + Duration::from_secs(11)).await;
        let history = learner.history();
        assert_eq!(
            (history.damaged_events, history.watermark_ms, learner.database.events()),
            (0, START_MS + 1, 0)
        );
        assert_eq!(learner.send("d-1").await.unwrap_err().reason, Reason::OutsideHistoryWindow);
        assert_eq!(restart(learner).await.pulls().await, Ok(1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_that_cannot_be_read_is_damage_only_if_that_lasts_while_the_disk_works() {
    let learner = Learner::start().await;
    learner.send("old").await.unwrap();
    learner.database.set_faults(Faults {
        corrupt_fetches: usize::MAX,
        writes_fail: true,
        ..Faults::default()
    });
    assert_unavailable(learner.send("old").await, "I/O error");
    learner.database.set_faults(Faults { corrupt_fetches: 1, ..Faults::default() });
    assert!(learner.send("old").await.unwrap().duplicate);
    learner.database.set_faults(Faults { corrupt_fetches: usize::MAX, ..Faults::default() });
    assert_eq!(learner.send("old").await.unwrap_err().reason, Reason::HistoryDamaged);
    learner.send("new").await.unwrap();
}
