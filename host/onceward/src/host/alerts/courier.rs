//! Delivers the store's notices to the webhook, on a thread of its own, so that a slow webhook delays no check.

use std::{io, sync::mpsc, thread};

use onceward_engine::{Time, rfc3339};
use onceward_outside::Endpoint;
use onceward_runtime::now;
use onceward_store::{Notice, PipelineStore};
use serde_json::{Value, json};

use crate::{config::Alert, host::panics::caught, problem::Result, text::printable};

/// Beyond the webhook's timeout, the time that a host has to record a delivery before another may repeat it.
const GRACE: Time = 10_000;
const FIRST_RETRY: Time = 1000;
const LAST_RETRY: Time = 60_000;

pub struct Courier(mpsc::SyncSender<PipelineStore>);

impl Courier {
    pub fn start(webhook: Endpoint) -> io::Result<Self> {
        let (wake, woken) = mpsc::sync_channel(64);
        // If the store fails, the notice stays in it, and the next check comes back to it.
        let run = move || woken.iter().for_each(|store| _ = caught(|| deliver(&webhook, &store)));
        thread::Builder::new().name("courier".into()).spawn(run).map(|_| Self(wake))
    }

    pub fn wake(&self, store: &PipelineStore) {
        _ = self.0.try_send(store.clone());
    }
}

fn deliver(webhook: &Endpoint, store: &PipelineStore) -> Result<()> {
    // What fails in this round is due again only after its start, so other pipelines get their turn.
    let began = now();
    while let Some(notice) = store.take_notice(began, now() + webhook.timeout().0 + GRACE)? {
        let (body, pipeline, alert) = (message(store, &notice), store.name(), &*notice.name);
        let status = body["status"].as_str();
        match webhook.post(&body, body["id"].as_str()) {
            Ok(()) => {
                tracing::info!(pipeline, alert, status, "told the webhook: {}", printable(&notice.summary));
                store.notice_delivered(&notice)?;
            }
            Err(reason) => {
                let wait = (FIRST_RETRY << notice.failures.min(10)).min(LAST_RETRY);
                tracing::warn!(pipeline, alert, status, "trying the webhook again in {wait} ms: {reason}");
                store.notice_failed(&notice, now() + wait)?;
            }
        }
    }
    Ok(())
}

fn message(store: &PipelineStore, notice: &Notice) -> Value {
    let Notice { alert: number, name, subject, summary, fired_at, resolved_at, .. } = notice;
    let (pipeline, alert) = (store.name(), name.parse().unwrap_or(Alert::Alarm));
    let status = if resolved_at.is_some() { "resolved" } else { "firing" };
    // People paste this into a shell, and a plugin chose the code.
    let is_word = |code: &str| code.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let next = match alert {
        Alert::DeadLetters if is_word(subject) => format!("onceward dlq list {pipeline} --code={subject}"),
        Alert::DeadLetters => format!("onceward dlq list {pipeline}"),
        Alert::AutoRollback => format!("onceward operations {pipeline}"),
        _ => format!("onceward status {pipeline}"),
    };
    let text = match resolved_at {
        None => format!("[firing] {pipeline} {name}: {summary}. Next: {next}"),
        Some(_) => format!("[resolved] {pipeline} {name}. It was: {summary}"),
    };
    json!({
        // A restored store counts its rows again, but not at the same times.
        "id": format!("{}-{number}-{fired_at}-{status}", store.store().id()),
        "key": format!("{pipeline}/{name}/{subject}").trim_end_matches('/'),
        "status": status,
        "severity": if matches!(alert, Alert::DeadLetters | Alert::Alarm) { "ticket" } else { "page" },
        "pipeline": pipeline,
        "alert": name,
        "subject": Some(subject).filter(|subject| !subject.is_empty()),
        "summary": summary,
        "next": next,
        "fired_at": rfc3339(*fired_at),
        "resolved_at": resolved_at.map(rfc3339),
        // Slack shows this field, and would read `<…>` as a link or a mention.
        "text": printable(&text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
    })
}
