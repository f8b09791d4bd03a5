//! `learner seed`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use clap::Args;
use pointsman_gateway::Client;
use pointsman_protocol::fields::{NAME_RULE, is_name};
use pointsman_protocol::{Control, ControlField, Controls, MAX_CONTROLS, Name, Set, is_in_family};
use pointsman_sim::{LEAST_PROMPTS_OF_A_CONTEXT, Layout, Seeds, Table};

use crate::controls::seconds;
use crate::known_names::check_controllable;
use crate::output::print;
use crate::remote::{Remote, advise};
use crate::status::{plain, printable};
use crate::table_file::{TableFile, describe};

/// State each arm's quality from your own evaluation results, for a key and each context under it
#[derive(Args)]
#[command(after_help = "Examples:
  learner seed chat examples/results.csv --new --dry-run
  learner seed chat results.csv --arm gpt-4o=openai/gpt-4o --arm gpt-4o=azure/gpt-4o
  learner seed chat judgments.jsonl --scale 1..10 --replace")]
pub struct Seed {
    /// The key; each context is seeded as KEY/context
    key: Name,
    /// The arm of one of the file's models, if their names differ; repeat it for each arm
    #[arg(long, value_name = "MODEL=ARM", value_parser = mapping)]
    arm: Vec<(String, String)>,
    /// Accept a key or arms that the learner has not seen
    #[arg(long)]
    new: bool,
    /// Show and check what would be set, and set nothing
    #[arg(long)]
    dry_run: bool,
    /// Unset every other stated quality of the key and the keys under it
    #[arg(long)]
    replace: bool,
    /// A context with fewer prompts goes by the key's figures
    #[arg(long, default_value_t = LEAST_PROMPTS_OF_A_CONTEXT, value_name = "PROMPTS")]
    min_prompts: usize,
    /// Let the qualities lapse after this long, such as 12h or 30d
    #[arg(long = "for", value_name = "DURATION", value_parser = seconds)]
    for_s: Option<u64>,
    #[command(flatten)]
    file: TableFile,
    #[command(flatten)]
    remote: Remote,
}

/// Each arm, with the index of its model.
type Arms = BTreeMap<String, usize>;
/// Each key with what to state there, the parent first.
type Keys = Vec<(String, pointsman_sim::Seed)>;

impl Seed {
    pub async fn run(self) -> Result<()> {
        let none = || Some("none".into());
        let (table, reading) =
            self.file.read(Layout { cost: none(), latency: none(), ..Layout::default() })?;
        print(describe(&table, &reading))?;
        let (arms, keys) = (self.arms(&table)?, self.keys(&table)?);
        print(format!("\n{}\n", plan(&table, &arms, &keys)))?;

        let learner = self.remote.client()?;
        let controls = learner.controls().await.map_err(advise)?.controls;
        if !self.new {
            let advice = "Nothing was set; name a model's arm with --arm MODEL=ARM, leave models out with --models, \
                          or add --new if it is yet to be seen";
            for arm in arms.keys() {
                check_controllable(&learner, Some(&self.key), Some(arm), advice).await?;
            }
        }
        let is_planned = |control: &Control| {
            let (key, arm) = control.place();
            arm.is_some_and(|arm| arms.contains_key(arm))
                && keys.iter().any(|(planned, _)| key == Some(planned))
        };
        let others = controls.iter().filter(|control| self.is_seed(control) && !is_planned(control));
        let others: BTreeSet<_> = others.map(Control::place).collect();
        let stays = |control: &&Control| {
            control.field != ControlField::Off
                && !(self.is_seed(control) && (self.replace || is_planned(control)))
        };
        check_room(MAX_CONTROLS.saturating_sub(controls.iter().filter(stays).count()), &arms, &keys)?;
        self.warn_of_unseeded_arms(&learner, &arms, &controls).await?;
        if let Some((Some(key), Some(arm))) = others.first().filter(|_| !self.replace) {
            print(format!(
                "warning: qualities stated earlier stay in force: {}, such as that of arm {arm:?} of key {key:?}; --replace unsets them",
                others.len()
            ))?;
        }

        let change = |key: Option<&str>, arm: Option<&str>, quality: Option<f64>, count: Option<f64>| Set {
            key: key.map(Name::from),
            arm: arm.map(Name::from),
            quality: Some(quality),
            quality_count: Some(count),
            for_s: quality.and(self.for_s),
            ..Set::default()
        };
        // Unset first, to make room under the limit on controls.
        let unsets = others.iter().filter(|_| self.replace).map(|&(key, arm)| change(key, arm, None, None));
        let mut changes = Vec::from_iter(unsets);
        let unset =
            if changes.is_empty() { String::new() } else { format!(", and unset {} others", changes.len()) };
        for (key, seed) in &keys {
            let set = |(arm, &model): (&String, &usize)| {
                change(Some(key), Some(arm), Some(seed.qualities[model]), Some(seed.count))
            };
            changes.extend(arms.iter().map(set));
        }
        let summary = format!("{} qualities{unset}", arms.len() * keys.len());
        if self.dry_run {
            return print(format!("Would set {summary}. Nothing was changed."));
        }
        for (done, change) in changes.iter().enumerate() {
            let advice =
                || format!("stopped after {done} of {} changes; it is safe to run this again", changes.len());
            learner.set(change).await.map_err(advise).with_context(advice)?;
        }
        print(format!("Set {summary}."))
    }

