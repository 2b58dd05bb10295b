//! A pipeline's `format`, and the schemas that its messages are read by.

use std::{collections::BTreeMap, fmt, sync::Arc};

use onceward_engine::{Delay, EmitForm, Epoch, Format, Layout, Place, Pointer, Schemas, Zone};
use onceward_formats::{Catalog, JsonSchema, Registry};
use onceward_outside::{RegistryClient, RegistryConfig};
use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::{Config, PipelineConfig, document::Document};
use crate::{problem::Result, text};

/// What is not given here, its `kind` decides.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FormatConfig {
    kind: Kind,
    id: Option<Place>,
    #[serde(rename = "type")]
    event_type: Option<Place>,
    time: Option<Place>,
    version: Option<Place>,
    payload: Option<Pointer>,
    zone: Option<Zone>,
    epoch: Epoch,
    registry: Option<RegistryConfig>,
    emit: EmitForm,
    source: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Kind(Layout);

impl TryFrom<String> for Kind {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Ok(Self(match &*text.trim().to_lowercase() {
            "envelope" => Layout::Envelope,
            "json" => Layout::Json,
            "cloudevents" => Layout::Cloudevents,
            "raw" => Layout::Raw,
            _ => {
                return Err(format!(
                    "{text:?} is no kind of format; write \"envelope\", \"json\", \"cloudevents\" or \"raw\". Avro and \
                     Protobuf are read as JSON: {{ kind = \"json\", id = \"/id\", registry.url = \"https://…\" }}"
                ));
            }
        }))
    }
}

/// `format = "cloudevents"` is short for `format.kind = "cloudevents"`.
pub fn name_or_table<'de, D: Deserializer<'de>>(deserializer: D) -> Result<FormatConfig, D::Error> {
    struct Either;

    impl<'de> Visitor<'de> for Either {
        type Value = FormatConfig;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a kind of format, such as \"cloudevents\", or a table")
        }

        fn visit_str<E: Error>(self, kind: &str) -> Result<FormatConfig, E> {
            Ok(FormatConfig { kind: kind.to_owned().try_into().map_err(E::custom)?, ..FormatConfig::default() })
        }

        fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<FormatConfig, A::Error> {
            FormatConfig::deserialize(MapAccessDeserializer::new(table))
        }
    }
    deserializer.deserialize_any(Either)
}

impl FormatConfig {
    pub fn resolve(&self) -> Format {
        let (given, usual) = (self.clone(), Format::new(self.kind.0));
        let is_named = self.kind.0 == Layout::Json && self.registry.is_some();
        Format {
            layout: usual.layout,
            id: given.id.unwrap_or(usual.id),
            event_type: given.event_type.unwrap_or(if is_named { Place::SchemaName } else { usual.event_type }),
            time: given.time.unwrap_or(usual.time),
            version: given.version.or(usual.version),
            payload: given.payload.or(usual.payload),
            zone: given.zone,
            epoch: given.epoch,
            emit: given.emit,
            source: given.source,
        }
    }
}

/// One for all that read a pipeline's messages, so that each schema is fetched once.
#[derive(Clone, Default)]
pub struct PipelineSchemas(Option<Arc<Catalog>>);

impl PipelineSchemas {
    pub fn registry(&self) -> Option<&Registry> {
        self.0.as_ref()?.registry.as_ref()
    }

    /// See [`Registry::takes_plain_json`]. It must come before they are shared.
    pub fn take_plain_json(&mut self) {
        if let Some(registry) = self.0.as_mut().and_then(|catalog| Arc::get_mut(catalog)?.registry.as_mut()) {
            registry.takes_plain_json = true;
        }
    }

    pub fn shared(&self) -> Option<Arc<dyn Schemas>> {
        self.0.clone().map(|catalog| catalog as _)
    }
}

/// A change in a schema's file is a change of its pipelines. One of the registry shows in their `format`.
impl PartialEq for PipelineSchemas {
    fn eq(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|schemas| schemas.0.iter().flat_map(|catalog| &catalog.topics));
        ours.eq(theirs)
    }
}

