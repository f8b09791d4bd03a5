mod rating;

use std::sync::Arc;
use std::time::Duration;

use metrics::Counter;
use parking_lot::Mutex;
use pointsman_protocol::{Event, Measures, Reason, Refusal};
use tokio::task::JoinSet;

use crate::decision::Subject;
use crate::decision_log::{DecisionLog, Entry, Line};
use crate::following::Following;
use crate::instruments::described_counter;
use crate::learner_state::LearnerState;
use crate::lookup::Lookup;
use crate::offer::Candidate;
use crate::polling;
use crate::queue::Queue;
use crate::raters::Raters;
use crate::state;
use crate::used_keys::UsedKeys;
use crate::{
    Config, ConfigError, Decide, Decision, Fault, Moment, Router, Secrets, Served, Totals, envelope,
};

const TICKET_FORMAT: &str = "t1";

/// Routes requests and reports on them. Make one for the process and clone it; the [crate's page](crate) shows it in use.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    secrets: Secrets,
    lookup: Lookup,
    raters: Mutex<Raters>,
    learner_state: Arc<LearnerState>,
    router: Arc<Router>,
    rate_limits: Counter,
    queue: Queue,
    log: Option<DecisionLog>,
    /// The polling tasks, which end when the last clone of the gateway is dropped.
    polling: Mutex<JoinSet<()>>,
}

impl Gateway {
    /// Reads the state folder, if there is one, and starts polling and delivering. Until there are parameters, all
    /// arms are equal.
    ///
    /// # Errors
    /// If a setting is out of range, or the state folder or the decision log cannot be written.
    ///
    /// # Panics
    /// Outside a tokio runtime. The other calls may come from any thread.
    pub fn start(config: Config) -> Result<Self, ConfigError> {
        config.check()?;
        let log = config.decision_log.as_deref().map(DecisionLog::start).transpose();
        let log = log.map_err(ConfigError::DecisionLog)?;
        let following = Arc::new(Following::new(UsedKeys::new(config.key_capacity, config.recipe.name())));
        let (journal, parameters_file) = state::open(&config, &following)?.unzip();
        let ttl = config.decision_memory_ttl;
        let router = Arc::new(Router::new(config.recipe, config.memo_capacity, ttl));
        let learner_state = Arc::new(LearnerState::new(&config, router.clone(), following, parameters_file));
        let queue = Queue::start(&config, journal, learner_state.clone())?;
        let polling = polling::start(&learner_state, config.learner.clone(), config.poll_interval);
        Ok(Self(Arc::new(Shared {
            secrets: config.secrets,
            lookup: Lookup::new(config.learner),
            raters: Mutex::new(Raters::new()),
            learner_state,
            router,
            rate_limits: described_counter(
                "gateway.bandit.rate_limits.total",
                "Attempts that a provider refused with 429",
            ),
            queue,
            log,
            polling: Mutex::new(polling),
        })))
    }

    /// Ranks `arms` for one request, and fixes the decision's id and time. Call it as the request starts.
    ///
    /// # Errors
    /// `invalid`, if a name breaks the learner's rules, or `arms` is empty, repeats one or holds over 256;
    /// `no_arms`, if every arm is off.
    pub fn decide(&self, key: &str, arms: &[impl AsRef<str>]) -> Result<Decision, Refusal> {
        self.choose(key, arms.iter().map(|arm| Candidate::named(arm.as_ref())), [None, None])
    }

    /// The same as [`decide`](Self::decide), for a request that has a session or its own id, or whose arms name models.
    ///
    /// Name the models whenever they differ. Until ratings or stated qualities tell them apart, the choice among them
    /// then goes by their weights, and not to the cheapest.
    ///
    /// ```
    /// # use pointsman_gateway::{Choice, Client, Config, Decide, Gateway, OfferedArm, Secrets};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let gateway = Gateway::start(Config::new(Client::new("http://127.0.0.1:0", None)?, Secrets::random()))?;
    /// let arms = [("east", "small"), ("west", "small"), ("hosted", "large")]
    ///     .map(|(name, model)| OfferedArm { model: Some(model.into()), ..name.into() });
    /// let request = Decide { key: "chat".into(), arms: arms.into(), session: Some("thread-7".into()), decision_id: None };
    /// assert_eq!(gateway.decide_on(&request)?.choice(), Choice::Guarded);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// As `decide`; `conflict`, if this gateway still remembers the `decision_id`.
    pub fn decide_on(&self, request: &Decide) -> Result<Decision, Refusal> {
        let Decide { key, arms, session, decision_id } = request;
        self.choose(key, arms.iter().map(Candidate::of), [session.as_deref(), decision_id.as_deref()])
    }

