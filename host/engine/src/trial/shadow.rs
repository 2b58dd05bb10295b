//! A candidate that only repeats what the live version ran. Each run is copied out as a [`Case`] and compared
//! elsewhere, so a candidate that is slow, or loops, holds up no event.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Aspect, Example, refusal};
use crate::{
    Failure, Fault, Handler, Key, Name, Outgoing, Plugin, Ran, Reply, Returned, RowWrite, Scope, State, StateChange,
    Time, Trigger,
    cache::Cache,
    decide::Verdict,
    rfc3339,
    scope::{Stop, Subject},
};

/// How many lists and lookups the candidate may ask for in one case.
const MOST_QUESTIONS: usize = 100;
/// The bytes of an example, and how many of those come before the first difference.
const LONGEST_EXAMPLE: usize = 4000;
const LEAD_IN: usize = 200;

/// The live version, with each run that came to an end handed to `on_case`.
pub struct Shadowed<F> {
    pub live: Box<dyn Handler>,
    pub on_case: F,
}

/// All that the live version was given for one run, and what it did.
pub struct Case {
    subject: Subject,
    /// The key in hand, and then the others that the run read.
    states: Vec<(Name, Option<State>)>,
    live: Conduct,
    weight: usize,
}

#[derive(Default, PartialEq)]
struct Conduct {
    outcome: String,
    /// It is shown and not compared: rewording a message changes nothing.
    reason: Option<String>,
    stored: Stored,
    emits: Vec<Outgoing>,
}

#[derive(Default, PartialEq)]
struct Stored {
    state: Option<String>,
    keys: BTreeMap<Name, Option<String>>,
    timers: BTreeMap<String, Option<Time>>,
    rows: Vec<(String, RowWrite)>,
}

impl<F: FnMut(Case) + Send> Handler for Shadowed<F> {
    fn plugin(&self) -> &Plugin {
        self.live.plugin()
    }

    fn handle(&mut self, scope: &mut Scope, trigger: Trigger, state: Option<&State>) -> Result<Ran, Failure> {
        let ran = self.live.handle(scope, trigger, state)?;
        if let (None | Some(Stop::Verdict(Verdict::Rejected(_))), Some(subject)) = (&scope.effects.stop, &scope.subject)
        {
            let read = scope.effects.read.iter();
            let others = read.map(|key| (key.clone(), scope.keys.get(key).and_then(|entry| entry.key.state.clone())));
            let states: Vec<_> = [(subject.key.clone(), state.cloned())].into_iter().chain(others).collect();
            let live = Conduct::of(scope, &ran.returned, state);

            let replies = scope.replies().map(|reply| match reply {
                Reply::Response { body, .. } => body.len(),
                Reply::Unavailable(reason) => reason.len(),
            });
            let texts = states.iter().filter_map(|(_, state)| Some(state.as_ref()?.json.len()));
            let texts = texts.chain(replies).chain(live.stored.state.as_ref().map(String::len)).sum::<usize>();
            let weight = size_of::<Case>() + subject.event.weight() + scope.effects.bytes + texts;
            (self.on_case)(Case { subject: (**subject).clone(), states, live, weight });
        }
        Ok(ran)
    }
}

impl Case {
    /// Roughly the memory that it takes.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Runs the candidate in a scope that no engine uses, and returns how it differed.
    pub fn compare(self, candidate: &mut dyn Handler, scope: &mut Scope) -> Result<Vec<Example>, Failure> {
        let (live, theirs) = (&self.live, self.repeat(candidate, scope)?);
        let example = |kind, live: String, candidate: String| {
            let agreed = live.bytes().zip(candidate.bytes()).take_while(|(one, other)| one == other).count();
            let (event_id, key) = (self.subject.event.id.to_string(), self.subject.key.to_string());
            Example { event_id, key, kind, live: excerpt(live, agreed), candidate: excerpt(candidate, agreed) }
        };
        if live.outcome != theirs.outcome {
            return Ok(vec![example(Aspect::Outcome, live.words(), theirs.words())]);
        }
        // Texts that differ may still be the same JSON.
        let aspects = [
            (live.stored != theirs.stored).then(|| (Aspect::State, live.stored.json(), theirs.stored.json())),
            (live.emits != theirs.emits).then(|| (Aspect::Emits, emits(&live.emits), emits(&theirs.emits))),
        ];
        let differing = aspects.into_iter().flatten().filter(|(_, live, theirs)| live != theirs);
        Ok(differing.map(|(kind, live, theirs)| example(kind, live.to_string(), theirs.to_string())).collect())
    }

