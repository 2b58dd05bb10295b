//! What a file's path says: `TOPIC/day=2027-01-02/p00003-g0-FIRST-LAST.parquet`.

use jiff::{Timestamp, civil::Date, tz::Offset};
use object_store::path::Path;
use onceward_engine::Time;

pub const DAY: Time = 24 * 3600 * 1000;

/// Days since 1970, in UTC.
pub type Day = i32;

/// In the order in which a partition was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileName {
    pub partition: i32,
    /// Rises when the topic is made again, and its offsets start anew.
    pub generation: i32,
    /// The batch's offsets. The file has those of them that fall on its day.
    pub start: i64,
    pub end: i64,
    pub day: Day,
}

impl FileName {
    pub fn path(&self, topic: &str) -> Path {
        let Self { partition, generation, start, end, day } = self;
        day_folder(topic, *day).join(format!("p{partition:05}-g{generation}-{start:015}-{:015}.parquet", end - 1))
    }

    /// None for a file that is not ours.
    pub fn parse(day: Day, path: &Path) -> Option<Self> {
        let name = path.filename()?.strip_circumfix('p', ".parquet")?;
        let [partition, generation, first, last] = Vec::from_iter(name.split('-')).try_into().ok()?;
        let (partition, generation) = (partition.parse().ok()?, generation.strip_prefix('g')?.parse().ok()?);
        Some(Self {
            partition,
            generation,
            start: first.parse().ok()?,
            end: last.parse::<i64>().ok()?.checked_add(1)?,
            day,
        })
    }
}

pub fn day_of(time: Time) -> Day {
    time.div_euclid(DAY) as Day
}

pub fn date(day: Day) -> Date {
    Offset::UTC.to_datetime(Timestamp::from_millisecond(Time::from(day) * DAY).unwrap_or_default()).date()
}

pub fn day_folder(topic: &str, day: Day) -> Path {
    Path::from(topic).join(format!("day={}", date(day)))
}

pub fn parse_day(folder: &Path) -> Option<Day> {
    let date: Date = folder.filename()?.strip_prefix("day=")?.parse().ok()?;
    Some(day_of(Offset::UTC.to_timestamp(date.into()).ok()?.as_millisecond()))
}
