//! Deliveries and compaction, each as one transaction.

use std::ops::Range;

use anyhow::{Context, Result};
use pointsman_fence::{
    Admission, Gate, Message, Now, Occupancy, PayloadHash, PayloadHasher, Refusal, Timestamp, Watermark,
    Window,
};
use sqlx::{
    ColumnIndex, Database, Decode, Encode, Executor, IntoArguments, Pool, Transaction, Type, query, query_as,
    query_scalar,
};

use crate::locking::Locking;

/// Deliveries wait for a compaction, so each is kept short.
const ROWS_PER_COMPACTION: i64 = 1_000;

/// The webhook's body: pay `cents` into `account`.
#[derive(Clone, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Payment {
    pub id: String,
    /// In Unix milliseconds. The sender mints it with the id, and every retry repeats it.
    pub sent_at: Timestamp,
    pub account: String,
    pub cents: u32,
}

/// The account's balance just after the payment. A retry gets the same one.
#[derive(Debug, PartialEq, serde::Serialize)]
pub struct Receipt {
    pub balance: i64,
    pub duplicate: bool,
}

pub struct Receiver<Db: Database> {
    pub pool: Pool<Db>,
    pub locking: Locking,
    pub window: Window,
    /// On PostgreSQL, deliveries that run side by side do not see each other, and can each take the last place.
    pub limit: u64,
}

/// A transaction that holds its locks, and the watermark as it read it under them. Dropping it rolls back.
pub struct Locked<Db: Database> {
    pub transaction: Transaction<'static, Db>,
    pub watermark: Watermark,
}

