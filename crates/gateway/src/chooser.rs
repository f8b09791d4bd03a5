//! Decides one request's ranking. Where rules compete, the first of these wins: `off`, the control group, a
//! session, shares, reflexes, the guard on quality, the draw.

use std::time::Instant;

use pointsman_protocol::{Choice, Controls, Name, Reason, Refusal};
use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};

use crate::offer::Candidate;
use crate::posteriors::{Basis, Posteriors, Requested};
use crate::ranking::Reflexes;
use crate::sessions::{Placement, Session, Sessions};
use crate::shares::{self, Bounds, Cause, Shares};
use crate::{Moment, baseline};

/// The posteriors and controls that the learner last published.
#[derive(Default)]
pub(crate) struct Guidance {
    pub posteriors: Posteriors,
    pub controls: Controls,
}

/// What this gateway has seen and done itself.
pub(crate) struct Experience {
    pub reflexes: Reflexes,
    pub sessions: Sessions,
    shares: Shares,
}

/// The working state of one request while it is being ranked.
pub(crate) struct Ballot<'a> {
    /// The key at the learner.
    pub key: Name,
    pub session: Option<Session>,
    pub arms: Vec<Candidate<'a>>,
    pub choice: Choice,
    pub basis: Basis,
    pub cause: Cause,
}

impl Guidance {
    /// Drops the arms that are off, and makes every draw. Controls go by `callers_key`, whatever the recipe.
    pub fn prepare(
        &self,
        ballot: &mut Ballot,
        [callers_key, composition]: [&str; 2],
        now: Moment,
        rng: &mut impl Rng,
    ) -> Result<(), Refusal> {
        let mut control_share = 0.0;
        if !self.controls.is_empty() {
            control_share = self.controls.of_key(callers_key, now.unix_ms).control_share.unwrap_or(0.0);
            ballot.arms.retain_mut(|arm| {
                let controls = self.controls.of_arm(callers_key, arm.name, now.unix_ms);
                arm.bounds = Bounds::of(&controls);
                !controls.off
            });
        }
        if ballot.arms.is_empty() {
            let detail = "every arm offered is off; `learner status` shows the controls in force";
            return Err(Refusal::new(Reason::NoArms, detail));
        }
        if ballot.session.is_some() {
            // Its draws must not depend on the order of the offer, which can differ between gateways.
            ballot.arms.sort_unstable_by_key(|arm| arm.name);
        }
        let draws = &mut ballot
            .session
            .map_or_else(|| SmallRng::seed_from_u64(rng.random()), |session| session.rng(callers_key));
        let requested = Requested {
            key: &ballot.key,
            callers_key,
            composition,
            controls: &self.controls,
            now_ms: now.unix_ms,
        };
        ballot.basis = self.posteriors.draw(requested, &mut ballot.arms, draws);
        let is_guarded = baseline::guard(&mut ballot.arms, ballot.basis.quality_evidence, draws);
        if ballot.choice == Choice::Sole {
            return Ok(());
        }
        if control_share > 0.0
            && ballot.session.map_or_else(|| rng.random(), Session::fraction) < control_share
        {
            ballot.choice = Choice::Control;
        } else if is_guarded {
            ballot.choice = Choice::Guarded;
        }
        Ok(())
    }
}

impl Experience {
    pub fn new() -> Self {
        Self { reflexes: Reflexes::default(), sessions: Sessions::new(), shares: Shares::new() }
    }

    /// Puts the ballot's arms in the order to try them.
    pub fn rank(
        &mut self,
        Ballot { key, session, arms, choice, cause, .. }: &mut Ballot,
        now: Instant,
        rng: &mut impl Rng,
    ) {
        // A sole arm is used whatever its maximum share, so such a decision counts toward no share.
        let has_shares = arms.len() > 1;
        if has_shares {
            self.shares.credit(key, arms, rng);
        }
        self.reflexes.rank(key, arms, *session, now, rng);
        let placement = session.and_then(|session| self.sessions.placement(session, key, now));
        // A session does not stay on a capped arm that it reached by fallback. Otherwise failures would move
        // every session onto a canary.
        let holds_session = |arm: &Candidate| {
            !arm.is_in_trouble
                && placement.is_some_and(|placement| {
                    placement.arm == arm.name && !(placement.is_fallback && arm.is_capped)
                })
        };
        let first;
        (first, *cause) = if *choice == Choice::Control {
            baseline::shuffle(arms, rng);
            (0, Cause::ControlGroup)
        } else if let Some(place) = arms.iter().position(holds_session) {
            (place, Cause::Session)
        } else {
            (shares::first(arms), Cause::Ranking)
        };
        arms[..=first].rotate_right(1);
        if has_shares {
            self.shares.charge(key, &arms[0], *cause);
        }
        // Place a new session at once, so that its concurrent first calls share a prompt cache too.
        if let Some(session) = session.filter(|_| placement.is_none()) {
            self.sessions.place(
                session,
                key,
                Placement { arm: arms[0].name.into(), is_fallback: false, noted_at: now },
            );
        }
    }
}
