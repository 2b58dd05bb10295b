//! The archive holds each message once, whatever befalls its hosts, its store and its bucket.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, SystemTime};

use onceward_archive::{Credentials, Place, PlaceConfig, Swept};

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
        let pipeline = Pipeline::on(Broker::embedded().eager().into(), store.into(), partitions);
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
    let manual = fs::read_to_string(repository().join("docs/archive.md")).unwrap();
    manual.split("```").filter_map(|block| block.strip_prefix("sql\n")).find(|sql| sql.contains(words)).unwrap().into()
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

fn survives_kills(archive: &Archive) {
    let (pipeline, config) = (&archive.pipeline, archive.config("flush_every = '300ms'\nbuffer = '64KiB'"));
    let hosts = [Host::start(&config), Host::start(&config)];
    let is_done = AtomicBool::new(false);
    // Every partition passes where it now ends, so each has an owner that works.
    let wait_progress = || {
        let ends = pipeline.broker.watermarks(&pipeline.topic).into_iter().enumerate();
        let passed = ends.map(|(number, (_, end))| format!("(kafka_partition = {number} AND next_offset > {end})"));
        let passed = Vec::from_iter(passed);
        let rows = format!("onceward_archive WHERE {}", passed.join(" OR "));
        wait_until("the archive to move", PATIENCE, || pipeline.store.count(&rows) == passed.len());
    };
    thread::scope(|scope| {
        let began = SystemTime::now();
        let is_wanted = move |is_done: &AtomicBool| !is_done.load(SeqCst) && began.elapsed().unwrap() < PATIENCE;
        let is_done = &is_done;
        let load = mixed(0..).take_while(move |_| is_wanted(is_done));
        scope.spawn(|| pipeline.send(load.inspect(|_| thread::sleep(Duration::from_millis(2)))));
        for host in &hosts {
            wait_progress();
            host.restart();
        }

        // Both die with files in place that the store does not count, and more messages come before they are back.
        wait_progress();
        archive.refuse_to_finish();
        wait_until("a batch to be left unfinished", PATIENCE, || hosts.iter().any(|it| it.log().contains("not now")));
        hosts.iter().for_each(Host::kill);
        pipeline.store.query("DROP TRIGGER refuse ON onceward_archive");
        hosts.iter().for_each(Host::restart);

        // One wakes to find that the other has archived what it held.
        wait_progress();
        hosts[0].freeze();
        wait_progress();
        hosts[0].thaw();
        wait_progress();
        is_done.store(true, SeqCst);
    });
    archive.wait_archived();
    hosts.iter().for_each(|host| assert!(host.terminate().success()));
    archive.assert_exact();
}

#[test]
fn a_folder_matches_the_topic_after_kills() {
    survives_kills(&Archive::in_folder(Store::postgres(), 4));
}

#[test]
fn a_bucket_matches_the_topic_after_kills() {
    survives_kills(&Archive::in_bucket(Store::postgres(), 4));
}

#[test]
fn a_bucket_that_is_out_of_reach_pauses_the_archive_and_loses_nothing() {
    let archive = Archive::in_bucket(Store::sqlite(), 2);
    let (bucket, proxy) = archive.bucket.as_ref().unwrap();
    archive.pipeline.send(mixed(0..100));
    let host = Host::start(&archive.quick().env("S3_SECRET", "not-the-secret"));
    assert_says(wait_alarm(&host, "archive-paused"), &["s3://records/archive", "SignatureDoesNotMatch"]);
    assert_hides(host.log() + &host.get("/v1/archive").body, "not-the-secret");

    host.restart_with(&archive.quick());
    archive.wait_archived();
    proxy.hook(|_, _| Action::Cut);
    archive.pipeline.send(mixed(100..200));
    assert_says(wait_alarm(&host, "archive-paused"), &["cannot write to s3://records/archive"]);
    archive.pipeline.send(mixed(200..300));
    proxy.hook(|_, _| Action::Pass);
    archive.assert_exact();
    host.wait_until("the alarm to end", || host.get("/v1/archive").ok()["alarms"] == json!([]));

    // No test can age an object, so retention is asked as of tomorrow.
    let keys = (Bucket::KEY_ID.into(), Bucket::SECRET.into());
    let place = Place::new(&PlaceConfig::Bucket {
        url: "s3://records/archive".into(),
        endpoint: Some(format!("http://{}", bucket.address())),
        region: None,
        ca_file: None,
        credentials: Credentials::Keys { access_key_id: keys.0, secret_access_key: keys.1, session_token: None },
    });
    let (mut swept, after) = (Swept::default(), Workdir::new("swept"));
    place.unwrap().sweep(&archive.pipeline.topic, from_now(86_400).as_millisecond(), &mut swept).unwrap();
    assert_eq!(swept.days, ["2026-03-01", "2026-03-02", "2026-03-03"]);
    bucket.download("archive", after.path());
    assert!(!after.path().join("archive").exists());
}

