//! Moving in and out: import, export, and the first claim of a group that another consumer has.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{fs, thread};

use reqwest::Method;

use crate::rig::*;
use crate::wire::{advertised, framed, overwrite};

fn import(host: &Host, pipeline: &Pipeline, query: &str, lines: impl Into<Vec<u8>>) -> Reply {
    let request = host.request(Method::POST, &pipeline.route(&format!("import{query}")));
    Reply::to(request.bearer_auth(TOKEN).body(lines.into()))
}

fn switch(host: &Host, pipeline: &Pipeline, action: &str) {
    host.post(&pipeline.route(action), json!({})).ok();
}

#[test]
fn a_hand_written_consumer_is_replaced_in_mid_stream_though_its_kafka_offset_trails_its_work() {
    let (pipeline, old) = (Pipeline::new(Store::postgres(), 4), Store::postgres());
    let Pipeline { name, topic, broker, store } = &pipeline;
    let orders = Orders::generate(OrderMix { events: 6000, ..OrderMix::default() });
    let events = Vec::from_iter(orders.events());
    let host = Host::start(&pipeline.config(&plugin("plugins/trade-state", &[]), "start_paused = true"));

    old.query(&include_str!("../../bench/src/native/schema.sql").replace("$pipeline", name));
    let mut consumer = Workdir::new("native");
    consumer.spawn(built("onceward-bench").args(["native", old.url(), broker.address(), topic, "4", "50", "2"]));
    let wait_handled = |consumer: &mut Workdir, events| {
        wait_until("the old consumer to get on", PATIENCE, || {
            consumer.assert_running();
            old.count("records") > events
        })
    };
    pipeline.send(&events[..2000]);
    wait_handled(&mut consumer, 1900);
    thread::scope(|scope| {
        scope.spawn(|| pipeline.send(paced(&events[2000..4000])));
        wait_handled(&mut consumer, 2500);
        consumer.stop();
        let is_done = "pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL";
        wait_until("its last commit to end", PATIENCE, || old.count(is_done) == 0);
    });
    assert_says(&pipeline.wait_state(&host, "paused")["why"]["reason"], &["stays out of the group"]);
    for row in old.query("SELECT * FROM progress") {
        broker.commit(name, topic, number(&row["kafka_partition"]) as i32, number(&row["next_offset"]) - 100);
    }

    let lines = old.query(
        "SELECT json_build_object('event_id', event_id, 'key', key)::text AS line FROM records
         UNION ALL
         SELECT json_build_object('key', key, 'state', state::json, 'timers', CASE WHEN deadline IS NOT NULL
                THEN json_build_array(json_build_object('name', 'Deadline', 'due_at', deadline)) END)::text
         FROM states",
    );
    let lines: String = lines.iter().map(|row| format!("{}\n", text(&row["line"]))).collect();
    fs::write(host.folder().join("old.jsonl"), lines).unwrap();
    let imported = host.cli(&["import", name, "old.jsonl", "--json"]).json();
    assert_has(&imported, json!({"event_ids": old.count("records"), "keys": old.count("states")}));
    let has_timers = || host.get(&pipeline.route("export")).body.contains("Deadline");
    assert!(has_timers());

    host.cli(&["resume", name]).ok();
    pipeline.feed(&events[4000..]);
    orders.assert_applied(store, name);
    assert!(pipeline.select("audit", "status = 'duplicate'").len() >= 400);
    assert!(!has_timers(), "each imported deadline is cancelled by its order's next step");
}

