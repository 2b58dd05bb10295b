//! What it takes to declare a route. The router, the access check and the OpenAPI document are all made from this.

use std::sync::Arc;

use axum::{
    extract::Query,
    handler::Handler,
    http::{Method, Uri},
    routing::{MethodFilter, MethodRouter, on},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    caller::Role,
    openapi::{Described, Operation},
};
use crate::{
    host::Host,
    problem::{Problem, Result},
};

const LARGEST_BODY: usize = 2 << 20;
/// For a component or a list.
const LARGEST_UPLOAD: usize = 256 << 20;

pub struct Route {
    pub method: Method,
    /// Below `/v1`, as axum writes it.
    pub path: &'static str,
    pub role: Role,
    pub scope: Scope,
    pub summary: &'static str,
    /// The kinds of change that a request can be. It is held as the first that needs approval and does not exempt it.
    pub changes: Vec<(Change, Exemption)>,
    pub largest_body: usize,
    pub handler: MethodRouter<Arc<Host>>,
    pub describe: fn(&mut Operation),
}

/// Where the caller must have the route's role.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// On the pipeline that `{name}` names.
    Pipeline,
    /// On the pipelines that use `{list}`.
    List,
    /// On all pipelines, as `*`.
    All,
    /// On any one pipeline. The handler then asks the `Caller` about each thing that it shows or changes.
    Any,
}

/// The kinds of change that can be made to need a second person's approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Change {
    Deploy,
    Seek,
    Discard,
    Grants,
    Repair,
}

/// Whether a request needs no approval after all, as a dry run does not. It may block.
pub type Exemption = fn(&Asked) -> Result<bool>;

/// A request that is about to be held for approval.
pub struct Asked<'a> {
    pub host: &'a Host,
    pub uri: &'a Uri,
    pub body: &'a [u8],
}

impl Asked<'_> {
    /// Name the type that the handler takes, so that the two cannot read one body in two ways.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        super::extract::json(self.body)
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T> {
        let query = Query::try_from_uri(self.uri).map_err(|error| Problem::invalid("bad-request", error.body_text()));
        Ok(query?.0)
    }
}

/// The path gives the scope, and the handler's signature gives the document its types.
pub fn route<H, T, A>(method: Method, path: &'static str, role: Role, handler: H, summary: &'static str) -> Route
where
    H: Handler<T, Arc<Host>> + Described<A>,
    T: 'static,
{
    let scope = match path {
        _ if path.starts_with("/pipelines/{name}") => Scope::Pipeline,
        _ if path.starts_with("/lists/{list}") => Scope::List,
        _ => Scope::All,
    };
    let filter = MethodFilter::try_from(method.clone()).expect("routes use the standard methods");
    Route {
        method,
        path,
        role,
        scope,
        summary,
        changes: Vec::new(),
        largest_body: LARGEST_BODY,
        handler: on(filter, handler),
        describe: H::describe,
    }
}

impl Route {
    /// See [`Scope::Any`].
    pub fn filtered(self) -> Self {
        Self { scope: Scope::Any, ..self }
    }

    /// Takes a large body.
    pub fn upload(self) -> Self {
        Self { largest_body: LARGEST_UPLOAD, ..self }
    }

    /// Can be made to need a second person's approval.
    pub fn approval(mut self, change: Change) -> Self {
        self.changes.push((change, |_| Ok(false)));
        self
    }

    /// Lets some of its requests through without that approval.
    pub fn unless(mut self, exemption: Exemption) -> Self {
        self.changes.last_mut().expect("`unless` follows `approval`").1 = exemption;
        self
    }
}
