//! `learner set` and `learner unset`.

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use pointsman_protocol::{self as protocol, Control, Name, SetDone, describe_key, is_in_family};

use crate::known_names::check_controllable;
use crate::output::print;
use crate::remote::{Remote, advise};
use crate::settings::fraction;

/// Take an arm out, bound its share or state its quality; or change a key's weights
#[derive(Args)]
#[command(
    group = ArgGroup::new("control").required(true).multiple(true),
    after_help = "Examples:
  learner set --arm openai/gpt-4o --off --for 1h
  learner set chat --arm new-model --new --min-share 0.05 --max-share 0.2
  learner set chat --arm large --pin
  learner set chat --control-share 1"
)]
pub struct Set {
    /// The key, with the keys under it; every key if left out
    key: Option<Name>,
    /// The arm, for the controls of an arm
    #[arg(long)]
    arm: Option<Name>,
    /// Accept a key or an arm that the learner has not seen
    #[arg(long)]
    new: bool,
    /// Let these controls lapse after this long, such as 90s, 1h or 7d
    #[arg(long = "for", value_name = "DURATION", value_parser = seconds)]
    for_s: Option<u64>,
    /// Leave the arm out of every ranking
    #[arg(long, group = "control", requires = "arm")]
    off: bool,
    /// Keep the arm in, although a farther key has it off
    #[arg(long, group = "control", requires = "arm", conflicts_with = "off")]
    on: bool,
    /// Always choose the arm first: a minimum share of 1
    #[arg(long, group = "control", requires = "arm", conflicts_with_all = ["min_share", "off"])]
    pin: bool,
    /// The arm's least share of first choices, from 0 to 1
    #[arg(long, group = "control", requires = "arm", value_name = "SHARE", value_parser = fraction)]
    min_share: Option<f64>,
    /// The arm's greatest share of first choices, from 0 to 1
    #[arg(long, group = "control", requires = "arm", value_name = "SHARE", value_parser = fraction)]
    max_share: Option<f64>,
    /// The arm's expected rating, from 0 to 1
    #[arg(long, group = "control", requires = "arm", value_name = "RATING", value_parser = fraction)]
    quality: Option<f64>,
    /// How many ratings its quality is worth, from 1 to 10000; 100 unless set
    #[arg(long, group = "control", requires = "arm", value_name = "RATINGS", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    quality_count: Option<u16>,
    /// The share of its score that an arm loses if all its ratings are 0
    #[arg(long, group = "control", conflicts_with = "arm", value_name = "WEIGHT", value_parser = fraction)]
    rating_weight: Option<f64>,
    /// The share that it loses for each doubling of latency
    #[arg(long, group = "control", conflicts_with = "arm", value_name = "WEIGHT", value_parser = fraction)]
    latency_weight: Option<f64>,
    /// The share that it loses for each doubling of cost
    #[arg(long, group = "control", conflicts_with = "arm", value_name = "WEIGHT", value_parser = fraction)]
    cost_weight: Option<f64>,
    /// The share of the key's decisions that is left to the baseline; 1 is shadow mode
    #[arg(long, group = "control", conflicts_with = "arm", value_name = "SHARE", value_parser = fraction)]
    control_share: Option<f64>,
    /// Whether the key shares evidence with its family, both ways: true or false
    #[arg(long, group = "control", conflicts_with = "arm", value_name = "BOOL")]
    borrow: Option<bool>,
    #[command(flatten)]
    remote: Remote,
}

/// Remove the controls named, or else all those of one key or one arm
#[derive(Args)]
#[command(after_help = "Name the key and the arm as they were named to `learner set`.

Examples:
  learner unset --arm openai/gpt-4o --off
  learner unset chat --arm new-model
  learner unset chat --control-share")]
