//! The traffic behind `learner demo`. The models and their users are made up; the router and the learner are real.

mod clock;
mod observer;
mod script;
mod traffic;
mod world;

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use pointsman_gateway::protocol::{Answer, Set};
use pointsman_gateway::{Client, ClientError, ConfigError, Refusal};
use tokio::time::{MissedTickBehavior, interval};

pub use crate::clock::StoryClock;
use crate::observer::Observer;
use crate::script::Turn;
use crate::traffic::{Counts, Traffic};
use crate::world::TASKS;

const CONTROL_SHARE: f64 = 0.15;
/// While the past is simulated, the gateway and the learner exchange events and parameters once in this many
/// simulated seconds.
const PAST_EXCHANGE_S: u64 = 60;
const PROGRESS_EVERY_S: u64 = 30;
/// Long enough for a busy machine, on which the demo should slow down and not fail.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Why the demo could not go on.
#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    /// The learner's address cannot be used.
    #[error("cannot start the gateway")]
    Config(#[from] ConfigError),
    /// The router turned a call down.
    #[error("the gateway refused a call")]
    Gateway(#[from] Refusal),
    /// The learner did not answer.
    #[error("cannot call the learner")]
    Learner(#[from] ClientError),
    /// The commentary could not be written.
    #[error("cannot print")]
    Output(#[from] io::Error),
}

/// Drives one learner, and writes a commentary.
pub struct Demo<Out> {
    learner: Client,
    clock: StoryClock,
    traffic: Traffic,
    observer: Observer,
    /// The simulated seconds since the live part began; `None` until it has.
    second: Option<u64>,
    delivered: u64,
    refused: u64,
    out: Out,
}

impl<Out: Write> Demo<Out> {
    /// Prepares traffic for the learner at `url`, which must go by `clock` too.
    ///
    /// # Errors
    /// If `url` cannot be used, or `out` written.
    pub fn start(url: &str, clock: StoryClock, mut out: Out) -> Result<Self, DemoError> {
        let learner = Client::new(url, None)?.with_timeout(TIMEOUT);
        let requests_per_s: f64 = TASKS.iter().map(|task| task.requests_per_s).sum();
        writeln!(
            out,
            "Dashboard: {url}\n\n\
             A simulated gateway routes up to {requests_per_s} requests a second among made-up models, from\n\
             strong to weak. A typical answer takes and costs, and without a learner gets:\n\n{}\n\n\
             The gateway checks most answers, for a reward of 1 or 0, and some users rate them seconds later.\n\
             The learner weighs that against latency and cost, to find the best model for each task.\n\
             A control group of {:.0}% of the requests is routed without it, to show what it gains.\n\n\
             In another terminal, try: learner status --url {url}\n\
             Ctrl-C ends the demo and removes its scratch store.\n",
            world::price_list(),
            100.0 * CONTROL_SHARE,
        )?;
        let (traffic, observer) = (Traffic::new(), Observer::default());
        Ok(Self { learner, clock, traffic, observer, second: None, delivered: 0, refused: 0, out })
    }

    /// Plays the past as fast as it can, and then runs live for this many simulated `seconds`, or for good.
    /// `speed`, from 1 up, is simulated seconds to the real one. The future may be dropped at any point.
    ///
    /// # Errors
    /// If the router, the learner or the output fails.
    pub async fn run(&mut self, seconds: Option<u64>, speed: u32) -> Result<(), DemoError> {
        self.learner.set(&Set { control_share: Some(Some(CONTROL_SHARE)), ..Set::default() }).await?;
        self.exchange().await?;
        self.play_past().await?;
        self.second = Some(0);
        self.say("WORLD", "it is now the present, and the demo runs live.")?;
        let mut ticks = interval(Duration::from_secs(1) / speed.max(1));
        // On a busy machine the demo slows down instead of skipping seconds.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for second in 1..=seconds.unwrap_or(u64::MAX) {
            ticks.tick().await;
            self.second = Some(second);
            self.traffic.advance(1.0, self.clock.moment())?;
            self.exchange().await?;
            self.tell_news().await?;
            if second.is_multiple_of(PROGRESS_EVERY_S) {
                self.tell_progress()?;
            }
            script::live_turn_at(second).map_or(Ok(()), |turn| self.take_turn(turn))?;
        }
        Ok(())
    }

    /// Delivers the events that still wait, and tells what became of them all.
    ///
    /// # Errors
    /// If the learner or the output fails.
    pub async fn finish(mut self) -> Result<(), DemoError> {
        self.exchange().await?;
        let Self { delivered, refused, .. } = self;
        let (repeats, accepted) =
            (self.traffic.counts.repeated_ratings, self.learner.report(&[]).await?.sequence);
        Ok(writeln!(
            self.out,
            "\nThe gateway delivered {delivered} events, {repeats} of them repeats, and dropped {refused}. \
             The learner counted {accepted}."
        )?)
    }

    async fn play_past(&mut self) -> Result<(), DemoError> {
        let (from_ms, mut turns) = (self.clock.now_ms(), script::PAST.into_iter().peekable());
        for second in 1.. {
            let at_ms = from_ms + 1_000 * second;
            if at_ms > self.clock.real_ms() {
                break;
            }
            self.clock.advance_to(at_ms);
            self.traffic.advance(script::load(self.clock.before_start()), self.clock.moment())?;
            if second.is_multiple_of(PAST_EXCHANGE_S) {
                self.exchange().await?;
                self.tell_news().await?;
                let played = second as f64 / self.clock.past().as_secs_f64();
                turns
                    .next_if(|&(share, _)| share <= played)
                    .map_or(Ok(()), |(_, turn)| self.take_turn(turn))?;
            }
        }
        self.clock.advance_to(u64::MAX);
        Ok(())
    }

    /// Sends the waiting events, and fetches what the learner makes of them.
    async fn exchange(&mut self) -> Result<(), DemoError> {
        if !self.traffic.waiting.is_empty() {
            // The events stay queued until they are answered, so that an interrupted call is made again.
            let answers = self.learner.send(&self.traffic.waiting).await?;
            let delivered = answers.iter().filter(|answer| matches!(answer, Answer::Ack(_))).count();
            self.delivered += delivered as u64;
            self.refused += (answers.len() - delivered) as u64;
            self.traffic.waiting.clear();
        }
        self.traffic.route_by(self.learner.parameters(&[]).await?);
        Ok(())
    }

    fn take_turn(&mut self, (condition, news): Turn) -> io::Result<()> {
        self.traffic.condition = condition;
        self.say("WORLD", news)
    }

    async fn tell_news(&mut self) -> Result<(), DemoError> {
        let report = self.learner.report(&[]).await?;
        Ok(self.observer.news(&report).into_iter().try_for_each(|news| self.say("learner", news))?)
    }

    fn tell_progress(&mut self) -> io::Result<()> {
        let Counts { requests, retries, ratings, .. } = self.traffic.counts;
        self.say(
            "gateway",
            format_args!("{requests} requests so far, {retries} retries, {ratings} ratings"),
        )?;
        let Some(id) = self.traffic.example.take() else { return Ok(()) };
        self.say("gateway", format_args!("a user changed a rating; look up decision {id}"))
    }

    fn say(&mut self, who: &str, what: impl Display) -> io::Result<()> {
        let minutes = self.clock.before_start().as_secs() / 60;
        let when = match self.second {
            Some(second) => format!("{}:{:02}", second / 60, second % 60),
            None => format!("{}h{:02} ago", minutes / 60, minutes % 60),
        };
        writeln!(self.out, "{when:>9}  {who:8} {what}")
    }
}
