//! The learner's routes.

mod arm_metrics;
mod dashboard;
mod description;
mod metrics;
mod run;
mod usage;

use bytes::Bytes;
use hyper::header::HeaderName;
use percent_encoding::percent_decode_str;
use pointsman_engine::{Engine, OverviewQuery};
use pointsman_protocol::{
    Access, BatchAnswers, CommonCall, DEFAULT_OVERVIEW_KEYS, EVENT_VERSION, EVENT_VERSION_HEADER, Event,
    LearnerCall, MAX_BATCH_BYTES, MAX_EVENT_BYTES, MAX_OVERVIEW_KEYS, Method, Reason, Refusal, fields,
    parse_batch,
};

pub use self::run::{Learner, RunError};
use crate::common::CommonCalls;
use crate::{Api, Call, Entry, Prometheus, Reply};

/// The memory reserved for each event's answer. A few kilobytes of invalid events can produce megabytes of
/// refusals.
const ANSWER_BYTES: usize = 512;
/// The same for a reply that lists a decision's events or a key's arms.
const LIST_BYTES: usize = 64 << 10;
/// Room for both lists of a `Follow`, with every name at its longest and escaped.
const FOLLOW_BYTES: usize = 2 << 20;

/// The learner's HTTP routes and dashboard, to pass to [`Server::serve`](crate::Server::serve).
pub struct LearnerApi {
    engine: Engine,
    common: CommonCalls,
}

impl LearnerApi {
    /// Serves `engine`, and registers the learner's metrics so that they appear from the first scrape.
    pub fn new(engine: Engine, prometheus: Prometheus) -> Self {
        metrics::describe();
        Self { engine, common: CommonCalls { prometheus, description: description::describe() } }
    }

    async fn parameters(&self, mut call: Call) -> Result<Reply, Refusal> {
        let keys = call.query("key")?;
        Ok(Reply::rendered_json(self.engine.parameters(keys, call.wait_for_large_reply()).await?))
    }

    async fn feed(&self, mut call: Call) -> Result<Reply, Refusal> {
        let cursor = at_most_one("cursor", call.query("cursor")?)?;
        Ok(Reply::rendered_json(self.engine.feed(cursor.as_deref(), call.wait_for_large_reply()).await?))
    }

    async fn report(&self, mut call: Call) -> Result<Reply, Refusal> {
        let keys = call.query("key")?;
        Ok(Reply::rendered_json([self.engine.report(keys, call.wait_for_large_reply()).await?, Bytes::new()]))
    }

    async fn usage(&self, mut call: Call) -> Result<Reply, Refusal> {
        let query = usage::query(&mut call)?;
        Ok(Reply::rendered_json([
            self.engine.usage(&query, call.wait_for_large_reply()).await?,
            Bytes::new(),
        ]))
    }

    async fn overview(&self, mut call: Call) -> Result<Reply, Refusal> {
        let [search, family, limit] = call.queries(["search", "family", "limit"])?;
        let (search, limit) = (at_most_one("search", search)?, at_most_one("limit", limit)?);
        let limit = limit.map_or(Some(DEFAULT_OVERVIEW_KEYS), |digits| digits.parse().ok());
        let limit = limit.filter(|limit| *limit <= MAX_OVERVIEW_KEYS).ok_or_else(|| {
            Refusal::invalid("limit", &format!("must be an integer from 0 to {MAX_OVERVIEW_KEYS}"))
        })?;
        let query = OverviewQuery {
            search: search.unwrap_or_default(),
            family: at_most_one("family", family)?,
            limit,
        };
        Ok(Reply::json(&self.engine.overview(query).await?))
    }

    async fn answer_other(&self, path: &str) -> Result<Reply, Refusal> {
        let Some(call) = CommonCall::at(path) else {
            let unknown = || Refusal::new(Reason::NotFound, "there is no such path; see /openapi.json");
            return dashboard::find(path).map(|file| file.reply()).ok_or_else(unknown);
        };
        if call == CommonCall::Metrics {
            metrics::update(&self.engine);
            return Ok(self
                .common
                .prometheus
                .reply_with(arm_metrics::Exposition(self.engine.busiest_arms())));
        }
        self.common.answer(call, self.engine.check_ready()).await
    }

