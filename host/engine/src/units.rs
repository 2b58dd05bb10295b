//! Times, spans and sizes, and how people write them.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch.
pub type Time = i64;

/// The end of the year 9998. No time is later, so sums of times and spans cannot overflow.
pub const LAST_TIME: Time = 253_370_764_799_999;

pub fn rfc3339(time: Time) -> String {
    let time = jiff::Timestamp::from_millisecond(time.clamp(0, LAST_TIME)).unwrap_or_default();
    format!("{time:.3}")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Clock {
    Wall,
    /// The latest moment by which all that had been produced is now consumed. Draining a backlog must not expire
    /// an order whose payment is in that backlog, so timers run on this clock.
    CaughtUp,
}

impl Clock {
    pub const ALL: [Clock; 2] = [Clock::Wall, Clock::CaughtUp];
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Clocks {
    pub wall: Time,
    pub caught_up: Time,
}

impl Clocks {
    pub fn read(self, clock: Clock) -> Time {
        match clock {
            Clock::Wall => self.wall,
            Clock::CaughtUp => self.caught_up,
        }
    }
}

/// A length of time in milliseconds, written as `"500ms"`, `"30m"` or `"1h 30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String", expecting = "a length of time with its unit, such as \"30s\"")]
pub struct Span(pub i64);

impl Span {
    pub const fn seconds(seconds: i64) -> Self {
        Self(seconds * 1000)
    }

    pub const fn minutes(minutes: i64) -> Self {
        Self::seconds(minutes * 60)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.trim().to_lowercase().parse::<jiff::Span>().ok();
        span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|duration| i64::try_from(duration.as_millis()).ok())
            .filter(|millis| (0..LAST_TIME).contains(millis))
            .map(Self)
            .ok_or_else(|| {
                format!("{text:?} is not a length of time; write one like \"500ms\", \"30s\", \"2h\" or \"7d\"")
            })
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Duration::from_millis(span.0.max(0).unsigned_abs())
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", jiff::SignedDuration::from_millis(self.0))
    }
}

/// A number of bytes, written as `"64KiB"` or `"16MB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String", expecting = "a size with its unit, such as \"4MiB\"")]
pub struct Size(pub usize);

impl Size {
    pub const fn mib(mib: usize) -> Self {
        Self(mib << 20)
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let size = text.trim().parse::<bytesize::ByteSize>().ok().and_then(|size| size.0.try_into().ok());
        size.map(Self).ok_or_else(|| format!("{text:?} is not a size; write one like \"64KiB\" or \"16MiB\""))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0 as u64).fmt(f)
    }
}
