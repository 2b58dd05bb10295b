//! A second person's approval, for any route: the request is stored, and sent to its route again once it is approved.

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    body::to_bytes,
    extract::{Path, Query, Request, State},
    http::StatusCode,
};
use onceward_store::{Actor, Approval, ApprovalStatus, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tower::ServiceExt;

use super::{
    Page, blocking,
    caller::{ALL, Caller, Role},
    extract::{By, Paging},
};
use crate::{
    host::Host,
    problem::{Problem, Result},
};

/// The routes, without the check of a token, for approved requests to be sent to.
#[derive(Clone)]
pub struct Routes(pub Router);

/// Marks a request that has been approved. No request from outside can carry it.
#[derive(Clone)]
pub struct Approved;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    pub status: Option<ApprovalStatus>,
}

type Hosted = State<Arc<Host>>;

pub async fn list(
    State(host): Hosted,
    caller: Caller,
    Query(Filter { status }): Query<Filter>,
    Query(paging): Query<Paging<i64>>,
) -> Result<Json<Page<Approval>>> {
    blocking(move || {
        let theirs = (!caller.may(Role::View, ALL)).then(|| Vec::from_iter(caller.roles.keys().map(String::as_str)));
        let before = paging.after.unwrap_or(i64::MAX);
        let approvals = host.shared.store.approvals(theirs.as_deref(), status, before, paging.limit())?;
        Ok(paging.page(approvals.into_iter().map(|it| seen_by(&caller, it)).collect(), |approval| approval.id))
    })
    .await
}

pub async fn show(State(host): Hosted, caller: Caller, Path(id): Path<i64>) -> Result<Json<Approval>> {
    blocking(move || Ok(seen_by(&caller, find(&host.shared.store, &caller, id)?))).await
}

/// The one who asked may refuse too, and so withdraw.
pub async fn refuse(State(host): Hosted, caller: Caller, Path(id): Path<i64>, By(actor): By) -> Result<Json<Approval>> {
    blocking(move || {
        let store = &host.shared.store;
        let proposal = find(store, &caller, id)?.proposal;
        caller.require(proposal.role, &proposal.pipeline)?;
        decide(store, &caller, id, false, &actor)?;
        find(store, &caller, id)
    })
    .await
}

pub async fn approve(
    State(host): Hosted,
    Extension(Routes(routes)): Extension<Routes>,
    caller: Caller,
    Path(id): Path<i64>,
    By(actor): By,
) -> Result<Json<Approval>> {
    // On a thread of its own from start to end, so that an approver who hangs up cannot leave it half done.
    blocking(move || {
        let store = &host.shared.store;
        let request = release(store, &caller, id, &actor)?;
        let (succeeded, answer) = host.shared.runtime.block_on(async {
            let Ok(response) = routes.oneshot(request).await;
            (response.status().is_success(), to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default())
        });
        Ok(store.conclude(id, succeeded, &serde_json::from_slice(&answer).unwrap_or_default())?)
    })
    .await
}

/// Records the approval, and gives the request as its asker made it.
fn release(store: &Store, approver: &Caller, id: i64, actor: &Actor) -> Result<Request> {
    let proposal = find(store, approver, id)?.proposal;
    approver.require(proposal.role, &proposal.pipeline)?;
    let asker = store.token_named(&proposal.asked_by)?.filter(|token| token.revoked_at.is_none());
    let asker = Caller::from(asker.ok_or_else(|| {
        Problem::conflict("asker-revoked", format!("the token {} is revoked", proposal.asked_by))
            .fix("refuse this, and ask again with a token that is in force")
    })?);
    if let Some(holder) = asker.holder.as_ref().filter(|_| asker.holder == approver.holder) {
        let detail = format!("{} asked for this, and it is {holder}'s token, as yours is", asker.name);
        return Err(Problem::new(StatusCode::FORBIDDEN, "own-request", detail).fix("have someone else approve it"));
    }
    let body = decide(store, approver, id, true, actor)?;
    let request = Request::builder().method(&*proposal.method).uri(proposal.path).extension(asker).extension(Approved);
    request.body(body.into()).map_err(|error| Problem::unavailable("store-unfit", error))
}

fn decide(store: &Store, caller: &Caller, id: i64, approved: bool, actor: &Actor) -> Result<Vec<u8>> {
    match store.decide(id, approved, actor)? {
        Some(body) => Ok(body),
        None => {
            let detail = format!("request {id} is {}, and no longer pending", find(store, caller, id)?.status);
            Err(Problem::conflict("not-pending", detail))
        }
    }
}

fn find(store: &Store, caller: &Caller, id: i64) -> Result<Approval> {
    let approval = store.approval(id)?.filter(|approval| caller.may(Role::View, &approval.proposal.pipeline));
    approval.ok_or_else(|| Problem::not_found("unknown-approval", format!("you have no request {id} to see")))
}

/// What was sent and answered is for those who could have sent it.
fn seen_by(caller: &Caller, mut approval: Approval) -> Approval {
    if !caller.may(approval.proposal.role, &approval.proposal.pipeline) {
        (approval.proposal.body, approval.answer) = (None, None);
    }
    approval
}
