//! The world as one run of a handler sees it. Grants and limits are enforced here, and effects are only noted.

use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    Answer, Capability, Digest, Event, Failure, Fault, Item, Name, Outgoing, Policy, Question, Reply, Request,
    RowWrite, Shelf, State, Time, Value, cache::Cache, decide::Verdict, json, outgoing::Emit, units::LAST_TIME,
};

/// The run is over, whatever the handler goes on to return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    Pending,
    Refused,
}

/// It owns all that it reads, so that a sandbox can swap it into an instance for the length of a call. The boxes
/// keep that cheap.
pub struct Scope {
    policy: Arc<Policy>,
    shelf: Option<Arc<dyn Shelf>>,
    pub(crate) keys: Cache,
    /// The answers that this step has fetched.
    pub(crate) answers: HashMap<Question, Answer>,
    pub(crate) subject: Option<Box<Subject>>,
    pub(crate) effects: Box<Effects>,
}

#[derive(Clone)]
pub(crate) struct Subject {
    pub key: Name,
    pub identity: Name,
    pub event: Arc<Event>,
    pub began_at: Time,
    pub attempt: u32,
    pub replies: Vec<(Digest, Reply)>,
    pub state_version: u32,
}

#[derive(Default)]
pub(crate) struct Effects {
    pub stop: Option<Stop>,
    /// Other keys that the run relied on.
    pub read: Vec<Name>,
    pub written: Vec<(Name, Option<State>)>,
    /// A due time sets the timer, and none cancels it.
    pub timers: Vec<(String, Option<Time>)>,
    pub emits: Vec<Outgoing>,
    pub rows: Vec<(String, RowWrite)>,
    /// The labels of the calls so far.
    labels: Vec<String>,
    count: usize,
    pub bytes: usize,
    /// Which version ran, where a handler has more than one.
    pub deployment: Option<i64>,
}

/// Why the host ended a run.
pub(crate) enum Stop {
    Key(Name),
    Question(Question),
    /// With how many of the run's calls had its label before it.
    Call(Digest, Box<Request>, u64),
    Verdict(Verdict),
}

impl Scope {
    /// The longest name of a timer, event type, column or label.
    const LONGEST_WORD: usize = 256;

    /// With no event in hand, as for a plugin's `init`.
    pub fn new(policy: Arc<Policy>, shelf: Option<Arc<dyn Shelf>>) -> Self {
        let (keys, answers, effects) = Default::default();
        Self { policy, shelf, keys, answers, subject: None, effects }
    }

    pub(crate) fn begin(&mut self, item: &Item, state_version: u32, now: Time) {
        self.restart();
        let subject = Subject {
            key: item.key.clone(),
            identity: item.identity().clone(),
            event: item.event.clone(),
            began_at: item.life.began_at.unwrap_or(now),
            attempt: item.life.attempts + 1,
            replies: item.life.replies.clone(),
            state_version,
        };
        match &mut self.subject {
            Some(last) => **last = subject,
            None => self.subject = Some(subject.into()),
        }
    }

    /// Forgets all that the run has done, so that it can be made again.
    pub fn restart(&mut self) {
        // Most runs set a timer or emit, and the room for that is used again.
        let Effects { stop, read, written, timers, emits, rows, labels, count, bytes, deployment } = &mut *self.effects;
        (*stop, *count, *bytes, *deployment) = (None, 0, 0, None);
        read.clear();
        written.clear();
        timers.clear();
        emits.clear();
        rows.clear();
        labels.clear();
    }

    /// Whether the host has ended the run. A trap after that says nothing about the plugin.
    pub fn is_halted(&self) -> bool {
        self.effects.stop.is_some()
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn key(&self) -> &str {
        self.subject.as_ref().map_or("", |subject| &subject.key)
    }

    pub fn event_id(&self) -> &str {
        self.subject.as_ref().map_or("", |subject| &subject.event.id)
    }

    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.subject.as_ref()?.event.message.header(name)
    }

    pub fn now(&self) -> Time {
        self.subject.as_ref().map_or(0, |subject| subject.began_at)
    }

    pub fn attempt(&self) -> u32 {
        self.subject.as_ref().map_or(0, |subject| subject.attempt)
    }

    /// The same for every run of one attempt, so that a request with a random part still finds its reply.
    pub fn random_seed(&self) -> u64 {
        self.subject
            .as_ref()
            .map_or(0, |subject| xxh3_64_with_seed(subject.identity.as_bytes(), subject.began_at as u64))
    }

