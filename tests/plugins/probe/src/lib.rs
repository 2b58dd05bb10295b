//! A plugin for testing the host. Each event type makes it do one thing, and then count.
//!
//! The count shows any event that is applied twice or out of order. Every payload takes `n`, which defaults to 0.

use std::{collections::BTreeMap, hint::black_box};

use onceward_sdk::{Value, prelude::*, serde_json::Value as Json};

#[cfg(feature = "flawed")]
mod flaws;
#[cfg(test)]
mod tests;

const CHAIN_MODULUS: i128 = 1_000_000_007;

type Cells = BTreeMap<String, Value>;

#[derive(Event)]
#[cfg_attr(feature = "v2", event(schema_versions = [1, 2]))]
#[rustfmt::skip]
enum Probe {
    Count { #[serde(default)] n: i64 },
    /// Asks for a retry until its attempt exceeds `times`.
    Retry { #[serde(default)] n: i64, times: u32 },
    RetryUntil { #[serde(default)] n: i64, at: Timestamp },
    /// Is early until the key has counted `count` events.
    NotYet { #[serde(default)] n: i64, count: u64 },
    Reject { #[serde(default)] n: i64, code: String, #[serde(default)] reason: String },
    Panic { #[serde(default)] n: i64, message: String },
    Spin,
    Recurse,
    /// Counts, which emits if there is an `emit_topic`, and then allocates without end.
    Hog,
    Leak { #[serde(default)] n: i64, bytes: usize },
    Arm { #[serde(default)] n: i64, name: String, at: Timestamp },
    Disarm { #[serde(default)] n: i64, name: String },
    /// Emits `Emitted { n, index, padding }`, with `bytes` of padding.
    Emit { #[serde(default)] n: i64, topic: String, key: Option<String>, bytes: Option<usize>, times: Option<u32> },
    /// Sets the state's `padding` to that size.
    Grow { #[serde(default)] n: i64, bytes: usize },
    Log { #[serde(default)] n: i64, message: String, times: Option<u32> },
    Deposit { #[serde(default)] n: i64, amount: i64 },
    /// Only the paying key counts.
    Transfer { #[serde(default)] n: i64, to: String, amount: i64 },
    /// Posts `body`, if there is one, as JSON. Sets the state's `reply`, with the answer's body as text.
    Call { #[serde(default)] n: i64, service: String, #[serde(default)] path: String, body: Option<Json> },
    /// Makes the same call twice, with no labels.
    CallTwice { service: String },
    /// Sets the state's `listed`.
    Listed { #[serde(default)] n: i64, list: String, value: String },
    /// Sets the state's `rows`.
    Lookup { #[serde(default)] n: i64, name: String, #[serde(default)] arguments: Vec<Value>, max_age_ms: Option<u64> },
    Insert { #[serde(default)] n: i64, table: String, row: Cells },
    Upsert { #[serde(default)] n: i64, table: String, key: Cells, #[serde(default)] rest: Cells },
    Update {
        #[serde(default)] n: i64,
        table: String,
        #[serde(default)] set: Cells,
        #[serde(default)] add: Cells,
        #[serde(default)] equal: Cells,
        #[serde(default)] at_least: Cells,
        expect: u32,
    },
    Delete { #[serde(default)] n: i64, table: String, #[serde(default)] equal: Cells, expect: Option<u32> },
    /// Adds to `fired`, and does not count.
    #[event(timer)]
    Timer(String),
    #[cfg(feature = "fallback")]
    #[event(fallback)]
    Other(RawEvent),
}

#[derive(State, Default)]
#[cfg_attr(feature = "state2", state(version = 2))]
#[serde(default)]
struct Tally {
    count: u64,
    sum: i64,
    chain: i64,
    last: i64,
    fired: u64,
    balance: i64,
    #[serde(skip_serializing_if = "String::is_empty")]
    padding: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    listed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<Vec<Json>>,
}

#[derive(Settings, Default)]
#[settings(init = Self::check)]
#[serde(default)]
struct Settings {
    /// Gets a `Counted` for each event that counts.
    emit_topic: Option<String>,
    /// Makes `Reject`, `Retry` and `Panic` count, as if the plugin had been mended.
    lenient: bool,
}

impl Settings {
    fn check(&mut self, host: &mut Init) -> Result<(), String> {
        self.lenient |= cfg!(feature = "v2");
        if let Some(topic) = &self.emit_topic {
            host.require(Capability::Emit, topic);
        }
        Ok(())
    }
}

#[derive(Data)]
struct Counted {
    n: i64,
    count: u64,
}

#[handler]
fn probe(cx: &mut Context, event: Probe, state: &mut Option<Tally>, settings: &Settings) -> Result {
    let tally = state.get_or_insert_default();
    let strict = !settings.lenient;
    let n = match event {
        Probe::Retry { times, .. } if strict && cx.attempt() <= times => return retry("asked to retry"),
        Probe::RetryUntil { at, .. } if cx.now() < at => return retry("asked to retry until later"),
        Probe::NotYet { count, .. } if tally.count < count => return not_yet(format!("the count is under {count}")),
        Probe::Reject { code, reason, .. } if strict => return reject_because(code, reason),
        Probe::Panic { message, .. } if strict => panic!("{message}"),
        Probe::Count { n }
        | Probe::Retry { n, .. }
        | Probe::RetryUntil { n, .. }
        | Probe::NotYet { n, .. }
        | Probe::Reject { n, .. }
        | Probe::Panic { n, .. } => n,
        Probe::Spin => loop {
            black_box(());
        },
        Probe::Recurse => recurse(0),
        Probe::Hog => {
            count(cx, tally, settings, 0)?;
            loop {
                leak(1 << 20);
            }
        }
        Probe::Leak { n, bytes } => {
            leak(bytes);
            n
        }
        Probe::Arm { n, name, at } => {
            cx.set_timer(Probe::Timer(name), at);
            n
        }
        Probe::Disarm { n, name } => {
            cx.cancel_timer(Probe::Timer(name));
            n
        }
        Probe::Timer(_) => {
            tally.fired += 1;
            return Ok(());
        }
        Probe::Emit { n, topic, key, bytes, times } => {
            for index in 0..times.unwrap_or(1) {
                let payload = json!({ "n": n, "index": index, "padding": "x".repeat(bytes.unwrap_or(0)) });
                match &key {
                    Some(key) => cx.emit_keyed(&topic, key, "Emitted", &payload)?,
                    None => cx.emit(&topic, "Emitted", &payload)?,
                }
            }
            n
        }
        Probe::Grow { n, bytes } => {
            tally.padding = "x".repeat(bytes);
            n
        }
        Probe::Log { n, message, times } => {
            (0..times.unwrap_or(1)).for_each(|_| cx.log(Level::Info, &message));
            n
        }
        Probe::Deposit { n, amount } => {
            tally.balance += amount;
            n
        }
        Probe::Transfer { amount, .. } if amount > tally.balance => return reject("overdraft"),
        Probe::Transfer { n, to, amount } => {
            let mut payee: Tally = cx.get(&to)?.unwrap_or_default();
            tally.balance -= amount;
            payee.balance += amount;
            cx.put(&to, &payee)?;
            n
        }
        Probe::Call { n, service, path, body } => {
            let request = match body {
                Some(body) => Request::post(path).json(&body)?,
                None => Request::post(path),
            };
            tally.reply = Some(match cx.call(&service, request)? {
                Reply::Response { status, body } => json!({ "status": status, "body": String::from_utf8_lossy(&body) }),
                Reply::Unavailable(reason) => json!({ "unavailable": reason }),
            });
            n
        }
        Probe::CallTwice { service } => {
            cx.call(&service, Request::post(""))?;
            cx.call(&service, Request::post(""))?;
            0
        }
        Probe::Listed { n, list, value } => {
            tally.listed = Some(cx.listed(&list, &value)?);
            n
        }
        Probe::Lookup { n, name, arguments, max_age_ms } => {
            tally.rows = Some(cx.lookup(&name, arguments, max_age_ms.map(Duration::millis))?);
            n
        }
        Probe::Insert { n, table, row } => {
            cx.insert_row(&table, Vec::from_iter(row))?;
            n
        }
        Probe::Upsert { n, table, key, rest } => {
            cx.upsert_row(&table, Vec::from_iter(key), Vec::from_iter(rest))?;
            n
        }
        Probe::Update { n, table, set, add, equal, at_least, expect } => {
            let mut rows = Rows::with(Vec::from_iter(equal));
            for (column, value) in at_least {
                rows = rows.and(column, Is::AtLeast, value);
            }
            cx.update_rows(&table, rows, Vec::from_iter(set), Vec::from_iter(add), expect)?;
            n
        }
        Probe::Delete { n, table, equal, expect } => {
            cx.delete_rows(&table, Rows::with(Vec::from_iter(equal)), expect)?;
            n
        }
        #[cfg(feature = "fallback")]
        Probe::Other(event) => event.json::<Json>()?["n"].as_i64().unwrap_or(0),
    };
    count(cx, tally, settings, n)
}

fn count(cx: &mut Context, tally: &mut Tally, settings: &Settings, n: i64) -> Result {
    tally.count += 1;
    tally.sum += n;
    tally.chain = (i128::from(tally.chain) * 31 + i128::from(n)).rem_euclid(CHAIN_MODULUS) as i64;
    tally.last = n;
    #[cfg(feature = "flawed")]
    flaws::show(cx, tally, n)?;
    match &settings.emit_topic {
        Some(topic) => cx.emit(topic, "Counted", &Counted { n, count: tally.count }),
        None => Ok(()),
    }
}

#[expect(unconditional_recursion)]
fn recurse(depth: i64) -> i64 {
    // Using the result keeps the compiler from making a loop of this.
    black_box(recurse(black_box(depth + 1)))
}

fn leak(bytes: usize) {
    black_box(Vec::<u8>::with_capacity(bytes).leak());
}
