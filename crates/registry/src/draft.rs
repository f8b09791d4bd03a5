use pointsman_fence::{
    Admission, Gate, Message, PayloadHash, Refusal as FenceRefusal, Room, Timestamp, admit_undated,
};
use pointsman_protocol::{
    Ack, Change, Controls, Event, MAX_ARMS_PER_KEY, MAX_REVISIONS, Name, Outcome, Refusal, Signal,
};
use ring::digest::{Context as Digest, SHA256};

use crate::history::{Context, KnownRecords};
use crate::overlay::Overlay;
use crate::record::payload_hash;
use crate::{
    Changes, ControlChange, Counters, FamilyState, FirstRating, KeyState, Limits, RatingChange, Record,
    Registry, refusals,
};

/// A group of requests being judged, in order and at one moment. Dropping it changes nothing.
#[derive(Debug)]
pub struct Draft<'a> {
    pub(crate) registry: &'a Registry,
    limits: Limits,
    gate: Gate<'a>,
    room: Room,
    history: KnownRecords,
    rating_changes: Vec<RatingChange>,
    pub(crate) keys: Overlay<'a, KeyState>,
    pub(crate) families: Overlay<'a, FamilyState>,
    pub(crate) detected: Vec<Change>,
    pub(crate) first_ratings: Vec<FirstRating>,
    pub(crate) counters: Counters,
    pub(crate) arms: u64,
    pub(crate) changed_controls: Option<Controls>,
    pub(crate) control_changes: Vec<ControlChange>,
}

impl Registry {
    /// Starts a draft for about `events` events. `stored` must hold, once each, every stored record that shares
    /// an id with one of them; it may hold others.
    pub fn draft<'a>(
        &'a self,
        limits: Limits,
        gate: Gate<'a>,
        room: Room,
        stored: Vec<Record>,
        events: usize,
    ) -> Draft<'a> {
        let mut draft = Draft {
            registry: self,
            limits,
            gate,
            room,
            history: KnownRecords::new(events),
            rating_changes: Vec::new(),
            keys: Overlay::new(&self.keys, events),
            families: Overlay::new(&self.families, 0),
            detected: Vec::new(),
            first_ratings: Vec::new(),
            counters: self.counters,
            arms: self.arms,
            changed_controls: None,
            control_changes: Vec::new(),
        };
        draft.replace_stored(stored);
        draft
    }
}

