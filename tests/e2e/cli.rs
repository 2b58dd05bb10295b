//! The commands around the service.

use std::fs;

use crate::rig::*;

#[test]
fn build_writes_a_component_or_says_why_not() {
    let folder = Workdir::new("build");
    let build = |source| run(onceward().arg("build").arg(source).current_dir(folder.path()));
    assert_says(build(repository().join("plugins/wallet")).ok(), &["Built wallet", "wallet.wasm"]);
    assert!(fs::read(folder.path().join("wallet.wasm")).unwrap().starts_with(b"\0asm\x0d\0\x01\0"));
    assert_says(build(folder.path().into()).failed(), &["error[build-failed]", "Cargo.toml"]);
}

#[test]
fn produce_sends_a_whole_file_or_none_of_it() {
    let pipeline = Pipeline::new(Store::sqlite(), 3);
    let host = pipeline.start("");
    let event =
        |n: i64| Event::new("Count", format!("a-{}", n % 4), json!({"account": format!("a-{}", n % 4), "n": n}));
    let events: Vec<_> = (0..20).map(event).collect();
    let lines: String = events.iter().map(|event| event.body() + "\r\n").collect();
    let produce = |content: String, key| {
        fs::write(host.folder().join("events.jsonl"), content).unwrap();
        host.cli(&["produce", &pipeline.topic, "events.jsonl", "--key", key])
    };
    assert_says(produce(format!("{lines}oops\n"), "/payload/account").failed(), &["events.jsonl:21", "--raw"]);
    assert_says(produce(lines.clone(), "/payload/acount").failed(), &["events.jsonl:1", "--key"]);
    assert_eq!(pipeline.broker.watermarks(&pipeline.topic), [(0, 0); 3]);

    // As a Windows editor would save it.
    assert_says(produce(format!("\u{feff}{lines}\r\n"), "/payload/account").ok(), &["Sent 20 events"]);
    pipeline.wait_consumed();
    assert_counted(&pipeline, &events);
}

#[test]
fn hostile_text_stays_text_in_commands_and_logs() {
    const HOSTILE: &str = "a/../b?c=%41#'\"; --\u{1b}[2J\u{202e}\nforged";
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let (host, name) = (pipeline.start(QUICK_RETRIES), &*pipeline.name);
        pipeline.feed([
            Event::new("Log", HOSTILE, json!({"message": HOSTILE, "n": 7})),
            Event::new("Panic", HOSTILE, json!({"message": HOSTILE})).id(HOSTILE),
            count(HOSTILE, 1),
        ]);
        pipeline.wait_status(&host, "the panic to die", |status| status["dead_letters"]["open"] == 1);
        host.cli(&["pause", name, "--reason", HOSTILE]).ok();
        pipeline.wait_state(&host, "paused");

        let commands: [&[&str]; 6] = [
            &["status"],
            &["status", name],
            &["trace", HOSTILE],
            &["state", name, HOSTILE],
            &["dlq", "list", name, "--key", HOSTILE],
            &["operations", name],
        ];
        let complaint = host.cli(&["state", HOSTILE, "k"]).failed();
        for said in commands.map(|command| host.cli(command).ok()).into_iter().chain([complaint, host.log()]) {
            assert_says(&said, &["a/../b?c=%41#"]);
            ["\u{1b}", "\u{202e}", "\nforged"].into_iter().for_each(|acts| assert_hides(&said, acts));
        }

        let key = host.cli(&["state", name, HOSTILE, "--json"]).json();
        assert_eq!((&key["key"], &key["state"]["last"]), (&json!(HOSTILE), &json!(7)));
        let story = host.cli(&["trace", HOSTILE, "--json"]).json()[name].take();
        assert_has(&story, json!({"event_id": HOSTILE, "key": HOSTILE, "status": "dead"}));
        assert_eq!(column(story["steps"].as_array().unwrap(), "status"), ["retry", "retry", "dead"]);
    });
}

#[test]
fn produce_waits_for_a_topic_that_is_being_created() {
    let (broker, store, mut folder) = (Broker::start(), Store::sqlite(), Workdir::new("produce"));
    let (topic, events) = (unique("late"), counts(3, 1));
    let config = Config::new(&broker, &store).kafka("allow.auto.create.topics", "false");
    let (config_file, file) = (folder.path().join("onceward.toml"), folder.path().join("events.jsonl"));
    fs::write(&config_file, config.render(0)).unwrap();
    fs::write(&file, Vec::from_iter(events.iter().map(Event::body)).join("\n")).unwrap();
    folder.spawn(onceward().args(["produce", &topic]).arg(file).arg("--config").arg(config_file));

    wait_until("the first try to fail", PATIENCE, || folder.log().contains("Trying again"));
    broker.create_topic(&topic, 1);
    assert!(wait_for("produce to end", PATIENCE, || folder.exit_status()).success(), "{}", folder.log());
    let sent = broker.read(&topic).into_iter().map(|message| message.json()["payload"]["n"].clone());
    assert_eq!(Vec::from_iter(sent), [0, 1, 2]);
}

#[test]
fn a_plan_has_headroom_and_says_what_it_assumed() {
    let plan = |args: &str| run(onceward().arg("plan").args(args.split(' ')));
    for (args, hosts, partitions, headroom) in [
        ("--rate 100", 2, 6, 500.0),
        ("--rate 20000 --per-host 10000 --event-bytes 100", 4, 8, 2.0),
        ("--rate 20000 --per-host 10000 --event-bytes 5000", 4, 32, 2.0),
        // 64 calls at a time, of 50 ms, for half of the events: 2,560 a second.
        ("--rate 5120 --call-time 50ms --call-percent 50", 4, 8, 2.0),
        ("--rate 200000", 16, 64, 0.5),
    ] {
        let plan = plan(&format!("{args} --json")).json();
        assert_has(&plan, json!({"hosts": hosts, "partitions": partitions, "headroom": headroom}));
        assert_eq!(plan["warnings"] != json!([]), headroom < 2.0, "{plan}");
    }
    assert_says(plan("--rate 200000").ok(), &["25000 events a second", "a guess", "never", "the store limits"]);
    assert_says(plan("--rate 0").failed(), &["--rate"]);
    assert_says(plan("--rate 5 --handler-time 3").failed(), &["with its unit"]);
}

#[test]
fn completions_name_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert_says(run(onceward().args(["completions", shell])).ok(), &["approvals", "dry-run"]);
    }
}
