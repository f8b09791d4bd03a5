//! The ledger as an async receiver uses it, with handlers that overlap, fail, panic or are cancelled.

use std::future::pending;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use pointsman_fence::*;
use tokio::sync::oneshot;

const START: Timestamp = Timestamp::from_unix_ms(1_800_000_000_000);
const SECOND: Duration = Duration::from_secs(1);

fn window() -> Window {
    Window::new(60 * SECOND, Floor { skew: SECOND, ..Floor::default() }).unwrap()
}

fn message(time: Timestamp) -> Message {
    Message { time, payload: PayloadHash::of(b"pay") }
}

/// Begins a message dated `START`, at that time.
fn begin<Answer: Clone>(ledger: &Ledger<u64, Answer>, id: u64) -> Result<Attempt<u64, Answer>, Refusal> {
    ledger.begin(id, message(START), Now::at(START))
}

#[track_caller]
fn reserve<Answer: Clone>(ledger: &Ledger<u64, Answer>, id: u64) -> Reservation<u64, Answer> {
    let Ok(Attempt::New(reservation)) = begin(ledger, id) else { panic!("message {id} is not new") };
    reservation
}

#[tokio::test]
async fn a_retry_waits_for_a_running_handler_and_is_told_of_one_that_was_cancelled_or_panicked() {
    for panics in [false, true] {
        let ledger = Ledger::<u64, &str>::new(window(), 10);
        let ((began, has_begun), (fail, failure)) = (oneshot::channel(), oneshot::channel());
        let shared = ledger.clone();
        let handler = tokio::spawn(async move {
            let _reservation = reserve(&shared, 1);
            began.send(()).unwrap();
            if failure.await.is_ok() {
                panic!("the handler fails on purpose");
            }
            pending::<()>().await;
        });
        has_begun.await.unwrap();
        assert!(matches!(begin(&ledger, 1), Ok(Attempt::InProgress)));
        if panics {
            fail.send(()).unwrap()
        } else {
            handler.abort()
        }
        assert_eq!(handler.await.unwrap_err().is_panic(), panics);

        // A retry that gives up has not settled what the first handler did.
        let Ok(Attempt::Interrupted(reservation)) = begin(&ledger, 1) else { panic!() };
        assert!(matches!(begin(&ledger, 1), Ok(Attempt::InProgress)));
        reservation.abort();
        let Ok(Attempt::Interrupted(reservation)) = begin(&ledger, 1) else { panic!() };
        reservation.commit("receipt");
        assert!(matches!(begin(&ledger, 1), Ok(Attempt::Duplicate("receipt"))));
    }
}

#[test]
fn of_many_threads_one_does_the_work_for_each_message() {
    let (ledger, payments) = (Ledger::new(window(), 1_000), AtomicU64::new(0));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for id in 0..1_000 {
                    match begin(&ledger, id).unwrap() {
                        Attempt::New(reservation) => {
                            payments.fetch_add(1, Ordering::Relaxed);
                            std::thread::yield_now();
                            reservation.commit(id);
                        }
                        Attempt::Duplicate(answer) => assert_eq!(answer, id),
                        Attempt::InProgress => {}
                        Attempt::Interrupted(_) => panic!("no handler was interrupted"),
                    }
                }
            });
        }
    });
    assert_eq!(payments.into_inner(), 1_000);
}

#[test]
fn a_reservation_holds_its_id_and_its_place_until_it_is_aborted() {
    let ledger = Ledger::<u64, ()>::new(window(), 1);
    let reservation = reserve(&ledger, 1);
    let refusal = |id, message| ledger.begin(id, message, Now::at(START)).err();
    let altered = Message { payload: PayloadHash::of(b"refund"), ..message(START) };
    assert_eq!(refusal(1, altered), Some(Refusal::Conflict));
    assert_eq!(refusal(1, message(START - SECOND)), Some(Refusal::Restamped { original: START }));
    let retry_after = Duration::from_millis(61_001);
    assert_eq!(refusal(2, message(START)), Some(Refusal::Full { limit: 1, retry_after }));
    reservation.abort();
    assert_eq!(ledger.snapshot(), Snapshot { forgotten: Watermark::default(), messages: Vec::new() });
    reserve(&ledger, 2).commit(());
}

