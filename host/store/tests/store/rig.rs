//! A real engine over a store, with a handler that does what each event's type says.

use std::{
    collections::VecDeque,
    sync::{Arc, mpsc},
};

use onceward_engine::{
    Batch, Capability, Clocks, Decoder, Engine, Failure, Fault, Handler, Input, Limits, Message, Partition, Plugin,
    Policy, Position, Ran, Returned, RowWrite, Scope, Source, SourceId, State, StateChange, Time, Trigger,
};
use onceward_runtime::{Claim, Note, Store as _};
use onceward_store::{Actor, LaneStore, PipelineStore, Store};
use onceward_tests::{PATIENCE, Value, json};

/// 2027-01-01T00:00:00Z.
pub const START: Time = 1_798_761_600_000;

pub struct Rig {
    pub pipeline: PipelineStore,
    pub lane: LaneStore,
    pub claims: Vec<Claim>,
    pub now: Time,
    pub db: Arc<onceward_tests::Store>,
    decoder: Decoder,
    engine: Engine,
    rule: Rule,
    notes: mpsc::Receiver<Note>,
    offset: i64,
}

pub fn operator() -> Actor {
    Actor { name: "ana".into(), reason: Some("a test".into()) }
}

pub fn partition(number: i32) -> Partition {
    Partition { topic: "events".into(), number }
}

impl Rig {
    /// The pipeline `p`, with partitions 0 and 1 claimed.
    pub fn on(db: onceward_tests::Store) -> Self {
        let store = Store::open(db.url()).unwrap();
        Self::new(Arc::new(db), &store, "p", &[0, 1])
    }

    /// Another lane on the same store.
    pub fn beside(&self, pipeline: &str, partitions: &[i32]) -> Self {
        Self::new(self.db.clone(), self.pipeline.store(), pipeline, partitions)
    }

    fn new(db: Arc<onceward_tests::Store>, store: &Store, name: &str, partitions: &[i32]) -> Self {
        let policy = Arc::new(Policy {
            pipeline: name.into(),
            idempotency_key: vec!["/payload/once".to_owned().try_into().unwrap()],
            grants: [(Capability::Emit, "out".into()), (Capability::Table, "ledger".into())].into(),
            limits: Limits { waiting: 3, outbox: 3, ..Limits::default() },
            ..Policy::default()
        });
        let pipeline = store.pipeline(name, "group").unwrap();
        let mut plugin =
            Plugin { name: "rule".into(), version: "1.0.0".into(), schema_versions: vec![1], ..Plugin::default() };
        let upload = onceward_store::Upload { wasm: b"\0asm", digest: "0123456789", plugin: &plugin };
        let part = onceward_store::Part::Live { watch: onceward_engine::Span(0) };
        plugin.deployment = pipeline.deploy(upload, part, &operator()).unwrap().id;
        let (decoder, (mailbox, notes)) = (Decoder(policy.clone()), mpsc::channel());
        let lane = pipeline.lane(decoder.clone(), "here", mailbox).unwrap();
        let (engine, rule) = (Engine::new(policy, None, fastrand::u64(..)), Rule(plugin));
        let mut rig =
            Self { pipeline, lane, claims: Vec::new(), now: START, db, decoder, engine, rule, notes, offset: 0 };
        rig.claim(partitions);
        rig.offset = rig.claims[0].next_offset.unwrap_or(0);
        rig
    }

    pub fn claim(&mut self, partitions: &[i32]) {
        self.claims = self.lane.claim(&partitions.iter().copied().map(partition).collect::<Vec<_>>()).unwrap();
        let position = |claim: &Claim| Position {
            source: claim.source.clone(),
            token: claim.token,
            next_offset: claim.next_offset.unwrap_or(0),
        };
        self.engine.claim(self.claims.iter().map(position).collect());
    }

    pub fn source(&self) -> Arc<Source> {
        self.claims[0].source.clone()
    }

    pub fn sources(&self) -> Vec<SourceId> {
        self.claims.iter().map(|claim| claim.source.id).collect()
    }

    pub fn clocks(&self) -> Clocks {
        Clocks { wall: self.now, caught_up: self.now }
    }

    /// The next message of the first partition.
    pub fn message(&mut self, kind: &str, id: &str, key: &str, payload: Value) -> Message {
        let body = json!({"eventId": id, "eventType": kind, "occurredAt": START, "payload": payload});
        self.offset += 1;
        Message {
            source: self.source(),
            offset: self.offset - 1,
            timestamp: START,
            key: Some(key.to_owned().into()),
            headers: Vec::new(),
            body: Some(body.to_string().into()),
        }
    }

    pub fn input(&self, message: Message) -> Input {
        Input::Event(self.decoder.decode(message).unwrap().into())
    }

    pub fn event(&mut self, kind: &str, id: &str, key: &str) -> Input {
        let message = self.message(kind, id, key, json!({"once": id}));
        self.input(message)
    }

    /// Commits events, each given as its type, id and key.
    pub fn send(&mut self, events: &[(&str, &str, &str)]) {
        let inputs = events.iter().map(|(kind, id, key)| self.event(kind, id, key)).collect();
        self.run(inputs);
    }