    pub fn set_timer(&mut self, name: String, due: Option<Time>) -> Result<(), Halt> {
        self.spend(name.len())?;
        self.word("a timer's name", &name)?;
        self.effects.timers.push((name, due.map(|due| due.clamp(0, LAST_TIME))));
        Ok(())
    }

    pub fn emit(&mut self, topic: String, key: Option<&str>, event_type: &str, payload: &str) -> Result<(), Halt> {
        self.spend(payload.len() + event_type.len() + key.map_or(0, str::len))?;
        self.require(Capability::Emit, &topic)?;
        self.word("an event type", event_type)?;
        if let Err(error) = json::check(payload) {
            return self.refuse(Fault::new("invalid-effect", format!("an emit's payload is not JSON: {error}")));
        }
        let subject = self.subject.as_ref().ok_or(Halt::Refused)?;
        let id =
            Name::derive(&[&self.policy.pipeline, &subject.identity, "emit", &self.effects.emits.len().to_string()]);
        let key = key.map_or_else(|| subject.key.clone(), Name::parse);
        let emit = Emit { id, event_type, at: subject.began_at, payload };
        self.effects.emits.push(Outgoing::emit(&self.policy, topic, &key, &emit, &subject.key, &subject.event.message));
        Ok(())
    }

    pub fn get(&mut self, key: &str) -> Result<Option<State>, Halt> {
        let key = self.other_key(key, 0)?;
        Ok(match self.effects.written.iter().rfind(|(written, _)| *written == key) {
            Some((_, state)) => state.clone(),
            None => self.keys.entry(&key).key.state.clone(),
        })
    }

    pub fn put(&mut self, key: &str, json: Option<String>) -> Result<(), Halt> {
        let key = self.other_key(key, json.as_ref().map_or(0, String::len))?;
        let state = json.map(|json| self.state(json.into())).transpose().or_else(|fault| self.refuse(fault))?;
        self.effects.written.push((key, state));
        Ok(())
    }

    pub fn call(&mut self, request: Request) -> Result<Reply, Halt> {
        let headers = request.headers.iter().map(|(name, value)| name.len() + value.len());
        self.spend(request.path.len() + request.body.len() + headers.sum::<usize>())?;
        self.require(Capability::Service, &request.service)?;
        self.word("a call's label", &request.label)?;
        // Two calls are never taken for one, by us or by the service, for want of labels.
        let nth = self.effects.labels.iter().filter(|label| **label == request.label).count() as u64;
        self.effects.labels.push(request.label.clone());
        let digest = xxh3_64_with_seed(&serde_json::to_vec(&request).unwrap_or_default(), nth) as Digest;
        let replies = self.subject.iter().flat_map(|subject| &subject.replies);
        match replies.into_iter().find(|(answered, _)| *answered == digest) {
            Some((_, reply)) => Ok(reply.clone()),
            None => self.stop(Stop::Call(digest, request.into(), nth)),
        }
    }

    pub fn is_listed(&mut self, list: String, value: String) -> Result<bool, Halt> {
        self.spend(value.len())?;
        self.require(Capability::List, &list)?;
        Ok(self.ask(Question::Listed { list, value })? == Answer::Listed(true))
    }

    pub fn look_up(&mut self, name: String, arguments: &[Value], max_age_ms: Option<u32>) -> Result<Arc<str>, Halt> {
        let arguments = serde_json::to_string(arguments).unwrap_or_default();
        self.spend(arguments.len())?;
        self.require(Capability::Lookup, &name)?;
        match self.ask(Question::Lookup { name, arguments, max_age_ms })? {
            Answer::Rows(rows) => Ok(rows),
            Answer::Refused(reason) => self.refuse(Fault::new("lookup-refused", reason)),
            Answer::Listed(_) => unreachable!("a lookup is answered with rows"),
        }
    }

    pub fn write_row(&mut self, table: String, write: RowWrite) -> Result<(), Halt> {
        let size = |value: &Value| if let Value::Text(text) = value { text.len() } else { 8 };
        self.spend(write.cells().map(|(column, value)| column.len() + size(value)).sum())?;
        self.require(Capability::Table, &table)?;
        write.cells().try_for_each(|(column, _)| self.word("a column's name", column))?;
        if let Some(flaw) = write.flaw() {
            return self.refuse(Fault::new("invalid-effect", format!("a write to {table:?} {flaw}")));
        }
        self.effects.rows.push((table, write));
        Ok(())
    }

    /// The answer, if it needs no I/O.
    pub(crate) fn answer(&self, question: &Question) -> Option<Answer> {
        self.answers.get(question).cloned().or_else(|| self.shelf.as_ref()?.peek(question))
    }