#[test]
fn a_handler_that_outlasts_the_window_readmits_nothing_and_spares_the_next_use_of_its_id() {
    let endings: [fn(Reservation<u64, &'static str>); 3] =
        [|slow| slow.commit("slow"), Reservation::abort, drop];
    for end in endings {
        let (ledger, later) = (Ledger::new(window(), 10), START + 100 * SECOND);
        let slow = reserve(&ledger, 1);
        let begin_later = || ledger.begin(1, message(later), Now::at(later));
        let Ok(Attempt::New(next)) = begin_later() else { panic!() };
        end(slow);
        assert!(matches!(begin_later(), Ok(Attempt::InProgress)));
        next.commit("next");
        assert!(matches!(begin_later(), Ok(Attempt::Duplicate("next"))));
        assert!(matches!(begin(&ledger, 1), Err(Refusal::TooOld { .. })));
    }
}

#[test]
fn a_panic_inside_the_ledger_spoils_no_other_message() {
    struct Fragile;
    impl Clone for Fragile {
        fn clone(&self) -> Self {
            panic!("the answer fails to clone on purpose")
        }
    }
    let ledger = Ledger::new(window(), 10);
    reserve(&ledger, 1).commit(Fragile);
    assert!(std::panic::catch_unwind(|| begin(&ledger, 1).is_ok()).is_err());
    reserve(&ledger, 2).abort();
    assert_eq!(ledger.len(), 1);
}

/// Message 1 is done and message 2 is running; message 0, which is older, has been forgotten.
fn snapshot() -> Snapshot<u64, ()> {
    let (ledger, earlier) = (Ledger::new(window(), 10), START - 100 * SECOND);
    drop(ledger.begin(0, message(earlier), Now::at(earlier)));
    reserve(&ledger, 1).commit(());
    let _running = reserve(&ledger, 2);
    ledger.snapshot()
}

#[test]
fn a_restart_with_a_wider_window_and_a_smaller_budget_takes_nothing_twice() {
    let wider = Window::new(1_000 * SECOND, window().floor()).unwrap();
    let mut doubled = snapshot();
    doubled.messages.extend(snapshot().messages);
    let ledger = Ledger::restore(wider, 1, doubled);
    assert_eq!(ledger.snapshot(), snapshot());
    assert!(matches!(begin(&ledger, 1), Ok(Attempt::Duplicate(()))));
    assert!(matches!(begin(&ledger, 2), Ok(Attempt::Interrupted(_))));
    assert!(matches!(begin(&ledger, 3), Err(Refusal::Full { .. })));
    let forgotten = ledger.begin(0, message(START - 100 * SECOND), Now::at(START));
    assert!(matches!(forgotten, Err(Refusal::TooOld { .. })));

    let ledger = Ledger::<u64, ()>::from_watermark(wider, 1, snapshot().into_watermark(window()));
    assert!([1, 2].iter().all(|&id| matches!(begin(&ledger, id), Err(Refusal::TooOld { .. }))));
    assert!(matches!(ledger.begin(3, message(START + SECOND), Now::at(START)), Ok(Attempt::New(_))));
}

#[cfg(feature = "serde")]
#[test]
fn what_is_stored_comes_back_the_same_and_what_could_not_be_built_is_refused() {
    use serde_json::{from_value, json, to_value};

    assert_eq!(from_value::<Snapshot<u64, ()>>(to_value(snapshot()).unwrap()).unwrap(), snapshot());
    assert_eq!(from_value::<Window>(to_value(window()).unwrap()).unwrap(), window());
    let stored = json!({"mark": 90, "gaps": [{"start": 10, "end": 80}]});
    assert_eq!(to_value(from_value::<Watermark>(stored.clone()).unwrap()).unwrap(), stored);

    let error = from_value::<Watermark>(json!({"mark": 50, "gaps": stored["gaps"]})).unwrap_err();
    assert_eq!(error.to_string(), InvalidWatermark.to_string());
    let error =
        from_value::<Window>(json!({"length": Duration::ZERO, "floor": window().floor()})).unwrap_err();
    assert!(error.to_string().contains("is shorter than"), "{error}");
    assert_eq!(from_value::<Timestamp>(json!(u64::MAX)).unwrap(), Timestamp::MAX);
}
