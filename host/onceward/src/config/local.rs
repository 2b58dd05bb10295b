//! A config as `test` and `dev` take it: the same pipelines, with none of the servers and secrets that a host needs.

use std::{collections::BTreeMap, path::Path};

use toml::de::{DeTable, DeValue};

use super::{Config, document::Document};
use crate::{problem::Result, text};

const OF_THE_HOST: [&str; 7] = ["admin", "alerts", "instance_id", "kafka", "redis", "store", "traces"];
const OF_A_PIPELINE: [&str; 4] = ["cluster", "standby", "start", "store"];

/// What stands in for them.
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
            OF_THE_HOST.into_iter().for_each(|key| _ = root.remove(key));
            root.extend(parse(&stand_ins));
            tables(root, "topics").for_each(|topic| _ = topic.remove("cluster"));
            for pipeline in tables(root, "pipelines") {
                OF_A_PIPELINE.into_iter().for_each(|key| _ = pipeline.remove(key));
                for (kind, stand_in) in unreached.iter().filter(|_| !reaches_out) {
                    let stand_in = stand_in.get_ref().as_table().expect("it is a table");
                    tables(pipeline, kind.get_ref()).for_each(|grant| grant.clone_from(stand_in));
                }
            }
        })?;
        let mut config = Self::of(&document, &text, path)?;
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
