//! The learner's routes.

mod dashboard;
mod description;
mod metrics;

use bytes::Bytes;
use hyper::Method;
use percent_encoding::percent_decode_str;
use pointsman_engine::Engine;
use pointsman_protocol::{
    BatchAnswers, Delete, Event, MAX_BATCH_BYTES, MAX_EVENT_BYTES, Reason, Refusal, Reset, parse_batch,
};
use serde_json::json;

use crate::openapi::Description;
use crate::{Access, Call, Prometheus, Reply, Routes};

/// The answers to this many events are never a large reply.
const SMALL_BATCH: usize = 128;

const REWARDS: &str = "/policy/rewards";
const BATCH: &str = "/policy/rewards/batch";
const DECISIONS: &str = "/policy/decisions/";

/// The learner's API.
pub struct LearnerRoutes {
    engine: Engine,
    prometheus: Prometheus,
    description: Description,
}

impl LearnerRoutes {
    /// The routes of this engine.
    pub fn new(engine: Engine, prometheus: Prometheus) -> Self {
        metrics::describe();
        Self { engine, prometheus, description: description::describe() }
    }

    async fn read(&self, call: &Call) -> Result<Reply, Refusal> {
        let (engine, get) = (&self.engine, || call.expect(Method::GET));
        match call.path() {
            "/policy/parameters" => {
                Ok(Reply::rendered_json(engine.parameters(keys_asked_for(call).await?).await?))
            }
            "/policy/report" => {
                Ok(Reply::rendered_json([engine.report(keys_asked_for(call).await?).await?, Bytes::new()]))
            }
            "/policy/history" => get().and(engine.check_is_writer()).map(|()| Reply::json(&engine.history())),
            "/healthz" => get().map(|()| Reply::json(&json!({"status": "alive"}))),
            "/readyz" => {
                get()?;
                engine.check_ready().await.map(|()| Reply::json(&json!({"status": "ready"})))
            }
            "/openapi.json" => get().map(|()| self.description.reply()),
            "/metrics" => get().map(|()| {
                metrics::update(engine);
                self.prometheus.reply()
            }),
            path if let Some(file) = dashboard::find(path) => get().map(|()| file.reply()),
            path => match path.strip_prefix(DECISIONS) {
                Some(id) => {
                    get()?;
                    self.decision(id).await
                }
                None => Err(Refusal::new(Reason::NotFound, "there is no such path; see /openapi.json")),
            },
        }
    }

    async fn decision(&self, encoded_id: &str) -> Result<Reply, Refusal> {
        let id = percent_decode_str(encoded_id).decode_utf8();
        let id = id.map_err(|_| Refusal::invalid("decision_id", "must be percent-encoded UTF-8"))?;
        let detail =
            "the history holds nothing of this decision: none of it arrived, or it has left the window";
        let found = self.engine.decision(id.into_owned()).await?;
        found.map(|decision| Reply::json(&decision)).ok_or_else(|| Refusal::new(Reason::NotFound, detail))
    }
}

/// None means all. Those who wait here for memory then share one rendering.
async fn keys_asked_for(call: &Call) -> Result<Vec<String>, Refusal> {
    let keys = call.expect(Method::GET).and(call.query("key"))?;
    if keys.is_empty() {
        call.expect_large_reply().await?;
    }
    Ok(keys)
}

impl Routes for LearnerRoutes {
    fn access(&self, path: &str) -> Access {
        match path {
            "/healthz" | "/readyz" => Access::NoToken,
            _ if path.starts_with("/policy/admin/") => Access::Admin,
            _ if dashboard::find(path).is_some() => Access::NoToken,
            _ => Access::Api,
        }
    }

    async fn answer(&self, mut call: Call) -> Result<Reply, Refusal> {
        let engine = &self.engine;
        match call.path() {
            REWARDS => {
                call.expect(Method::POST)?;
                let event = call
                    .post_body(MAX_EVENT_BYTES)
                    .await
                    .map_err(Into::into)
                    .and_then(|body| Event::parse(&body));
                Ok(Reply::json(&engine.submit(event).await?))
            }
            BATCH => {
                call.expect(Method::POST)?;
                let events = call.post_body(MAX_BATCH_BYTES).await.and_then(|body| parse_batch(&body));
                let events = events.inspect_err(|refusal| engine.count_unread(refusal.reason))?;
                // A few kilobytes of nonsense can earn megabytes of refusals.
                if events.len() > SMALL_BATCH {
                    call.expect_large_reply()
                        .await
                        .inspect_err(|refusal| engine.count_unread(refusal.reason))?;
                }
                Ok(Reply::json(&BatchAnswers { results: engine.submit_batch(events).await? }))
            }
            "/policy/admin/reset" => {
                let reset = Reset::parse(&call.post_body(MAX_EVENT_BYTES).await?)?;
                Ok(Reply::json(&engine.reset(reset).await?))
            }
            "/policy/admin/delete" => {
                let delete = Delete::parse(&call.post_body(MAX_EVENT_BYTES).await?)?;
                Ok(Reply::json(&engine.delete(delete).await?))
            }
            _ => self.read(&call).await,
        }
    }

    fn turned_away(&self, path: &str, reason: Reason) {
        if [REWARDS, BATCH].contains(&path) {
            self.engine.count_unread(reason);
        }
    }
}
