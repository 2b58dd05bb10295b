//! Import and export. Both stream, so neither the host nor its caller holds more than a few pages.

use std::{
    io::{self, Read},
    sync::Arc,
    time::Duration,
};

use axum::{
    Json,
    body::{Body, BodyDataStream, Bytes},
    extract::{Query, State},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use onceward_runtime::now;
use onceward_store::{Actor, Entry, Error, Extent, Imported};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
};

use super::{
    blocking,
    extract::{By, Named},
    openapi::{Operation, Part},
    route::Asked,
};
use crate::{
    host::{Host, Pipeline},
    moving::lines,
    problem::{Problem, Result},
    text,
};

const JSON_LINES: &str = "application/jsonl";
/// The headers that give an export's [`Extent`].
pub const MOST_LINES: &str = "onceward-most-lines";
pub const UNFINISHED: &str = "onceward-unfinished";
/// A transaction is open all the while, so a caller that stalls for this long is given up on.
const STALL: Duration = Duration::from_secs(60);
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct ImportOptions {
    /// Overwrite keys that have another state already
    #[arg(long)]
    #[serde(default)]
    pub replace: bool,
    /// Only check and count the lines. The pipeline need not be paused
    #[arg(long)]
    #[serde(default)]
    pub dry_run: bool,
}

pub fn is_dry_run(asked: &Asked) -> Result<bool> {
    Ok(asked.query::<ImportOptions>()?.dry_run)
}

pub fn not_paused(pipeline: &str) -> Problem {
    Problem::conflict("not-paused", format!("{pipeline} is not paused, so nothing was imported"))
        .fix(format!("run `onceward pause {pipeline}` first"))
}

pub async fn import(
    State(host): State<Arc<Host>>,
    Named(pipeline): Named,
    Query(options): Query<ImportOptions>,
    By(actor): By,
    body: Body,
) -> Result<Json<Imported>> {
    blocking(move || {
        let mut upload =
            Upload { runtime: host.shared.runtime.clone(), rest: Some(body.into_data_stream()), chunk: Bytes::new() };
        let imported = take_in(&pipeline, &mut upload, &options, &actor);
        // A caller that is still sending would see its connection break, and not the answer.
        _ = io::copy(&mut upload, &mut io::sink());
        imported
    })
    .await
}

fn take_in(pipeline: &Pipeline, upload: &mut Upload, options: &ImportOptions, actor: &Actor) -> Result<Imported> {
    let policy = pipeline.config.policy(&pipeline.name);
    let reader = lines::Reader { policy: &policy, state_version: pipeline.state_version()?, now: now() };
    let mut entries = reader.entries(text::decode(upload)).map(|entry| entry.map_err(Error::Data)).peekable();
    // To resume after an export that failed would apply all that it should have held a second time.
    if entries.peek().is_none() {
        return Err(Problem::invalid("empty-import", "it has no lines").fix("check the command that wrote it"));
    }
    let imported = if options.dry_run {
        entries.try_fold(Imported::default(), |mut found, entry| {
            match entry?.1 {
                Entry::Horizon(_) => {}
                Entry::Handled { .. } => found.event_ids += 1,
                Entry::BusinessKey(_) => found.business_keys += 1,
                Entry::Key { .. } => found.keys += 1,
            }
            Ok(found)
        })
    } else if pipeline.store.store().switches()?.get(&pipeline.name).is_some_and(|it| it.control.paused.is_some()) {
        pipeline.store.import(entries, &pipeline.config.topics[0], options.replace, actor)
    } else {
        return Err(not_paused(&pipeline.name));
    };
    imported.map_err(|error| match error {
        Error::Data(why) => {
            Problem::invalid("bad-line", why).fix("mend it, and send it all again: nothing was imported")
        }
        error => error.into(),
    })
}

/// A request's body, for a thread that may block.
struct Upload {
    runtime: Handle,
    /// None once it has ended or failed.
    rest: Option<BodyDataStream>,
    chunk: Bytes,
}

impl Read for Upload {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(mut rest) = self.rest.take() else { return Ok(0) };
            let next = self.runtime.block_on(async { tokio::time::timeout(STALL, rest.next()).await });
            if let Some(chunk) = next.map_err(|_| io::Error::other(format!("nothing came for {STALL:?}")))? {
                (self.chunk, self.rest) = (chunk.map_err(io::Error::other)?, Some(rest));
            }
        }
        self.chunk.split_to(to.len().min(self.chunk.len())).as_ref().read(to)
    }
}

pub struct Export(Extent, Body);

pub async fn export(State(host): State<Arc<Host>>, Named(pipeline): Named) -> Result<Export> {
    // An empty chunk marks the end. Without one the body fails, so that a part cannot pass for the whole.
    let ((begin, begun), (chunks, received)) = (oneshot::channel(), mpsc::channel::<Vec<u8>>(2));
    let work = tokio::task::spawn_blocking(move || {
        let gone = || Error::Unavailable("the caller stopped reading".into());
        let send = |chunk| host.shared.runtime.block_on(chunks.send_timeout(chunk, STALL)).map_err(|_| gone());
        let mut chunk = Vec::new();
        let give = |entry| {
            lines::write(entry, &mut chunk).map_err(|_| gone())?;
            if chunk.len() < CHUNK_BYTES { Ok(()) } else { send(std::mem::take(&mut chunk)) }
        };
        let exported = pipeline.store.export(|extent| _ = begin.send(extent), give);
        let ended = exported.and_then(|()| [chunk, Vec::new()].into_iter().try_for_each(send));
        ended.inspect_err(|error| tracing::debug!(pipeline = pipeline.name, "an export ended early: {error}"))
    });
    let Ok(extent) = begun.await else {
        let failure = work.await.ok().and_then(|ended| ended.err());
        return Err(failure.unwrap_or(Error::Unavailable("the export could not begin".into())).into());
    };
    let body = stream::try_unfold(received, |mut received| async move {
        let chunk = received.recv().await.ok_or_else(|| io::Error::other("the export ended early"))?;
        io::Result::Ok((!chunk.is_empty()).then_some((chunk, received)))
    });
    Ok(Export(extent, Body::from_stream(body)))
}

impl IntoResponse for Export {
    fn into_response(self) -> Response {
        let Self(Extent { entries, unfinished }, body) = self;
        ([("content-type", JSON_LINES)], [(MOST_LINES, entries), (UNFINISHED, unfinished)], body).into_response()
    }
}

impl Part for Body {
    fn describe(operation: &mut Operation) {
        operation.takes(JSON_LINES, json!({}));
    }
}

impl Part for Export {
    fn describe(operation: &mut Operation) {
        operation.answers(JSON_LINES, json!({}));
    }
}