    pub(crate) fn fetch(&mut self, questions: Vec<Question>) -> Result<(), Failure> {
        if !questions.is_empty() {
            let shelf =
                self.shelf.as_ref().ok_or_else(|| Failure::Outage("there are no lists or lookups here".into()))?;
            let answers = shelf.fetch(&questions)?;
            self.answers.extend(questions.into_iter().zip(answers));
        }
        Ok(())
    }

    /// Checks what a handler gave as a state.
    pub(crate) fn state(&self, json: Arc<str>) -> Result<State, Fault> {
        self.fits(&json)?;
        json::check(&json)
            .map_err(|error| Fault::new("invalid-effect", format!("the new state is not JSON: {error}")))?;
        Ok(State { version: self.subject.as_ref().map_or(0, |subject| subject.state_version), json })
    }

    pub(crate) fn fits(&self, state: &str) -> Result<(), Fault> {
        if state.len() > self.policy.limits.state.0 {
            return Err(self.policy.past_limit("state-too-large", "the new state", "state"));
        }
        Ok(())
    }

    /// What services have answered in this attempt.
    pub(crate) fn replies(&self) -> impl Iterator<Item = &Reply> {
        self.subject.iter().flat_map(|subject| &subject.replies).map(|(_, reply)| reply)
    }

    /// An older plugin would misread a newer state, or drop its new fields when it wrote.
    pub(crate) fn newer_state(&self, key: &Name) -> Option<Verdict> {
        let (stored, ours) = (self.keys.get(key)?.key.state.as_ref()?.version, self.subject.as_ref()?.state_version);
        (stored > ours).then(|| {
            let reason = format!("key {key:?} has state version {stored}, and this plugin {ours}; deploy a newer one");
            Verdict::NewerState(Fault::new("newer-state", reason))
        })
    }

    fn other_key(&mut self, key: &str, bytes: usize) -> Result<Name, Halt> {
        self.spend(key.len() + bytes)?;
        let key = Name::parse(key);
        if &*key == self.key() {
            return self
                .refuse(Fault::new("invalid-effect", "the key in hand was named as another key; use its state"));
        } else if key.to_bytes().len() > Name::MAX {
            return self.refuse(Fault::new("key-too-long", format!("another key has more than {} bytes", Name::MAX)));
        } else if self.keys.get(&key).is_none() {
            return self.stop(Stop::Key(key));
        }
        self.effects.read.push(key.clone());
        self.newer_state(&key).map_or(Ok(key), |verdict| self.stop(Stop::Verdict(verdict)))
    }

    fn ask(&mut self, question: Question) -> Result<Answer, Halt> {
        self.answer(&question).map_or_else(|| self.stop(Stop::Question(question)), Ok)
    }

    /// Every request passes here first.
    fn spend(&mut self, bytes: usize) -> Result<(), Halt> {
        self.effects.count += 1;
        self.effects.bytes += bytes;
        match &self.effects.stop {
            Some(stop) => Err(stop.halt()),
            None if self.subject.is_none() => Err(Halt::Refused),
            None if self.effects.count > self.policy.limits.effects => {
                self.refuse(self.policy.past_limit("too-many-effects", "the number of effects", "effects"))
            }
            None if self.effects.bytes > self.policy.limits.effect_bytes.0 => {
                self.refuse(self.policy.past_limit("too-many-effects", "the size of the effects", "effect_bytes"))
            }
            None => Ok(()),
        }
    }

    fn require(&mut self, capability: Capability, name: &str) -> Result<(), Halt> {
        if self.policy.grants(capability, name) { Ok(()) } else { self.refuse(self.policy.denial(capability, name)) }
    }

    fn word(&mut self, what: &str, word: &str) -> Result<(), Halt> {
        if word.len() > Self::LONGEST_WORD || word.contains('\0') {
            let reason = format!("{what} holds a NUL or has more than {} bytes", Self::LONGEST_WORD);
            return self.refuse(Fault::new("invalid-effect", reason));
        }
        Ok(())
    }

    fn refuse<T>(&mut self, fault: Fault) -> Result<T, Halt> {
        self.stop(Stop::Verdict(Verdict::Rejected(fault)))
    }

    fn stop<T>(&mut self, stop: Stop) -> Result<T, Halt> {
        Err(self.effects.stop.insert(stop).halt())
    }
}

impl Stop {
    fn halt(&self) -> Halt {
        if matches!(self, Self::Verdict(_)) { Halt::Refused } else { Halt::Pending }
    }
}
