use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::http::response::Parts;
use hyper::{Method, Request, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use pointsman_protocol::{
    Access, AdminDone, Answer, Batch, BatchAnswers, ControlList, DecisionHistory, Delete, DeleteIdle,
    DeleteIdleDone, EVENT_VERSION, EVENT_VERSION_HEADER, Event, FEED_HOLD, FeedUpdate, Follow, FollowDone,
    History, LearnerCall, Overview, Parameters, Reason, Report, Reset, Set, SetDone, Usage, UsageQuery,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::client_error::Cause;
use crate::endpoint::{self, Pool};
use crate::{ClientError, ConfigError};

/// Room for the parameters of a learner that is full of arms with the longest names.
const MAX_ANSWER_BYTES: usize = 128 * 1024 * 1024;

/// A typed client for the learner's API, over HTTP or HTTPS. Clones share their connections.
///
/// Given several learners, a call starts with the one that answered last and tries each of the others once,
/// for as long as the error [is retryable](ClientError::is_retryable). So it finds the writer among standbys.
///
/// ```
/// # use pointsman_gateway::Client;
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), pointsman_gateway::ConfigError> {
/// # let learner_url = "http://127.0.0.1:0";
/// match Client::new(learner_url, None)?.history().await {
///     Ok(history) => println!("{} events are retained", history.ts2_events),
///     Err(error) => assert!(error.is_retryable(), "{error}"),
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Client {
    pool: Pool,
    urls: Arc<[String]>,
    last_answered: Arc<AtomicUsize>,
    authorization: Option<HeaderValue>,
    timeout: Duration,
}

pub(crate) struct Answered<'a, T> {
    pub url: &'a str,
    /// Whether it knows an earlier version of events than this gateway sends.
    pub is_outdated: bool,
    pub body: T,
}

impl Client {
    /// A client of the learners at `urls`, separated by commas, that sends `token` as a bearer token.
    ///
    /// HTTPS trusts the system's certificate authorities, or those in the file that `SSL_CERT_FILE` names.
    ///
    /// # Errors
    /// If an address or the token cannot be used, or HTTPS is asked for and no authority is found.
    pub fn new(urls: &str, token: Option<&str>) -> Result<Self, ConfigError> {
        let urls = endpoint::parse_urls(urls)?;
        Ok(Self {
            pool: endpoint::pool(&urls)?,
            urls: urls.into(),
            last_answered: Arc::default(),
            authorization: token.map(bearer).transpose()?,
            timeout: Duration::from_secs(10),
        })
    }

    /// Sets how long each learner has to answer. The default of 10 s outlasts its wait for a locked store.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The posteriors of `keys`, or of every key if that is empty.
    ///
    /// # Errors
    /// As for every call: a final refusal as soon as one comes. If all learners fail, a denied token is
    /// reported first, or else the failure of the first learner tried.
    pub async fn parameters(&self, keys: &[&str]) -> Result<Parameters, ClientError> {
        self.get(&narrowed(path(LearnerCall::Parameters), keys)).await
    }

    /// What has changed since `cursor`, or a full update. The learner holds the call until there is news, for a
    /// second at most.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters).
    pub async fn feed(&self, cursor: Option<&str>) -> Result<FeedUpdate, ClientError> {
        let path = with_query(path(LearnerCall::Feed), cursor.map(|cursor| ("cursor", cursor)));
        self.clone().with_timeout(self.timeout.saturating_add(FEED_HOLD)).get(&path).await
    }

    /// Changes the keys that the [`feed`](Self::feed) carries.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters); the reason is `conflict` if the cursor is unknown.
    pub async fn follow(&self, follow: &Follow) -> Result<FollowDone, ClientError> {
        self.post(path(LearnerCall::Follow), follow).await
    }

    /// Estimates for people to read, of `keys` or of every key if that is empty.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters).
    pub async fn report(&self, keys: &[&str]) -> Result<Report, ClientError> {
        self.get(&narrowed(path(LearnerCall::Report), keys)).await
    }

    /// The totals, and the `limit` busiest of the keys whose names contain `search`. It is quick at any size.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters).
    pub async fn overview(&self, search: &str, limit: usize) -> Result<Overview, ClientError> {
        self.get(&with_query(
            path(LearnerCall::Overview),
            [("search", search), ("limit", &limit.to_string())],
        ))
        .await
    }

    /// What was served, and how learned routing compares with the control group.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters).
    pub async fn usage(&self, query: &UsageQuery) -> Result<Usage, ClientError> {
        let numbers = [("from_ms", query.from_ms), ("to_ms", query.to_ms), ("step_s", query.step_s)];
        let numbers = numbers.map(|(name, number)| (name, number.map(|number| number.to_string())));
        let pairs = numbers.iter().map(|(name, digits)| (*name, digits)).chain([("key", &query.key)]);
        self.get(&with_query(
            path(LearnerCall::Usage),
            pairs.filter_map(|(name, value)| Some((name, value.as_deref()?))),
        ))
        .await
    }

    /// The state of the window, the budget and maintenance.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters).
    pub async fn history(&self) -> Result<History, ClientError> {
        self.get(path(LearnerCall::History)).await
    }

    /// Every control that is set, for any key.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters).
    pub async fn controls(&self) -> Result<ControlList, ClientError> {
        self.get(path(LearnerCall::Controls)).await
    }

    /// What the history holds of one decision.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters); the reason is `not_found` if it holds nothing.
    pub async fn decision(&self, id: &str) -> Result<DecisionHistory, ClientError> {
        self.get(&format!("{}{}", path(LearnerCall::Decision), utf8_percent_encode(id, NON_ALPHANUMERIC)))
            .await
    }

    /// Sends a batch, and returns one answer for each event, in order.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters), if the batch fails as a whole.
    pub async fn send(&self, events: &[Event]) -> Result<Vec<Answer>, ClientError> {
        let answered = self.send_batch(events).await?;
        let is_invalid =
            |answer: &Answer| matches!(answer, Answer::Refusal(refusal) if refusal.reason == Reason::Invalid);
        if answered.is_outdated && answered.body.results.iter().any(is_invalid) {
            return Err(ClientError::Outdated { url: answered.url.into() });
        }
        Ok(answered.body.results)
    }

    /// Starts a new epoch for an arm or a key. Needs the admin token, if the learner has one.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters).
    pub async fn reset(&self, reset: &Reset) -> Result<AdminDone, ClientError> {
        self.post(path(LearnerCall::Reset), reset).await
    }

    /// Removes an arm or a key. Needs the admin token, if the learner has one.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters).
    pub async fn delete(&self, delete: &Delete) -> Result<AdminDone, ClientError> {
        self.post(path(LearnerCall::Delete), delete).await
    }

    /// Removes some of the keys that are idle; the answer says how to go on. Needs the admin token, if the learner has one.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters).
    pub async fn delete_idle(&self, request: &DeleteIdle) -> Result<DeleteIdleDone, ClientError> {
        self.post(path(LearnerCall::DeleteIdle), request).await
    }

    /// Sets or unsets controls. Needs the admin token, if the learner has one.
    ///
    /// # Errors
    /// As [`parameters`](Self::parameters).
    pub async fn set(&self, set: &Set) -> Result<SetDone, ClientError> {
        self.post(path(LearnerCall::Set), set).await
    }

    pub(crate) fn urls(&self) -> &[String] {
        &self.urls
    }

    pub(crate) async fn send_batch(
        &self,
        events: &[Event],
    ) -> Result<Answered<'_, BatchAnswers>, ClientError> {
        let is_whole = |answers: &BatchAnswers| answers.results.len() == events.len();
        self.call(path(LearnerCall::SendBatch), Some(json(&Batch { events })), is_whole).await
    }

    async fn get<T: DeserializeOwned + Send + 'static>(&self, path: &str) -> Result<T, ClientError> {
        Ok(self.call(path, None, |_| true).await?.body)
    }

    async fn post<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, ClientError> {
        Ok(self.call(path, Some(json(body)), |_| true).await?.body)
    }

    async fn call<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &str,
        body: Option<Bytes>,
        is_sound: impl Fn(&T) -> bool,
    ) -> Result<Answered<'_, T>, ClientError> {
        let first = self.last_answered.load(Relaxed);
        let mut errors = Vec::new();
        for index in (first..self.urls.len()).chain(0..first) {
            match self.call_one(&self.urls[index], path, body.clone(), &is_sound).await {
                Err(error) if error.is_retryable() => errors.push(error),
                settled => {
                    self.last_answered.store(index, Relaxed);
                    return settled;
                }
            }
        }
        // Report the most useful error. A standby's 503 must not hide that the writer denied the token, found
        // the body too large, or has no feed.
        let lacks_feed = |error: &_| {
            path.starts_with(self::path(LearnerCall::Feed))
                && matches!(error, ClientError::WrongAddress { .. })
        };
        let telling = errors.iter().position(|error| error.is_denial() || error.is_too_large());
        Err(errors.swap_remove(telling.or_else(|| errors.iter().position(lacks_feed)).unwrap_or(0)))
    }

    async fn call_one<'a, T: DeserializeOwned + Send + 'static>(
        &self,
        url: &'a str,
        path: &str,
        body: Option<Bytes>,
        is_sound: &impl Fn(&T) -> bool,
    ) -> Result<Answered<'a, T>, ClientError> {
        let unreachable = |cause| ClientError::Unreachable { url: url.into(), cause };
        let (Parts { status, headers, .. }, answer) =
            tokio::time::timeout(self.timeout, self.exchange(format!("{url}{path}"), body))
                .await
                .unwrap_or_else(|_| Err(format!("timed out after {:?}", self.timeout).into()))
                .map_err(unreachable)?;
        let untyped = || ClientError::Untyped { url: url.into(), status: status.as_u16() };
        if status == StatusCode::METHOD_NOT_ALLOWED
            || status == StatusCode::NOT_FOUND && !names_a_subject(path)
        {
            return Err(ClientError::WrongAddress { url: url.into(), status: status.as_u16() });
        }
        if status != StatusCode::OK {
            let refused = |refusal| ClientError::Refused { url: url.into(), refusal };
            return Err(serde_json::from_slice(&answer).map_or_else(|_| untyped(), refused));
        }
        // Parameters can run to many megabytes, and the caller's runtime may have one thread.
        let parsed = tokio::task::spawn_blocking(move || serde_json::from_slice(&answer).ok()).await;
        let body = parsed.map_err(|cause| unreachable(cause.into()))?.filter(is_sound).ok_or_else(untyped)?;
        let event_version =
            headers.get(EVENT_VERSION_HEADER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        Ok(Answered { url, is_outdated: event_version < EVENT_VERSION.parse().ok(), body })
    }

    async fn exchange(&self, uri: String, body: Option<Bytes>) -> Result<(Parts, Bytes), Cause> {
        let mut request = Request::builder().uri(uri);
        if body.is_some() {
            request = request.method(Method::POST).header(CONTENT_TYPE, "application/json");
        }
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let response = self.pool.request(request.body(Full::new(body.unwrap_or_default()))?).await?;
        let (head, body) = response.into_parts();
        Ok((head, Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes()))
    }
}

/// Whether a 404 can mean that the decision, key or arm is unknown.
fn names_a_subject(path: &str) -> bool {
    LearnerCall::at(path)
        .is_some_and(|call| call == LearnerCall::Decision || call.endpoint().access == Access::Admin)
}

fn path(call: LearnerCall) -> &'static str {
    call.endpoint().prefix()
}

fn bearer(token: &str) -> Result<HeaderValue, ConfigError> {
    let mut value = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| ConfigError::Token)?;
    value.set_sensitive(true);
    Ok(value)
}

fn narrowed(path: &str, keys: &[&str]) -> String {
    with_query(path, keys.iter().map(|&key| ("key", key)))
}

fn with_query<'a>(path: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    pairs.into_iter().enumerate().fold(path.into(), |path, (index, (name, value))| {
        let separator = if index == 0 { '?' } else { '&' };
        format!("{path}{separator}{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
    })
}

pub(crate) fn json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("wire types have only string keys").into()
}