    fn repeat(&self, candidate: &mut dyn Handler, scope: &mut Scope) -> Result<Conduct, Failure> {
        let (trigger, state) = (Trigger::of(&self.subject.event), self.states[0].1.as_ref());
        scope.subject =
            Some(Subject { state_version: candidate.plugin().state_version, ..self.subject.clone() }.into());
        scope.keys = Cache::default();
        scope.answers.clear();
        for (key, state) in &self.states {
            scope.keys.insert(key.clone(), Key { state: state.clone(), ..Key::default() });
        }
        loop {
            scope.restart();
            let unreadable = candidate.plugin().refusal(trigger).map(Verdict::Rejected);
            scope.effects.stop = scope.newer_state(&self.subject.key).or(unreadable).map(Stop::Verdict);
            let returned = match scope.is_halted() {
                true => Returned::Skipped,
                false => candidate.handle(scope, trigger, state)?.returned,
            };
            match &scope.effects.stop {
                Some(Stop::Question(question)) if scope.answers.len() < MOST_QUESTIONS => {
                    scope.fetch(vec![question.clone()])?;
                }
                _ => return Ok(Conduct::of(scope, &returned, state)),
            }
        }
    }
}

impl Conduct {
    fn of(scope: &Scope, returned: &Returned, before: Option<&State>) -> Self {
        let ended = |outcome: &str, reason: &str| Self {
            outcome: outcome.into(),
            reason: Some(reason.to_owned()).filter(|reason| !reason.is_empty()),
            ..Self::default()
        };
        let faulted = |outcome: &str, fault: &Fault| ended(&format!("{outcome} ({})", fault.code), &fault.reason);
        if let Some(fault) = refusal(scope, returned) {
            return faulted("rejected", &fault);
        }
        let effects = &scope.effects;
        let change = match (&effects.stop, returned) {
            (Some(Stop::Call(_, request, _)), _) => {
                let (service, method, path) = (&request.service, request.method, &request.path);
                return ended("makes a call that the live version did not", &format!("{service}, {method} {path}"));
            }
            (Some(Stop::Key(key)), _) => return ended("reads a key that the live version did not", key),
            (Some(Stop::Question(_)), _) => return ended("asks for more lists and lookups than a shadow may", ""),
            (Some(Stop::Verdict(_)), _) => return ended("waits", "the state is of a newer version"),
            (None, Returned::Skipped) => return ended("skipped", ""),
            (None, Returned::Retry(reason)) => return ended("retry", reason),
            (None, Returned::NotYet(reason)) => return ended("not-yet", reason),
            (None, Returned::Rejected(fault)) => return faulted("rejected", fault),
            (None, Returned::Trapped(fault)) => return faulted("trapped", fault),
            (None, Returned::Applied(change)) => change,
        };
        let text = |state: Option<&State>| state.map(|state| String::from(&*state.json));
        let stored = Stored {
            state: match change {
                StateChange::Keep => text(before),
                StateChange::Set(json) => Some(json.to_string()),
                StateChange::Delete => None,
            },
            keys: effects.written.iter().map(|(key, state)| (key.clone(), text(state.as_ref()))).collect(),
            timers: effects.timers.iter().cloned().collect(),
            rows: effects.rows.clone(),
        };
        Self { stored, emits: effects.emits.clone(), ..ended("applied", "") }
    }

    fn words(&self) -> String {
        self.reason.as_ref().map_or(self.outcome.clone(), |reason| format!("{}: {reason}", self.outcome))
    }
}

impl Stored {
    /// The state alone, if nothing else was written.
    fn json(&self) -> Value {
        let state = |text: &Option<String>| text.as_ref().map_or(Value::Null, |text| parse(text.as_bytes()));
        if self.keys.is_empty() && self.timers.is_empty() && self.rows.is_empty() {
            return state(&self.state);
        }
        let keys = BTreeMap::from_iter(self.keys.iter().map(|(key, text)| (&**key, state(text))));
        let timers = BTreeMap::from_iter(self.timers.iter().map(|(name, due)| (name, due.map(rfc3339))));
        let rows = Vec::from_iter(self.rows.iter().map(|(table, write)| json!({ "table": table, "write": write })));
        json!({ "state": state(&self.state), "keys": keys, "timers": timers, "rows": rows })
    }
}

/// Without their ids and times, which are the host's and the same for both.
fn emits(emits: &[Outgoing]) -> Value {
    let shown = emits.iter().map(|emit| {
        let key = String::from_utf8_lossy(emit.key.as_deref().unwrap_or_default());
        let (event_type, payload) = emit.emitted().unwrap_or_default();
        json!({ "topic": emit.topic, "key": key, "type": event_type, "payload": parse(payload.as_bytes()) })
    });
    shown.collect()
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap_or_else(|_| String::from_utf8_lossy(json).into())
}

fn excerpt(text: String, agreed: usize) -> String {
    if text.len() <= LONGEST_EXAMPLE && agreed < LONGEST_EXAMPLE {
        return text;
    }
    let start = text.floor_char_boundary(agreed.saturating_sub(LEAD_IN));
    let end = text.floor_char_boundary(start + LONGEST_EXAMPLE);
    let cut = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", cut(start > 0), &text[start..end], cut(end < text.len()))
}
