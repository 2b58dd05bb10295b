//! Import and export, through the CLI, with a file on disk at each end.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::time::Instant;

use onceward_tests::{Broker, Config, Host, Postgres, Store, Workdir, plugin, unique};

use super::Figures;
use super::rig::{mib, per_second};
use crate::report::grouped;

/// Three ids to each order, and a timer on every tenth order.
pub fn in_and_out(postgres: &Postgres, lines: usize) -> Figures {
    let folder = Workdir::new("moving");
    let [given, exported] = ["in.jsonl", "out.jsonl"].map(|name| folder.path().join(name).display().to_string());
    let mut file = BufWriter::new(File::create(&given).expect("make a file"));
    for number in 0..lines {
        let state = r#"{"status":"CREATED","amount":12550,"currency":"EUR","refunded":0}"#;
        let due_at = 4_000_000_000_000 + 10 * number;
        let suffix = (number as u32).wrapping_mul(0x9e37_79b1);
        match number % 40 {
            0 => writeln!(
                file,
                r#"{{"key":"o-{number}","state":{state},"timers":[{{"name":"Deadline","due_at":{due_at}}}]}}"#
            ),
            _ if number % 4 == 0 => writeln!(file, r#"{{"key":"o-{number}","state":{state}}}"#),
            _ => writeln!(file, r#"{{"event_id":"trade-{}-{suffix:08x}"}}"#, 1_767_312_000_000 + number / 100),
        }
        .expect("write the file");
    }
    file.flush().expect("write the file");

    let mut figures = Figures::new();
    for (kind, store) in [("PostgreSQL", Store::on(postgres)), ("SQLite", Store::sqlite())] {
        let (broker, name) = (Broker::start(), unique("bench"));
        let (topic, plugin) = (broker.topic("events", 4), plugin("plugins/trade-state", &[]));
        let host =
            Host::start(&Config::new(&broker, &store).pipeline(&name, &[&topic], &plugin, "start_paused = true"));
        for (what, command) in
            [("Import", &["import", &name, &given][..]), ("Export", &["export", &name, "--out", &exported])]
        {
            // A fresh process, with its plugin compiled already, so that the peak is this command's.
            host.restart();
            let (idle, began) = (host.rss(), Instant::now());
            host.cli(command).ok();
            let rate = per_second(lines as f64 / began.elapsed().as_secs_f64(), "lines");
            let memory = format!("the host's peak is {}, from {}", mib(host.peak_rss()), mib(idle));
            figures.push((format!("{what} of {} lines, {kind}", grouped(lines as f64)), format!("{rate}; {memory}")));
        }
        assert_eq!(store.count("onceward_states"), lines.div_ceil(4));
        assert_eq!(store.count("onceward_records"), lines - lines.div_ceil(4));
        assert_eq!(BufReader::new(File::open(&exported).expect("open the export")).lines().count(), lines);
    }
    figures
}
