//! A time as producers write it.

use std::fmt::Display;

use jiff::{Timestamp, civil::DateTime};

use crate::{Epoch, Fault, Policy, Time, units::LAST_TIME};

/// Reads RFC 3339 or epoch milliseconds. `name` says whose time it is.
pub fn time(name: &str, text: &str) -> Result<Time, Fault> {
    read(&name, text, None)
}

/// A pipeline's format may name a zone, and another unit.
pub(super) fn read(name: &dyn Display, text: &str, policy: Option<&Policy>) -> Result<Time, Fault> {
    let refuse = |flaw: &str| Err(Fault::undecodable(format!("{name} {text:?} {flaw}")));
    let fix = |flaw: &str, setting: &str| match policy {
        Some(policy) => refuse(&format!("{flaw}, or {}, set format.{setting}", policy.under())),
        None => refuse(flaw),
    };
    let (epoch, trimmed) = (policy.map(|policy| policy.format.epoch).unwrap_or_default(), text.trim_ascii());
    let is_date = trimmed.as_bytes().get(4) == Some(&b'-');

    let time = if !is_date && let Some(time) = since_epoch(trimmed, epoch) {
        // In milliseconds this is the spring of 1970, and a thousand times as much is the years 2001 to 2286.
        if (1_000_000_000..10_000_000_000).contains(&time) || (epoch > Epoch::Milliseconds && time < 1_000_000_000) {
            let meant = if epoch == Epoch::Milliseconds { "epoch seconds" } else { "a larger unit" };
            return fix(&format!("looks like {meant}; send {epoch}"), "epoch");
        } else if time > LAST_TIME {
            return fix(&format!("is not between the years 1970 and 9998; send {epoch}"), "epoch");
        }
        time
    } else if let Ok(time) = trimmed.parse::<Timestamp>() {
        time.as_millisecond()
    } else if let Ok(local) = trimmed.parse::<DateTime>() {
        let Some(zone) = policy.and_then(|policy| policy.format.zone.as_ref()) else {
            return fix("has no time zone; end it with Z or an offset", "zone");
        };
        zone.0.to_timestamp(local).map_or(Time::MAX, Timestamp::as_millisecond)
    } else {
        return refuse(&format!("is neither an RFC 3339 time nor epoch {epoch}"));
    };
    if (0..=LAST_TIME).contains(&time) { Ok(time) } else { refuse("is not between the years 1970 and 9998") }
}

fn since_epoch(text: &str, epoch: Epoch) -> Option<Time> {
    let nanos: i64 = match epoch {
        Epoch::Seconds => 1_000_000_000,
        Epoch::Milliseconds => 1_000_000,
        Epoch::Microseconds => 1_000,
        Epoch::Nanoseconds => 1,
    };
    match text.parse::<i64>() {
        Ok(whole) if nanos >= 1_000_000 => Some(whole.saturating_mul(nanos / 1_000_000)),
        Ok(whole) => Some(whole / (1_000_000 / nanos)),
        // A float is a little off its decimal digits, so it is rounded to microseconds before those are cut off.
        Err(_) => {
            let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
            Some((number * (nanos as f64 / 1000.0)).round() as i64 / 1000)
        }
    }
}
