//! Uses every outcome and capability. `tests/e2e/languages` holds it and its two translations to the same results.

use std::{
    hint::black_box,
    sync::atomic::{AtomicI64, Ordering},
};

use onceward_sdk::{Method, prelude::*};
use serde_json::value::{RawValue, to_raw_value};

/// Tells a test whether one instance has had all the events.
static ADDS: AtomicI64 = AtomicI64::new(0);

#[derive(Event)]
#[rustfmt::skip]
enum Step {
    Add { amount: i64 },
    /// Does one of each effect, and then ends as it is told.
    End { how: String },
    #[event(rename = "look.around")]
    Look,
    Money(Money),
    Forget,
    Arm { name: String, at: Timestamp },
    Disarm { name: String },
    Transfer { to: String, amount: i64 },
    Evict { other_key: String },
    Call { path: String },
    Listed { list: String, value: String },
    Lookup { id: String },
    Stock { id: String, units: i64, price: String },
    Take { id: String, units: i64 },
    Remove { id: String },
    #[event(timer)]
    Timer(String),
    #[event(fallback)]
    Other(RawEvent),
}

#[derive(Data)]
struct Money {
    units: i64,
    price: Box<RawValue>,
    rest: Box<RawValue>,
}

#[derive(State)]
struct NotesV1 {
    hundreds: i64,
}

#[derive(State, Default)]
#[state(version = 2, from = NotesV1)]
struct Notes {
    total: i64,
    seen: Option<Box<RawValue>>,
}

impl From<NotesV1> for Notes {
    fn from(old: NotesV1) -> Self {
        Self { total: old.hundreds * 100, seen: None }
    }
}

#[derive(Settings)]
#[settings(init = check)]
struct Settings {
    topic: String,
    grace_period: Option<Duration>,
    #[serde(skip)]
    granted: Vec<bool>,
}

fn check(settings: &mut Settings, host: &mut Init) -> Result<(), String> {
    if settings.topic.is_empty() {
        return Err("the topic is empty".into());
    }
    host.require(Capability::Emit, &settings.topic);
    settings.granted = ["bank", "absent"].map(|name| host.granted(Capability::Service, name)).into();
    Ok(())
}

#[handler]
fn conform(cx: &mut Context, step: Step, state: &mut Option<Notes>, settings: &Settings) -> Result {
    let notes = state.get_or_insert_default();
    let seen = match step {
        Step::Add { amount } => {
            notes.total += amount;
            json!(ADDS.fetch_add(1, Ordering::Relaxed) + 1)
        }
        Step::End { how } => {
            cx.emit(&settings.topic, "Ended", &how)?;
            cx.set_timer(Step::Timer("later".into()), cx.now() + Duration::hours(1));
            cx.put(&format!("{}-other", cx.key()), &Notes::default())?;
            end(cx, &how, notes)?;
            json!(cx.attempt())
        }
        Step::Look => {
            cx.log(Level::Warn, "looking at 日本");
            // The others print this.
            cx.log(Level::Info, r#"printed {"n":1}"#);
            json!({
                "key": cx.key(), "eventId": cx.event_id(), "schemaVersion": cx.schema_version(),
                "occurredAt": cx.occurred_at(), "now": cx.now(), "granted": settings.granted,
                "graceEnds": cx.occurred_at() + settings.grace_period.unwrap_or_default(),
                "headers": [cx.header("trace"), cx.header("absent")],
            })
        }
        Step::Money(money) => {
            notes.total += money.units;
            notes.seen = Some(to_raw_value(&money)?);
            return cx.emit_keyed(&settings.topic, "till", "Money", &money);
        }
        Step::Forget => {
            *state = None;
            return Ok(());
        }
        Step::Arm { name, at } => json!(cx.set_timer(Step::Timer(name), at)),
        Step::Disarm { name } => json!(cx.cancel_timer(Step::Timer(name))),
        Step::Timer(name) => json!([name, cx.occurred_at(), cx.schema_version()]),
        Step::Transfer { to, amount } => {
            let mut payee: Notes = cx.get(&to)?.unwrap_or_default();
            (notes.total, payee.total) = (notes.total - amount, payee.total + amount);
            json!(cx.put(&to, &payee)?)
        }
        Step::Evict { other_key } => json!(cx.delete(&other_key)?),
        Step::Call { path } => {
            // The others draw a random number. Rust has none on this target.
            let request = Request::new(Method::Put, path).header("x-from", "plugin").label("first");
            let reply = cx.call("bank", request.json(&json!({ "nonce": cx.event_id() }))?)?;
            reply.json().unwrap_or_else(|unavailable| json!(unavailable.to_string()))
        }
        Step::Listed { list, value } => json!(cx.listed(&list, &value)?),
        Step::Lookup { id } => json!(cx.lookup::<serde_json::Value>("stock", [id.into()], Some(Duration::ZERO))?),
        Step::Stock { id, units, price } => {
            let row = row! { "id" => &id, "units" => 0, "note" => None::<i64>, "ratio" => 0.5, "is_sold" => false };
            cx.insert_row("stock", row)?;
            let rest = row! { "units" => units, "price" => price, "since" => cx.occurred_at() };
            json!(cx.upsert_row("stock", row! { "id" => id }, rest)?)
        }
        Step::Take { id, units } => {
            let enough = Rows::with(row! { "id" => id }).and("units", Is::AtLeast, units);
            json!(cx.update_rows("stock", enough, row! { "is_sold" => true }, row! { "units" => -units }, 1)?)
        }
        Step::Remove { id } => {
            let rows = Rows::with(row! { "id" => id }).and("ratio", Is::Greater, 0).and("ratio", Is::Less, 1);
            let rows = rows.and("ratio", Is::AtMost, 0.5).and("ratio", Is::NotEqual, 0.25);
            json!(cx.delete_rows("stock", rows, Some(1))?)
        }
        Step::Other(raw) => json!([raw.event_type, raw.schema_version, raw.json::<serde_json::Value>()?]),
    };
    notes.seen = Some(to_raw_value(&seen)?);
    Ok(())
}

fn end(cx: &Context, how: &str, notes: &Notes) -> Result {
    match how {
        "skip" => skip(),
        "retry-once" if cx.attempt() == 1 => retry("not now"),
        "retry" => retry("not now"),
        "not-yet" if notes.total == 0 => not_yet("no total"),
        "reject" => reject_because("asked-to", "it said so"),
        "crash" => panic!("bad amount"),
        "recurse" => black_box(end(cx, black_box(how), notes)),
        "spin" => loop {
            black_box(());
        },
        "hog" => {
            black_box(Vec::<u8>::with_capacity(1 << 28));
            Ok(())
        }
        _ => Ok(()),
    }
}