/// Checks each pipeline's format, and reads the files that it needs. It asks no registry.
pub fn load(config: &mut Config, document: &Document) -> Result<()> {
    let mut described = BTreeMap::new();
    for (name, topic) in &config.topics {
        let Some(file) = &topic.schema else { continue };
        let schema = JsonSchema::from_file(file, |file| text::read(file).map_err(|problem| problem.detail));
        let at = document.locate(&["topics", name, "schema"]);
        let schema = schema.map_err(|why| document.problem(at, &format!("the schema cannot be used: {why}")))?;
        described.insert((&topic.cluster, name), schema);
    }

    for (name, pipeline) in &mut config.pipelines {
        let problem = |below: &[&str], detail: &str| {
            document.problem(document.locate(&[&["pipelines", name], below].concat()), detail)
        };
        if let Some((below, detail, fix)) = flaw(pipeline) {
            return Err(problem(below, &detail).fix(fix));
        }
        let registry = pipeline.format.registry.as_mut().map(|registry| {
            registry.ca_file = registry.ca_file.as_ref().map(|file| document.folder().join(file));
            let client = RegistryClient::new(registry)
                .map_err(|why| problem(&["format", "registry"], &format!("the registry cannot be used: {why}")));
            client.map(|client| {
                Registry::new(&client.origin(), registry.validate, Box::new(move |path, query| client.get(path, query)))
            })
        });
        let topics = pipeline.topics.iter();
        let topics = topics.filter_map(|name| Some((name.clone(), described.get(&(&pipeline.cluster, name))?.clone())));
        let catalog = Catalog { registry: registry.transpose()?, topics: topics.collect() };
        let is_needed = catalog.registry.is_some() || !catalog.topics.is_empty();
        pipeline.schemas = PipelineSchemas(is_needed.then(|| catalog.into()));
    }
    Ok(())
}

/// Where below the pipeline's table, what is wrong, and the fix.
fn flaw(pipeline: &PipelineConfig) -> Option<(&'static [&'static str], String, &'static str)> {
    const ID_FIX: &str = "set format.id to a pointer such as \"/id\", or to \"header:NAME\". If the events have none, \
                          \"kafka:offset\" serves, but an event that its producer sends twice then counts twice";
    let format = &pipeline.format;
    let (layout, has_registry) = (format.kind.0, format.registry.is_some());
    match &format.id {
        None if matches!(layout, Layout::Json | Layout::Raw) => {
            return Some((&["format"], "the format does not say where an event's id is".into(), ID_FIX));
        }
        Some(place @ (Place::Fixed(_) | Place::Topic | Place::SchemaName | Place::Timestamp)) => {
            return Some((&["format", "id"], format!("many events would share {place} as their id"), ID_FIX));
        }
        _ => {}
    }
    if layout == Layout::Raw && (has_registry || format.payload.is_some()) {
        let detail = "raw bytes reach the plugin whole and as they are";
        return Some((&["format"], detail.into(), "set format.kind = \"json\", or remove `registry` and `payload`"));
    } else if let Some(source) = &format.source {
        if format.emit == EmitForm::Envelope {
            let fix = "set format.emit to \"cloudevents-binary\" or \"cloudevents-structured\"";
            return Some((&["format", "source"], "only emits that are CloudEvents have a source".into(), fix));
        } else if source.is_empty() || !source.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Some((&["format", "source"], "a source is a URI".into(), "write one like \"/payments/orders\""));
        }
    }

    let delay = if let Some(Delay::Until(place)) = &pipeline.delay { Some(place) } else { None };
    let places: [(&'static [&'static str], Vec<&Place>); 8] = [
        (&["format", "id"], format.id.iter().collect()),
        (&["format", "type"], format.event_type.iter().collect()),
        (&["format", "time"], format.time.iter().collect()),
        (&["format", "version"], format.version.iter().collect()),
        (&["key"], pipeline.key.iter().collect()),
        (&["idempotency_key"], pipeline.idempotency_key.iter().collect()),
        (&["filter"], pipeline.filter.iter().map(|filter| &filter.field).collect()),
        (&["delay"], delay.into_iter().collect()),
    ];
    places.into_iter().find_map(|(below, places)| {
        places.into_iter().find_map(|place| match place {
            Place::Pointer(_) if layout == Layout::Raw => {
                Some((below, format!("raw bytes have no {place}"), "name a header, or set format.kind = \"json\""))
            }
            Place::SchemaName if !has_registry => {
                Some((below, "only a registry's schemas have names".into(), "set format.registry.url"))
            }
            _ => None,
        })
    })
}
