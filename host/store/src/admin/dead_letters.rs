//! Finds dead letters: by the page, one whole, or counted by code.

use onceward_engine::{Decoder, Life, Name, Standing, Time, rfc3339};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{among, shown};
use crate::{
    Body, PipelineStore, Result, codec,
    db::{Cell, cells},
};

/// How many bytes of each body a listing has.
const LISTED: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetter {
    pub id: i64,
    pub event_id: String,
    pub key: Option<String>,
    pub topic: String,
    pub partition: i64,
    pub offset: i64,
    pub status: String,
    pub code: String,
    pub reason: String,
    pub attempts: i64,
    pub failed_at: String,
    #[serde(flatten)]
    pub body: Body,
    /// The size of the whole body.
    pub body_bytes: i64,
    /// Whether this is only the start of the body. A listing has the first 4096 bytes.
    pub body_cut: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WholeDeadLetter {
    #[serde(flatten)]
    pub letter: DeadLetter,
    /// The Kafka message's timestamp.
    pub sent_at: String,
    pub headers: Vec<ShownHeader>,
    /// The body as JSON, if a registry's schema describes it and can be had.
    pub body_json: Option<String>,
    /// What is handled in place of the body, if an operator has corrected it.
    pub correction: Option<String>,
}

/// Bytes that are not text are spelled as in keys: `\x` and hex.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShownHeader {
    pub name: String,
    pub value: Option<String>,
}

/// The dead letters that share a code and a status.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetterGroup {
    pub code: String,
    pub status: String,
    pub count: i64,
    pub first_failed_at: String,
    pub last_failed_at: String,
    pub example_reason: String,
}

/// The dead letters that meet every condition given.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Selection {
    pub ids: Option<Vec<i64>>,
    pub code: Option<String>,
    pub key: Option<String>,
    pub event_id: Option<String>,
    pub topic: Option<String>,
    /// Those that last failed at this time or later.
    pub since: Option<Time>,
    /// Those that last failed before this time.
    pub until: Option<Time>,
    /// With none, those that are open or redriving.
    pub status: Option<Standing>,
}

impl Selection {
    /// A condition on `onceward_items i`, and its parameters.
    pub(super) fn condition(&self, pipeline: i64) -> (String, Vec<Cell<'static>>) {
        const OF_TOPIC: &str = "i.source IN (SELECT id FROM onceward_sources WHERE pipeline = $1 AND topic = ?)";
        let mut text = "i.pipeline = $1 AND i.standing IS NOT NULL".to_owned();
        let mut parameters = cells![pipeline].to_vec();
        let name = |name: &Option<String>| name.as_deref().map(|name| Name::parse(name).to_string().into());
        for (condition, value) in [
            ("i.code = ?", self.code.clone().map(Cell::from)),
            ("i.key = ?", name(&self.key)),
            ("i.event_id = ?", name(&self.event_id)),
            (OF_TOPIC, self.topic.clone().map(Cell::from)),
            ("i.failed_at >= ?", self.since.map(Cell::from)),
            ("i.failed_at < ?", self.until.map(Cell::from)),
            ("i.standing = ?", self.status.map(|status| <&str>::from(status).into())),
        ] {
            if let Some(value) = value {
                parameters.push(value);
                text += &format!(" AND {}", condition.replace('?', &format!("${}", parameters.len())));
            }
        }
        if self.status.is_none() {
            text += " AND i.standing IN ('open', 'redriving')";
        }
        if let Some(ids) = &self.ids {
            text += &format!(" AND {}", among("i.id", ids));
        }
        (text, parameters)
    }
}

type Blob = Option<Vec<u8>>;
type Row = (i64, String, String, String, i64, i64, String, String, String, i64, Time, Option<i64>, Blob);

/// Selects a [`Row`], with this expression for its body.
fn select(body: &str) -> String {
    format!(
        "SELECT i.id, i.event_id, i.key, s.topic, s.kafka_partition, i.kafka_offset, i.standing, i.code, i.reason,
                i.attempts, i.failed_at, CAST(length(i.body) AS BIGINT), {body}
         FROM onceward_items i JOIN onceward_sources s ON s.id = i.source"
    )
}

