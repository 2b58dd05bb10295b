//! What stands between a caller and a route's handler.

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::{Path, Request, State},
    middleware::Next,
    response::Response,
};

use super::{
    caller::{ALL, Caller, Role},
    route::Scope,
};
use crate::{host::Host, problem::Result};

#[derive(Clone)]
pub struct Gate {
    pub host: Arc<Host>,
    pub role: Role,
    pub scope: Scope,
}

pub async fn pass(
    State(gate): State<Gate>,
    caller: Caller,
    Path(path): Path<HashMap<String, String>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    gate.check_role(&caller, &path)?;
    Ok(next.run(request).await)
}

impl Gate {
    fn check_role(&self, caller: &Caller, path: &HashMap<String, String>) -> Result<()> {
        let role = self.role;
        match self.scope {
            Scope::Pipeline => caller.require(role, &path["name"]),
            Scope::All => caller.require(role, ALL),
            Scope::List if caller.may_use_list(role, &path["list"], &self.host) => Ok(()),
            Scope::List => Err(caller.lacks(role, &format!("the pipelines that use the list {}", path["list"]))),
            Scope::Any if caller.roles.values().any(|held| *held >= role) => Ok(()),
            Scope::Any => Err(caller.lacks(role, "a pipeline")),
        }
    }
}