/// These bounds say only that sqlx can run queries on `Db`. A receiver for one database needs none of them.
impl<Db: Database> Receiver<Db>
where
    for<'c> &'c mut Db::Connection: Executor<'c, Database = Db>,
    Db::Arguments: IntoArguments<Db>,
    usize: ColumnIndex<Db::Row>,
    for<'a> i64: Type<Db> + Encode<'a, Db> + Decode<'a, Db>,
    for<'a> String: Type<Db> + Encode<'a, Db> + Decode<'a, Db>,
    for<'a> Vec<u8>: Type<Db> + Encode<'a, Db> + Decode<'a, Db>,
{
    pub async fn create_tables(&self) -> Result<()> {
        let mut connection = self.pool.acquire().await?;
        connection.execute(include_str!("schema.sql")).await?;
        let insert = query("INSERT INTO fence VALUES (1, $1) ON CONFLICT DO NOTHING");
        insert.bind(serde_json::to_string(&Watermark::default())?).execute(&mut *connection).await?;
        Ok(())
    }

    /// Pays exactly once. After the outer error the sender must retry, since the commit may or may not have happened.
    pub async fn deliver(&self, payment: &Payment, now: Now) -> Result<Result<Receipt, Refusal>> {
        let mut answer = self.judge_and_pay(self.lock_for_delivery(&payment.id).await?, payment, now).await?;
        if matches!(answer, Err(Refusal::Full { retry_after, .. }) if retry_after.is_zero()) {
            self.compact(now).await?;
            answer = self.judge_and_pay(self.lock_for_delivery(&payment.id).await?, payment, now).await?;
        }
        Ok(answer)
    }

    pub async fn lock_for_delivery(&self, id: &str) -> Result<Locked<Db>> {
        let mut transaction = self.pool.begin_with(self.locking.begin).await?;
        if let Some(lock) = self.locking.lock_id {
            query(lock).bind(id.to_owned()).execute(&mut *transaction).await?;
        }
        Self::lock_and_read_watermark(transaction, self.locking.lock_against_compaction).await
    }

    pub async fn judge_and_pay(
        &self,
        Locked { mut transaction, watermark }: Locked<Db>,
        payment: &Payment,
        now: Now,
    ) -> Result<Result<Receipt, Refusal>> {
        let payload = PayloadHasher::new().text(&payment.account).integer(payment.cents.into()).finish();
        let message = Message { time: payment.sent_at, payload };
        let gate = Gate::new(self.window, &watermark, now);
        let stored = Self::stored_under(&mut transaction, &payment.id).await?;
        let mut occupancies = [Occupancy::default(); 4];
        for (occupancy, times) in occupancies.iter_mut().zip(gate.budget_ranges()) {
            if !times.is_empty() {
                *occupancy = Self::stored_in(&mut transaction, times).await?;
            }
        }

        let answer = match gate.admit(message, stored, &gate.room(self.limit, occupancies)) {
            Ok(Admission::New) => {
                let balance = Self::pay(&mut transaction, payment).await?;
                query("INSERT INTO deliveries VALUES ($1, $2, $3, $4)")
                    .bind(payment.id.clone())
                    .bind(i64::from(message.time))
                    .bind(message.payload.0.to_vec())
                    .bind(balance)
                    .execute(&mut *transaction)
                    .await?;
                Ok(Receipt { balance, duplicate: false })
            }
            Ok(Admission::Duplicate(balance)) => Ok(Receipt { balance, duplicate: true }),
            Err(refusal) => Err(refusal),
        };
        transaction.commit().await?;
        Ok(answer)
    }

    /// Deletes some of the oldest expired deliveries, and says how many. Call it until that is 0.
    pub async fn compact(&self, now: Now) -> Result<usize> {
        let transaction = self.pool.begin_with(self.locking.begin).await?;
        let Locked { mut transaction, mut watermark } =
            Self::lock_and_read_watermark(transaction, self.locking.lock_against_all).await?;
        let expired = Gate::new(self.window, &watermark, now).expired();
        let delete = query_scalar(
            "DELETE FROM deliveries WHERE (id, time_ms) IN
                 (SELECT id, time_ms FROM deliveries WHERE time_ms < $1 ORDER BY time_ms LIMIT $2)
             RETURNING time_ms",
        );
        let deleted_ms: Vec<i64> = delete
            .bind(i64::from(expired.end))
            .bind(ROWS_PER_COMPACTION)
            .fetch_all(&mut *transaction)
            .await?;
        let mut deleted: Vec<_> =
            deleted_ms.iter().map(|&ms| Timestamp::try_from(ms)).collect::<Result<_, _>>()?;
        deleted.sort();
        watermark.record_deleted(expired.start, deleted, self.window);
        let update = query("UPDATE fence SET watermark = $1").bind(serde_json::to_string(&watermark)?);
        update.execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(deleted_ms.len())
    }

    /// The application's work. It is in the delivery's transaction, so it happens if and only if the delivery is
    /// stored. For work outside the database, insert a row into an outbox here.
    async fn pay(transaction: &mut Transaction<'static, Db>, payment: &Payment) -> Result<i64> {
        let credit = query_scalar(
            "INSERT INTO accounts VALUES ($1, $2)
             ON CONFLICT (name) DO UPDATE SET balance = accounts.balance + excluded.balance RETURNING balance",
        );
        Ok(credit
            .bind(payment.account.clone())
            .bind(i64::from(payment.cents))
            .fetch_one(&mut **transaction)
            .await?)
    }

    async fn lock_and_read_watermark(
        mut transaction: Transaction<'static, Db>,
        lock: Option<&'static str>,
    ) -> Result<Locked<Db>> {
        if let Some(lock) = lock {
            transaction.execute(lock).await?;
        }
        let json: String = query_scalar("SELECT watermark FROM fence").fetch_one(&mut *transaction).await?;
        Ok(Locked { transaction, watermark: serde_json::from_str(&json)? })
    }

    async fn stored_under(
        transaction: &mut Transaction<'static, Db>,
        id: &str,
    ) -> Result<Vec<(Message, i64)>> {
        let select = query_as("SELECT time_ms, payload, balance_after FROM deliveries WHERE id = $1");
        let rows: Vec<(i64, Vec<u8>, i64)> = select.bind(id.to_owned()).fetch_all(&mut **transaction).await?;
        let read = |(time_ms, payload, balance): (i64, Vec<u8>, i64)| {
            let payload = PayloadHash(payload[..].try_into().context("a stored payload hash is damaged")?);
            Ok((Message { time: time_ms.try_into()?, payload }, balance))
        };
        rows.into_iter().map(read).collect()
    }

    /// This scans the index on time, which suits a small budget. For a large one, keep running counts.
    async fn stored_in(
        transaction: &mut Transaction<'static, Db>,
        times: Range<Timestamp>,
    ) -> Result<Occupancy> {
        let select =
            query_as("SELECT count(*), min(time_ms) FROM deliveries WHERE time_ms >= $1 AND time_ms < $2");
        let (count, oldest_ms): (i64, Option<i64>) = select
            .bind(i64::from(times.start))
            .bind(i64::from(times.end))
            .fetch_one(&mut **transaction)
            .await?;
        Ok(Occupancy { count: count.try_into()?, oldest: oldest_ms.map(Timestamp::try_from).transpose()? })
    }
}