fn letter(row: Row) -> DeadLetter {
    let (id, event_id, key, topic, partition, offset, status, code, reason, attempts, at, size, body) = row;
    // To SQLite, a part of an empty body is null.
    let (mut body, body_bytes) = (size.map(|_| body.unwrap_or_default()), size.unwrap_or(0));
    let cut = body.as_mut().filter(|body| (body.len() as i64) < body_bytes);
    let body_cut = cut.is_some();
    if let Some(body) = cut
        && let Err(error) = str::from_utf8(body)
        && error.error_len().is_none()
    {
        // Text that was cut within a character is still text.
        body.truncate(error.valid_up_to());
    }
    DeadLetter {
        id,
        event_id,
        key: shown(key),
        topic,
        partition,
        offset,
        status,
        code,
        reason,
        attempts,
        failed_at: rfc3339(at),
        body: body.into(),
        body_bytes,
        body_cut,
    }
}

impl PipelineStore {
    /// A page of them, in the order of their ids.
    pub fn dead_letters(&self, selection: &Selection, after: i64, most: u32) -> Result<Vec<DeadLetter>> {
        let (condition, parameters) = selection.condition(self.id);
        let query = format!(
            "{} WHERE i.id IN (SELECT i.id FROM onceward_items i WHERE {condition} AND i.id > {after}
                               ORDER BY i.id LIMIT {most})
             ORDER BY i.id",
            select(&format!("substr(i.body, 1, {LISTED})"))
        );
        Ok(self.store.pool.read(|db| db.all(&query, &parameters))?.into_iter().map(letter).collect())
    }

    /// Whatever its status.
    pub fn dead_letter(&self, id: i64, decoder: &Decoder) -> Result<Option<WholeDeadLetter>> {
        const IT: &str = "WHERE i.pipeline = $1 AND i.id = $2 AND i.standing IS NOT NULL";
        let rows = self.store.pool.read(|db| {
            let row = db.first(&format!("{} {IT}", select("i.body")), &cells![self.id, id])?;
            let query = format!(
                "SELECT i.id, '', {} FROM onceward_items i JOIN onceward_sources s ON s.id = i.source {IT}",
                codec::ITEM
            );
            Ok(row.zip(db.first(&query, &cells![self.id, id])?))
        })?;
        let Some((row, item)) = rows else { return Ok(None) };
        let (_, _, life, message) = codec::parts(item);
        // A registry that is down must not hide the dead letter, and JSON that was cut at its limit is none.
        let json = decoder.body(&message).ok().filter(|json| Some(json) != message.body.as_ref());
        let json = json.filter(|json| serde_json::from_slice::<IgnoredAny>(json).is_ok());
        let spell = |bytes: Vec<u8>| Name::from_bytes(&bytes).to_string();
        let headers = message.headers.into_iter();
        Ok(Some(WholeDeadLetter {
            letter: letter(row),
            sent_at: rfc3339(message.timestamp),
            headers: headers.map(|it| ShownHeader { name: spell(it.name), value: it.value.map(spell) }).collect(),
            body_json: json.and_then(|json| String::from_utf8(json.into()).ok()),
            correction: serde_json::from_str::<Life>(&life)?.correction.map(String::from),
        }))
    }

    /// The largest group first.
    pub fn dead_letter_groups(&self, selection: &Selection) -> Result<Vec<DeadLetterGroup>> {
        let (condition, parameters) = selection.condition(self.id);
        let query = format!(
            "SELECT g.code, g.standing, g.letters, g.earliest, g.latest, example.reason
             FROM (SELECT i.code, i.standing, count(*) AS letters, min(i.failed_at) AS earliest,
                          max(i.failed_at) AS latest, max(i.id) AS example
                   FROM onceward_items i WHERE {condition} GROUP BY i.code, i.standing) g
             JOIN onceward_items example ON example.id = g.example
             ORDER BY g.letters DESC, g.example"
        );
        let rows = self.store.pool.read(|db| db.all(&query, &parameters))?;
        let groups = rows.into_iter().map(|(code, status, count, first, last, example_reason)| DeadLetterGroup {
            code,
            status,
            count,
            first_failed_at: rfc3339(first),
            last_failed_at: rfc3339(last),
            example_reason,
        });
        Ok(groups.collect())
    }
}
