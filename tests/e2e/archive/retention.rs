//! Files go once they are older than their topic's `archive`.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use super::{Archive, DAY, files};
use crate::rig::*;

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
