//! The plugin's side of the WIT: its exports, and the real host behind its imports.

use std::{cell::OnceCell, panic};

pub use bindings::exports::onceward::plugin::handler::{Description, Guest, Outcome, State, Trigger};
use bindings::{
    exports::onceward::plugin::handler::{Rejection, StateChange},
    onceward::plugin::{context, emits, grants, keys, lists, log, lookups, services, tables, timers, types},
};

use crate::{
    Capability, Duration, Event, Handler, Is, Level, Method, RawEvent, Reply, Request, Result, Row, Stop, Timestamp,
    Value,
    handler::{self, Change, Instance},
    sql::{Condition, Write},
    state::Stored,
    stop::Why,
};

pub mod bindings {
    wit_bindgen::generate!({ path: "../wit", world: "plugin", pub_export_macro: true });
}

thread_local! {
    static INSTANCE: OnceCell<Instance> = const { OnceCell::new() };
}

pub fn describe<A, H: Handler<A>>(_: H, name: &str, version: &str) -> Description {
    Description {
        name: name.into(),
        version: version.into(),
        state_version: <H::State as crate::State>::VERSION,
        schema_versions: H::Event::SCHEMA_VERSIONS.into(),
        has_fallback: H::Event::FALLBACK.is_some(),
    }
}

pub fn init<A>(handler: impl Handler<A>, settings: &str) -> Result<(), String> {
    // A trap carries no message. The host puts the last error logged before it in the dead letter.
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|at| format!(" at {at}")).unwrap_or_default();
        Host.log(Level::Error, &format!("panicked{place}: {}", panic.payload_as_str().unwrap_or("no message")));
    }));
    let instance = handler::start(handler, &mut Host, settings)?;
    INSTANCE.with(|cell| cell.set(instance)).map_err(|_| "init was called twice".into())
}

pub fn handle(trigger: Trigger, state: Option<State>) -> Outcome {
    let (trigger, at) = match trigger {
        Trigger::Event(it) => {
            let event = RawEvent { event_type: it.event_type, schema_version: it.schema_version, payload: it.payload };
            (handler::Trigger::Event(event), it.occurred_at)
        }
        Trigger::Timer(it) => (handler::Trigger::Timer(it.name), it.due_at),
    };
    let result = INSTANCE.with(|cell| {
        let instance = cell.get().expect("handle was called before init");
        instance(&mut Host, trigger, Timestamp(at), state.map(stored))
    });
    match result {
        Ok(Change::Keep) => Outcome::Applied(StateChange::Keep),
        Ok(Change::Set(json)) => Outcome::Applied(StateChange::Set(json)),
        Ok(Change::Delete) => Outcome::Applied(StateChange::Delete),
        Err(Stop(Why::Skip)) => Outcome::Skipped,
        Err(Stop(Why::Retry(reason))) => Outcome::Retry(reason),
        Err(Stop(Why::NotYet(reason))) => Outcome::NotYet(reason),
        Err(Stop(Why::Reject { code, reason })) => Outcome::Rejected(Rejection { code, reason }),
    }
}

pub(crate) struct Host;

impl Host {
    pub fn key(&self) -> String {
        context::key()
    }

    pub fn event_id(&self) -> String {
        context::event_id()
    }

    pub fn header(&self, name: &str) -> Option<Vec<u8>> {
        context::header(name)
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(context::now())
    }

    pub fn attempt(&self) -> u32 {
        context::attempt()
    }

    pub fn granted(&self, kind: Capability, name: &str) -> bool {
        grants::granted(capability(kind), name)
    }

    pub fn require(&mut self, kind: Capability, name: &str) {
        grants::require(capability(kind), name);
    }

    pub fn log(&mut self, level: Level, message: &str) {
        let level = match level {
            Level::Debug => log::Level::Debug,
            Level::Info => log::Level::Info,
            Level::Warn => log::Level::Warn,
            Level::Error => log::Level::Error,
        };
        log::log(level, message);
    }

    pub fn set_timer(&mut self, name: &str, due_at: Timestamp) {
        timers::set(name, due_at.0);
    }