    /// Reports a failed attempt, numbered from 1 within the request. `fault` decides whether and when it
    /// counts.
    ///
    /// # Errors
    /// `invalid`, if `arm` was not offered or `attempt` is not from 1 to 64; `overloaded`, if the queue is full.
    pub fn fail(&self, decision: &Decision, arm: &str, attempt: u8, fault: Fault) -> Result<(), Refusal> {
        let event = self.0.router.fail(decision, arm, attempt, fault, Moment::now())?;
        self.0.rate_limits.increment(matches!(fault, Fault::RateLimit { .. }).into());
        let entry = Entry::failure(arm, attempt, fault, event.is_some());
        self.logged(&decision.terms.subject, self.send(event), || entry)
    }

    /// Reports that the caller gave up waiting for `arm`. Only a wait far beyond the arm's usual counts as a
    /// failure.
    ///
    /// # Errors
    /// As [`fail`](Self::fail).
    pub fn abandon(&self, decision: &Decision, arm: &str, attempt: u8) -> Result<(), Refusal> {
        let event = self.0.router.abandon(decision, arm, attempt, Moment::now())?;
        let entry = Entry::Abandonment { arm, attempt, counts: event.is_some() };
        self.logged(&decision.terms.subject, self.send(event), || entry)
    }

    /// Reports that `arm` served the request, and returns the envelope with which its answer can be rated.
    ///
    /// The learner keeps a decision's first completion. Other arms' [rejections](Fault::Rejection) now count.
    ///
    /// # Errors
    /// `invalid`, if `arm` was not offered or a value is out of range; `overloaded`, if the queue is full.
    /// [`seal`](Self::seal) gives an envelope even then.
    pub fn complete(&self, decision: &Decision, arm: &str, served: Served) -> Result<String, Refusal> {
        let now = Moment::now();
        let sent = self.send(self.0.router.complete(decision, arm, served, now)?);
        self.logged(&decision.terms.subject, sent, || {
            let Measures { latency_ms, cost_usd } = served.measures();
            Entry::Completion { arm, reward: decision.terms.recipe.reward(served).ok(), latency_ms, cost_usd }
        })?;
        self.0
            .learner_state
            .completed_after(Duration::from_millis(now.unix_ms.saturating_sub(decision.at_ms())));
        Ok(self.envelope(decision, arm, now))
    }

    /// An envelope for an answer that has begun to arrive, such as a stream's. The learner is told nothing.
    ///
    /// The envelope is URL-safe text, signed but not encrypted. It can be rated from now until the
    /// [time to live](Config::decision_memory_ttl) has passed.
    ///
    /// # Errors
    /// `invalid`, if `arm` was not offered.
    pub fn seal(&self, decision: &Decision, arm: &str) -> Result<String, Refusal> {
        let now = Moment::now();
        self.0.router.note_first_token(decision, arm, now)?;
        Ok(self.envelope(decision, arm, now))
    }

    /// As [`seal`](Self::seal), for headers that are sent before the first token has come. The attempt still
    /// counts as waiting, so call `seal` too when the token comes.
    ///
    /// # Errors
    /// `invalid`, if `arm` was not offered.
    pub fn seal_while_waiting(&self, decision: &Decision, arm: &str) -> Result<String, Refusal> {
        decision.rank_of(arm).map(|_| self.envelope(decision, arm, Moment::now()))
    }

    /// The decision as signed text, for another process to go on with. It does not expire.
    ///
    /// Whoever holds it can report on the decision, so keep it from clients. It does not carry the
    /// [rejections](Fault::Rejection) reported so far.
    ///
    /// ```
    /// # use pointsman_gateway::{Client, Config, Gateway, Secrets};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let config = Config::new(Client::new("http://127.0.0.1:0", None)?, Secrets::random());
    /// let (here, there) = (Gateway::start(config.clone())?, Gateway::start(config)?);
    /// let decision = here.decide("chat", &["small", "large"])?;
    /// assert_eq!(there.redeem(&here.ticket(&decision))?, decision);
    /// # Ok(())
    /// # }
    /// ```
    pub fn ticket(&self, decision: &Decision) -> String {
        self.0.secrets.sign(TICKET_FORMAT, &decision.terms)
    }

