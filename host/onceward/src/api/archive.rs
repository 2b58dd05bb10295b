//! Routes that show the archive, or let it go on.

use std::sync::Arc;

use axum::{Json, extract::State};

use super::{
    blocking,
    extract::{Body, By},
};
use crate::{
    host::{ArchiveStatus, Host, Resume, Resumed},
    problem::Result,
};

pub async fn status(State(host): State<Arc<Host>>) -> Result<Json<ArchiveStatus>> {
    blocking(move || host.shared.archive.status(&host.shared.store)).await
}

pub async fn resume(
    State(host): State<Arc<Host>>,
    By(actor): By,
    Body(asked): Body<Resume>,
) -> Result<Json<Vec<Resumed>>> {
    blocking(move || host.shared.archive.resume(&host.shared.store, &asked, actor)).await
}
