//! Schema Registry: its framing, its API, and the schemas that it has given.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use foldhash::HashMap;
use onceward_engine::{Fault, Message, Name, Unpacked};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    JsonSchema,
    avro::Avro,
    output::{Output, uuid},
    protobuf::{self, Protobuf},
};

/// How long a failure stands before the registry is asked again.
const FAILURE_STANDS: Duration = Duration::from_millis(900);
/// A message this young, in milliseconds, may be ahead of the registry's replica that answered.
const YOUNG: u64 = 5000;
const MOST_KNOWN: usize = 10_000;
const MOST_REFERENCES: usize = 1000;
/// Where serializers put the frame when they leave the body bare.
const FRAME_HEADER: &str = "__value_schema_id";

/// Asks the registry for a path, given by its segments and its query. It gives the status and the body, or says why
/// there was no answer.
pub type Get = dyn Fn(&[&str], Option<&str>) -> Result<(u16, Vec<u8>), String> + Send + Sync;

pub struct Registry {
    get: Box<Get>,
    /// Such as "the schema registry at https://registry.internal".
    name: String,
    validates: bool,
    /// Whether a JSON object with no frame stands for a body that unpacks to it, as in events that people write by
    /// hand. Its `"@type"` is then its schema's name.
    pub takes_plain_json: bool,
    known: Mutex<HashMap<Id, Known>>,
    /// Why the last request had no answer. Each partition would else wait out a timeout of its own.
    silence: Mutex<Option<(String, Instant)>>,
}

/// A schema never changes, so it is kept. A failure is kept with its time.
type Known = Result<Arc<Schema>, (Lack, Instant)>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Id {
    Number(u32),
    Guid([u8; 16]),
}

enum Schema {
    Avro(Arc<Avro>),
    Protobuf(Protobuf),
    Json(JsonSchema),
}

/// Why there is no schema.
#[derive(Clone)]
enum Lack {
    Outage(String),
    Unknown(String),
    Unfit(String),
}

/// A schema's text, and that of each which it refers to. Those come by name, and after the ones that they refer to.
pub struct Sources {
    pub main: String,
    pub references: Vec<(String, String)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Plain {
    #[serde(rename = "@type")]
    name: Option<Name>,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
}

impl Registry {
    /// With `validates`, JSON has to meet the schema that its frame names.
    pub fn new(origin: &str, validates: bool, get: Box<Get>) -> Self {
        let (known, silence) = Default::default();
        Self {
            get,
            name: format!("the schema registry at {origin}"),
            validates,
            takes_plain_json: false,
            known,
            silence,
        }
    }

    /// Whether it answers as a registry, and takes the credentials.
    pub fn probe(&self) -> Result<(), String> {
        let types = self.ask::<Vec<String>>(&["schemas", "types"], None, &"its types of schema");
        types.map(drop).map_err(|(Lack::Outage(why) | Lack::Unknown(why) | Lack::Unfit(why))| why)
    }

    pub(crate) fn unpack(&self, message: &Message, limit: usize) -> Result<Unpacked, String> {
        let faulty = |fault| Ok(Unpacked { fault: Some(fault), ..Unpacked::default() });
        let (body, header) = (message.body.as_deref().unwrap_or_default(), message.header(FRAME_HEADER));
        let mut frame = header.unwrap_or(body);
        let Some(id) = Id::read(&mut frame) else {
            if self.takes_plain_json
                && let Ok(Plain { name }) = serde_json::from_slice(body)
            {
                return Ok(Unpacked { json: message.body.clone().unwrap_or_default(), name, fault: None });
            }
            let framing = "a 0 and a schema's id, or a 1 and its GUID";
            return faulty(Fault::undecodable(format!("the body does not start with {framing}, as a registry's do")));
        };
        let schema = match self.schema(id) {
            Ok(schema) => schema,
            Err(Lack::Outage(reason)) => return Err(reason),
            Err(Lack::Unknown(reason)) if is_young(message) => return Err(reason + " yet"),
            Err(Lack::Unknown(reason)) => return faulty(Fault::new("unknown-schema", reason)),
            Err(Lack::Unfit(why)) => return faulty(Fault::new("unfit-schema", format!("{id} cannot be used: {why}"))),
        };

        let rest = |frame: &[u8]| {
            let start = if header.is_some() { 0 } else { body.len() - frame.len() };
            message.body.as_ref().map_or(Bytes::new(), |body| body.slice(start..))
        };
        let transcoded = |(name, output): (Result<_, String>, Output)| match name {
            // The engine says what is too large, as it does in every format.
            Err(why) if !output.is_full() => {
                let at = if output.path.is_empty() { "" } else { ", at " };
                faulty(Fault::undecodable(format!("the body does not fit {id}: {why}{at}{}", output.path)))
            }
            name => Ok(Unpacked { json: output.json.into(), name: name.ok().flatten(), fault: None }),
        };
        match &*schema {
            Schema::Avro(avro) => transcoded(avro.write(&rest(frame), Output::new(body, limit))),
            Schema::Protobuf(protobuf) => {
                let mut output = Output::new(body, limit);
                let name =
                    protobuf.choose(&mut frame).and_then(|kind| protobuf::write(&kind, rest(frame), &mut output));
                transcoded((name.map(Some), output))
            }
            Schema::Json(schema) => {
                let json = rest(frame);
                let text = str::from_utf8(&json).ok().filter(|_| self.validates && json.len() <= limit);
                let fault = text.and_then(|text| schema.check(text.trim_start_matches('\u{feff}')).err());
                Ok(Unpacked { name: schema.title.clone(), fault, json })
            }
        }
    }

