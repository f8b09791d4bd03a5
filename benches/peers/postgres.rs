use pointsman_protocol::Event;
use sqlx::{Connection, PgConnection};

use crate::drive::System;

const TABLES: &str = r#"
    CREATE TABLE seen (id text COLLATE "C" PRIMARY KEY, at_ms bigint NOT NULL, arm text COLLATE "C" NOT NULL, reward float8 NOT NULL);
    CREATE TABLE arms (arm text COLLATE "C" PRIMARY KEY, pulls bigint NOT NULL, rewards float8 NOT NULL) WITH (fillfactor = 20)"#;

/// One statement, and so one round trip. The order keeps concurrent batches from deadlocking on the arms.
const BATCH: &str = "
    WITH new AS (INSERT INTO seen SELECT * FROM unnest($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING arm, reward)
    INSERT INTO arms SELECT arm, count(*), sum(reward) FROM new GROUP BY arm ORDER BY arm
    ON CONFLICT (arm) DO UPDATE SET pulls = arms.pulls + excluded.pulls, rewards = arms.rewards + excluded.rewards";

const SINGLE: &str = "
    WITH new AS (INSERT INTO seen VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING arm, reward)
    UPDATE arms SET pulls = pulls + 1, rewards = rewards + reward FROM new WHERE arms.arm = new.arm";

/// Plain `INSERT … ON CONFLICT`, with the arm's update.
pub struct Postgres {
    url: String,
}

impl Postgres {
    pub async fn create(url: String) -> Self {
        let postgres = Self { url };
        sqlx::raw_sql(TABLES).execute(&mut postgres.connect().await).await.unwrap();
        postgres
    }
}

impl System for Postgres {
    type Request = (Vec<String>, Vec<i64>, Vec<String>, Vec<f64>);
    type Client = PgConnection;

    fn prepare(&self, events: &[Event]) -> Self::Request {
        let columns = events.iter().map(|event| {
            let (arm, reward) = event.signal.observation().unwrap();
            (
                event.id.to_string(),
                event.decision_at_ms.unwrap() as i64,
                format!("{}/{arm}", event.key),
                reward,
            )
        });
        columns.collect()
    }

    async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url).await.unwrap()
    }

    async fn send(client: &mut PgConnection, (ids, times, arms, rewards): &Self::Request) {
        let query = match ids.len() {
            1 => sqlx::query(SINGLE).bind(&ids[0]).bind(times[0]).bind(&arms[0]).bind(rewards[0]),
            _ => sqlx::query(BATCH).bind(ids).bind(times).bind(arms).bind(rewards),
        };
        query.execute(client).await.unwrap();
    }

    async fn pulls(&self) -> u64 {
        let sum = sqlx::query_scalar::<_, i64>("SELECT sum(pulls)::bigint FROM arms");
        sum.fetch_one(&mut self.connect().await).await.unwrap() as u64
    }
}
