//! The archive holds each message once. This is what its scenarios share.

mod faults;
mod positions;
mod reading;
mod retention;

use std::fs;
use std::path::{Path, PathBuf};

use crate::rig::*;

const DAY: i64 = 24 * 3600 * 1000;
/// 2026-03-01T00:00:00Z
const MARCH: i64 = 1_772_323_200_000;

/// A topic, and the folder or bucket that it is archived to.
struct Archive {
    pipeline: Pipeline,
    scratch: Workdir,
    bucket: Option<(Bucket, Proxy)>,
}

impl Archive {
    fn in_folder(store: Store, partitions: i32) -> Self {
        let pipeline = Pipeline::embedded(store, partitions);
        Self { pipeline, scratch: Workdir::new("archive"), bucket: None }
    }

    fn in_bucket(store: Store, partitions: i32) -> Self {
        let bucket = Bucket::start();
        let proxy = Proxy::to(bucket.address());
        Self { bucket: Some((bucket, proxy)), ..Self::in_folder(store, partitions) }
    }

    fn folder(&self) -> PathBuf {
        self.scratch.path().join("archive")
    }

    /// With no pipeline.
    fn config(&self, more: &str) -> Config {
        let place = match &self.bucket {
            None => format!("url = {}", json!(self.folder())),
            Some((_, proxy)) => format!(
                "url = 's3://{}/archive'\nendpoint = 'http://{}'\n\
                 credentials = {{ access_key_id = '{}', secret_access_key = '${{S3_SECRET}}' }}",
                Bucket::NAME,
                proxy.address(),
                Bucket::KEY_ID
            ),
        };
        let tables = format!("[archive]\n{place}\n{more}\n[topics.{}]\narchive = '3y'", self.pipeline.topic);
        self.pipeline.servers().toml(&tables).env("S3_SECRET", Bucket::SECRET).env("NO_PROXY", "127.0.0.1")
    }

    fn quick(&self) -> Config {
        self.config("flush_every = '100ms'")
    }

    fn position(&self) -> i64 {
        self.pipeline
            .store
            .query("SELECT next_offset FROM onceward_archive")
            .iter()
            .map(|it| number(&it["next_offset"]))
            .sum()
    }

    #[track_caller]
    fn wait_archived(&self) {
        let end: i64 = self.pipeline.broker.watermarks(&self.pipeline.topic).iter().map(|(_, end)| end).sum();
        wait_until("the archive to catch up", PATIENCE, || self.position() == end);
    }

    /// Runs a query on the view that the manual defines.
    fn query(&self, query: &str) -> Vec<Value> {
        self.bucket.iter().for_each(|(bucket, _)| bucket.download("archive", self.scratch.path()));
        let view = documented("CREATE VIEW").replace("trade-events", &self.pipeline.topic);
        duckdb(self.scratch.path(), &format!("{view}\n{query}"))
    }

    fn messages(&self) -> Vec<Value> {
        self.query(
            "SELECT topic, kafka_partition, kafka_offset, epoch_ms(kafka_timestamp) AS time, day - DATE '1970-01-01' AS day,
                    hex(key) AS key, hex(body) AS body,
                    to_json([[hex(h.name), hex(h.value)] FOR h IN headers]) AS headers
             FROM messages ORDER BY generation, kafka_partition, kafka_offset",
        )
    }

    fn in_topic(&self) -> Vec<Value> {
        let hex = |bytes: &Option<Vec<u8>>| bytes.as_ref().map(hex::encode_upper);
        let messages = self.pipeline.broker.read(&self.pipeline.topic).into_iter().map(|it| {
            let headers = Vec::from_iter(it.headers.iter().map(|(name, value)| json!([hex::encode_upper(name), hex(value)])));
            json!({
                "topic": self.pipeline.topic, "kafka_partition": it.partition, "kafka_offset": it.offset,
                "time": it.timestamp, "day": it.timestamp / DAY, "key": hex(&it.key), "body": hex(&it.value), "headers": headers,
            })
        });
        messages.collect()
    }

    #[track_caller]
    fn assert_exact(&self) {
        self.wait_archived();
        assert_same(&self.messages(), &self.in_topic());
    }

    /// Has the store refuse the last step of every batch, whose files are then in place.
    fn refuse_to_finish(&self) {
        self.pipeline.store.query(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''not now''; END';
             CREATE TRIGGER refuse BEFORE UPDATE ON onceward_archive FOR EACH ROW
             WHEN (NEW.next_offset > OLD.next_offset) EXECUTE FUNCTION refuse()",
        );
    }
}

#[track_caller]
fn assert_same(archived: &[Value], expected: &[Value]) {
    archived.iter().zip(expected).for_each(|(archived, expected)| assert_eq!(archived, expected));
    assert_eq!(archived.len(), expected.len());
    assert!(!archived.is_empty());
}

/// The manual's block of SQL that has these words.
fn documented(words: &str) -> String {
    documented_sql("docs/archive.md").into_iter().find(|sql| sql.contains(words)).unwrap()
}

/// Messages of every odd kind, whose timestamps jump about among three days.
fn mixed(numbers: impl IntoIterator<Item = i64>) -> impl Iterator<Item = Record> {
    numbers.into_iter().map(|n| {
        let record = match n % 10 {
            0 => Record::tombstone(format!("k-{n}")),
            1 => Record::new("", "").header("", "").header("twice", "1").header("twice", *b"\xff\0"),
            2 => Record { headers: vec![("null".into(), None)], ..Record::default() },
            3 => Record::new(*b"\0\xfe", n.to_le_bytes()),
            _ => count(format!("k-{}", n % 50), n).record(),
        };
        Record { timestamp: Some(MARCH + n % 3 * DAY + n), ..record }
    })
}

#[track_caller]
fn wait_alarm(host: &Host, code: &str) -> Value {
    wait_for(code, PATIENCE, || {
        let alarms = host.get("/v1/archive").ok()["alarms"].take();
        alarms.as_array()?.iter().find(|alarm| alarm["code"] == code).cloned()
    })
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}
