//! An engine and a guest, with an empty store whose every commit succeeds.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use onceward_engine::{
    Attempt, Call, Capability, Clocks, Decoder, Digest, Engine, Failure, Fault, Index, Input, Item, Key, Limits,
    Message, Name, Outgoing, Partition, Policy, Position, Reader, Source, Time,
};
use onceward_sandbox::{Compiled, Guest, Sandbox};
use serde_json::{Value, json};

pub const NOW: Time = 1_800_000_000_123;

pub static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| {
    let json = tracing_subscriber::fmt().json().flatten_event(true).with_writer(|| ThreadLog);
    json.with_env_filter("plugin=info,onceward_sandbox=debug").init();
    Sandbox::new(None).unwrap()
});

pub static PROBE: LazyLock<Compiled> =
    LazyLock::new(|| SANDBOX.compile(&onceward_build::build(&probe_source(), &[]).unwrap()).unwrap());

pub fn probe_source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/plugins/probe")
}

pub fn policy(limits: Limits) -> Arc<Policy> {
    let grants = [(Capability::Emit, "counts".into()), (Capability::Service, "bank".into())].into();
    let (pipeline, configured_at) = ("tally".into(), "onceward.toml:3".into());
    Policy { pipeline, configured_at, limits, grants, ..Policy::default() }.into()
}

pub struct Rig {
    pub engine: Engine,
    guest: Guest,
    decoder: Decoder,
    source: Arc<Source>,
    offset: i64,
    pub inputs: VecDeque<Input>,
    pub keys: BTreeMap<String, Key>,
    /// Every attempt that was not a clean first try.
    pub exceptions: Vec<Attempt>,
    pub outbox: Vec<Outgoing>,
    pub calls: Vec<Call>,
}

impl Rig {
    pub fn new(compiled: &Compiled, limits: Limits, settings: &str) -> Self {
        let policy = policy(limits);
        Self::around(compiled.start(policy.clone(), settings).unwrap(), policy)
    }

    pub fn probe(limits: Limits) -> Self {
        Self::new(&PROBE, limits, "{}")
    }

    pub fn around(guest: Guest, policy: Arc<Policy>) -> Self {
        let source = Arc::new(Source { id: 1, partition: Partition { topic: "events".into(), number: 0 } });
        let mut engine = Engine::new(policy.clone(), None, 1);
        engine.claim(vec![Position { source: source.clone(), token: 1, next_offset: 0 }]);
        let (inputs, keys, exceptions, outbox, calls) = Default::default();
        Self { engine, guest, decoder: Decoder(policy), source, offset: 0, inputs, keys, exceptions, outbox, calls }
    }

    /// Its id is `e-` and its offset.
    pub fn send(&mut self, key: &str, event_type: &str, payload: Value) -> &mut Self {
        let id = format!("e-{}", self.offset);
        let at = "2027-01-01T00:00:00Z";
        let body = json!({ "eventId": id, "eventType": event_type, "occurredAt": at, "payload": payload });
        let message = Message {
            source: self.source.clone(),
            offset: self.offset,
            timestamp: NOW,
            key: Some(key.to_owned().into()),
            headers: Vec::new(),
            body: Some(body.to_string().into()),
        };
        self.offset += 1;
        self.inputs.push_back(Input::Event(self.decoder.decode(message).unwrap().into()));
        self
    }

    pub fn try_run(&mut self) -> Result<(), Failure> {
        while !self.inputs.is_empty() || self.engine.has_work(NOW) {
            assert!(self.engine.admits(), "the breaker opened: {:?}", self.exceptions.last());
            self.engine.step(Clocks { wall: NOW, caught_up: NOW }, &mut self.inputs, &mut Empty, &mut self.guest)?;
            let Some(batch) = self.engine.seal() else { continue };
            self.engine.committed(&batch);
            self.keys.extend(batch.keys.into_iter().map(|write| (write.name.to_string(), write.key)));
            self.exceptions.extend(batch.attempts);
            self.outbox.extend(batch.outbox);
            self.calls.extend(batch.calls);
        }
        Ok(())
    }

    pub fn run(&mut self) -> &mut Self {
        self.try_run().unwrap();
        self
    }

    pub fn state(&self, key: &str) -> Value {
        self.keys[key].state.as_ref().map_or(Value::Null, |state| serde_json::from_str(&state.json).unwrap())
    }

    /// Why the one attempt that failed did so.
    #[track_caller]
    pub fn fault(&self) -> Fault {
        assert_eq!(self.exceptions.len(), 1, "{:?}", self.exceptions);
        *self.exceptions[0].fault.clone().unwrap()
    }
}

struct Empty;

impl Reader for Empty {
    fn digests(&mut self, _: Index, _: &[Name]) -> Result<Vec<(Name, Digest)>, Failure> {
        Ok(Vec::new())
    }

    fn keys(&mut self, _: &[Name]) -> Result<Vec<(Name, Key)>, Failure> {
        Ok(Vec::new())
    }

    fn pages(&mut self, _: &[(Name, Range<i64>)], _: usize) -> Result<Vec<Item>, Failure> {
        Ok(Vec::new())
    }
}

thread_local! {
    static LOG: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

struct ThreadLog;

impl io::Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The lines that this thread has logged under a target.
pub fn logged(target: &str) -> Vec<Value> {
    let log = LOG.with_borrow(Vec::clone);
    let lines = serde_json::Deserializer::from_slice(&log).into_iter::<Value>().map(Result::unwrap);
    lines.filter(|line| line["target"] == target).collect()
}

/// How many instances this thread has replaced.
pub fn fresh_instances() -> usize {
    logged("onceward_sandbox::guest").len()
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