    fn schema(&self, id: Id) -> Result<Arc<Schema>, Lack> {
        match self.known.lock().get(&id) {
            Some(Ok(schema)) => return Ok(schema.clone()),
            Some(Err((lack @ Lack::Unfit(_), _))) => return Err(lack.clone()),
            Some(Err((lack, at))) if at.elapsed() < FAILURE_STANDS => return Err(lack.clone()),
            _ => {}
        }
        let schema = self.load(id).map(Arc::new);
        let mut known = self.known.lock();
        if known.len() >= MOST_KNOWN {
            // Garbage can name any number of ids, and must not push the real ones out.
            known.retain(|_, schema| schema.is_ok());
            if known.len() >= MOST_KNOWN / 2 {
                known.clear();
            }
        }
        known.insert(id, schema.clone().map_err(|lack| (lack, Instant::now())));
        schema
    }

    fn load(&self, id: Id) -> Result<Schema, Lack> {
        let main: Registered = match id {
            // Ids are positive 32-bit integers, and registries differ in how they refuse others.
            Id::Number(number) if number > i32::MAX as u32 => Err(self.has_no(&id)),
            Id::Number(number) => self.ask(&["schemas", "ids", &number.to_string()], None, &id),
            Id::Guid(guid) => self.ask(&["schemas", "guids", &uuid(&guid)], None, &id),
        }?;
        let mut sources = Sources { main: main.schema, references: Vec::new() };
        self.gather(main.references, &mut Vec::new(), &mut sources)?;
        let schema = match main.schema_type.as_deref().unwrap_or("AVRO") {
            "AVRO" => Avro::compile(&sources).map(Arc::new).map(Schema::Avro),
            "PROTOBUF" => Protobuf::compile(&sources).map(Schema::Protobuf),
            "JSON" => JsonSchema::registered(&id.to_string(), sources, self.validates).map(Schema::Json),
            other => Err(format!("its type is {other}, and not AVRO, PROTOBUF or JSON")),
        };
        schema.map_err(Lack::Unfit)
    }

    fn gather(&self, wanted: Option<Vec<Reference>>, met: &mut Vec<String>, sources: &mut Sources) -> Result<(), Lack> {
        for Reference { name, subject, version } in wanted.into_iter().flatten() {
            if met.contains(&name) {
                continue;
            } else if met.len() == MOST_REFERENCES {
                return Err(Lack::Unfit(format!("it refers to over {MOST_REFERENCES} others")));
            }
            met.push(name.clone());
            let (path, what) =
                (["subjects", &subject, "versions", &version.to_string()], format!("version {version} of {subject}"));
            // Old messages outlive the subjects that their schemas refer to.
            let found: Registered = self.ask(&path, Some("deleted=true"), &what)?;
            self.gather(found.references, met, sources)?;
            sources.references.push((name, found.schema));
        }
        Ok(())
    }

    fn ask<T: DeserializeOwned>(&self, path: &[&str], query: Option<&str>, what: &dyn fmt::Display) -> Result<T, Lack> {
        let outage = |why: &str| Lack::Outage(format!("cannot get {what} from {}: {why}", self.name));
        if let Some((why, _)) = self.silence.lock().as_ref().filter(|(_, at)| at.elapsed() < FAILURE_STANDS) {
            return Err(outage(why));
        }
        let (status, body) = (self.get)(path, query).map_err(|why| {
            *self.silence.lock() = Some((why.clone(), Instant::now()));
            outage(&why)
        })?;
        match (status, serde_json::from_slice(&body).map_or(0, |refusal: Refusal| refusal.error_code)) {
            (200, _) => serde_json::from_slice(&body).map_err(|_| outage("its answer is no schema; check its url")),
            // No such subject, version or schema. Any other 404 is a proxy's, or that of a wrong path.
            (404, 40401..=40403) => Err(self.has_no(what)),
            (404, _) => Err(outage("it answered 404, and not as a registry does; check its url")),
            (401 | 403, _) => Err(outage(&format!("it answered {status}; check its username and password"))),
            _ => Err(outage(&format!("it answered {status}"))),
        }
    }

    fn has_no(&self, what: &dyn fmt::Display) -> Lack {
        Lack::Unknown(format!("{} does not have {what}", self.name))
    }
}

fn is_young(message: &Message) -> bool {
    jiff::Timestamp::now().as_millisecond().abs_diff(message.timestamp) < YOUNG
}

impl Id {
    fn read(frame: &mut &[u8]) -> Option<Self> {
        match frame.split_off_first()? {
            0 => frame.split_off(..4)?.try_into().map(u32::from_be_bytes).map(Self::Number).ok(),
            1 => frame.split_off(..16)?.try_into().map(Self::Guid).ok(),
            _ => None,
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "schema {number}"),
            Self::Guid(guid) => write!(f, "schema {}", uuid(guid)),
        }
    }
}
