//! Times and durations, in whole milliseconds. Their arithmetic saturates, since an event can claim any date.

use std::{fmt, ops, str::FromStr, time};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Milliseconds since the Unix epoch, which is also its JSON form. It is read from RFC 3339 in UTC too, which is how
/// the timestamps of Avro and Protobuf arrive.
///
/// It displays as RFC 3339 in UTC, held within the years 1970 to 9999.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// The day in UTC, as `2027-01-02`.
    pub fn date(self) -> String {
        let mut text = self.to_string();
        text.truncate("YYYY-MM-DD".len());
        text
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const END_OF_9999: i64 = 253_402_300_799_999;
        let since_epoch = time::Duration::from_millis(self.0.clamp(0, END_OF_9999).unsigned_abs());
        humantime::format_rfc3339_millis(time::UNIX_EPOCH + since_epoch).fmt(f)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Either;

        impl de::Visitor<'_> for Either {
            type Value = Timestamp;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(r#"epoch milliseconds, or a time in UTC like "2027-01-02T09:00:00Z""#)
            }

            fn visit_i64<E: de::Error>(self, millis: i64) -> Result<Timestamp, E> {
                Ok(Timestamp(millis))
            }

            fn visit_u64<E: de::Error>(self, millis: u64) -> Result<Timestamp, E> {
                millis.try_into().map(Timestamp).map_err(|_| E::invalid_value(de::Unexpected::Unsigned(millis), &self))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
                let since_epoch = || humantime::parse_rfc3339(text).ok()?.duration_since(time::UNIX_EPOCH).ok();
                // As the key of a map, a number is a string.
                let millis = text.parse().ok().or_else(|| since_epoch()?.as_millis().try_into().ok());
                millis.map(Timestamp).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
            }
        }

        from.deserialize_any(Either)
    }
}

impl ops::Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add_unsigned(duration.0))
    }
}

impl ops::Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub_unsigned(duration.0))
    }
}

/// A length of time. In settings and JSON it is text, such as `"500ms"`, `"30m"` or `"1h 30m"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(u64);

impl Duration {
    pub const ZERO: Self = Self(0);

    pub const fn millis(millis: u64) -> Self {
        Self(millis)
    }

    pub const fn seconds(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1_000))
    }

    pub const fn minutes(minutes: u64) -> Self {
        Self(minutes.saturating_mul(60_000))
    }

    pub const fn hours(hours: u64) -> Self {
        Self(hours.saturating_mul(3_600_000))
    }

    pub const fn as_millis(self) -> u64 {
        self.0
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = humantime::parse_duration(text)
            .map_err(|_| format!(r#"{text:?} is not a duration: write it like "500ms", "30m" or "24h""#))?;
        Ok(Self(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(time::Duration::from_millis(self.0)).fmt(f)
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Text;

        impl de::Visitor<'_> for Text {
            type Value = Duration;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(r#"a duration like "30m""#)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Duration, E> {
                text.parse().map_err(E::custom)
            }
        }

        from.deserialize_str(Text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_is_read_from_milliseconds_or_from_utc() {
        let read = |json| serde_json::from_str::<Timestamp>(json).ok();
        for json in ["1798880400123", r#""1798880400123""#, r#""2027-01-02T09:00:00.123456Z""#] {
            assert_eq!(read(json), Some(Timestamp(1_798_880_400_123)), "{json}");
        }
        assert_eq!(read("-1"), Some(Timestamp(-1)));
        assert_eq!([read(r#""2027-01-02T09:00:00""#), read(r#""2027-01-02T10:00:00+01:00""#)], [None; 2]);
    }
}