#[test]
fn an_export_carries_a_pipeline_to_another_store_whole() {
    const CONFIG: &str = "idempotency_key = [\"/payload/ref\"]\nstart_paused = true\nlimits.time = \"30s\"";
    let from = Pipeline::new(Store::postgres(), 2);
    let to = Pipeline::on(from.broker.clone(), Store::sqlite().into(), 2);
    let (source, target) = (from.start(CONFIG), to.start(CONFIG));
    let pay = |n| Event::new("Count", "payer", json!({"n": n, "ref": "r-1"}));
    let (paid, unknown) = (pay(5), Event::new("Unheard", "k", json!({})));
    let rejected = Event::new("Reject", "k", json!({"code": "no"}));
    let odd = Record::new(*b"\xff\n", count("", 3).id("\\odd\n").body());
    let armed = Event::new("Arm", "armed", json!({"name": "t", "at": from_now(3600).as_millisecond()}));
    // More than a page of keys, by their bytes.
    let large = (0..6).map(|n| Event::new("Grow", format!("large-{n}"), json!({"bytes": 1_000_000})));
    let events = Vec::from_iter([&paid, &unknown, &rejected, &armed].into_iter().cloned().chain(large));
    switch(&source, &from, "resume");
    from.feed(events.iter().map(Event::record).chain([odd.clone()]));
    assert_eq!(column(&from.letters(), "code"), ["no"]);
    from.wait_applied(9);

    let ran = source.cli(&["export", &from.name, "--out", "all.jsonl"]);
    assert_says(&ran.stderr, &["Exported 20 lines", "Left out 1 unfinished event"]);
    let file = source.folder().join("all.jsonl");
    let run = || target.cli(&["import", &to.name, file.to_str().unwrap(), "--json"]).json();
    assert_eq!(run(), json!({"event_ids": 10, "business_keys": 1, "keys": 9, "known": 0}));
    assert_eq!(run(), json!({"event_ids": 0, "business_keys": 0, "keys": 0, "known": 20}));
    assert!(target.cli(&["export", &to.name]).ok() == fs::read_to_string(&file).unwrap(), "the exports differ");

    // An imported id or business key is a duplicate whatever its payload.
    switch(&target, &to, "resume");
    let (changed, retried) = (Event { payload: json!({"n": 6}), ..paid.clone() }, pay(7));
    to.feed(events.iter().chain([&changed, &retried]).map(Event::record).chain([odd]));
    assert!(to.store.states(&to.name) == from.store.states(&from.name), "the states differ");
    assert_eq!(column(&to.letters(), "event_id"), [rejected.id]);
    assert_eq!([&to.record(&unknown)["status"], &to.record(&retried)["status"]], ["skipped"; 2]);
}

#[test]
fn a_running_lane_forgets_what_it_knew_before_an_import() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let host = pipeline.start("idempotency_key = [\"/payload/ref\"]");
        // Enough for it to take ids and keys to be new without asking.
        pipeline.feed(counts(1500, 600));
        let early = Event::new("NotYet", "waiting", json!({"count": 3}));
        pipeline.feed([&early]);
        let (handled, fresh) = (count("k-0", 1_000_000).id("17"), count("k-0", 1));
        let refunded = Event::new("Count", "k-0", json!({"n": 1_000_000, "ref": 42}));
        let lines = [
            json!({"event_id": 17}),
            json!({"event_type": "Count", "business_key": [42]}),
            json!({"key": "k-0", "state": {"sum": 10}}),
            json!({"key": "waiting", "state": {"count": 3}}),
            json!({"key": "timed", "timers": [{"name": "t", "due_at": from_now(-60).to_string()}]}),
        ];
        let lines = lines.map(|line| format!("{line}\r\n\r\n")).concat();
        assert_problem(&import(&host, &pipeline, "", &*lines), 409, "not-paused");
        switch(&host, &pipeline, "pause");
        assert_says(assert_problem(&import(&host, &pipeline, "", &*lines), 400, "bad-line"), &["line 5:", "\"k-0\""]);
        let utf16 = Vec::from_iter(format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes));
        assert_has(&import(&host, &pipeline, "?replace=true", utf16).ok(), json!({"event_ids": 1, "keys": 3}));
        switch(&host, &pipeline, "resume");

        pipeline.feed([&handled, &refunded, &fresh]);
        assert_eq!(pipeline.state("k-0")["sum"], 11);
        assert_eq!(pipeline.audit(&handled), ["duplicate"]);
        pipeline.wait_record(&early, "applied");
        host.wait_until("the imported timer", || pipeline.state("timed")["fired"] == 1);
        pipeline.assert_no_letters();
    });
}

