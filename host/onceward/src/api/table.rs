//! Every route under `/v1`. A route that is not here is not served.

use axum::http::Method;

use super::{
    approvals, archive, audit,
    caller::{
        self,
        Role::{Admin, Deploy, Operate, View},
    },
    config, dead_letters, deployments, erasure, lists, moving, openapi, outbox, pipelines, rebuild, repair,
    route::{Change, Route, route},
    tokens,
};
use crate::host::{Resume, Seek};

const GET: Method = Method::GET;
const PUT: Method = Method::PUT;
const POST: Method = Method::POST;
const DELETE: Method = Method::DELETE;

#[rustfmt::skip]
pub fn routes() -> Vec<Route> {
    vec![
        route(GET, "/openapi.json", View, openapi::serve, "Get this document").filtered(),
        route(GET, "/whoami", View, caller::whoami, "Show the token's name and roles").filtered(),
        route(GET, "/operations", View, pipelines::all_operations, "List all changes, the latest first"),

        route(GET, "/tokens", Admin, tokens::list, "List named tokens").filtered(),
        route(POST, "/tokens", Admin, tokens::create, "Make a token").filtered(),
        route(DELETE, "/tokens/{token}", Admin, tokens::revoke, "Revoke a token, at once on all hosts").filtered(),

        route(GET, "/approvals", View, approvals::list, "List requests for approval, the latest first").filtered(),
        route(GET, "/approvals/{id}", View, approvals::show, "Show a request for approval").filtered(),
        route(POST, "/approvals/{id}/approve", Operate, approvals::approve, "Approve a request, and run it").filtered(),
        route(POST, "/approvals/{id}/refuse", Operate, approvals::refuse, "Refuse or withdraw a request").filtered(),

        route(GET, "/pipelines", View, pipelines::list, "Show how each pipeline stands").filtered(),
        route(GET, "/pipelines/", View, pipelines::list, "Show how each pipeline stands").filtered(),
        route(GET, "/pipelines/{name}", View, pipelines::status, "Show how a pipeline stands"),
        route(GET, "/pipelines/{name}/events/{*id}", View, pipelines::event, "Tell an event's whole story"),
        route(GET, "/pipelines/{name}/keys/{*key}", View, pipelines::key, "Show a key's state, timers and inbox"),
        route(PUT, "/pipelines/{name}/keys/{*key}", Operate, repair::set, "Set a key's state, if it is unchanged")
            .upload().approval(Change::Repair),
        route(DELETE, "/pipelines/{name}/keys/{*key}", Operate, erasure::erase, "Erase a key")
            .approval(Change::Discard).approval(Change::Repair),
        route(GET, "/pipelines/{name}/erasures/{id}", View, erasure::show, "Show how an erasure stands"),
        route(GET, "/pipelines/{name}/audit", View, audit::read, "List deliveries and attempts, by event id"),
        route(GET, "/pipelines/{name}/operations", View, pipelines::operations, "List changes, the latest first"),
        route(POST, "/pipelines/{name}/pause", Operate, pipelines::pause, "Stop handling events, on all hosts"),
        route(POST, "/pipelines/{name}/resume", Operate, pipelines::resume, "Let a paused pipeline go on"),
        route(PUT, "/pipelines/{name}/shed", Operate, pipelines::shed, "Set event types aside unhandled"),
        route(POST, "/pipelines/{name}/seek", Operate, pipelines::seek, "Move partitions")
            .approval(Change::Seek).unless(|asked| Ok(asked.json::<Seek>()?.dry_run)),

        route(POST, "/pipelines/{name}/import", Operate, moving::import, "Take in handled ids, states and timers")
            .upload().approval(Change::Repair).unless(moving::is_dry_run),
        route(GET, "/pipelines/{name}/export", View, moving::export, "Give all handled ids, states and timers"),
        route(DELETE, "/dry-runs/{name}", Operate, erasure::drop_dry_run, "Delete a dry run that no host has any more")
            .approval(Change::Discard),
        route(GET, "/pipelines/{name}/touched", View, rebuild::touched, "List the keys that a plugin version handled"),
        route(GET, "/pipelines/{name}/diff", View, rebuild::diff, "Compare states with another pipeline's"),
        route(POST, "/pipelines/{name}/adopt", Operate, rebuild::adopt, "Give keys the state that a dry run rebuilt")
            .upload().approval(Change::Repair).unless(rebuild::is_dry_run),

        route(PUT, "/pipelines/{name}/plugin", Deploy, deployments::deploy, "Deploy a component")
            .upload().approval(Change::Deploy).unless(|asked| Ok(asked.query::<deployments::DeployQuery>()?.dry_run)),
        route(POST, "/pipelines/{name}/promote", Deploy, deployments::promote, "Make the candidate live")
            .approval(Change::Deploy),
        route(POST, "/pipelines/{name}/rollback", Deploy, deployments::rollback, "Drop the candidate, or go back"),
        route(GET, "/pipelines/{name}/deployments", View, deployments::list, "List versions, the latest first"),
        route(GET, "/pipelines/{name}/rollout", View, deployments::rollout, "Show the candidate and its report"),
        route(POST, "/apply", Admin, config::apply, "Have this host follow its config file")
            .approval(Change::Grants).unless(config::leaves_grants_alone)
            .approval(Change::Deploy).unless(config::deploys_nothing),

        route(GET, "/pipelines/{name}/dead-letters", View, dead_letters::list, "List dead letters"),
        route(GET, "/pipelines/{name}/dead-letters/summary", View, dead_letters::summary, "Count dead letters by code"),
        route(GET, "/pipelines/{name}/dead-letters/{id}", View, dead_letters::show, "Show a dead letter whole"),
        route(POST, "/pipelines/{name}/dead-letters/replay", Operate, dead_letters::replay, "Replay dead letters")
            .approval(Change::Discard).unless(dead_letters::corrects_nothing),
        route(POST, "/pipelines/{name}/dead-letters/discard", Operate, dead_letters::discard, "Discard dead letters")
            .approval(Change::Discard).unless(dead_letters::is_dry_run),
        route(POST, "/pipelines/{name}/dead-letters/resolve", Operate, dead_letters::resolve, "Mark them resolved")
            .approval(Change::Discard).unless(dead_letters::is_dry_run),
        route(GET, "/pipelines/{name}/dead-letters/jobs", View, dead_letters::jobs, "List commands yet to run, by job"),
        route(DELETE, "/pipelines/{name}/dead-letters/jobs/{job}", Operate, dead_letters::cancel, "Cancel a job"),

        route(GET, "/pipelines/{name}/outbox", View, outbox::list, "List the messages that Kafka refused"),
        route(POST, "/pipelines/{name}/outbox/retry", Operate, outbox::retry, "Send refused messages again"),
        route(POST, "/pipelines/{name}/outbox/discard", Operate, outbox::discard, "Discard refused messages")
            .approval(Change::Discard),

        route(GET, "/archive", View, archive::status, "Show how far each topic is archived"),
        route(POST, "/archive/resume", Operate, archive::resume, "Let the archive's stopped partitions go on")
            .approval(Change::Seek).unless(|asked| Ok(asked.json::<Resume>()?.dry_run)),

        route(GET, "/lists", View, lists::names, "Show each list and its size").filtered(),
        route(GET, "/lists/{list}", View, lists::entries, "Show a list's values"),
        route(PUT, "/lists/{list}", Operate, lists::replace, "Replace a list from text, a value a line").upload(),
        route(GET, "/lists/{list}/entries/{*value}", View, lists::contains, "Say whether a value is in a list"),
        route(PUT, "/lists/{list}/entries/{*value}", Operate, lists::add, "Add a value to a list"),
        route(DELETE, "/lists/{list}/entries/{*value}", Operate, lists::remove, "Remove a value from a list"),
    ]
}
