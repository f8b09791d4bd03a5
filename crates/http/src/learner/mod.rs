//! The learner's routes.

mod dashboard;
mod description;
mod metrics;

use bytes::Bytes;
use hyper::Method;
use hyper::header::HeaderName;
use percent_encoding::percent_decode_str;
use pointsman_engine::Engine;
use pointsman_protocol::{
    BatchAnswers, DEFAULT_OVERVIEW_KEYS, EVENT_VERSION, EVENT_VERSION_HEADER, Event, MAX_BATCH_BYTES,
    MAX_EVENT_BYTES, MAX_OVERVIEW_KEYS, Reason, Refusal, fields, parse_batch,
};
use serde_json::json;

use crate::openapi::Description;
use crate::{Access, Call, Prometheus, Reply, Routes};

/// What is set aside for each event's answer: a few kilobytes of nonsense can earn megabytes of refusals.
const ANSWER_BYTES: usize = 512;
/// The same for a reply that lists a decision's events or a key's arms.
const LIST_BYTES: usize = 64 << 10;
/// Room for both lists of a `Follow`, with every name at its longest and escaped.
const FOLLOW_BYTES: usize = 2 << 20;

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

    async fn parameters(&self, mut call: Call) -> Result<Reply, Refusal> {
        let keys = keys_asked_for(&mut call)?;
        Ok(Reply::rendered_json(self.engine.parameters(keys, call.wait_for_large_reply()).await?))
    }

    async fn feed(&self, mut call: Call) -> Result<Reply, Refusal> {
        call.expect(Method::GET)?;
        let cursor = at_most_one("cursor", call.query("cursor")?)?;
        Ok(Reply::rendered_json(self.engine.feed(cursor.as_deref(), call.wait_for_large_reply()).await?))
    }

    async fn report(&self, mut call: Call) -> Result<Reply, Refusal> {
        let keys = keys_asked_for(&mut call)?;
        Ok(Reply::rendered_json([self.engine.report(keys, call.wait_for_large_reply()).await?, Bytes::new()]))
    }

    async fn overview(&self, mut call: Call) -> Result<Reply, Refusal> {
        call.expect(Method::GET)?;
        let [search, limit] = call.queries(["search", "limit"])?;
        let (search, limit) = (at_most_one("search", search)?, at_most_one("limit", limit)?);
        let limit = limit.map_or(Some(DEFAULT_OVERVIEW_KEYS), |digits| digits.parse().ok());
        let limit = limit.filter(|limit| *limit <= MAX_OVERVIEW_KEYS).ok_or_else(|| {
            Refusal::invalid("limit", &format!("must be an integer from 0 to {MAX_OVERVIEW_KEYS}"))
        })?;
        Ok(Reply::json(&self.engine.overview(&search.unwrap_or_default(), limit).await?))
    }

    async fn read(&self, call: &Call) -> Result<Reply, Refusal> {
        let (engine, get) = (&self.engine, || call.expect(Method::GET));
        match call.path() {
            "/policy/history" => get().and(engine.check_is_writer()).map(|()| Reply::json(&engine.history())),
            "/policy/controls" => {
                get()?;
                Ok(Reply::rendered_json([engine.controls()?, Bytes::new()]))
            }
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
            _ => Err(Refusal::new(Reason::NotFound, "there is no such path; see /openapi.json")),
        }
    }

    async fn decision(&self, mut call: Call) -> Result<Reply, Refusal> {
        call.expect(Method::GET)?;
        call.reserve(LIST_BYTES)?;
        let id = percent_decode_str(&call.path()[DECISIONS.len()..]).decode_utf8();
        let id = id.map_err(|_| Refusal::invalid("decision_id", "must be percent-encoded UTF-8"))?;
        let detail =
            "the history holds nothing of this decision: none of it arrived, or it has left the window";
        let found = self.engine.decision(id.into_owned()).await?;
        found.map(|decision| Reply::json(&decision)).ok_or_else(|| Refusal::new(Reason::NotFound, detail))
    }
}

/// None means all.
fn keys_asked_for(call: &mut Call) -> Result<Vec<String>, Refusal> {
    call.expect(Method::GET)?;
    call.query("key")
}

fn at_most_one(name: &str, mut values: Vec<String>) -> Result<Option<String>, Refusal> {
    if values.len() > 1 { Err(Refusal::invalid(name, "is repeated; send it once")) } else { Ok(values.pop()) }
}

async fn admin_body(call: &mut Call) -> Result<Bytes, Refusal> {
    let body = call.post_body(MAX_EVENT_BYTES).await?;
    call.reserve(LIST_BYTES).map(|()| body)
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
                let events = events
                    .and_then(|events| call.reserve(events.len() * ANSWER_BYTES).map(|()| events))
                    .inspect_err(|refusal| engine.count_unread(refusal.reason))?;
                let reply = Reply::json(&BatchAnswers { results: engine.submit_batch(events).await? });
                Ok(reply.with_header(HeaderName::from_static(EVENT_VERSION_HEADER), EVENT_VERSION))
            }
            "/policy/admin/reset" => {
                let reset = fields::parse(&admin_body(&mut call).await?)?;
                Ok(Reply::json(&engine.reset(reset).await?))
            }
            "/policy/admin/delete" => {
                let delete = fields::parse(&admin_body(&mut call).await?)?;
                Ok(Reply::json(&engine.delete(delete).await?))
            }
            "/policy/admin/delete-idle" => {
                let request = fields::parse(&admin_body(&mut call).await?)?;
                Ok(Reply::json(&engine.delete_idle(request).await?))
            }
            "/policy/admin/set" => {
                let set = fields::parse(&admin_body(&mut call).await?)?;
                Ok(Reply::json(&engine.set(set).await?))
            }
            "/policy/feed" => self.feed(call).await,
            "/policy/feed/keys" => {
                let follow = fields::parse(&call.post_body(FOLLOW_BYTES).await?)?;
                Ok(Reply::json(&engine.follow(&follow)?))
            }
            "/policy/parameters" => self.parameters(call).await,
            "/policy/overview" => self.overview(call).await,
            "/policy/report" => self.report(call).await,
            path if path.starts_with(DECISIONS) => self.decision(call).await,
            _ => self.read(&call).await,
        }
    }

    fn stopping(&self) {
        self.engine.release_followers();
    }

    fn turned_away(&self, path: &str, reason: Reason) {
        if [REWARDS, BATCH].contains(&path) {
            self.engine.count_unread(reason);
        }
    }
}