    pub fn cancel_timer(&mut self, name: &str) {
        timers::cancel(name);
    }

    pub fn emit(&mut self, topic: &str, key: Option<&str>, event_type: &str, payload: &str) -> Result {
        emits::emit(topic, key, event_type, payload).map_err(halted)
    }

    pub fn get(&mut self, key: &str) -> Result<Option<Stored>> {
        Ok(keys::get(key).map_err(halted)?.map(stored))
    }

    pub fn put(&mut self, key: &str, json: Option<&str>) -> Result {
        keys::put(key, json).map_err(halted)
    }

    pub fn call(&mut self, service: &str, request: Request) -> Result<Reply> {
        let Request { method, path, headers, body, label } = request;
        let method = match method {
            Method::Get => services::Method::Get,
            Method::Post => services::Method::Post,
            Method::Put => services::Method::Put,
            Method::Patch => services::Method::Patch,
            Method::Delete => services::Method::Delete,
        };
        let request = services::Request { method, path, headers, body };
        Ok(match services::call(service, label.as_deref().unwrap_or(service), &request).map_err(halted)? {
            services::Reply::Response(services::Response { status, body }) => Reply::Response { status, body },
            services::Reply::Unavailable(reason) => Reply::Unavailable(reason),
        })
    }

    pub fn listed(&mut self, list: &str, value: &str) -> Result<bool> {
        lists::contains(list, value).map_err(halted)
    }

    pub fn lookup(&mut self, name: &str, arguments: Vec<Value>, max_age: Option<Duration>) -> Result<String> {
        let arguments: Vec<_> = arguments.into_iter().map(value).collect();
        let max_age = max_age.map(|age| age.as_millis().try_into().unwrap_or(u32::MAX));
        lookups::get(name, &arguments, max_age).map_err(halted)
    }

    pub fn write(&mut self, table: &str, write: Write) -> Result {
        match write {
            Write::Insert(row) => tables::insert(table, &cells(row)),
            Write::Upsert { key, rest } => tables::upsert(table, &cells(key), &cells(rest)),
            Write::Update { set, add, conditions, expect } => {
                tables::update(table, &cells(set), &cells(add), &guard(conditions), expect)
            }
            Write::Delete { conditions, expect } => tables::delete(table, &guard(conditions), expect),
        }
        .map_err(halted)
    }
}

/// The host has ended the run and ignores its outcome, so this need only make `?` return.
fn halted(_: types::Halt) -> Stop {
    Stop(Why::Retry(String::new()))
}

fn stored(State { version, json }: State) -> Stored {
    Stored { version, json }
}

fn capability(capability: Capability) -> grants::Capability {
    match capability {
        Capability::Emit => grants::Capability::Emit,
        Capability::Service => grants::Capability::Service,
        Capability::List => grants::Capability::List,
        Capability::Lookup => grants::Capability::Lookup,
        Capability::Table => grants::Capability::Table,
    }
}

fn value(value: Value) -> types::Value {
    match value {
        Value::Null => types::Value::Null,
        Value::Boolean(it) => types::Value::Boolean(it),
        Value::Integer(it) => types::Value::Integer(it),
        Value::Float(it) => types::Value::Float(it),
        Value::Text(it) => types::Value::Text(it),
    }
}

fn cells(row: Row) -> Vec<tables::Cell> {
    row.into_iter().map(|(column, it)| tables::Cell { column, value: value(it) }).collect()
}

fn guard(conditions: Vec<Condition>) -> Vec<tables::Condition> {
    let condition = |(column, is, it)| {
        let comparison = match is {
            Is::Equal => tables::Comparison::Equal,
            Is::NotEqual => tables::Comparison::NotEqual,
            Is::Less => tables::Comparison::Less,
            Is::AtMost => tables::Comparison::AtMost,
            Is::Greater => tables::Comparison::Greater,
            Is::AtLeast => tables::Comparison::AtLeast,
        };
        tables::Condition { column, comparison, value: value(it) }
    };
    conditions.into_iter().map(condition).collect()
}
