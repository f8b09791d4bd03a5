/// The tests that every database must pass. The module that uses this supplies `Db` and `open`.
macro_rules! tests_for_both_databases {
    ($(#[$attribute:meta])*) => {
        use std::cell::Cell;

        use futures_util::future::join_all;
        use pointsman_fence::Refusal;

        use crate::receiver::Locked;

        async fn balance(receiver: &Receiver<Db>) -> i64 {
            sqlx::query_scalar("SELECT balance FROM accounts").fetch_one(&receiver.pool).await.unwrap()
        }

        /// Pays once, and takes a retry as far as reading the watermark.
        async fn pay_and_begin_a_retry(receiver: &Receiver<Db>) -> Locked<Db> {
            let answer = receiver.deliver(&payment("order", START), Now::at(START)).await.unwrap();
            assert_eq!(answer, Ok(paid(1)));
            receiver.lock_for_delivery("order").await.unwrap()
        }

        /// The retry came in the window's last millisecond, and a compaction starts in the next.
        async fn race_with_compaction(receiver: &Receiver<Db>, locked: Locked<Db>, patience: Duration) -> Receipt {
            let ([now, later], retry) = (edge(), payment("order", START));
            let (answer, deleted) =
                overtake(receiver.judge_and_pay(locked, &retry, now), receiver.compact(later), patience).await;
            assert_eq!(deleted.unwrap(), 1);
            answer.unwrap().unwrap()
        }

        #[tokio::test]
        $(#[$attribute])*
        async fn a_retry_that_races_compaction_is_a_duplicate_and_the_next_is_too_old() {
            let (receiver, _files) = open("race").await;
            let locked = pay_and_begin_a_retry(&receiver).await;
            assert_eq!(race_with_compaction(&receiver, locked, A_WHILE).await, repeated(1));
            let next = receiver.deliver(&payment("order", START), edge()[0]).await.unwrap();
            assert!(matches!(next, Err(Refusal::TooOld { .. })), "{next:?}");
            assert_eq!(balance(&receiver).await, 1);
        }

        #[tokio::test]
        $(#[$attribute])*
        async fn without_holding_its_locks_after_reading_the_watermark_the_same_retry_pays_twice() {
            let (receiver, _files) = open("released").await;
            let Locked { transaction, watermark } = pay_and_begin_a_retry(&receiver).await;
            transaction.commit().await.unwrap();
            let unlocked = Locked { transaction: receiver.pool.begin().await.unwrap(), watermark };
            assert_eq!(race_with_compaction(&receiver, unlocked, UNTIL_DONE).await, paid(2));
        }

        /// In each round the last round's payment expires by the compactors' clock, but not yet by the senders'.
        #[tokio::test]
        $(#[$attribute])*
        async fn racing_retries_restamps_and_compactions_pay_each_id_once() {
            const ROUNDS: u32 = 60;
            let (receiver, _files) = open("many").await;
            let (receiver, deleted) = (&receiver, &Cell::new(0));
            for round in 0..ROUNDS {
                let (id, sent_at) = (&round.to_string(), START + round * 100 * SECOND);
                let deliver = |sent_at, now| async move {
                    let payment = payment(id, sent_at);
                    (sent_at, receiver.deliver(&payment, Now::at(now)).await.unwrap())
                };
                let answers = join_all([0, 0, 1, 2].map(|age| deliver(sent_at - age * SECOND, sent_at))).await;
                let is_paid = |(_, answer): &&(_, Result<Receipt, _>)| answer.as_ref().is_ok_and(|receipt| !receipt.duplicate);
                let [&(sent_at, _)] = Vec::from_iter(answers.iter().filter(is_paid))[..] else { panic!("{answers:?}") };

                let last_moment = sent_at + window().retention();
                let compact = |_| async move {
                    let count = receiver.compact(Now::at(last_moment + SECOND)).await.unwrap();
                    deleted.set(deleted.get() + count);
                };
                let retries = join_all((0..4).map(|_| deliver(sent_at, last_moment)));
                let (answers, _) = tokio::join!(retries, join_all((0..2).map(compact)));
                assert_eq!(answers.iter().filter(is_paid).count(), 0, "{answers:?}");
            }
            assert_eq!((balance(receiver).await, deleted.get()), (ROUNDS.into(), ROUNDS as usize));
        }

        #[tokio::test]
        $(#[$attribute])*
        async fn a_delivery_that_is_dropped_or_fails_leaves_no_payment_and_no_lock() {
            let (receiver, _files) = open("failed").await;
            let (order, now) = (payment("order", START), Now::at(START));
            drop(pay_and_begin_a_retry(&receiver).await);
            // The payment is made, and then its row cannot be stored.
            receiver.pool.execute("CREATE UNIQUE INDEX obstacle ON deliveries (time_ms)").await.unwrap();
            receiver.deliver(&payment("next", START), now).await.unwrap_err();
            receiver.pool.execute("DROP INDEX obstacle").await.unwrap();
            assert_eq!(receiver.deliver(&order, now).await.unwrap(), Ok(repeated(1)));
            assert_eq!(receiver.deliver(&payment("next", START), now).await.unwrap(), Ok(paid(2)));
        }

        #[tokio::test]
        $(#[$attribute])*
        async fn a_full_budget_says_when_to_retry_and_an_expired_id_may_be_used_again() {
            let (mut receiver, _files) = open("budget").await;
            receiver.limit = 2;
            let deliver = async |id, sent_at, now| receiver.deliver(&payment(id, sent_at), Now::at(now)).await.unwrap();
            let later = edge()[1].early();
            assert_eq!(deliver("a", START, START).await, Ok(paid(1)));
            assert_eq!(deliver("a", later, later).await, Ok(paid(2)));
            // A replica whose clock is behind still holds both.
            assert_eq!(deliver("a", START, later - SECOND).await, Ok(repeated(1)));
            let full = Refusal::Full { limit: 2, retry_after: SECOND };
            assert_eq!(deliver("b", later, later - SECOND).await, Err(full));
            assert_eq!(deliver("b", later, later).await, Ok(paid(3)));
        }
    };
}
