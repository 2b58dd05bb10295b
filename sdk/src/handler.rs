//! From the host's bytes to a typed call and back. Wasm and native tests both run this code.

use crate::{
    Context, Event, Host, Init, NoSettings, RawEvent, Result, Settings, State, Timestamp, json, reject_because, skip,
    state::Stored,
};

/// A function that can be a plugin's handler. `Signature` tells its two forms apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "this function is not a handler",
    note = "a handler is `fn(&mut Context, E, &mut Option<S>) -> Result`, with `&C` as an optional fourth parameter",
    note = "`E` derives `Event`, `S` derives `State` and `C` derives `Settings`"
)]
pub trait Handler<Signature>: Copy + 'static {
    type Event: Event;
    type State: State;
    type Settings: Settings;

    fn call(self, cx: &mut Context, event: Self::Event, state: &mut Option<Self::State>, _: &Self::Settings) -> Result;
}

impl<F, E: Event, S: State> Handler<(E, S)> for F
where
    F: Fn(&mut Context, E, &mut Option<S>) -> Result + Copy + 'static,
{
    type Event = E;
    type State = S;
    type Settings = NoSettings;

    fn call(self, cx: &mut Context, event: E, state: &mut Option<S>, _: &NoSettings) -> Result {
        self(cx, event, state)
    }
}

impl<F, E: Event, S: State, C: Settings> Handler<(E, S, C)> for F
where
    F: Fn(&mut Context, E, &mut Option<S>, &C) -> Result + Copy + 'static,
{
    type Event = E;
    type State = S;
    type Settings = C;

    fn call(self, cx: &mut Context, event: E, state: &mut Option<S>, settings: &C) -> Result {
        self(cx, event, state, settings)
    }
}

#[derive(Clone)]
pub(crate) enum Trigger {
    Event(RawEvent),
    Timer(String),
}

pub(crate) enum Change {
    Keep,
    Set(String),
    Delete,
}

/// A handler with its settings. It is given a trigger, that trigger's time, and the key's state.
pub(crate) type Instance = Box<dyn Fn(&mut Host, Trigger, Timestamp, Option<Stored>) -> Result<Change>>;

pub(crate) fn start<A, H: Handler<A>>(handler: H, host: &mut Host, settings: &str) -> Result<Instance, String> {
    let mut settings: H::Settings =
        json::parse_object(settings.as_bytes()).map_err(|error| format!("bad settings: {error}"))?;
    settings.init(&mut Init(host))?;

    Ok(Box::new(move |host, trigger, occurred_at, stored| {
        let (event, schema_version) = decode(trigger)?;
        let mut state = stored.as_ref().map(Stored::read).transpose()?;
        handler.call(&mut Context { host, occurred_at, schema_version }, event, &mut state, &settings)?;
        change(stored, state)
    }))
}

fn decode<E: Event>(trigger: Trigger) -> Result<(E, Option<u32>)> {
    let raw = match trigger {
        Trigger::Event(raw) => raw,
        Trigger::Timer(name) => {
            // An earlier version set it. Skipping would hide a deadline that was lost by renaming a variant.
            return match E::from_timer(&name) {
                Some(timer) => Ok((timer, None)),
                None => reject_because("unknown-timer", format!("the plugin has no timer named {name:?}")),
            };
        }
    };
    let version = raw.schema_version;
    let event = if E::SCHEMA_VERSIONS.contains(&version) {
        match E::decode(&raw.event_type, &raw.payload) {
            Ok(Some(event)) => event,
            Ok(None) => return skip(),
            Err(error) => return raw.invalid(&error),
        }
    } else if let Some(fallback) = E::FALLBACK {
        fallback(raw)
    } else {
        return reject_because("unknown-version", format!("the plugin does not read schema version {version}"));
    };
    Ok((event, Some(version)))
}

fn change<S: State>(before: Option<Stored>, after: Option<S>) -> Result<Change> {
    let after = after.as_ref().map(serde_json::to_string).transpose()?;
    Ok(match (before, after) {
        (None, None) => Change::Keep,
        (Some(_), None) => Change::Delete,
        (Some(before), Some(json)) if before.version == S::VERSION && before.json == json => Change::Keep,
        (_, Some(json)) => Change::Set(json),
    })
}
