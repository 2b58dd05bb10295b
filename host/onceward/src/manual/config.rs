//! `docs/keys.md`, from what the config's parser accepts, and checks of the pages that explain those keys.

use std::{collections::BTreeSet, path::Path};

use serde::Deserialize;

use super::{keep, pages, prose, read, table};
use crate::config::Config;

const START: &str = "# Every key of onceward.toml

[Configuration](configuration.md) says what they mean, or leads to the page that does. `[]` marks a list of tables.
The keys under `[kafka.NAME]` are librdkafka's, and those under `settings` the plugin's.
";

/// Each table of the config and its keys, as the parser names them when it refuses another.
fn tables(path: &[&str]) -> Vec<(String, Vec<String>)> {
    let keys_of = |path: &[&str]| {
        let nested = path.iter().rfold("{ unheard_of = 0 }".into(), |inner: String, step| match *step {
            "[]" => format!("[{inner}]"),
            key => format!("{{ {key} = {inner} }}"),
        });
        let error = Config::deserialize(nested.parse::<toml::Value>().unwrap()).err()?;
        let valid = error.message().strip_prefix("unknown field `unheard_of`")?;
        Some(Vec::from_iter(valid.split('`').skip(1).step_by(2).map(String::from)))
    };
    let shapes = [path.to_vec(), [path, &["NAME"]].concat(), [path, &["[]"]].concat()];
    let Some((keys, path)) = shapes.iter().find_map(|path| Some((keys_of(path)?, path))) else { return Vec::new() };
    let inner: Vec<_> = keys.iter().flat_map(|key| tables(&[path, &[key.as_str()][..]].concat())).collect();
    [(path.join(".").replace(".[]", "[]"), keys)].into_iter().chain(inner).collect()
}

#[test]
fn the_page_of_keys_is_up_to_date() {
    let rows = tables(&[]).into_iter().map(|(path, keys)| {
        [if path.is_empty() { "The top".into() } else { format!("`{path}`") }, format!("`{}`", keys.join("`, `"))]
    });
    keep("docs/keys.md", &format!("{START}\n{}", table(["Table", "Keys"], rows)));
}

#[test]
fn some_page_explains_each_key() {
    let texts: Vec<_> = pages().into_iter().map(read).filter(|text| !text.starts_with("<!--")).collect();
    let code = texts.iter().flat_map(|text| text.split('`').skip(1).step_by(2));
    let words: BTreeSet<_> = code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    let keys = tables(&[]).into_iter().flat_map(|(path, keys)| keys.into_iter().map(move |key| (path.clone(), key)));
    let unexplained: Vec<_> = keys.filter(|(_, key)| !words.contains(&**key)).collect();
    assert!(unexplained.is_empty(), "no page under docs/ names {unexplained:?}");
}

/// A default is right if writing it out changes nothing.
#[test]
fn the_keys_and_defaults_in_the_manual_are_the_real_ones() {
    const PLAIN: &str = "kafka.default.'bootstrap.servers' = 'broker.invalid'
        pipelines.NAME.topics = ['in']
        pipelines.NAME.plugin = 'plugin.wasm'
        pipelines.NAME.services.NAME.url = 'http://service.invalid'
        pipelines.NAME.lookups.NAME.query = 'SELECT 1'
        pipelines.NAME.standby.lag = 1\n";
    let parse = |line: &str| Config::parse(&format!("{PLAIN}{line}"), Path::new(""), &|_| None).unwrap();
    let all = tables(&[]).into_iter().flat_map(|(path, keys)| keys.into_iter().map(move |key| format!("{path}.{key}")));
    let all: BTreeSet<_> = all.map(|key| key.trim_start_matches('.').to_owned()).collect();

    let (page, mut heading, mut prefix, mut checked) = (read("docs/configuration.md"), "", None, 0);
    for line in prose(&page) {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        let code = |cell: usize| Vec::from_iter(cells[cell].split('`').skip(1).step_by(2));
        match cells[..] {
            [text] => {
                (heading, prefix) = (if text.starts_with('#') { text.trim_matches(['#', ' ']) } else { heading }, None)
            }
            [_, "A service's key", "Default", ..] => prefix = Some("pipelines.NAME.services.NAME.".into()),
            [_, "A lookup's key", "Default", ..] => prefix = Some("pipelines.NAME.lookups.NAME.".into()),
            [_, "Key", "Default", ..] if heading == "The host" => prefix = Some(String::new()),
            [_, "Key", "Default", ..] if heading.contains(' ') => prefix = Some("pipelines.NAME.".into()),
            [_, "Key", "Default", ..] => prefix = Some(format!("pipelines.NAME.{heading}.")),
            _ => {
                for (index, key) in prefix
                    .iter()
                    .flat_map(|it| code(1).into_iter().map(move |key| format!("{it}{key}").replace("GROUP", "NAME")))
                    .enumerate()
                {
                    let is_within = |known: &String| known.starts_with(&format!("{key}."));
                    assert!(all.contains(&key) || all.iter().any(is_within), "the config has no {key}");
                    if let Some(default) = code(2).get(index).filter(|_| cells[2].starts_with('`')) {
                        assert!(parse(&format!("{key} = {default}")) == parse(""), "{key} is not {default} by default");
                        checked += 1;
                    }
                }
            }
        }
    }
    assert!(checked > 30, "only {checked} defaults were found; has the page's layout changed?");
}

#[test]
fn the_fixed_limits_in_the_manual_are_the_real_ones() {
    let page = read("docs/configuration.md");
    for (row, file, name) in [
        ("A key, an event id", "engine/src/name.rs", "MAX"),
        ("A key's timers", "engine/src/key.rs", "MOST_PER_KEY"),
        ("A key's timers", "engine/src/decide.rs", "CROWD"),
        ("Service calls", "engine/src/engine/run.rs", "MOST_CALLS"),
        ("A lookup's answer", "store/src/lookup/mod.rs", "MOST_ROWS"),
        ("A lookup's answer", "store/src/lookup/mod.rs", "MOST_BYTES"),
        ("A lookup's answer", "store/src/lookup/mod.rs", "DEADLINE"),
        ("A plugin's stack", "sandbox/src/limits.rs", "STACK"),
        ("The memories of a plugin's", "sandbox/src/limits.rs", "MEMORIES"),
        ("The memories of a plugin's", "sandbox/src/limits.rs", "TABLES"),
        ("The memories of a plugin's", "sandbox/src/limits.rs", "TABLE_ELEMENTS"),
        ("The memories of all", "sandbox/src/limits.rs", "ALL_MEMORIES"),
        ("A plugin's logs", "sandbox/src/logs.rs", "MOST_LINES"),
        ("A plugin's logs", "sandbox/src/logs.rs", "MOST_BYTES"),
        ("An uploaded", "onceward/src/api/route.rs", "LARGEST_UPLOAD"),
    ] {
        let source = read(format!("host/{file}"));
        let (_, rest) = source.split_once(&format!("const {name}:")).unwrap_or_else(|| panic!("{file} has no {name}"));
        let value = rest[..rest.find(';').unwrap()].trim_matches(|c: char| !c.is_ascii_digit());
        let value = value.replace('_', "").replace(" << 10", " KiB").replace(" << 20", " MiB");
        let line = page.lines().find(|line| line.starts_with(&format!("| {row}"))).unwrap().replace([',', ';'], "");
        assert!(line.contains(&format!(" {value} ")), "{name} in {file} is {value}, and the manual says {line}");
    }
}
