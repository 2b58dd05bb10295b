//! Producers, and their own account of what they sent.

use onceward_engine::Time;

use crate::{
    plugin::{Op, POISON, Payload, json},
    world::{World, broker::Entry},
};

#[derive(Default)]
pub struct Workload {
    /// By number. An event is one of these however often it is sent.
    pub events: Vec<Event>,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub id: String,
    pub key: String,
    pub partition: usize,
    pub form: Form,
    pub occurred_at: Time,
    pub payload: Payload,
    /// Whether another event has its id or its business key, so that one of them must be a conflict.
    pub has_rival: bool,
    /// Whether it was sent again under a fresh id.
    pub has_alias: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Sound,
    Undecodable,
    Keyless,
    Tombstone,
}

/// The shape of a seed's traffic.
#[derive(Clone, Copy, Debug)]
pub struct Mix {
    pub keys: usize,
    /// The share of events that do more than count.
    pub odd: f64,
    /// The share that repeat an earlier one.
    pub repeats: f64,
    /// The share that go to a partition other than their key's.
    pub strays: f64,
    /// The share that go to the first key.
    pub hot: f64,
    /// Which of the odd kinds occur, one bit each. Leaving some out lets the others run deep.
    pub kinds: u32,
}

impl World {
    /// Sends a sound event, and returns its number.
    pub fn send(&mut self, partition: usize, key: &str, op: Op) -> usize {
        self.send_with(partition, key, op, |_| {})
    }

    pub fn send_with(&mut self, partition: usize, key: &str, op: Op, change: impl FnOnce(&mut Event)) -> usize {
        let number = self.workload.events.len();
        let mut event = Event {
            id: format!("e{number}"),
            key: key.into(),
            partition,
            form: Form::Sound,
            occurred_at: self.now,
            payload: Payload { number, op, reference: None, at: None },
            has_rival: false,
            has_alias: false,
        };
        change(&mut event);
        self.produce(&event);
        self.workload.events.push(event);
        number
    }

    /// Sends events for keys that no other event has, round the partitions.
    pub fn send_fresh(&mut self, count: usize, op: Op) {
        for _ in 0..count {
            let number = self.workload.events.len();
            self.send(number % self.broker.logs.len(), &format!("fresh{number}"), op.clone());
        }
    }

    pub fn resend(&mut self, number: usize) {
        self.produce(&self.workload.events[number].clone());
    }

    /// Sends it again under a fresh id, so that only its business key tells.
    pub fn resend_with_alias(&mut self, number: usize) {
        self.workload.events[number].has_alias = true;
        let id = format!("alias{}", self.random.u64(..));
        let event = self.workload.events[number].clone();
        self.produce(&Event { id, occurred_at: event.occurred_at.max(self.now), ..event });
    }

    /// Sends another event under its business key if it has one, and else under its id.
    pub fn send_rival(&mut self, of: usize, partition: usize, key: &str) -> usize {
        self.workload.events[of].has_rival = true;
        let Event { id, payload, occurred_at, .. } = self.workload.events[of].clone();
        self.send_with(partition, key, Op::Count, |event| {
            (event.has_rival, event.payload.reference) = (true, payload.reference);
            if payload.reference.is_none() {
                // Under a later date, an id whose record has been pruned would rightly pass as new.
                (event.id, event.occurred_at) = (id, occurred_at);
            }
        })
    }

    fn produce(&mut self, event: &Event) {
        let (id, payload, at) = (&event.id, json(&event.payload), event.occurred_at);
        let body = match event.form {
            Form::Tombstone => None,
            Form::Undecodable => Some(format!("<{id}>")),
            _ => Some(format!(r#"{{"eventId":"{id}","eventType":"Moved","occurredAt":{at},"payload":{payload}}}"#)),
        };
        let key = (event.form != Form::Keyless).then(|| event.key.clone());
        let log = &mut self.broker.logs[event.partition];
        log.entries.push(Entry { offset: log.high, at: self.now, key, body, event: event.payload.number });
        log.high += 1;
        self.nudge();
    }

    pub fn send_at_random(&mut self, mix: Mix) {
        let partitions = self.broker.logs.len();
        let account = if self.chance(mix.hot) { 0 } else { self.random.usize(..mix.keys) };
        let partition = if self.chance(mix.strays) { self.random.usize(..partitions) } else { account % partitions };
        let key = format!("k{account}");
        if self.chance(0.03) {
            self.leave_gap(partition, 2);
        }
        if !self.workload.events.is_empty() && self.chance(mix.repeats) {
            let number = self.random.usize(..self.workload.events.len());
            let Event { form, payload, has_rival, has_alias, .. } = self.workload.events[number].clone();
            return match self.random.u8(..3) {
                0 if form == Form::Sound && !has_alias => _ = self.send_rival(number, partition, &key),
                1 | 2 if payload.reference.is_some() && !has_rival => self.resend_with_alias(number),
                _ => self.resend(number),
            };
        }

        let kind = Some(self.random.u32(..18)).filter(|kind| mix.kinds >> kind & 1 == 1 && self.chance(mix.odd));
        let is_armed = |event: &&Event| event.key == key && matches!(event.payload.op, Op::Arm(_));
        let op = match kind {
            Some(0) => Op::Flaky(self.random.u32(1..6)),
            Some(1) => Op::Trap(self.random.u32(1..6)),
            Some(2) => POISON,
            Some(3) => Op::Early,
            Some(4) => Op::Open,
            Some(5) => Op::Call(self.random.u8(1..3)),
            Some(6) => Op::Arm(self.random.i64(-500..4000)),
            Some(7) => Op::Disarm(self.workload.events.iter().rfind(is_armed).map_or(0, |event| event.payload.number)),
            Some(8 | 9) => {
                let to = (account + self.random.usize(1..mix.keys)) % mix.keys;
                Op::Transfer(format!("k{to}"), self.random.i64(1..4))
            }
            Some(10) => Op::Row,
            Some(11) => Op::RefusedRow,
            Some(12) => Op::Illegal,
            Some(13) => Op::Skip,
            _ => Op::Count,
        };
        let form = match kind {
            Some(14) => Form::Undecodable,
            Some(15) => Form::Keyless,
            Some(16) => Form::Tombstone,
            _ => Form::Sound,
        };
        let at: Option<Time> = (kind == Some(17)).then(|| self.now + self.random.i64(-100..3000));
        let has_reference = form == Form::Sound && self.chance(0.6);
        // Some producers' clocks are wrong.
        let skew = if self.chance(0.05) { self.random.i64(-5000..5000) } else { 0 };
        self.send_with(partition, &key, op, |event| {
            event.occurred_at += skew;
            (event.form, event.payload.at) = (form, at);
            event.payload.reference = has_reference.then_some(event.payload.number);
        });
    }
}
