//! What stands between a caller and a route's handler: the role, and then a second person if one is needed.

use std::{collections::HashMap, sync::Arc};

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Path, Request, State},
    http::{StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use onceward_store::{Actor, Approval, Proposal};
use sha2::{Digest, Sha256};

use super::{
    approvals::Approved,
    blocking,
    caller::{ALL, Caller, Role},
    extract::By,
    route::{Asked, Change, Exemption, Scope},
};
use crate::{
    config::ApprovalConfig,
    host::Host,
    problem::{Problem, Result},
};

/// The longest body that an approver is shown. Of any other they have the size and the digest.
const SHOWN: usize = 64 << 10;

type Names = HashMap<String, String>;

#[derive(Clone)]
pub struct Gate {
    pub host: Arc<Host>,
    pub role: Role,
    pub scope: Scope,
    /// Those of the route's that need approval on this host.
    pub changes: Vec<(Change, Exemption)>,
    pub approval: Arc<ApprovalConfig>,
}

pub async fn pass(
    State(gate): State<Gate>,
    caller: Caller,
    Path(names): Path<Names>,
    request: Request,
    next: Next,
) -> axum::response::Result<Response> {
    gate.check_role(&caller, &names)?;
    let is_approved = request.extensions().get::<Approved>().is_some();
    if is_approved || gate.changes.is_empty() {
        return Ok(next.run(request).await);
    }

    let (mut parts, body) = request.into_parts();
    let By(actor) = By::from_request_parts(&mut parts, &()).await?;
    let body = Bytes::from_request(Request::from_parts(parts.clone(), body), &()).await?;
    let again = Request::from_parts(parts.clone(), body.clone().into());
    Ok(match blocking(move || gate.hold(&caller, &names, &parts, &body, actor)).await?.0 {
        None => next.run(again).await,
        Some(approval) => {
            let place = [(header::LOCATION, format!("/v1/approvals/{}", approval.id))];
            (StatusCode::ACCEPTED, place, axum::Json(approval)).into_response()
        }
    })
}

impl Gate {
    fn check_role(&self, caller: &Caller, names: &Names) -> Result<()> {
        let role = self.role;
        match self.scope {
            Scope::Pipeline => caller.require(role, &names["name"]),
            Scope::All => caller.require(role, ALL),
            Scope::List if caller.may_use_list(role, &names["list"], &self.host) => Ok(()),
            Scope::List => Err(caller.lacks(role, &format!("the pipelines that use the list {}", names["list"]))),
            Scope::Any if caller.roles.values().any(|held| *held >= role) => Ok(()),
            Scope::Any => Err(caller.lacks(role, "a pipeline")),
        }
    }

    fn change(&self, asked: &Asked) -> Result<Option<Change>> {
        for (change, is_exempt) in &self.changes {
            if !is_exempt(asked)? {
                return Ok(Some(*change));
            }
        }
        Ok(None)
    }

    /// Stores the request, unless the route lets it through.
    fn hold(
        &self,
        caller: &Caller,
        names: &Names,
        request: &Parts,
        body: &[u8],
        actor: Actor,
    ) -> Result<Option<Approval>> {
        let pipeline =
            if self.scope == Scope::Pipeline { &self.host.pipeline(&names["name"])?.name.clone() } else { ALL };
        let Some(change) = self.change(&Asked { host: &self.host, uri: &request.uri, body })? else { return Ok(None) };
        if caller.holder.is_none() {
            let detail = format!("a {change} needs approval, and every token that could give it stems from yours");
            return Err(Problem::new(StatusCode::FORBIDDEN, "no-approver", detail)
                .fix("ask with a named token; `onceward tokens create` makes one"));
        }
        let proposal = Proposal {
            change: change.to_string(),
            pipeline: pipeline.into(),
            role: self.role,
            method: request.method.to_string(),
            path: request.uri.path_and_query().map_or(String::new(), ToString::to_string),
            body: str::from_utf8(body).ok().filter(|text| (1..=SHOWN).contains(&text.len())).map(String::from),
            body_bytes: body.len(),
            body_sha256: hex::encode(Sha256::digest(body)),
            asked_by: actor.name,
            reason: actor.reason,
        };
        Ok(Some(self.host.shared.store.propose(&proposal, body, self.approval.expires_after.0)?))
    }
}
