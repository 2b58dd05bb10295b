//! A config as `test` and `dev` take it: the same pipelines, with none of the servers and secrets that a host needs.

use std::{collections::BTreeMap, mem, path::Path};

use toml::de::{DeTable, DeValue};

use super::{Config, document::Document};
use crate::{problem::Result, text};

/// All other tables are dropped, so that one which is added later cannot lead a test to a real server.
const KEPT: [&str; 3] = ["access", "pipelines", "topics"];
/// These name servers too, or would keep events from being read.
const OF_A_PIPELINE: [&str; 6] = ["cluster", "follows", "standby", "start", "start_paused", "store"];
const OF_A_TOPIC: [&str; 2] = ["archive", "cluster"];

/// What stands in for them.
#[derive(Clone)]
pub struct Local {
    pub kafka: BTreeMap<String, String>,
    pub store: String,
    pub port: u16,
    /// Whether services and lookups are really reached. If not, their names alone are kept.
    pub reaches_out: bool,
}

impl Config {
    pub fn local(path: &Path, Local { kafka, store, port, reaches_out }: Local) -> Result<Self> {
        let listen = format!("127.0.0.1:{port}");
        let kafka = toml::Table::try_from(kafka).expect("strings are TOML");
        let stand_ins = toml::toml! {
            store.url = store
            admin.listen = listen
            kafka.default = kafka
        };
        let (text, stand_ins) = (text::plain_lines(&text::read(path)?), stand_ins.to_string().replace("${", "$${"));
        let parse = |text| DeTable::parse(text).expect("it is TOML").into_inner();
        let unreached = parse("services.url = 'http://service.invalid'\nlookups.query = 'SELECT 1'");

        let environment = |name: &str| std::env::var(name).ok();
        let document = Document::parse(&text, path, &environment, |root| {
            *root = mem::take(root).into_iter().filter(|(key, _)| KEPT.contains(&&**key.get_ref())).collect();
            root.extend(parse(&stand_ins));
            for topic in tables(root, "topics") {
                OF_A_TOPIC.into_iter().for_each(|key| _ = topic.remove(key));
            }
            for pipeline in tables(root, "pipelines") {
                OF_A_PIPELINE.into_iter().for_each(|key| _ = pipeline.remove(key));
                for (kind, stand_in) in unreached.iter().filter(|_| !reaches_out) {
                    let stand_in = stand_in.get_ref().as_table().expect("it is a table");
                    tables(pipeline, kind.get_ref()).for_each(|grant| grant.clone_from(stand_in));
                }
            }
        })?;
        let mut config = Self::of(&document, &text)?;
        config.pipelines.values_mut().for_each(|pipeline| pipeline.schemas.take_plain_json());
        Ok(config)
    }
}

/// The tables within the one at this key.
fn tables<'a, 'i>(table: &'a mut DeTable<'i>, key: &str) -> impl Iterator<Item = &'a mut DeTable<'i>> + use<'a, 'i> {
    let as_table = |value: &'a mut toml::Spanned<DeValue<'i>>| match value.get_mut() {
        DeValue::Table(table) => Some(table),
        _ => None,
    };
    let inner = table.get_mut(key).and_then(as_table).into_iter().flat_map(|table| table.iter_mut());
    inner.filter_map(move |(_, value)| as_table(value))
}