    /// Commits `count` events of one type, whose ids and keys are the prefix and a number.
    pub fn send_many(&mut self, kind: &str, prefix: &str, count: usize) {
        let inputs = (0..count).map(|n| format!("{prefix}{n}")).map(|name| self.event(kind, &name, &name)).collect();
        self.run(inputs);
    }

    /// Commits the inputs, and goes over them again after a conflict or a refusal, as a lane does.
    pub fn run(&mut self, inputs: Vec<Input>) {
        assert!(inputs.len() <= 2048, "after a reset the engine gives back no more, and there is no log to read");
        let mut inputs = VecDeque::from(inputs);
        for _ in 0..100 {
            let Some(batch) = self.step(&mut inputs) else { return };
            match self.commit(batch) {
                (batch, Ok(())) => self.engine.committed(&batch),
                (_, Err(why @ (Failure::Conflict | Failure::Refused(..)))) => {
                    inputs = self.engine.reset(&why).into_iter().chain(inputs).collect();
                }
                (_, Err(why)) => panic!("{why}"),
            }
        }
        panic!("the inputs are still not committed");
    }

    /// Acts on the hints that are due, and on the commands.
    pub fn attend(&mut self) {
        let hints = self.lane.hints(&self.sources(), self.clocks()).unwrap();
        let commands = self.lane.commands(&self.sources()).unwrap();
        let hints = hints.into_iter().map(|(id, hint)| Input::Wake(id, hint.into()));
        self.run(hints.chain(commands.into_iter().map(|command| Input::Command(command.into()))).collect());
    }

    /// The batch that the inputs make, uncommitted.
    pub fn seal(&mut self, inputs: Vec<Input>) -> Batch {
        let mut inputs = inputs.into();
        let batch = self.step(&mut inputs).unwrap();
        assert!(inputs.is_empty(), "the inputs do not fit one batch");
        batch
    }

    pub fn commit(&mut self, batch: Batch) -> (Box<Batch>, Result<(), Failure>) {
        self.lane.commit(batch);
        self.outcome()
    }

    /// Commits a batch of one event of the key `k`, once it has been changed.
    pub fn commit_changed(&mut self, change: impl FnOnce(&mut Batch)) {
        let inputs = vec![self.event("Emit", &format!("e-{}", self.db.count("onceward_records")), "k")];
        let mut batch = self.seal(inputs);
        change(&mut batch);
        let (batch, result) = self.commit(batch);
        assert_eq!(result, Ok(()));
        self.engine.committed(&batch);
    }

    /// Waits for the commit that was started.
    pub fn outcome(&mut self) -> (Box<Batch>, Result<(), Failure>) {
        let Ok(Note::Committed(batch, result)) = self.notes.recv_timeout(PATIENCE) else { panic!("no outcome") };
        (batch, result)
    }

    pub fn reset(&mut self, why: &Failure) -> Vec<Input> {
        self.engine.reset(why)
    }

    pub fn forget(&mut self) {
        self.engine.forget();
    }

    pub fn count(&self, key: &str) -> Option<i64> {
        self.db.state("p", key).and_then(|state| state.as_i64())
    }

    /// The values of a query's one column.
    pub fn column(&self, query: &str) -> Vec<Value> {
        self.db.query(query).iter().map(|row| row.as_object().unwrap().values().next().unwrap().clone()).collect()
    }

    fn step(&mut self, inputs: &mut VecDeque<Input>) -> Option<Batch> {
        while (!inputs.is_empty() || self.engine.has_work(self.now)) && self.engine.appetite() > 0 {
            assert!(self.engine.admits(), "the breaker has opened");
            self.engine.step(self.clocks(), inputs, &mut self.lane, &mut self.rule).unwrap();
        }
        self.engine.seal()
    }
}

/// A key's state is how many of its events and timers have been applied.
struct Rule(Plugin);

impl Handler for Rule {
    fn plugin(&self) -> &Plugin {
        &self.0
    }

    fn handle(&mut self, scope: &mut Scope, trigger: Trigger, state: Option<&State>) -> Result<Ran, Failure> {
        let count = state.map_or(0, |state| state.json.parse::<i64>().unwrap());
        let applied = Returned::Applied(StateChange::Set((count + 1).to_string().into()));
        let Trigger::Event(event) = trigger else { return Ok(Ran { returned: applied, micros: 1 }) };
        let id = scope.event_id().to_owned();
        let returned = match &*event.event_type {
            "Count" => applied,
            "Skip" => Returned::Skipped,
            "Reject" => Returned::Rejected(Fault::new("illegal", "it may not")),
            "Flaky" if scope.attempt() == 1 => Returned::Retry("not now".into()),
            "Flaky" => applied,
            "Early" if count == 0 => Returned::NotYet("nothing came before".into()),
            "Early" => applied,
            "Emit" => scope.emit("out".into(), None, "Emitted", &json!(id).to_string()).map(|()| applied).unwrap(),
            "Timer" => scope.set_timer("t".into(), Some(scope.now() + 5000)).map(|()| applied).unwrap(),
            "Row" => {
                let row = vec![("id".into(), onceward_engine::Value::Text(id))];
                scope.write_row("ledger".into(), RowWrite::Insert { row }).map(|()| applied).unwrap()
            }
            other => panic!("no rule for {other}"),
        };
        Ok(Ran { returned, micros: 1 })
    }
}