pub struct Unset {
    /// The key; if left out, what was set for every key
    key: Option<Name>,
    /// The arm; if left out, the key's own controls
    #[arg(long)]
    arm: Option<Name>,
    /// Whether the arm is off or on
    #[arg(long, visible_alias = "on", requires = "arm")]
    off: bool,
    /// The arm's least share
    #[arg(long, visible_alias = "pin", requires = "arm")]
    min_share: bool,
    /// The arm's greatest share
    #[arg(long, requires = "arm")]
    max_share: bool,
    /// The arm's stated quality
    #[arg(long, requires = "arm")]
    quality: bool,
    /// How many ratings its quality is worth
    #[arg(long, requires = "arm")]
    quality_count: bool,
    /// The key's weight of ratings
    #[arg(long, conflicts_with = "arm")]
    rating_weight: bool,
    /// The key's weight of latency
    #[arg(long, conflicts_with = "arm")]
    latency_weight: bool,
    /// The key's weight of cost
    #[arg(long, conflicts_with = "arm")]
    cost_weight: bool,
    /// The key's share for the baseline
    #[arg(long, conflicts_with = "arm")]
    control_share: bool,
    /// Whether the key shares evidence with its family
    #[arg(long, conflicts_with = "arm")]
    borrow: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Set {
    pub async fn run(self) -> Result<()> {
        let learner = self.remote.client()?;
        let before = learner.controls().await.map_err(advise)?.controls;
        if !self.new {
            let advice = "Nothing was set; add --new if it is yet to be seen";
            check_controllable(&learner, self.key.as_deref(), self.arm.as_deref(), advice).await?;
        }
        let set = protocol::Set {
            key: self.key,
            arm: self.arm,
            off: (self.off || self.on).then_some(Some(self.off)),
            min_share: self.min_share.or(self.pin.then_some(1.0)).map(Some),
            max_share: self.max_share.map(Some),
            quality: self.quality.map(Some),
            quality_count: self.quality_count.map(|count| Some(count.into())),
            rating_weight: self.rating_weight.map(Some),
            latency_weight: self.latency_weight.map(Some),
            cost_weight: self.cost_weight.map(Some),
            control_share: self.control_share.map(Some),
            borrow: self.borrow.map(Some),
            for_s: self.for_s,
        };
        let SetDone { set: controls, replaced, .. } = self.remote.set(&set).await?;
        let span =
            self.for_s.map(|seconds| humantime::format_duration(std::time::Duration::from_secs(seconds)));
        let lapse = span.map_or(String::new(), |span| format!(" for {span}"));
        let line = |control: &Control| {
            let before = replaced.iter().find(|before| before.field == control.field);
            let before = before.map_or(String::new(), |before| format!(", in place of {}", before.value));
            format!("{}: set {} to {}{lapse}{before}", place(control), control.field.as_str(), control.value)
        };
        let exception = |nearer: &Control| {
            let Control { field, value, .. } = nearer;
            format!(
                "warning: {} keeps its own {} of {value}; `learner unset` removes it",
                place(nearer),
                field.as_str()
            )
        };
        let exceptions =
            before.iter().filter(|nearer| controls.iter().any(|control| overrides(nearer, control)));
        print(Vec::from_iter(controls.iter().map(line).chain(exceptions.map(exception))).join("\n"))
    }
}

impl Unset {
    pub async fn run(self) -> Result<()> {
        let of_arm = [self.off, self.min_share, self.max_share, self.quality, self.quality_count];
        let of_key =
            [self.rating_weight, self.latency_weight, self.cost_weight, self.control_share, self.borrow];
        let all = !of_arm.contains(&true) && !of_key.contains(&true);
        let [off, min_share, max_share, quality, quality_count] =
            of_arm.map(|named| (named || all && self.arm.is_some()).then_some(None));
        let [rating_weight, latency_weight, cost_weight, control_share, borrow] =
            of_key.map(|named| (named || all && self.arm.is_none()).then_some(None));
        let unset = protocol::Set {
            key: self.key,
            arm: self.arm,
            off: off.map(|_| None),
            min_share,
            max_share,
            quality,
            quality_count,
            rating_weight,
            latency_weight,
            cost_weight,
            control_share,
            borrow: borrow.map(|_| None),
            for_s: None,
        };
        let SetDone { replaced, .. } = self.remote.set(&unset).await?;
        if replaced.is_empty() {
            let (key, arm) = (unset.key.as_deref(), unset.arm.as_deref());
            check_controllable(&self.remote.client()?, key, arm, "Nothing was unset").await?;
            bail!("no such control is set for {}; `learner status` lists those that are", describe(key, arm));
        }
        let line = |control: &Control| {
            format!("{}: unset {}, which was {}", place(control), control.field.as_str(), control.value)
        };
        print(Vec::from_iter(replaced.iter().map(line)).join("\n"))
    }
}

/// Whether `nearer` overrides `control` in some key under it.
fn overrides(nearer: &Control, control: &Control) -> bool {
    (&nearer.arm, nearer.field) == (&control.arm, control.field)
        && nearer.key != control.key
        && nearer.value != control.value
        && nearer.key.as_deref().is_some_and(|key| is_in_family(key, control.key.as_deref()))
}

fn place(control: &Control) -> String {
    describe(control.key.as_deref(), control.arm.as_deref())
}

fn describe(key: Option<&str>, arm: Option<&str>) -> String {
    let key = describe_key(key);
    arm.map_or_else(|| key.clone(), |arm| format!("arm {arm:?} of {key}"))
}

pub fn seconds(text: &str) -> Result<u64, &'static str> {
    let seconds = humantime::parse_duration(text).ok().map(|duration| duration.as_secs());
    seconds
        .filter(|&seconds| seconds > 0)
        .ok_or("give a second or more, with its unit, such as 90s, 1h or 7d")
}
