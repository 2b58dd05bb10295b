//! The source of `first.wasm`, which stands for the plugins that users built against `onceward:plugin@0.1.0`.
//!
//! Never build it again. If its test fails, the host has broken those plugins, and the host is what must change.
//!
//! It calls every import and returns every outcome, through the bare bindings.

wit_bindgen::generate!({ path: "../../wit", world: "plugin" });

use exports::onceward::plugin::handler::{Description, Guest, Outcome, Rejection, State, StateChange, Trigger};
use onceward::plugin::{
    context, emits,
    grants::{self, Capability},
    keys, lists, log, lookups,
    services::{self, Method, Reply, Request},
    tables::{self, Cell, Comparison, Condition},
    timers,
    types::{Halt, Value},
};

struct First;

export!(First);

impl Guest for First {
    fn describe() -> Description {
        Description {
            name: "first-guest".into(),
            version: "0.1.0".into(),
            state_version: 1,
            schema_versions: vec![1],
            has_fallback: false,
        }
    }

    fn init(settings: String) -> Result<(), String> {
        grants::require(Capability::Emit, "first-out");
        if settings == "{}" { Ok(()) } else { Err("it takes no settings".into()) }
    }

    fn handle(trigger: Trigger, state: Option<State>) -> Outcome {
        let before = state.map_or("null".into(), |state| state.json);
        let set = |json| Outcome::Applied(StateChange::Set(json));
        let event = match trigger {
            Trigger::Timer(timer) => {
                return set(format!(r#"{{"timer":{:?},"due":{},"before":{before}}}"#, timer.name, timer.due_at));
            }
            Trigger::Event(event) => event,
        };
        match &*event.event_type {
            "Tour" => tour(event.occurred_at, text(event.payload)).map_or(Outcome::Skipped, set),
            "Keep" => Outcome::Applied(StateChange::Keep),
            "Delete" => Outcome::Applied(StateChange::Delete),
            "Retry" => Outcome::Retry("asked to".into()),
            "NotYet" => Outcome::NotYet("asked to".into()),
            "Reject" => Outcome::Rejected(Rejection { code: "unwanted".into(), reason: "asked to".into() }),
            _ => Outcome::Skipped,
        }
    }
}

/// Gives what the host answered, as JSON.
fn tour(occurred_at: i64, payload: String) -> Result<String, Halt> {
    let headers = vec![("x-guest".into(), "first".into())];
    let request = Request { method: Method::Put, path: "/tour".into(), headers, body: payload.clone().into() };
    let reply = match services::call("echo", "only", &request)? {
        Reply::Response(response) => format!("[{},{}]", response.status, text(response.body)),
        Reply::Unavailable(reason) => format!("{reason:?}"),
    };
    let listed = lists::contains("members", &context::key())?;
    let rows = lookups::get("name", &[Value::Integer(7)], Some(1000))?;
    let other = keys::get("other")?.map_or("null".into(), |state| state.json);
    keys::put("other", Some(&payload))?;
    emits::emit("first-out", Some("chosen"), "Toured", &payload)?;
    write_rows()?;
    timers::set("cancelled", occurred_at);
    timers::set("kept", occurred_at + 1);
    timers::cancel("cancelled");
    log::log(log::Level::Warn, "the first guest is on tour");

    let (id, header) = (context::event_id(), text(context::header("note").unwrap_or_default()));
    let (attempt, is_later) = (context::attempt(), context::now() >= occurred_at);
    let granted = ["echo", "another"].map(|name| grants::granted(Capability::Service, name));
    Ok(format!(
        r#"{{"id":{id:?},"header":{header:?},"attempt":{attempt},"is_later":{is_later},"granted":{granted:?},
            "reply":{reply},"listed":{listed},"rows":{rows},"other":{other}}}"#
    ))
}

fn write_rows() -> Result<(), Halt> {
    let cell = |column: &str, value| Cell { column: column.into(), value };
    let id = |id| cell("id", Value::Integer(id));
    let only = |comparison, id| [Condition { column: "id".into(), comparison, value: Value::Integer(id) }];
    tables::insert("visits", &[id(1), cell("n", Value::Integer(10)), cell("note", Value::Null)])?;
    tables::insert("visits", &[id(2)])?;
    tables::upsert("visits", &[id(1)], &[cell("share", Value::Float(0.5)), cell("paid", Value::Boolean(true))])?;
    let (set, add) = (cell("note", Value::Text("seen".into())), cell("n", Value::Integer(5)));
    tables::update("visits", &[set], &[add], &only(Comparison::Equal, 1), 1)?;
    tables::delete("visits", &only(Comparison::AtLeast, 2), Some(1))
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_default()
}
