//! The fake host: its answers to a handler, and the commit of what the handler did.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::{Emitted, table::Table};
use crate::{
    Capability, Duration, Level, Reply, Request, Result, Timestamp, Value, reject_because, sql::Write, state::Stored,
};

type Service = Box<dyn FnMut(&Request) -> Reply>;
type Lookup = Box<dyn FnMut(&[Value], Option<Duration>) -> Json>;

#[derive(Default)]
pub(crate) struct Host {
    pub now: Timestamp,
    pub state_version: u32,
    pub run: Run,

    pub services: BTreeMap<String, Service>,
    pub lists: BTreeMap<String, BTreeSet<String>>,
    pub lookups: BTreeMap<String, Lookup>,
    pub tables: BTreeMap<String, Table>,

    pub states: BTreeMap<String, Stored>,
    /// By key and name.
    pub timers: BTreeMap<(String, String), Timestamp>,
    pub emitted: BTreeMap<String, Vec<Emitted>>,
    pub calls: BTreeMap<String, Vec<Request>>,
    pub logs: Vec<(Level, String)>,
    pub required: Vec<(Capability, String)>,
}

/// The attempt in hand, and its effects so far.
#[derive(Default)]
pub(crate) struct Run {
    pub key: String,
    pub event_id: String,
    pub headers: BTreeMap<String, Vec<u8>>,
    pub attempt: u32,
    pub states: BTreeMap<String, Option<Stored>>,
    pub timers: BTreeMap<String, Option<Timestamp>>,
    pub emits: Vec<(String, Emitted)>,
    pub writes: Vec<(String, Write)>,
}

impl Host {
    /// Keeps all of the run's effects or none. Gives the keys whose state changed.
    pub fn commit(&mut self) -> Result<Vec<String>> {
        let run = std::mem::take(&mut self.run);
        let mut written = BTreeMap::new();
        for (name, write) in run.writes {
            let table = written.entry(name.clone()).or_insert_with(|| self.tables[&name].clone());
            table.apply(write).or_else(|why| reject_because("row-refused", format!("table {name:?}: {why}")))?;
        }
        self.tables.extend(written);

        for (name, due_at) in run.timers {
            set(&mut self.timers, (run.key.clone(), name), due_at);
        }
        for (topic, event) in run.emits {
            self.emitted.entry(topic).or_default().push(event);
        }
        let mut changed = Vec::new();
        for (key, state) in run.states {
            if self.states.get(&key) != state.as_ref() {
                set(&mut self.states, key.clone(), state);
                changed.push(key);
            }
        }
        Ok(changed)
    }

    pub fn stage(&mut self, key: &str, json: Option<&str>) {
        self.run.states.insert(key.into(), json.map(|json| Stored { version: self.state_version, json: json.into() }));
    }

    fn check_is_other(&self, key: &str) -> Result {
        if key == self.run.key {
            return reject_because("invalid-effect", "the key in hand is reached through the handler's `state`");
        }
        Ok(())
    }
}

/// The methods that the real host has too.
impl Host {
    pub fn key(&self) -> String {
        self.run.key.clone()
    }

    pub fn event_id(&self) -> String {
        self.run.event_id.clone()
    }

    pub fn header(&self, name: &str) -> Option<Vec<u8>> {
        self.run.headers.get(name).cloned()
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn attempt(&self) -> u32 {
        self.run.attempt
    }

    pub fn granted(&self, capability: Capability, name: &str) -> bool {
        match capability {
            Capability::Emit => true,
            Capability::Service => self.services.contains_key(name),
            Capability::List => self.lists.contains_key(name),
            Capability::Lookup => self.lookups.contains_key(name),
            Capability::Table => self.tables.contains_key(name),
        }
    }

    pub fn require(&mut self, capability: Capability, name: &str) {
        self.required.push((capability, name.into()));
    }

    pub fn log(&mut self, level: Level, message: &str) {
        self.logs.push((level, message.into()));
    }

    pub fn set_timer(&mut self, name: &str, due_at: Timestamp) {
        self.run.timers.insert(name.into(), Some(due_at));
    }

    pub fn cancel_timer(&mut self, name: &str) {
        self.run.timers.insert(name.into(), None);
    }

    pub fn emit(&mut self, topic: &str, key: Option<&str>, event_type: &str, payload: &str) -> Result {
        let key = key.unwrap_or(&self.run.key).into();
        let event = Emitted { key, event_type: event_type.into(), payload: serde_json::from_str(payload)? };
        self.run.emits.push((topic.into(), event));
        Ok(())
    }

    pub fn get(&mut self, key: &str) -> Result<Option<Stored>> {
        self.check_is_other(key)?;
        Ok(self.run.states.get(key).cloned().unwrap_or_else(|| self.states.get(key).cloned()))
    }

    pub fn put(&mut self, key: &str, json: Option<&str>) -> Result {
        self.check_is_other(key)?;
        self.stage(key, json);
        Ok(())
    }

    pub fn call(&mut self, service: &str, request: Request) -> Result<Reply> {
        let reply = fake(&mut self.services, "service", service)(&request);
        self.calls.entry(service.into()).or_default().push(request);
        Ok(match reply {
            Reply::Response { status: status @ (401 | 403 | 408 | 429 | 500..), .. } => {
                Reply::Unavailable(format!("status {status}"))
            }
            reply => reply,
        })
    }

    pub fn listed(&mut self, list: &str, value: &str) -> Result<bool> {
        Ok(fake(&mut self.lists, "list", list).contains(value))
    }

    pub fn lookup(&mut self, name: &str, arguments: Vec<Value>, max_age: Option<Duration>) -> Result<String> {
        Ok(fake(&mut self.lookups, "lookup", name)(&arguments, max_age).to_string())
    }

    pub fn write(&mut self, table: &str, write: Write) -> Result {
        fake(&mut self.tables, "table", table);
        if matches!(&write, Write::Update { conditions, .. } | Write::Delete { conditions, .. } if conditions.is_empty())
        {
            return reject_because("invalid-effect", format!("a write to {table:?} has no condition"));
        }
        self.run.writes.push((table.into(), write));
        Ok(())
    }
}

fn fake<'a, T>(fakes: &'a mut BTreeMap<String, T>, kind: &str, name: &str) -> &'a mut T {
    fakes.get_mut(name).unwrap_or_else(|| panic!("the test has no {kind} {name:?}: add `.with_{kind}({name:?}, …)`"))
}

fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}
