//! `onceward doctor` names the cause and changes nothing.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::{fs, io, thread};

use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::rig::*;
use crate::wire::{advertised, framed, overwrite, read_frame, serve};

/// What it found wrong, as `level code`, and all that it said.
#[track_caller]
fn doctor(config: &Config, args: &[&str]) -> (Vec<String>, Value) {
    let folder = Workdir::new("doctor");
    fs::write(folder.path().join("onceward.toml"), config.render(0)).unwrap();
    let ran = run(onceward().args(["doctor", "--json"]).args(args).current_dir(folder.path()));
    let report: Value = ran.stdout.parse().unwrap_or_else(|_| panic!("{ran:?}"));
    let wrong = report["findings"].as_array().unwrap().iter().filter(|finding| finding["level"] != "ok");
    let wrong = wrong.inspect(|finding| assert!(!text(&finding["fix"]).is_empty()));
    let wrong: Vec<_> =
        wrong.map(|finding| format!("{} {}", text(&finding["level"]), text(&finding["code"]))).collect();
    let must_fail = wrong.iter().any(|found| found.starts_with("fault") || args.contains(&"--strict"));
    assert_eq!(ran.status.code(), Some(must_fail.into()), "{ran:?}");
    eprintln!("{report}");
    (wrong, report)
}

/// A pipeline with all that it needs, and its config, with the default timeouts.
fn sound(partitions: i32, more: &str) -> (Pipeline, Config) {
    let pipeline = Pipeline::embedded(Store::postgres(), partitions);
    pipeline.broker.create_topic(&format!("{}-dlq", pipeline.topic), 1);
    let config = Config::new(&pipeline.broker, &pipeline.store).toml(&pipeline.table(&probe(), more));
    (pipeline, config)
}

