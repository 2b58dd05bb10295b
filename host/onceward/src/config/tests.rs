use std::path::Path;

use super::*;
use crate::problem::Problem;

const WHOLE: &str = r#"[store]
url = "postgres://onceward:${DB_PASSWORD}@db/onceward"

[kafka.default]
"bootstrap.servers" = "localhost:9092"

[pipelines.orders]
topics = ["trade-events"]
plugin = "trade-state.wasm"
settings = { expire_after = "30m" }
"#;

const PASSWORD: &str = "p@ss/w#rd";

fn parse(text: &str) -> Result<Config> {
    Config::parse(text, Path::new("etc/onceward.toml"), &|name| (name == "DB_PASSWORD").then(|| PASSWORD.into()))
}

fn refusal(text: &str) -> Problem {
    parse(text).err().expect("the config should be refused")
}

#[test]
fn a_short_config_is_whole() {
    let config = parse(WHOLE).unwrap();
    let orders = &config.pipelines["orders"];
    assert_eq!(config.store.url, "postgres://onceward:p%40ss%2Fw%23rd@db/onceward");
    assert_eq!(config.admin.listen.0.to_string(), "127.0.0.1:7700");
    assert_eq!(orders.plugin, Path::new("etc/trade-state.wasm"));
    assert_eq!((orders.group("orders"), &*orders.at), ("orders", "etc/onceward.toml:7"));
    assert_eq!(orders.settings_json(), r#"{"expire_after":"30m"}"#);
    assert!(orders.policy("orders").grants.is_empty());
}

#[test]
fn authorities_lie_beside_the_config() {
    let table = "{ url = 'https://localhost', ca_file = 'ca.pem' }";
    let config =
        parse(&format!("traces = {table}\nalerts.webhook = {table}\n{WHOLE}services.credit = {table}")).unwrap();
    let service = config.pipelines["orders"].services["credit"].ca_file.clone();
    for file in [service, config.traces.unwrap().ca_file, config.alerts.unwrap().webhook.ca_file] {
        assert_eq!(file.unwrap(), Path::new("etc/ca.pem"));
    }
}

#[test]
fn an_sqlite_file_lies_beside_the_config() {
    assert_eq!(parse("").unwrap().store.url, "sqlite://etc/onceward.db");
    assert_eq!(parse("store.url = 'sqlite:///var/o.db'").unwrap().store.url, "sqlite:///var/o.db");
}

#[test]
fn kafka_properties_may_be_quoted_or_not() {
    let config = parse("[kafka.a]\nbootstrap.servers = ['x:1', 'y:2']\n'fetch.min.bytes' = 5").unwrap();
    assert_eq!(config.kafka["a"].0["bootstrap.servers"], "x:1,y:2");
    assert_eq!(config.kafka["a"].0["fetch.min.bytes"], "5");
}

#[test]
fn each_refusal_names_its_line_and_its_fix() {
    for (added, line, words) in [
        ("retyr = { attempts = 3 }", 11, "did you mean `retry`"),
        ("retry = { on_exhausted = 'continu' }", 11, "did you mean `continue`"),
        ("\nretry.attempts = 0", 12, "1 or more"),
        ("delay = '30'", 11, "\"30s\""),
        ("key = 'payload.orderId'", 11, "/payload/orderId"),
        ("cluster = 'defualt'", 11, "set cluster = \"default\""),
        ("group = '${GROUP}'", 11, "GROUP is not set"),
        ("emit = ['a b']", 11, "cannot name a topic"),
        ("tables = ['public.Onceward_keys']", 11, "Onceward's own"),
        ("retry.attempts = '3'", 11, "a whole number, without quotes"),
        ("emit = 'out'", 11, "a list, in [brackets]"),
        ("\rgroup =\u{a0}'g'", 12, "no-break space"),
        ("group = “g”", 11, "curly quotes"),
        ("delay = 30s", 11, "put text in \"quotes\""),
        ("group: g", 11, "with no colon"),
        ("```", 11, "remove the lines"),
        (r#"store.url = "sqlite://C:\Users\o.db""#, 11, "'single quotes'"),
        (r#"store.url = "sqlite://data\trades.db""#, 11, "read as an escape"),
        ("format = 'avro'", 11, "registry.url"),
        ("format = { kind = 'json', id = 'kafka:topic' }", 11, "many events would share"),
        ("format = { kind = 'raw', id = 'header:id' }\nkey = '/id'", 12, "raw bytes have no /id"),
        ("format.type = 'schema:name'", 11, "set format.registry.url"),
        ("format.zone = 'Berlin'", 11, "Europe/Berlin"),
        ("format.source = '/us'", 11, "set format.emit"),
        ("format.registry = { url = 'https://r', ca_file = 'no.pem' }", 11, "etc/no.pem"),
        ("format.registry = { url = 'https://r', username = 'u', password = 1234 }", 11, "this is a number, and"),
        ("[pipelines.other]\ntopics = ['t']", 11, "add a line `plugin = …`"),
        ("[pipelines.z]\ntopics = ['t']\nplugin = 'p'\ngroup = 'orders'", 14, "share a consumer group"),
        ("[kafka.b]\nbootstrap.servers = 'x:1'\nenable.auto.commit = true", 13, "enable.auto.commit"),
        ("[kafka.b]\n'bootstrap.servers' = 'x:1'\n'enable.auto.commit' = 'true'", 13, "enable.auto.commit"),
    ] {
        let problem = refusal(&format!("{WHOLE}{added}\n"));
        assert_eq!(problem.at.as_deref(), Some(&*format!("etc/onceward.toml:{line}")), "{problem}");
        assert!(problem.to_string().contains(words), "{problem}");
    }
}

#[test]
fn a_variable_in_the_wrong_place_is_not_shown() {
    for key in ["retry.attempts", "dlq", "delay", "store", "key"] {
        for value in ["${DB_PASSWORD}", "postgres://me:${DB_PASSWORD}@db/x"] {
            let problem = refusal(&format!("{WHOLE}{key} = '{value}'\n")).to_string();
            assert!(!problem.contains("p@ss") && !problem.contains("p%40ss"), "{problem}");
        }
    }
}

#[test]
fn variables_have_defaults_and_an_escape() {
    let config = parse(&format!("{WHOLE}group = '${{GROUP:-g}}-$${{kept}}'")).unwrap();
    assert_eq!(config.pipelines["orders"].group.as_deref(), Some("g-${kept}"));
}

#[test]
fn layout_does_not_change_the_meaning() {
    let expected = parse(WHOLE).unwrap();
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let end = if random.bool() { "\r\n" } else { "\n" };
        let lines = WHOLE.lines().map(|line| {
            let (indent, tail) = (["", "  ", "\t"][random.usize(..3)], ["", "  ", " # ${UNSET}"][random.usize(..3)]);
            format!("{indent}{}{tail}{end}", line.replace(" = ", ["=", " = ", "\t=  "][random.usize(..3)]))
        });
        assert!(parse(&lines.collect::<String>()).unwrap() == expected, "seed {seed}");
    }
}

#[test]
fn any_damage_gives_a_config_or_a_line_and_never_the_password() {
    let mut refused = 0;
    for seed in 0..1500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text: Vec<char> = WHOLE.chars().collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..text.len());
            match random.choice("\"'[]{}=.,#$\\\n\0é9 ".chars().collect::<Vec<_>>()).filter(|_| random.bool()) {
                Some(inserted) => text.insert(at, inserted),
                None => _ = text.remove(at),
            }
        }
        if let Err(problem) = parse(&String::from_iter(text)) {
            refused += 1;
            assert!(
                problem.at.as_deref().is_some_and(|at| at.starts_with("etc/onceward.toml:")),
                "seed {seed}: {problem}"
            );
            assert!(
                !problem.to_string().contains(PASSWORD) && !problem.to_string().contains("p%40ss"),
                "seed {seed}: {problem}"
            );
        }
    }
    assert!(refused > 750, "only {refused} were refused");
}

#[test]
fn the_example_for_deployments_parses_and_has_the_thresholds_of_the_prometheus_rules() {
    let environment = |name: &str| match name {
        "INSTANCE_ID" | "DB_PASSWORD" => Some("a-word".into()),
        "ALERT_WEBHOOK" | "CREDIT_URL" => Some("https://name.invalid".into()),
        _ => None,
    };
    let config = Config::parse(include_str!("../../../../deploy/onceward.toml"), Path::new(""), &environment).unwrap();
    let rules = include_str!("../../../../deploy/prometheus/rules.yaml");
    assert_eq!(config.pipelines.len(), crate::shipped::PLUGINS.len());
    for (name, PipelineConfig { alerts, .. }) in &config.pipelines {
        let only = if *alerts == Thresholds::default() { String::new() } else { format!("{{pipeline={name:?}}}") };
        let age = alerts.oldest_unfinished.0 / 1000;
        for limit in [format!("lag:sum{only} > {}\n", alerts.lag), format!("unfinished_seconds{only} > {age}\n")] {
            assert!(rules.contains(&limit), "the rules have no {limit}");
        }
    }
}