#[test]
fn a_bad_line_or_a_broken_upload_changes_nothing() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let host = pipeline.start("start_paused = true");
        let key = "{\"key\":\"k\",\"state\":{}}\n";
        for (line, said) in [
            ("event_id,key", "not a JSON object"),
            (r#"{"eventId":"e"}"#, "unknown field `eventId`"),
            (r#"{"event_id":"e""#, "does not end on this line"),
            (r#"{"event_id":null}"#, "missing or null"),
            (r#"{"event_id":""}"#, "empty"),
            (r#"{"event_id":"e","status":"failed"}"#, "not finished"),
            (r#"{"event_id":"e","occurred_at":"2027-01-02 09:00:00"}"#, "no time zone"),
            (r#"{"event_id":"e","key":"j","state":{}}"#, "more than one kind"),
            (r#"{"key":"j"}"#, "missing or null"),
            (r#"{"key":"j","state":"{\"n\":1}"}"#, "a string that holds JSON"),
            (r#"{"key":"k","state":{"n":1}}"#, "--replace, or ?replace=true"),
            (r#"{"key":"j","state":{},"state_version":99}"#, "deploy the newer plugin"),
            (r#"{"key":"j","timers":[{"name":"t","due_at":1798880400}]}"#, "epoch seconds"),
            (r#"{"event_type":"Paid","business_key":["r"]}"#, "no idempotency_key is set"),
            (&format!(r#"{{"event_id":"{}"}}"#, "x".repeat(1025)), "the limit is 1024"),
            (&"x".repeat(5 << 20), "it has over"),
        ] {
            let detail = assert_problem(&import(&host, &pipeline, "", format!("{key}\n{line}\n")), 400, "bad-line");
            assert_says(detail, &["line 3:", said]);
        }
        assert_problem(&import(&host, &pipeline, "", "\r\n"), 400, "empty-import");
        assert_says(assert_problem(&import(&host, &pipeline, "", vec![0x1f, 0x8b, 8]), 400, "bad-line"), &["gzip"]);
        fs::write(host.folder().join("key.jsonl"), key).unwrap();
        assert_says(host.cli(&["import", &pipeline.name, "key.jsonl", "--dry-run"]).ok(), &["Not checked"]);
        let erase = ["erase", &pipeline.name, "k", "--reason", "asked", "--yes"];
        assert_says(host.cli(&erase).failed(), &["not-started", "onceward resume"]);

        // Long enough for a part of it to have been written.
        let good = key.to_owned() + &String::from_iter((0..20_000).map(|n| format!("{{\"event_id\":\"e-{n}\"}}\n")));
        fs::write(host.folder().join("bad.jsonl"), format!("{good}oops\n{good}")).unwrap();
        assert_says(host.cli(&["import", &pipeline.name, "bad.jsonl"]).failed(), &["line 20002:", "bad.jsonl"]);
        let mut socket = TcpStream::connect(host.url().trim_start_matches("http://")).unwrap();
        let head = format!("Host: onceward\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {}", good.len() + 1);
        write!(socket, "POST {} HTTP/1.1\r\n{head}\r\n\r\n{good}", pipeline.route("import")).unwrap();
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        _ = std::io::copy(&mut socket, &mut std::io::sink());

        assert_has(&import(&host, &pipeline, "?dry_run=true", &*good).ok(), json!({"event_ids": 20_000, "keys": 1}));
        assert_has(&import(&host, &pipeline, "", &*good).ok(), json!({"event_ids": 20_000, "keys": 1, "known": 0}));
        assert_eq!(pipeline.select("operations", "action = 'import'").len(), 1);
        assert_eq!(host.cli(&["export", &pipeline.name]).ok().lines().count(), 20_001);
    });
}

/// The embedded broker cannot describe a group, so this proxy says that it can, and answers in its stead.
fn describing_groups(broker: &Broker, group: String, has_stranger: Arc<AtomicBool>) -> Proxy {
    const DESCRIBE_GROUPS: u8 = 15;
    const API_VERSIONS: u8 = 18;
    /// Marks the correlation id of the request that stands in for it.
    const MARK: u8 = 0x7e;
    let target: SocketAddr = broker.address().parse().unwrap();
    let proxy = Proxy::to(target);
    let swaps = [
        (advertised(target), advertised(proxy.address())),
        // In the list of requests and their versions, it takes the place of one for telemetry.
        (vec![0, 71, 0, 0, 0, 0, 0, 72], vec![0, DESCRIBE_GROUPS, 0, 0, 0, 0, 0, 72]),
    ];
    let strings = |all: &[&str]| all.iter().flat_map(|it| [&[0, it.len() as u8], it.as_bytes()].concat()).collect();
    let edit = move |direction, frame: &[u8]| {
        if direction == Direction::ToServer && frame.starts_with(&[0, DESCRIBE_GROUPS, 0, 0]) {
            return [&[0, API_VERSIONS, 0, 0, MARK], &frame[5..8], &[0, 0]].concat();
        } else if direction == Direction::ToClient && frame.starts_with(&[MARK, 0]) {
            let clients = &["onceward", "consumer-orders-1"][..1 + usize::from(has_stranger.load(SeqCst))];
            let mut parts: Vec<Vec<u8>> = vec![vec![0], frame[1..4].into(), vec![0, 0, 0, 1, 0, 0]];
            parts.extend([strings(&[&group, "Stable", "consumer", "range"]), vec![0, 0, 0, clients.len() as u8]]);
            parts.extend(clients.iter().flat_map(|client| [strings(&["m", client, "/10.0.0.7"]), vec![0; 8]]));
            return parts.concat();
        }
        let mut frame = frame.to_vec();
        swaps.iter().for_each(|(old, new)| overwrite(&mut frame, old, new));
        frame
    };
    proxy.hook(move |direction, bytes| {
        // One read may bring several frames. All are small here, so none is split.
        let (mut rest, mut edited) = (&bytes[..], Vec::new());
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((frame, after)) = after.split_at_checked(u32::from_be_bytes(*length) as usize)
        {
            edited.extend(framed(&edit(direction, frame)));
            rest = after;
        }
        *bytes = [&edited, rest].concat();
        Action::Pass
    });
    proxy
}

#[test]
fn the_first_claim_waits_until_the_group_has_no_other_kind_of_member() {
    let pipeline = Pipeline::embedded(Store::sqlite(), 1);
    let has_stranger = Arc::new(AtomicBool::new(true));
    let proxy = describing_groups(&pipeline.broker, pipeline.name.clone(), has_stranger.clone());
    pipeline.send([count("k", 1)]);
    let config = pipeline.config(&probe(), "").env("ONCEWARD_LOG", "info,onceward_kafka=debug");
    let host = Host::start(&config.kafka("bootstrap.servers", &proxy.address().to_string()));

    let has_looked = |status: &Value| status["state"] == "group-in-use" || status["state"] == "running";
    let status = pipeline.wait_status(&host, "it to look at the group", has_looked);
    assert_eq!(status["state"], "group-in-use");
    assert_says(&status["why"]["reason"], &["(consumer-orders-1 at 10.0.0.7)"]);
    assert_eq!(status["partitions"], json!([]));
    has_stranger.store(false, SeqCst);
    pipeline.wait_applied(1);

    // From then on, a stray member must not keep the pipeline from running.
    has_stranger.store(true, SeqCst);
    host.terminate();
    host.restart();
    pipeline.feed([count("k", 1)]);
}

#[test]
fn an_id_whose_event_could_still_be_applied_is_not_imported() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let host = pipeline.start("");
        let (early, dead) =
            (Event::new("NotYet", "a", json!({"count": 9})), Event::new("Reject", "b", json!({"code": "no"})));
        pipeline.feed([&early, &dead]);
        switch(&host, &pipeline, "pause");
        let with_state = |event: &Event| {
            let lines = [json!({"key": event.key, "state": {"count": 9}}), json!({"event_id": event.id})];
            import(&host, &pipeline, "", format!("{}\n{}", lines[0], lines[1]))
        };
        assert_says(assert_problem(&with_state(&early), 400, "bad-line"), &["line 2", "parked", "resume"]);
        assert_says(assert_problem(&with_state(&dead), 400, "bad-line"), &["line 2", "dead", "dlq resolve"]);
        assert!(pipeline.store.states(&pipeline.name).is_empty());

        host.cli(&["dlq", "resolve", &pipeline.name, "--key", "b"]).ok();
        pipeline.wait_record(&dead, "discarded");
        assert_has(&with_state(&dead).ok(), json!({"keys": 1, "known": 1}));
    });
}

#[test]
fn a_timer_that_has_fired_and_not_finished_is_exported_as_it_was_set() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let host = pipeline.start("start_paused = true");
        // The plugin cannot read this state.
        let timers = json!([{"name": "t", "due_at": 2000, "set_at": 1000}]);
        import(&host, &pipeline, "", json!({"key": "k", "state": "odd", "timers": timers}).to_string()).ok();
        let before = host.cli(&["export", &pipeline.name]).ok();
        switch(&host, &pipeline, "resume");
        host.wait_until("the timer to fail", || pipeline.store.count("onceward_items") == 1);
        assert_eq!(host.cli(&["export", &pipeline.name]).ok(), before);
    });
}
