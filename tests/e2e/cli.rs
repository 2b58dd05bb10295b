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
