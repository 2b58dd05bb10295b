//! JSON Schema, from a file or from a registry. A `$ref` never reaches the network.

use std::{
    cell::RefCell,
    cmp::Reverse,
    error::Error,
    path::{self, Path},
    rc::Rc,
    sync::Arc,
};

use boon::{CompileError, Compiler, Draft, ErrorKind, SchemaIndex, Schemas, UrlLoader, ValidationError};
use onceward_engine::{Fault, Name};
use serde_json::Value;
use url::Url;

use crate::registry::Sources;

/// How many of an event's faults its dead letter names.
const MOST_NAMED: usize = 3;

#[derive(Clone)]
pub struct JsonSchema {
    /// What a fault calls it.
    name: String,
    pub(crate) title: Option<Name>,
    /// It, and all that it refers to.
    documents: Vec<Value>,
    compiled: Option<(Arc<Schemas>, SchemaIndex)>,
}

impl PartialEq for JsonSchema {
    fn eq(&self, other: &Self) -> bool {
        self.documents == other.documents
    }
}

/// Gives the text at a URL, and notes each document.
struct Loader<F>(F, Rc<RefCell<Vec<Value>>>);

impl<F: Fn(&str) -> Result<String, String>> UrlLoader for Loader<F> {
    fn load(&self, url: &str) -> Result<Value, Box<dyn Error>> {
        let document = parse(&self.0(url)?)?;
        self.1.borrow_mut().push(document.clone());
        Ok(document)
    }
}

impl JsonSchema {
    /// It may refer to other files, by their paths from it. `read` gives a file's text.
    pub fn from_file(file: &Path, read: fn(&Path) -> Result<String, String>) -> Result<Self, String> {
        let main = parse(&read(file)?)?;
        let url = path::absolute(file).ok().and_then(|file| Url::from_file_path(file).ok());
        let url = url.ok_or_else(|| format!("{} is no path of a file", file.display()))?;
        // An `$id` is the base of its references, but what lies beside it there lies beside its file here.
        let (id, here) = (main["$id"].as_str().and_then(|id| Url::parse(id).ok()), url.clone());
        let load = move |wanted: &str| {
            let wanted = Url::parse(wanted).map_err(|error| error.to_string())?;
            let beside = id.as_ref().and_then(|id| here.join(&id.make_relative(&wanted)?).ok());
            let file = beside.filter(|_| wanted.scheme() != "file").unwrap_or(wanted);
            let file = file.to_file_path().ok().filter(|_| file.scheme() == "file");
            read(&file.ok_or("a $ref is never fetched; save that schema in a file, and refer to it by its path")?)
        };
        let name = file.file_name().unwrap_or_default().display().to_string();
        Self::new(name, &main).compile(url.as_str(), Draft::V2020_12, load)
    }

    pub(crate) fn registered(name: &str, sources: Sources, validates: bool) -> Result<Self, String> {
        let schema = Self::new(name.into(), &parse(&sources.main)?);
        // A reference's name is the `$ref` as it was written, which has been joined to some base by now.
        let load = move |url: &str| {
            let is_named = |name: &str| url.ends_with(name.trim_start_matches(['.', '/']).trim_end_matches('#'));
            let found = sources.references.iter().filter(|(name, _)| is_named(name)).max_by_key(|(name, _)| name.len());
            Ok(found.ok_or("it is not among the schema's references, and a $ref is never fetched")?.1.clone())
        };
        // Draft 7 is what registries take a schema for when it does not say.
        if validates { schema.compile("registry:///", Draft::V7, load) } else { Ok(schema) }
    }

    fn new(name: String, main: &Value) -> Self {
        Self { name, title: main["title"].as_str().map(Name::stored), documents: vec![main.clone()], compiled: None }
    }

    fn compile(
        mut self,
        url: &str,
        draft: Draft,
        load: impl Fn(&str) -> Result<String, String> + 'static,
    ) -> Result<Self, String> {
        let (mut compiler, mut schemas, loaded) = (Compiler::new(), Schemas::new(), Rc::default());
        compiler.set_default_draft(draft);
        compiler.use_loader(Box::new(Loader(load, Rc::clone(&loaded))));
        let unfit = |error| match error {
            CompileError::ValidationError { src, .. } => format!("it is no valid JSON Schema: {}", explain(&src)),
            error => format!("{error:#}"),
        };
        compiler.add_resource(url, self.documents[0].clone()).map_err(unfit)?;
        let index = compiler.compile(url, &mut schemas).map_err(unfit)?;
        self.documents.append(&mut loaded.borrow_mut());
        Ok(Self { compiled: Some((schemas.into(), index)), ..self })
    }

    pub(crate) fn check(&self, json: &str) -> Result<(), Fault> {
        let Some((schemas, index)) = &self.compiled else { return Ok(()) };
        let refuse = |why| Fault::new("schema-violation", format!("the event does not meet {}: {why}", self.name));
        let value = parse(json).map_err(refuse)?;
        schemas.validate(&value, *index).map_err(|error| refuse(explain(&error)))
    }
}

fn parse(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("it cannot be read as JSON: {error}"))
}

fn explain(error: &ValidationError) -> String {
    let faults = faults(error);
    let named = faults.iter().take(MOST_NAMED).map(|fault| match fault.instance_location.to_string() {
        path if path.is_empty() => format!("at the top, {}", fault.kind),
        path => format!("at {path}, {}", fault.kind),
    });
    let more = (faults.len() > MOST_NAMED).then(|| format!("and {} more", faults.len() - MOST_NAMED));
    Vec::from_iter(named.chain(more)).join("; ")
}

/// The errors that have no causes. Of alternatives, only those of the one that the event seems to be meant as.
fn faults<'e, 's, 'v>(error: &'e ValidationError<'s, 'v>) -> Vec<&'e ValidationError<'s, 'v>> {
    let of_causes = error.causes.iter().map(faults);
    let distance = |faults: &Vec<&ValidationError>| {
        let is_of_another = faults.iter().any(|it| matches!(it.kind, ErrorKind::Const { .. } | ErrorKind::Enum { .. }));
        (is_of_another, Reverse(faults.iter().map(|it| it.instance_location.tokens.len()).max()), faults.len())
    };
    match error.kind {
        _ if error.causes.is_empty() => vec![error],
        ErrorKind::AnyOf | ErrorKind::OneOf(_) => of_causes.min_by_key(distance).unwrap_or_default(),
        _ => of_causes.flatten().collect(),
    }
}
