//! A plugin for testing the host. Each event type makes it do one thing, and then count.
//!
//! The count shows any event that is applied twice or out of order. Every payload takes `n`, which defaults to 0.

use std::hint::black_box;

use onceward_sdk::prelude::*;

#[cfg(test)]
mod tests;

const CHAIN_MODULUS: i128 = 1_000_000_007;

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
    Burn { #[serde(default)] n: i64, iterations: u64 },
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
        Probe::Burn { n, iterations } => {
            (0..iterations).for_each(|step| _ = black_box(step));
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
        #[cfg(feature = "fallback")]
        Probe::Other(event) => event.json::<onceward_sdk::serde_json::Value>()?["n"].as_i64().unwrap_or(0),
    };
    count(cx, tally, settings, n)
}

fn count(cx: &mut Context, tally: &mut Tally, settings: &Settings, n: i64) -> Result {
    tally.count += 1;
    tally.sum += n;
    tally.chain = (i128::from(tally.chain) * 31 + i128::from(n)).rem_euclid(CHAIN_MODULUS) as i64;
    tally.last = n;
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