    fn is_seed(&self, control: &Control) -> bool {
        matches!(control.field, ControlField::Quality | ControlField::QualityCount)
            && control.key.as_deref().is_some_and(|key| is_in_family(key, Some(&self.key)))
    }

    fn arms(&self, table: &Table) -> Result<Arms> {
        let (models, mut pairs) = (table.models(), Vec::new());
        for (name, arm) in &self.arm {
            let unknown = || format!("--arm names the model {name:?}, but the file has only {models:?}");
            pairs.push((arm, table.model(name).with_context(unknown)?));
        }
        let unmapped =
            models.iter().zip(0..).filter(|(_, model)| pairs.iter().all(|(_, mapped)| mapped != model));
        let mut arms = Arms::new();
        for (arm, model) in unmapped.chain(pairs.iter().copied()) {
            if !is_name(arm) {
                bail!(
                    "{arm:?} cannot be an arm, whose name is {NAME_RULE}; give another with --arm MODEL=ARM"
                );
            }
            if let Some(other) = arms.insert(arm.clone(), model).filter(|&other| other != model) {
                bail!(
                    "the arm {arm:?} would get the qualities of both {:?} and {:?}",
                    models[other],
                    models[model]
                );
            }
        }
        Ok(arms)
    }

    fn keys(&self, table: &Table) -> Result<Keys> {
        if !is_name(&self.key) || self.key.ends_with('/') {
            bail!("the key must be {NAME_RULE}, and not end in /");
        }
        let Seeds { whole, contexts } = Seeds::of(table, self.min_prompts);
        let (mut keys, mut small) = (vec![(self.key.to_string(), whole)], 0);
        for (context, seed) in
            table.contexts().iter().zip(contexts).filter(|(context, _)| !context.is_empty())
        {
            let key = format!("{}/{context}", self.key);
            match seed {
                None => small += 1,
                Some(_) if !is_in_family(&key, Some(&self.key)) => {
                    bail!(
                        "only the first three / count, so no key is under {:?}; give --context none",
                        self.key
                    )
                }
                Some(seed) if is_name(&key) => keys.push((key, seed)),
                Some(_) => print(format!(
                    "warning: the context {:?} counts only in the key's figures, since a key is {NAME_RULE}",
                    String::from_iter(context.chars().take(40))
                ))?,
            }
        }
        if small > 0 {
            print(format!(
                "Contexts with fewer than {} prompts, which go by the key's figures: {small}.",
                self.min_prompts
            ))?;
        }
        Ok(keys)
    }

    async fn warn_of_unseeded_arms(&self, learner: &Client, arms: &Arms, controls: &Controls) -> Result<()> {
        let parameters = learner.parameters(&[&self.key]).await.map_err(advise)?;
        let own = parameters.keys.get(self.key.as_str()).map(|key| &key.arms);
        let used = own.into_iter().chain(parameters.families.get(self.key.as_str())).flat_map(BTreeMap::keys);
        let is_unseeded = |arm: &&String| {
            let controls = controls.of_arm(&self.key, arm, 0);
            !arms.contains_key(*arm) && !controls.off && (self.replace || controls.quality.is_none())
        };
        let unseeded = Vec::from_iter(BTreeSet::from_iter(used.filter(is_unseeded)));
        if unseeded.is_empty() {
            return Ok(());
        }
        print(format!(
            "warning: the file has no results for {unseeded:?}; where such an arm is offered, the guard on quality waits for ratings"
        ))
    }
}

/// Checks that all the controls fit beforehand, since a refusal midway would leave the seeding half done.
fn check_room(room: usize, arms: &Arms, keys: &Keys) -> Result<()> {
    let per_key = 2 * arms.len();
    let mut sizes = Vec::from_iter(keys[1..].iter().map(|(_, seed)| seed.prompts));
    sizes.sort_unstable_by(|one, other| other.cmp(one));
    let advice = match (room / per_key).checked_sub(1).map(|contexts| sizes.get(contexts)) {
        Some(None) => return Ok(()),
        Some(Some(prompts)) => {
            format!("give --min-prompts {} to seed only the largest contexts", prompts + 1)
        }
        None => "unset some controls, or seed fewer models with --models".into(),
    };
    bail!(
        "this takes {} controls, two for each arm and key, and the learner has room for {room} of its {MAX_CONTROLS}. Nothing was set; {advice}",
        per_key * keys.len()
    )
}

fn plan(table: &Table, arms: &Arms, keys: &Keys) -> String {
    let mut plan = comfy_table::Table::new();
    plan.set_header(["KEY", "ARM", "MODEL", "PROMPTS", "QUALITY", "COUNT"]);
    for (key, seed) in keys {
        for (arm, &model) in arms {
            let names = [key, arm, &table.models()[model]].map(|name| printable(name));
            let figures =
                [seed.prompts.to_string(), format!("{:.3}", seed.qualities[model]), seed.count.to_string()];
            plan.add_row([names, figures].concat());
        }
    }
    plain(plan)
}

fn mapping(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.rsplit_once('=').map(|(model, arm)| (model.trim().into(), arm.trim().into()));
    pair.ok_or("write a model, = and an arm, as in gpt-4o=openai/gpt-4o")
}