    /// The decision behind a [`ticket`](Self::ticket), with the recipe of the gateway that made it.
    ///
    /// # Errors
    /// `bad_ticket`, if it was altered, or signed with none of this gateway's secrets.
    pub fn redeem(&self, ticket: &str) -> Result<Decision, Refusal> {
        self.0.secrets.open(TICKET_FORMAT, ticket).map(|terms| Decision { terms }).ok_or_else(|| {
            let detail = "`ticket` is not one signed with any of this gateway's secrets; send it unaltered";
            Refusal::new(Reason::BadTicket, detail)
        })
    }

    /// The time since the parameters were fetched; `None` before the first time.
    pub fn parameters_age(&self) -> Option<Duration> {
        self.0.learner_state.age()
    }

    /// Whether there are parameters to route by, and rewards can be kept.
    ///
    /// # Errors
    /// `overloaded`, as a reward would get; or else `store_unavailable`, until there are parameters.
    pub fn check_ready(&self) -> Result<(), Refusal> {
        self.0.queue.check_ready()?;
        let detail = "there are no parameters to route by, as no learner has answered yet; the log says why";
        self.parameters_age().map(drop).ok_or_else(|| Refusal::new(Reason::StoreUnavailable, detail))
    }

    /// What has become of the rewards so far.
    pub fn totals(&self) -> Totals {
        self.0.queue.totals()
    }

    /// Stops polling and taking rewards, and delivers those that wait. What is left at `deadline` stays in the
    /// state folder, or without one counts as dropped.
    pub async fn shutdown(&self, deadline: Duration) -> Totals {
        self.0.polling.lock().abort_all();
        tokio::join!(self.0.learner_state.save(), self.0.queue.drain(deadline));
        if let Some(log) = &self.0.log {
            log.drain().await;
        }
        self.totals()
    }

    fn choose<'a>(
        &self,
        key: &'a str,
        arms: impl Iterator<Item = Candidate<'a>> + Clone,
        [session, callers_id]: [Option<&'a str>; 2],
    ) -> Result<Decision, Refusal> {
        let (now, offered) = (Moment::now(), arms.clone().map(|arm| arm.name));
        let chosen = self.0.router.choose(key, arms.collect(), [session, callers_id], now, &mut rand::rng());
        match (&self.0.log, &chosen) {
            (Some(log), Ok((decision, ballot))) => {
                log.write(&Line::new(now, Some(&decision.terms.subject), Entry::decision(ballot, offered)));
            }
            (Some(log), Err(Refusal { reason: Reason::NoArms, .. })) => {
                log.write(&Line::no_decision(now, key, callers_id, offered.collect()));
            }
            _ => {}
        }
        let (decision, _) = chosen?;
        self.0.learner_state.following.note(&decision.terms.subject.key);
        Ok(decision)
    }

    /// Logs a report with its answer, and returns the answer.
    fn logged<'a>(
        &self,
        subject: &'a Subject,
        answer: Result<(), Refusal>,
        entry: impl FnOnce() -> Entry<'a>,
    ) -> Result<(), Refusal> {
        if let Some(log) = &self.0.log {
            log.write(&Line::new(Moment::now(), Some(subject), entry()).answered(&answer));
        }
        answer
    }

    /// Queues every event even if one is refused, so that each is delivered or counted. Returns the result of
    /// the last.
    fn send(&self, events: impl IntoIterator<Item = Event>) -> Result<(), Refusal> {
        let results: Vec<_> = events.into_iter().map(|event| self.0.queue.push(event)).collect();
        results.into_iter().next_back().unwrap_or(Ok(()))
    }

    fn envelope(&self, decision: &Decision, arm: &str, now: Moment) -> String {
        envelope::seal(&self.0.secrets, decision.terms.subject.clone(), arm.into(), now.unix_ms)
    }
}

impl std::fmt::Debug for Gateway {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Gateway").field("totals", &self.totals()).finish_non_exhaustive()
    }
}