/// As much of a broker as it takes to refuse a password.
fn refuse_password(mut client: TcpStream) -> io::Result<()> {
    loop {
        let request = read_frame(&mut client)?;
        let body: &[u8] = match request[1] {
            // ApiVersions: itself, SaslHandshake and SaslAuthenticate, each with its least and greatest version.
            18 => &[0, 0, 4, 0, 18, 0, 0, 0, 3, 0, 0, 17, 0, 0, 0, 1, 0, 0, 36, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
            17 => &[0; 6],
            _ => b"\0\x3a\0\x0ewrong password\0\0\0\0",
        };
        client.write_all(&framed(&[&request[4..8], body].concat()))?;
    }
}

#[test]
fn a_config_with_no_pipeline_is_not_healthy() {
    let (pipeline, _) = sound(1, "");
    assert_eq!(doctor(&Config::new(&pipeline.broker, &pipeline.store), &[]).0, ["fault no-pipelines"]);
}

#[test]
fn a_sound_setup_passes_and_is_left_as_it_was() {
    let (pipeline, config) = sound(2, "");
    pipeline.send(counts(10, 10));
    assert_eq!(doctor(&config, &["--strict"]).0, [""; 0]);
    assert_eq!(pipeline.store.count("pg_tables WHERE schemaname = 'public'"), 0);
    assert_eq!(pipeline.broker.committed(&pipeline.name, &pipeline.topic), [None, None]);

    let sqlite = Store::sqlite();
    assert_says(doctor(&config.store_url(sqlite.url()), &[]).1, &["no host has run on it yet"]);
    assert!(!fs::exists(sqlite.url().trim_start_matches("sqlite://")).unwrap());
}

#[test]
fn it_tells_apart_the_ways_of_not_reaching_a_broker() {
    alone(|| {
        let (pipeline, config) = sound(1, "");
        let (broker, closed) = (pipeline.broker.address().parse::<SocketAddr>().unwrap(), Broker::embedded());
        closed.down();
        let elsewhere = closed.address().parse::<SocketAddr>().unwrap();

        // Behind this proxy, the broker gives another's address as its own.
        let proxy = Proxy::to(broker);
        proxy.hook(move |_, bytes| {
            overwrite(bytes, &advertised(broker), &advertised(elsewhere));
            Action::Pass
        });

        let at = |address: &str| config.clone().kafka("bootstrap.servers", address);
        let hangs_up = serve(|mut client| client.read(&mut [0; 1000]).map(drop)).to_string();
        let sasl = at(&serve(refuse_password).to_string())
            .kafka("security.protocol", "sasl_plaintext")
            .kafka("sasl.mechanism", "PLAIN");
        let sasl = sasl.kafka("sasl.username", "ann").kafka("sasl.password", "the-secret");
        thread::scope(|scope| {
            for (config, code, said) in [
                (at(closed.address()), "broker-unreachable", closed.address()),
                (at(&proxy.address().to_string()), "wrong-advertised-listeners", closed.address()),
                (at(&hangs_up), "wrong-security-protocol", &*hangs_up),
                (at(&hangs_up).kafka("security.protocol", "ssl"), "tls-failed", "SSL"),
                (sasl, "authentication-failed", "wrong password"),
            ] {
                scope.spawn(move || {
                    let (wrong, report) = doctor(&config, &[]);
                    assert_eq!(wrong, [format!("fault {code}")]);
                    assert_says(&report, &[said]);
                    assert_hides(report, "the-secret");
                });
            }
        });
    });
}

#[test]
fn it_names_the_acl_that_is_missing() {
    use RDKafkaRespErr::{
        RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED as GROUP, RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED as TOPIC,
    };
    let denials: [(fn(&Pipeline), _); 4] = [
        (|pipeline| pipeline.broker.cluster().topic_error(&pipeline.topic, TOPIC).unwrap(), "Read on topic"),
        (|pipeline| pipeline.broker.fail(RDKafkaApiKey::Fetch, TOPIC, 100), "Read on topic"),
        (|pipeline| pipeline.broker.fail(RDKafkaApiKey::OffsetFetch, GROUP, 100), "Read on group"),
        (|pipeline| pipeline.broker.fail(RDKafkaApiKey::FindCoordinator, GROUP, 100), "Read on group"),
    ];
    for (deny, fix) in denials {
        let (pipeline, config) = sound(1, "");
        // Unlike Kafka, the embedded broker gives the end of the log with a denial, and an empty log then reads well.
        pipeline.send([count("a", 1)]);
        deny(&pipeline);
        let (wrong, report) = doctor(&config, &[]);
        assert_eq!(wrong, ["fault not-authorized"]);
        assert_says(report, &[fix]);
    }
}

#[test]
fn it_finds_risks_before_any_host_has_run() {
    let pipeline = Pipeline::on(Broker::embedded().into(), Store::postgres().into(), 3);
    pipeline.send(counts(1200, 1).iter().map(|event| event.record().partition(2)));
    let config = Config::new(&pipeline.broker, &pipeline.store).kafka("heartbeat.interval.ms", "10000");
    let (wrong, report) = doctor(&config.clone().toml(&pipeline.table(&probe(), "")), &["--hosts", "4"]);
    let risks = ["risky-timeout", "missing-dlq-topic", "more-hosts-than-partitions", "uneven-lag"];
    assert_eq!(wrong, risks.map(|code| format!("warning {code}")));
    assert_says(report, &[&format!("{}/2 has a lag of 1200", pipeline.topic), "4 hosts share 3 partitions"]);

    let config = config.pipeline("lost", &["no-input"], &probe(), "emit = ['no-output']\ndlq = 'off'");
    assert_eq!(doctor(&config, &[]).0, ["warning risky-timeout", "fault missing-topic", "fault missing-topic"]);
}

#[test]
fn a_dry_run_needs_no_emit_topic() {
    let (_pipeline, config) = sound(1, "emit = ['no-output']\ndry_run = true");
    assert_eq!(doctor(&config, &[]).0, [""; 0]);
}

#[test]
fn it_counts_the_hosts_that_are_running() {
    let (_pipeline, config) = sound(1, "");
    let hosts = [Host::start(&config), Host::start(&config)];
    hosts[0].wait_until("both to be counted", || doctor(&config, &[]).0 == ["warning more-hosts-than-partitions"]);
    assert_eq!(doctor(&config, &["--hosts", "1"]).0, [""; 0]);
}

#[test]
fn it_finds_unattended_dead_letters_beside_a_running_host() {
    on_both_stores(|store| {
        let pipeline = Pipeline::new(store, 1);
        let host = pipeline.start("");
        pipeline.feed([Event::new("Reject", "a", json!({"code": "over\u{1b}[2Jdraft"}))]);
        let said = host.cli(&["doctor"]).stdout;
        assert_says(&said, &["warning[unattended-dead-letters]: 1 dead letter open", "fix: see `onceward dlq list"]);
        assert_hides(said, "\u{1b}");

        host.kill();
        pipeline.store.query("UPDATE onceward_items SET failed_at = failed_at - 25 * 3600 * 1000");
        let ran = host.cli(&["doctor"]);
        assert_says(&ran.stdout, &["fault[unattended-dead-letters]", "25h"]);
        assert_says(ran.failed(), &["error[unhealthy]"]);
    });
}

#[test]
fn it_finds_a_store_that_is_not_durable_or_not_there() {
    let server = Postgres::start_with(PostgresOptions { settings: &[("fsync", "off")], ..Default::default() });
    let ((_pipeline, config), store) = (sound(1, ""), Store::on(&server));
    store.query("CREATE UNLOGGED TABLE onceward_keys (n int)");
    let config = config.store_url(&store.url().replace("onceward@", "onceward:the-secret@"));
    let (wrong, report) = doctor(&config, &[]);
    assert_eq!(wrong, ["fault store-not-durable"; 2]);
    assert_says(report, &["fsync = on", "ALTER TABLE onceward_keys SET LOGGED"]);

    server.crash();
    let (wrong, report) = doctor(&config, &[]);
    assert_eq!(wrong, ["fault store-unreachable"]);
    assert_hides(report, "the-secret");
}
