//! The traffic behind `learner demo`. The models and their users are made up; the gateway and the learner are real.

mod observer;
mod traffic;
mod world;

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use pointsman_gateway::{Client, ClientError, Config, ConfigError, Gateway, Refusal, Secrets};
use tokio::time::{MissedTickBehavior, interval};

use crate::observer::Observer;
use crate::traffic::{Counts, TICKS_PER_S, Traffic};
use crate::world::TASKS;

/// How long the demo's gateway honours an envelope. Its learner must allow for it.
pub const ENVELOPE_TTL: Duration = Duration::from_secs(30);
const PROGRESS_EVERY_S: u64 = 30;
const DRAIN: Duration = Duration::from_secs(30);

/// Why the demo could not go on.
#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    /// The gateway did not start.
    #[error("cannot start the gateway")]
    Config(#[from] ConfigError),
    /// The gateway turned a call down.
    #[error("the gateway refused a call")]
    Gateway(#[from] Refusal),
    /// The learner did not answer.
    #[error("cannot read the learner")]
    Learner(#[from] ClientError),
    /// The commentary could not be written.
    #[error("cannot print")]
    Output(#[from] io::Error),
}

/// Drives one learner, and writes a commentary.
pub struct Demo<Out> {
    learner: Client,
    gateway: Gateway,
    traffic: Traffic,
    observer: Observer,
    /// How long one simulated second takes.
    second: Duration,
    tick: u64,
    out: Out,
}

impl<Out: Write> Demo<Out> {
    /// Starts a gateway for the learner at `url`. `speed`, from 1 up, is simulated seconds to the real one.
    ///
    /// # Errors
    /// If `url` cannot be used, or `out` written.
    pub fn start(url: &str, speed: u32, mut out: Out) -> Result<Self, DemoError> {
        let (learner, second) = (Client::new(url, None)?, Duration::from_secs(1) / speed.max(1));
        let config = Config::new(learner.clone(), Secrets::random());
        let gateway = Gateway::start(Config { decision_memory_ttl: ENVELOPE_TTL, ..config })?;
        let requests_per_s: u64 = TASKS.iter().map(|task| task.requests_per_s).sum();
        writeln!(
            out,
            "Dashboard: {url}\n\n\
             A simulated gateway routes {requests_per_s} requests a second ({}) among made-up\n\
             models, from strong to weak. A typical answer takes and costs:\n\n{}\n\n\
             The gateway checks each answer, for a reward of 1 or 0, and some users rate it seconds later.\n\
             The learner weighs that against latency and cost, to find the best model for each task.\n\n\
             In another terminal, try: learner status --url {url}\n\
             Ctrl-C ends the demo and removes its scratch store.\n",
            TASKS.map(|task| task.key).join(", "),
            world::price_list(),
        )?;
        let (traffic, observer) = (Traffic::new(gateway.clone()), Observer::default());
        Ok(Self { learner, gateway, traffic, observer, second, tick: 0, out })
    }

    /// Runs for this many simulated seconds, or for good. The future may be dropped at any point.
    ///
    /// # Errors
    /// If the gateway, the learner or the output fails.
    pub async fn run(&mut self, seconds: Option<u64>) -> Result<(), DemoError> {
        let mut ticks = interval(self.second / TICKS_PER_S as u32);
        // On a busy machine the story slows down, and skips nothing.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while seconds.is_none_or(|seconds| self.tick / TICKS_PER_S < seconds) {
            ticks.tick().await;
            self.traffic.advance(self.tick)?;
            self.tick += 1;
            if self.tick.is_multiple_of(TICKS_PER_S) {
                self.comment(self.tick / TICKS_PER_S).await?;
            }
        }
        Ok(())
    }

    /// Delivers the rewards that still wait, and tells what became of them all.
    ///
    /// # Errors
    /// If the learner or the output fails.
    pub async fn finish(mut self) -> Result<(), DemoError> {
        let totals = self.gateway.shutdown(DRAIN).await;
        let (delivered, dropped) = (totals.delivered, totals.dropped.values().sum::<u64>());
        let (repeats, accepted) =
            (self.traffic.counts.repeated_ratings, self.learner.report(&[]).await?.sequence);
        Ok(writeln!(
            self.out,
            "\nThe gateway delivered {delivered} events, {repeats} of them repeats, and dropped {dropped}. \
             The learner counted {accepted}."
        )?)
    }

    async fn comment(&mut self, second: u64) -> Result<(), DemoError> {
        for news in self.observer.news(&self.learner.report(&[]).await?) {
            self.say("learner", news)?;
        }
        if second.is_multiple_of(PROGRESS_EVERY_S) {
            let Counts { requests, retries, ratings, .. } = self.traffic.counts;
            self.say(
                "gateway",
                format_args!("{requests} requests so far, {retries} retries, {ratings} ratings"),
            )?;
            if let Some(id) = self.traffic.example.take() {
                self.say("gateway", format_args!("a user changed a rating; look up decision {id}"))?;
            }
        }
        if let Some((condition, news)) = world::turn_at(second) {
            self.traffic.condition = condition;
            self.say("WORLD", news)?;
        }
        Ok(())
    }

    fn say(&mut self, who: &str, what: impl Display) -> io::Result<()> {
        let second = self.tick / TICKS_PER_S;
        writeln!(self.out, "{:2}:{:02}  {who:8} {what}", second / 60, second % 60)
    }
}
