//! A registered Avro schema and its references, made ready for reading.

use std::sync::Once;

use apache_avro::{
    AvroResult, Schema,
    reader::datum::GenericDatumReader,
    schema::ResolvedSchema,
    util,
    validator::{
        self, EnumSymbolNameValidator, RecordFieldNameValidator, SchemaNameValidator, SchemaNamespaceValidator,
    },
};
use serde_json::{Value, json};

use crate::{output::DEEPEST, registry::Sources};

/// The library sets aside as many bytes as a string claims to have, up to this.
const LONGEST_STRING: usize = 64 << 20;

#[ouroboros::self_referencing]
pub struct Avro {
    /// A record whose fields are the references and then the schema, so that each knows the types before it.
    all: Schema,
    #[borrows(all)]
    pub(super) root: &'this Schema,
    #[borrows(all)]
    #[covariant]
    pub(super) named: ResolvedSchema<'this>,
    #[borrows(all)]
    #[covariant]
    pub(super) reader: GenericDatumReader<'this>,
}

impl Avro {
    pub fn compile(sources: &Sources) -> Result<Self, String> {
        configure();
        let texts = sources.references.iter().map(|(_, text)| text).chain([&sources.main]);
        let fields = texts.enumerate().map(|(index, text)| {
            serde_json::from_str(text).map(|schema| json!({"name": format!("_{index}"), "type": bare(schema)}))
        });
        let fields = fields.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
        let all = Schema::parse_str(&json!({"type": "record", "name": "onceward_all", "fields": fields}).to_string());
        let avro = all.and_then(|all| {
            Self::try_new(
                all,
                |all| Ok(last_field(all)),
                |all| ResolvedSchema::new(all),
                |all| GenericDatumReader::builder(last_field(all)).writer_schemata(vec![all])?.build(),
            )
        });
        avro.map_err(|error| error.to_string())
    }
}

fn last_field(all: &Schema) -> &Schema {
    let Schema::Record(record) = all else { unreachable!("it was written as a record") };
    &record.fields[record.fields.len() - 1].schema
}

/// Keeps only what bears on the bytes. Registries hold many schemas whose defaults the library would refuse.
fn bare(schema: Value) -> Value {
    const KEPT: [&str; 11] = [
        "type",
        "name",
        "namespace",
        "fields",
        "symbols",
        "items",
        "values",
        "size",
        "logicalType",
        "precision",
        "scale",
    ];
    match schema {
        Value::Array(schemas) => schemas.into_iter().map(bare).collect(),
        Value::Object(members) => {
            let kept = members.into_iter().filter(|(key, value)| KEPT.contains(&&**key) && !value.is_null());
            kept.map(|(key, value)| (key, bare(value))).collect()
        }
        other => other,
    }
}

/// The library's settings are the whole process's, and the first to be made stands.
fn configure() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        util::max_allocation_bytes(LONGEST_STRING);
        // It counts a union as a level, and we do not.
        util::max_decode_recursion_depth(2 * (DEEPEST as usize + 2));
        _ = validator::set_schema_name_validator(Box::new(AnyName));
        _ = validator::set_schema_namespace_validator(Box::new(AnyName));
        _ = validator::set_record_field_name_validator(Box::new(AnyName));
        _ = validator::set_enum_symbol_name_validator(Box::new(AnyName));
    });
}

/// Other writers take names that the specification does not, such as those with a hyphen.
struct AnyName;

impl SchemaNameValidator for AnyName {
    /// Returns where the namespace ends.
    fn validate(&self, name: &str) -> AvroResult<usize> {
        Ok(name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

impl SchemaNamespaceValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl EnumSymbolNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}
