//! `onceward audit` gives what the view has, in the order of time.

use std::fs;

use crate::rig::*;

fn audit(host: &Host, pipeline: &Pipeline, args: &[&str]) -> Vec<Value> {
    let lines = host.cli(&[&["audit", &pipeline.name], args].concat()).ok();
    lines.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn the_audit_of_a_span_a_key_or_an_event_is_the_views() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let host = pipeline.start(QUICK_RETRIES);
        let (events, flaky) = (counts(9000, 7), Event::new("Retry", "flaky", json!({"times": 2})));
        pipeline.feed(with_duplicates(&events));
        let middle = from_now(0).round(jiff::Unit::Millisecond).unwrap() + jiff::SignedDuration::from_millis(1);
        let last = pipeline.select("audit", "true ORDER BY processed_at DESC LIMIT 1").remove(0);
        let middle = middle.max(time(&last["processed_at"]) + jiff::SignedDuration::from_millis(2));
        host.wait_until("a later moment", || from_now(0) > middle);
        pipeline.feed([flaky.record(), Record::default()]);
        pipeline.wait_record(&flaky, "applied");

        let with_time = |mut rows: Vec<Value>| {
            rows.iter_mut().for_each(|row| row["processed_at"] = json!(time(&row["processed_at"]).to_string()));
            rows
        };
        let view = |condition: &str| with_time(pipeline.select("audit", &format!("{condition} ORDER BY processed_at")));
        let (all, middle) = (view("true"), middle.to_string());
        assert_eq!(all.len(), 9904);
        assert!(with_time(audit(&host, &pipeline, &[])) == all);
        assert!(with_time(audit(&host, &pipeline, &["--until", &middle, "--since", "2020-01-01"])) == all[..9900]);
        assert_eq!(with_time(audit(&host, &pipeline, &["--since", &middle])), all[9900..]);
        assert!(with_time(audit(&host, &pipeline, &["--key", "k-3", "--since", "1h"])) == view("key = 'k-3'"));
        assert_eq!(column(&audit(&host, &pipeline, &["--event", &flaky.id]), "status"), ["retry", "retry", "applied"]);

        assert_says(host.cli(&["audit", &pipeline.name, "--key", "nobody"]).stderr, &["no rows"]);

        let refused = |args: &[&str]| host.cli(&[&["audit", &pipeline.name], args].concat()).failed();
        assert_says(refused(&["--since", "2027-01-02", "--until", "2027-01-02"]), &["the span is empty"]);
        assert_says(refused(&["--since", "02/01/2027"]), &["a day like 2027-01-02"]);
        assert_problem(&host.get(&pipeline.route("audit?kye=k-3")), 400, "bad-request");
    });
}

#[test]
fn text_stays_text_in_a_spreadsheet() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let host = pipeline.start("");
    let keys = [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2", "'-2"),
        ("\t+cmd", "\\t+cmd"),
        ("a;=1", "a;'=1"),
        ("a,\"b\"\r\n=c", "a,\"b\"\\r\\n=c"),
        ("007", "'007"),
        ("12345678901234567890", "'12345678901234567890"),
        ("42", "42"),
        ("Zoë", "Zoë"),
    ];
    pipeline.feed(keys.map(|(key, _)| count(key, 1)));
    assert_eq!(column(&audit(&host, &pipeline, &[]), "key"), keys.map(|(key, _)| key));

    host.cli(&["audit", &pipeline.name, "--out", "Audit.CSV"]).ok();
    let file = fs::read(host.folder().join("Audit.CSV")).unwrap();
    assert!(file.starts_with("\u{feff}".as_bytes()), "a spreadsheet is told that it is UTF-8");
    let mut reader = csv::Reader::from_reader(&*file);
    let mut header = Vec::from_iter(reader.headers().unwrap().iter().map(String::from));
    let place = header.iter().position(|name| name == "key").unwrap();
    assert_eq!(Vec::from_iter(reader.records().map(|row| row.unwrap()[place].to_owned())), keys.map(|(_, cell)| cell));
    header.sort();
    let row = pipeline.select("audit", "true").remove(0);
    assert_eq!(std::collections::BTreeSet::from_iter(row.as_object().unwrap().keys()), header.iter().collect());
}
