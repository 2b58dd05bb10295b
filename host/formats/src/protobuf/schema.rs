//! A registered `.proto` file and its imports, and which of its messages a frame names.

use std::collections::HashMap;

use prost_reflect::{Cardinality, FileDescriptor, Kind, MessageDescriptor, prost::decode_length_delimiter};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::imports;
use crate::registry::Sources;

const MAIN: &str = "(the schema)";

pub struct Protobuf {
    file: FileDescriptor,
    /// A frame counts the messages that the registry's text declares. The entry of a `map<…>` is not one of them.
    declares_entries: bool,
}

struct Files(HashMap<String, String>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        GoogleFileResolver::new().open_file(name).or_else(|missing| {
            File::from_source(name, &self.0.get(name).cloned().or_else(|| imports::source(name)).ok_or(missing)?)
        })
    }
}

impl Protobuf {
    pub fn compile(sources: &Sources) -> Result<Self, String> {
        let files = sources.references.iter().cloned().chain([(MAIN.into(), sources.main.clone())]);
        let mut compiler = protox::Compiler::with_file_resolver(Files(files.collect()));
        let pool = compiler.open_file(MAIN).map_err(|error| error.to_string())?.descriptor_pool();
        if let Some(entry) = pool.all_messages().find(|message| message.is_map_entry() && !is_sound_entry(message)) {
            return Err(format!("{} is not the key and the value of a map", entry.full_name()));
        }
        let file = pool.get_file_by_name(MAIN).expect("it has been compiled");
        Ok(Self { file, declares_entries: sources.main.contains("map_entry") })
    }

    /// Reads the end of a frame: a count and that many indexes, each a zigzag varint. None stands for the first message.
    pub fn choose(&self, frame: &mut &[u8]) -> Result<MessageDescriptor, String> {
        let mut next = || decode_length_delimiter(&mut *frame).ok().filter(|it| it % 2 == 0).map(|it| it / 2);
        let chosen = next().and_then(|steps| {
            let top = self.file.messages().nth(if steps == 0 { 0 } else { next()? })?;
            (1..steps).try_fold(top, |outer, _| {
                outer.child_messages().filter(|it| self.declares_entries || !it.is_map_entry()).nth(next()?)
            })
        });
        chosen.ok_or_else(|| "its frame names a message that the schema does not have".into())
    }
}

/// The compiler lets any message call itself an entry, and the decoder panics or recurses with no limit on an odd one.
fn is_sound_entry(entry: &MessageDescriptor) -> bool {
    let [key, value] = [1, 2].map(|it| entry.get_field(it).filter(|it| it.cardinality() != Cardinality::Repeated));
    let is_key = |kind| !matches!(kind, Kind::Float | Kind::Double | Kind::Bytes | Kind::Enum(_) | Kind::Message(_));
    key.is_some_and(|key| is_key(key.kind())) && value.is_some()
}
