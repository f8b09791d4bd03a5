//! The real gateway library and the real registry, with no network and no disk between them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pointsman_fence::{Floor, Gate, Now, Room, Timestamp, Watermark, Window};
use pointsman_gateway::{Config, Decide, Decision, Fault, Moment, OfferedArm, Recipe, Router};
use pointsman_posterior::Weights;
use pointsman_protocol::{Change, Controls, DEFAULT_COMPOSITION, Event, Signal};
use pointsman_registry::{Counters, KeyState, Limits, Record, Registry};
use rand::RngExt;

use super::policy::{Call, Deployment, News, Policy};
use super::world::Provider;
use crate::Random;

const KEY: &str = "simulated";

pub(super) struct Pointsman {
    gateways: Vec<Gateway>,
    /// An arm's name is its index.
    request: Decide,
    decisions: Vec<Decision>,
    origin: Instant,
    learner: Learner,
}

struct Gateway {
    router: Router,
    fetch_at_s: f64,
    /// What it has fetched since its last decision. Turning that into parameters can wait for the next.
    fetched: Option<Arc<KeyState>>,
}

struct Learner {
    registry: Registry,
    weights: Weights,
    /// Delivery takes far less time than there is between fetches, so events are judged just before one.
    delivered: Vec<Event>,
    history: HashMap<Arc<str>, Vec<Record>>,
    changes: Vec<Change>,
}

impl Pointsman {
    pub fn new(providers: &[Provider], deployment: Deployment, random: &mut Random) -> Self {
        let Deployment { gateways, weights, names_models } = deployment;
        let offer = |(arm, provider): (usize, &Provider)| OfferedArm {
            model: names_models.then(|| provider.accuracy.to_string().into()),
            ..arm.to_string().as_str().into()
        };
        let arms = providers.iter().enumerate().map(offer).collect();
        let router = || {
            Router::new(Recipe::default(), Config::DEFAULT_MEMO_CAPACITY, Config::DEFAULT_DECISION_MEMORY_TTL)
        };
        let registry = Registry::new(random.random(), Counters::default(), []);
        Self {
            gateways: (0..gateways)
                .map(|_| Gateway {
                    router: router(),
                    fetch_at_s: random.random::<f64>() * poll_interval_s(),
                    fetched: None,
                })
                .collect(),
            request: Decide { key: KEY.into(), arms, session: None, decision_id: None },
            decisions: Vec::new(),
            origin: Instant::now(),
            learner: Learner {
                registry,
                weights,
                delivered: Vec::new(),
                history: HashMap::new(),
                changes: Vec::new(),
            },
        }
    }

    fn moment(&self, now_s: f64) -> Moment {
        Moment { instant: self.origin + Duration::from_secs_f64(now_s), unix_ms: (now_s * 1000.0) as u64 }
    }
}

fn poll_interval_s() -> f64 {
    Config::DEFAULT_POLL_INTERVAL.as_secs_f64()
}

impl Policy for Pointsman {
    fn rank(&mut self, gateway: usize, _: &[Provider], now_s: f64, random: &mut Random) -> Vec<usize> {
        let now = self.moment(now_s);
        for Gateway { fetch_at_s, fetched, .. } in
            self.gateways.iter_mut().filter(|one| one.fetch_at_s <= now_s)
        {
            *fetch_at_s += ((now_s - *fetch_at_s) / poll_interval_s() + 1.0).floor() * poll_interval_s();
            self.learner.judge(now.unix_ms);
            *fetched = self.learner.registry.keys().next().map(|(_, key)| key.clone());
        }
        let Gateway { router, fetched, .. } = &mut self.gateways[gateway];
        if let Some(key) = fetched.take() {
            router.adopt([(KEY.into(), key.parameters(self.learner.weights))].into(), Controls::default());
        }
        let decision = router.decide_on(&self.request, now, random).expect("the offer is valid");
        let ranking = decision.ranking().iter().map(|arm| arm.parse().expect("a name is an index")).collect();
        self.decisions.push(decision);
        ranking
    }

    fn hear(&mut self, Call { request, gateway, arm, attempt }: Call, news: News, now_s: f64) {
        let (router, decision, arm) =
            (&self.gateways[gateway].router, &self.decisions[request], &self.request.arms[arm].name);
        let now = self.moment(now_s);
        let fail = |fault| router.fail(decision, arm, attempt, fault, now).map(Vec::from_iter);
        let events = match news {
            News::Began => return,
            News::FirstToken => router.note_first_token(decision, arm, now).map(|()| Vec::new()),
            News::Served(served) => router.complete(decision, arm, served, now),
            News::Failed => fail(Fault::Provider),
            News::RateLimited(retry_after) => fail(Fault::RateLimit { retry_after }),
            News::Abandoned => router.abandon(decision, arm, attempt, now).map(Vec::from_iter),
            News::Rated(rating) => Ok(vec![Event {
                id: decision.id().into(),
                decision_at_ms: Some(decision.at_ms()),
                key: KEY.into(),
                composition: DEFAULT_COMPOSITION.into(),
                signal: Signal::Rating { revision: 1, rating: Some(rating) },
            }]),
        };
        self.learner.delivered.extend(events.expect("the report is valid"));
    }

    fn into_changes(self: Box<Self>) -> Vec<Change> {
        self.learner.changes
    }
}

impl Learner {
    fn judge(&mut self, now_ms: u64) {
        if self.delivered.is_empty() {
            return;
        }
        let watermark = Watermark::default();
        let window = Window::new(Duration::MAX, Floor::default()).expect("no window is longer");
        let gate = Gate::new(window, &watermark, Now::at(Timestamp::from_unix_ms(now_ms)));
        // Removing a decision's records ensures that they are listed once, even if it has several new events.
        let stored: Vec<_> =
            self.delivered.iter().filter_map(|event| self.history.remove(&event.id)).flatten().collect();
        let (limits, room) = (Limits { ts1_events: 0, arms: u64::MAX }, Room::UNLIMITED);
        let mut draft = self.registry.draft(limits, gate, room, stored.clone(), self.delivered.len());
        for event in self.delivered.drain(..) {
            draft.offer(&event).expect("the gateway's events are accepted");
        }
        let changes = draft.finish();
        self.registry.adopt(&changes);
        self.changes.extend(changes.detected);
        for record in stored.into_iter().chain(changes.records) {
            self.history.entry(record.event.id.clone()).or_default().push(record);
        }
    }
}