#[test]
fn a_folder_that_takes_no_file_raises_an_alarm_and_does_not_hold_up_the_pipeline() {
    let archive = Archive::in_folder(Store::sqlite(), 2);
    let (pipeline, events) = (&archive.pipeline, counts(300, 7));
    let tables = format!("[archive]\nurl = {}\nflush_every = '100ms'", json!(archive.folder()));
    let host = Host::start(&pipeline.config(&probe(), "").toml(&tables));
    host.wait_until("the archive to start", || pipeline.store.count("onceward_archive") == 2);
    fs::write(archive.folder(), "a file, where the folder should be").unwrap();

    pipeline.feed(&events[..200]);
    let status = pipeline.wait_status(&host, "an alarm", |status| status["alarms"][0]["code"] == "archive-paused");
    assert_eq!(status["state"], "running");
    pipeline.feed(&events[200..]);
    assert_counted(pipeline, &events);
    assert_says(host.cli(&["status"]).ok(), &["the archive is paused", archive.folder().to_str().unwrap()]);
    assert_eq!(host.metric(r#"onceward_archive_alarm{code="archive-paused"}"#), 1.0);
    let metric = |name: &str| host.metric(&format!("onceward_archive_{name}{{topic={:?}}}", pipeline.topic));
    host.wait_until("the lag to show", || metric("lag") == 300.0);

    fs::remove_file(archive.folder()).unwrap();
    archive.assert_exact();
    pipeline.wait_status(&host, "the alarm to end", |status| status["alarms"] == json!([]));
    host.wait_until("the counts", || {
        [metric("messages_total"), metric("lag"), metric("buffered")] == [300.0, 0.0, 0.0]
    });
    assert_says(host.cli(&["archive", "status"]).ok(), &[&pipeline.topic, "forever"]);
}

#[test]
fn what_kafka_dropped_unread_stops_the_partition_until_the_gap_is_accepted() {
    let archive = Archive::in_folder(Store::sqlite(), 1);
    let Pipeline { topic, broker, store, .. } = &archive.pipeline;
    archive.pipeline.send(mixed(0..10));
    let host = Host::start(&archive.quick());
    archive.wait_archived();
    let before = archive.in_topic();
    assert_says(host.cli(&["archive", "resume", topic]).failed(), &["not-stopped"]);
    host.terminate();
    broker.produce_with(&[("compression.type", "none")], topic, (0..70).map(|_| Record::new("k", vec![7; 100_000])));
    let low = broker.watermarks(topic)[0].0;
    assert!(low > 10);

    host.restart();
    assert_says(wait_alarm(&host, "archive-stopped"), &[&format!("dropped offsets 10 to {}", low - 1)]);
    assert_says(host.cli(&["archive", "resume", topic, "--offset", "5"]).failed(), &["has no offset 5"]);
    let dry_run = host.cli(&["archive", "resume", topic, "--dry-run"]).ok();
    assert_says(dry_run, &["data-lost", &format!("passes over {}", low - 10)]);
    assert_eq!(archive.position(), 10);
    host.cli(&["archive", "resume", topic, "--reason", "down for a week"]).ok();
    archive.wait_archived();
    assert_same(&archive.messages(), &[before, archive.in_topic()].concat());
    let log = store.query("SELECT * FROM onceward_operations WHERE action LIKE 'archive-%' ORDER BY at");
    assert_eq!(column(&log, "action"), ["archive-stopped", "archive-resume"]);
    assert_says(&log[1], &["down for a week", &low.to_string()]);
}

#[test]
fn another_log_of_the_same_name_overwrites_nothing() {
    let mut archive = Archive::in_folder(Store::sqlite(), 1);
    archive.pipeline.send(mixed(0..30));
    let host = Host::start(&archive.quick());
    archive.wait_archived();
    let before = archive.in_topic();
    host.terminate();

    archive.pipeline.broker = Broker::embedded().eager().into();
    archive.pipeline.broker.create_topic(&archive.pipeline.topic, 1);
    archive.pipeline.send(mixed(100..150));
    host.restart_with(&archive.quick());
    wait_alarm(&host, "archive-stopped");
    assert_says(host.cli(&["archive", "resume", &archive.pipeline.topic]).ok(), &["other-cluster", "new generation"]);
    archive.wait_archived();
    assert_same(&archive.messages(), &[before, archive.in_topic()].concat());
}

#[test]
fn a_store_that_is_restored_or_lost_goes_on_from_the_files() {
    let mut archive = Archive::in_folder(Store::sqlite(), 2);
    let run = |archive: &Archive, numbers| {
        archive.pipeline.send(mixed(numbers));
        let host = Host::start(&archive.quick());
        archive.wait_archived();
        host.terminate();
    };
    run(&archive, 0..100);
    let backup = archive.pipeline.store.backup();
    run(&archive, 100..200);
    run(&archive, 200..300);
    archive.pipeline.store = backup.into();
    run(&archive, 300..400);
    archive.assert_exact();

    // A new store cannot tell itself from a second deployment that shares the group, so a person must.
    archive.pipeline.store = Store::sqlite().into();
    archive.pipeline.send(mixed(400..500));
    let host = Host::start(&archive.quick());
    assert_says(wait_alarm(&host, "archive-stopped"), &["another store"]);
    host.cli(&["archive", "resume", &archive.pipeline.topic]).ok();
    archive.assert_exact();
}

#[test]
fn a_span_is_replayed_byte_for_byte_in_each_partitions_order() {
    let archive = Archive::in_folder(Store::sqlite(), 3);
    let Pipeline { topic, broker, .. } = &archive.pipeline;
    archive.pipeline.send(mixed(0..6000));
    // So that files have several row groups, and only the stop writes the last of them.
    let host = Host::start(&archive.config("buffer = '256KiB'"));
    host.wait_until("all to be read", || host.archive_intake() == 6000);
    host.terminate();
    assert_eq!(archive.position(), 6000);

    let replay = |args: &[&str]| host.cli(&[&["archive", "replay", topic], args].concat());
    let replayed = |args: &[&str], is_wanted: &dyn Fn(&Received) -> bool| {
        let target = broker.topic("replayed", 3);
        let sent = replay(&[args, &["--to", &target, "--json"]].concat()).json();
        let content = |it: Received| (it.partition, it.timestamp, it.key, it.value, it.headers);
        let expected = Vec::from_iter(broker.read(topic).into_iter().filter(is_wanted).map(content));
        assert!(expected == Vec::from_iter(broker.read(&target).into_iter().map(content)), "{args:?}");
        assert_eq!(sent["messages"], expected.len());
    };
    replayed(&[], &|_| true);
    let span = MARCH + DAY..MARCH + 2 * DAY + 3000;
    replayed(&["--since", "2026-03-02", "--until", "2026-03-03T01:00:03+01:00"], &|it| span.contains(&it.timestamp));
    replayed(&["--key", "k-7", "--key", "k-8"], &|it| matches!(it.key.as_deref(), Some(b"k-7" | b"k-8")));
    replayed(&["--partition", "1"], &|it| it.partition == 1);
    assert_says(replay(&["--dry-run"]).ok(), &["6000 messages", "Nothing was sent"]);
    assert_says(replay(&["--dry-run", "--until", "2026-03-01"]).failed(), &["nothing-archived"]);
    assert_says(replay(&["--dry-run", "--until", "2026-03-02T10:00"]).failed(), &["with its zone"]);

    let file = &files(&archive.folder().join(topic).join("day=2026-03-02"))[0];
    fs::write(file, &fs::read(file).unwrap()[..100]).unwrap();
    assert_says(replay(&["--dry-run"]).failed(), &[file.file_name().unwrap().to_str().unwrap(), "is damaged"]);
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_manuals_query_finds_an_orders_events_among_odd_messages() {
    let archive = Archive::in_folder(Store::sqlite(), 2);
    let on = |day: i64, record| Record { timestamp: Some(MARCH + day * DAY), ..record };
    let event = |kind, key, id| Event::new(kind, key, json!({"orderId": key, "amount": 12550})).id(id).record();
    archive.pipeline.send(mixed(0..100).chain([
        on(-1, event("OrderCreated", "o-1", "too-early")),
        on(0, event("OrderCreated", "o-1", "e-1")),
        on(0, event("OrderCreated", "o-2", "another-order")),
        on(1, Record::new("o-1", *b"\xff not JSON")),
        on(2, event("PaymentStarted", "o-1", "e-2")),
        Record { timestamp: Some(i64::MAX / 2), ..Record::new("o-3", "from a clock in nanoseconds") },
    ]));
    let _host = Host::start(&archive.quick());
    archive.wait_archived();
    let found = archive.query(&documented("'o-1'"));
    assert_eq!(column(&found, "event_id"), [json!("e-1"), Value::Null, json!("e-2")]);
    assert_has(&found[2], json!({"event_type": "PaymentStarted", "amount": 12550}));
    assert_eq!(archive.messages().len(), 106);
    let codecs = archive.query("SELECT DISTINCT compression FROM parquet_metadata('archive/*/*/*')");
    assert_eq!(column(&codecs, "compression"), ["ZSTD"]);
}

#[test]
fn retention_deletes_a_file_once_both_its_day_and_its_writing_are_past() {
    let archive = Archive::in_folder(Store::sqlite(), 1);
    let Pipeline { topic, store, .. } = &archive.pipeline;
    let now = from_now(0).as_millisecond();
    let aged = |days: i64| Record { timestamp: Some(now - days * DAY), ..Record::new("k", days.to_string()) };
    archive.pipeline.send([aged(2000), aged(1100), aged(1090), aged(500)]);
    let host = Host::start(&archive.quick());
    archive.wait_archived();
    host.terminate();
    let mut days = files(&archive.folder().join(topic));
    days.sort();
    // The first stays as it is: a message that came just now, from a producer whose clock is wrong.
    for file in days[1..].iter().flat_map(|day| files(day)) {
        File::open(file).unwrap().set_modified(SystemTime::now() - Duration::from_secs(1100 * 86_400)).unwrap();
    }
    let kept = || column(&archive.query("SELECT decode(body) AS age FROM messages ORDER BY kafka_offset"), "age");
    let wait_sweeps = |sweeps| {
        host.wait_until("a sweep", || store.count("onceward_operations WHERE action = 'archive-swept'") == sweeps)
    };
    host.restart();
    wait_sweeps(1);
    assert_eq!(kept(), ["2000", "1090", "500"]);
    assert!(!days[1].exists());

    let file = host.folder().join("onceward.toml");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("'3y'", "'2y'")).unwrap();
    let plan = host.cli(&["apply", "--dry-run", "--json"]).json();
    assert_eq!(plan["changes_grants"], true);
    assert_says(&plan["rules"], &["cut from 1096d to 731d"]);
    host.cli(&["apply", "--yes"]).ok();
    wait_sweeps(2);
    assert_eq!(kept(), ["2000", "500"]);
}