impl Draft<'_> {
    /// Replaces the stored records with those that the next events need. Records accepted in this draft are
    /// kept.
    pub fn replace_stored(&mut self, mut stored: Vec<Record>) {
        let is_held = |at_ms| self.gate.holds(Timestamp::from_unix_ms(at_ms));
        stored.retain(|record| record.event.decision_at_ms.is_none_or(is_held));
        self.history.replace_fetched(stored);
    }

    /// Judges one event.
    ///
    /// # Errors
    /// The first check that fails; the draft is then as it was.
    pub fn offer(&mut self, event: &Event) -> Result<Ack, Refusal> {
        let context = self.history.context(event);
        // Most events are new, and there is then nothing to compare their hash with.
        let payload = context.same_identity.map_or(PayloadHash([0; _]), |_| payload_hash(event));
        let time = event.decision_at_ms.map(Timestamp::from_unix_ms);
        let admission = match time {
            Some(time) => {
                self.gate.admit(Message { time, payload }, context.stored_message(time), &self.room)
            }
            None => admit_undated(payload, context.same_identity),
        };
        let reword = |refusal| refusals::from_fence(refusal, event, self.gate.now());
        // Refusals rank in this order: outside the window, disagreement with the decision's other events,
        // conflict, the registry's own rules, and last a full budget.
        match (admission, context.disagrees_on) {
            (Err(refusal @ (FenceRefusal::InFuture { .. } | FenceRefusal::TooOld { .. })), _) => {
                Err(reword(refusal))
            }
            (_, Some(field)) => Err(refusals::disagreement(field)),
            (Ok(Admission::Duplicate(ack)), None) => return Ok(ack),
            (Ok(Admission::New), None) => self.check_new(event, &context),
            (Err(full @ FenceRefusal::Full { .. }), None) => {
                self.check_new(event, &context).and(Err(reword(full)))
            }
            (Err(conflict), None) => Err(reword(conflict)),
        }?;
        match time {
            Some(time) => self.room.occupy(time),
            None if self.counters.ts1_events < self.limits.ts1_events => self.counters.ts1_events += 1,
            None => return Err(refusals::ts1_full(self.limits.ts1_events)),
        }
        Ok(self.accept(event, &context))
    }

    /// Whether an event with the same identity has been accepted.
    pub fn knows(&self, event: &Event) -> bool {
        self.history.context(event).same_identity.is_some()
    }

    /// What must be committed before any of the answers may leave.
    pub fn finish(self) -> Changes {
        Changes {
            records: self.history.into_accepted(),
            rating_changes: self.rating_changes,
            keys: self.keys.into_replacements(),
            families: self.families.into_replacements(),
            counters: self.counters,
            detected: self.detected,
            first_ratings: self.first_ratings,
            controls: self.changed_controls,
            control_changes: self.control_changes,
        }
    }

    pub(crate) fn controls(&self) -> &Controls {
        self.changed_controls.as_ref().unwrap_or(&self.registry.controls)
    }

    /// Every key as it stands in this draft.
    pub(crate) fn keys(&self) -> impl Iterator<Item = (&Name, &KeyState)> {
        self.keys.iter().filter(|(_, key)| !key.arms.is_empty())
    }

    /// The registry's own rules for an event that it has not seen.
    fn check_new(&self, event: &Event, context: &Context) -> Result<(), Refusal> {
        let key = self.key(&event.key);
        check_tags(key, event)?;
        match event.signal.observation() {
            Some((arm, _)) => self.check_room_for_arm(key, arm),
            None if context.revisions >= MAX_REVISIONS => Err(refusals::too_many_revisions()),
            None => Ok(()),
        }
    }

    pub(crate) fn check_room_for_arm(&self, key: Option<&KeyState>, arm: &str) -> Result<(), Refusal> {
        let key_is_full = key.is_some_and(|key| key.arms.len() >= MAX_ARMS_PER_KEY);
        if (key_is_full || self.arms >= self.limits.arms) && key.and_then(|key| key.position(arm)).is_none() {
            return Err(refusals::arms_full(key_is_full, self.limits.arms));
        }
        Ok(())
    }

    fn accept(&mut self, event: &Event, context: &Context) -> Ack {
        self.counters.sequence += 1;
        let mut record = Record {
            event: event.clone(),
            sequence: self.counters.sequence,
            outcome: Outcome::Applied,
            pull: event.signal.observation().map(|(arm, reward)| self.observe(event, arm, reward, context)),
            rated: None,
            pending: 0,
        };
        match (&event.signal, record.pull.or(context.completion), context.highest) {
            (Signal::Completion { .. }, Some(pull), Some((_, waiting))) => {
                self.rate(&mut record, pull, waiting, context);
                record.pending = -1;
            }
            (Signal::Rating { revision, .. }, _, Some((highest, _))) if *revision < highest => {
                record.outcome = Outcome::Superseded;
            }
            (Signal::Rating { rating, .. }, Some(pull), _) => self.rate(&mut record, pull, *rating, context),
            (Signal::Rating { .. }, None, highest) => {
                record.outcome = Outcome::Pending;
                record.pending = highest.is_none().into();
            }
            _ => {}
        }
        self.rating_changes.extend(RatingChange::of(event, context));
        let ack = record.ack(false);
        self.history.push(record);
        ack
    }

    pub(crate) fn now_ms(&self) -> u64 {
        self.gate.now().late().unix_ms()
    }

    pub(crate) fn arm_or_new(&mut self, key: &Name, arm: &Name) -> usize {
        if let Some(position) = self.key_mut(key).position(arm) {
            return position;
        }
        let mut digest = Digest::new(&SHA256);
        // Names hold no control characters, so the zero byte keeps key and arm apart.
        [&self.registry.seed, key.as_bytes(), &[0], arm.as_bytes()]
            .iter()
            .for_each(|part| digest.update(part));
        let seed = digest.finish().as_ref().try_into().expect("SHA-256 is 32 bytes");
        self.arms += 1;
        self.counters.last_arm_id += 1;
        let id = self.counters.last_arm_id;
        self.key_mut(key).add_arm(arm.clone(), id, seed)
    }

    /// The key as this draft has left it, if it has arms.
    pub(crate) fn key(&self, name: &str) -> Option<&KeyState> {
        self.keys.get(name).filter(|key| !key.arms.is_empty())
    }

    pub(crate) fn key_mut(&mut self, name: &Name) -> &mut KeyState {
        let place = self.copy_key(name);
        self.keys.at(place).1
    }

    /// The place of the key's copy in `keys`. A key that does not exist starts empty.
    pub(crate) fn copy_key(&mut self, name: &Name) -> usize {
        self.keys.copy(name, || Some(KeyState::default())).expect("a new key is supplied")
    }
}

fn check_tags(key: Option<&KeyState>, event: &Event) -> Result<(), Refusal> {
    match key {
        Some(KeyState { semantics: Some(tag), .. }) if *tag != event.semantics() => {
            Err(refusals::semantics_mismatch(*tag))
        }
        Some(KeyState { composition: Some(tag), .. }) if *tag != event.composition => {
            Err(refusals::composition_mismatch(tag))
        }
        _ => Ok(()),
    }
}