    async fn decision(&self, mut call: Call) -> Result<Reply, Refusal> {
        call.reserve(LIST_BYTES)?;
        let id =
            percent_decode_str(&call.path()[LearnerCall::Decision.endpoint().prefix().len()..]).decode_utf8();
        let id = id.map_err(|_| Refusal::invalid("decision_id", "must be percent-encoded UTF-8"))?;
        let detail =
            "the history holds nothing of this decision: none of it arrived, or it has left the window";
        let found = self.engine.decision(id.into_owned()).await?;
        found.map(|decision| Reply::json(&decision)).ok_or_else(|| Refusal::new(Reason::NotFound, detail))
    }
}

fn at_most_one(name: &str, mut values: Vec<String>) -> Result<Option<String>, Refusal> {
    if values.len() > 1 { Err(Refusal::invalid(name, "is repeated; send it once")) } else { Ok(values.pop()) }
}

async fn admin_body(call: &mut Call) -> Result<Bytes, Refusal> {
    let body = call.post_body(MAX_EVENT_BYTES).await?;
    call.reserve(LIST_BYTES).map(|()| body)
}

impl Api for LearnerApi {
    fn entry(&self, path: &str) -> Entry {
        let endpoint = LearnerCall::at(path).map(LearnerCall::endpoint);
        match endpoint.or_else(|| CommonCall::at(path).map(CommonCall::endpoint)) {
            Some(endpoint) => endpoint.into(),
            None if dashboard::find(path).is_some() => {
                Entry { access: Access::NoToken, method: Some(Method::Get) }
            }
            None => Entry::UNKNOWN,
        }
    }

    async fn answer(&self, mut call: Call) -> Result<Reply, Refusal> {
        let engine = &self.engine;
        let Some(asked) = LearnerCall::at(call.path()) else { return self.answer_other(call.path()).await };
        match asked {
            LearnerCall::SendEvent => {
                let event = call
                    .post_body(MAX_EVENT_BYTES)
                    .await
                    .map_err(Into::into)
                    .and_then(|body| Event::parse(&body));
                Ok(Reply::json(&engine.submit(event).await?))
            }
            LearnerCall::SendBatch => {
                let events = call.post_body(MAX_BATCH_BYTES).await.and_then(|body| parse_batch(&body));
                let events = events
                    .and_then(|events| call.reserve(events.len() * ANSWER_BYTES).map(|()| events))
                    .inspect_err(|refusal| engine.count_unread(refusal.reason))?;
                let reply = Reply::json(&BatchAnswers { results: engine.submit_batch(events).await? });
                Ok(reply.with_header(HeaderName::from_static(EVENT_VERSION_HEADER), EVENT_VERSION))
            }
            LearnerCall::Reset => {
                let reset = fields::parse(&admin_body(&mut call).await?)?;
                Ok(Reply::json(&engine.reset(reset).await?))
            }
            LearnerCall::Delete => {
                let delete = fields::parse(&admin_body(&mut call).await?)?;
                Ok(Reply::json(&engine.delete(delete).await?))
            }
            LearnerCall::DeleteIdle => {
                let request = fields::parse(&admin_body(&mut call).await?)?;
                Ok(Reply::json(&engine.delete_idle(request).await?))
            }
            LearnerCall::Set => {
                let set = fields::parse(&admin_body(&mut call).await?)?;
                Ok(Reply::json(&engine.set(set).await?))
            }
            LearnerCall::Feed => self.feed(call).await,
            LearnerCall::Follow => {
                let follow = fields::parse(&call.post_body(FOLLOW_BYTES).await?)?;
                Ok(Reply::json(&engine.follow(&follow)?))
            }
            LearnerCall::Parameters => self.parameters(call).await,
            LearnerCall::Overview => self.overview(call).await,
            LearnerCall::Report => self.report(call).await,
            LearnerCall::Usage => self.usage(call).await,
            LearnerCall::Decision => self.decision(call).await,
            LearnerCall::History => engine.check_is_writer().map(|()| Reply::json(&engine.history())),
            LearnerCall::Controls => Ok(Reply::rendered_json([engine.controls()?, Bytes::new()])),
        }
    }

    fn stopping(&self) {
        self.engine.release_followers();
    }

    fn turned_away(&self, path: &str, reason: Reason) {
        if matches!(LearnerCall::at(path), Some(LearnerCall::SendEvent | LearnerCall::SendBatch)) {
            self.engine.count_unread(reason);
        }
    }
}
