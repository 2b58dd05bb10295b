//! Takes erased keys out of what operators and trials have left: the log, approvals, alerts and shadows' examples.
//!
//! Only what is about the key is touched, so that to erase a key such as `1` rewrites no other history.

use onceward_engine::{Name, Report};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::contains;
use crate::{
    PipelineStore, Proposal, Result, Store, codec,
    db::{Db, Row, cells},
};

const ERASED: &str = "(erased)";

pub(super) fn remove(pipeline: &PipelineStore, main: &Store, keys: &[Name]) -> Result<()> {
    // Approvals, and their rows in the log, go by the pipeline's name alone.
    let in_main = PipelineStore { store: main.clone(), ..pipeline.clone() };
    let approvals = approvals(&in_main, keys)?;
    log(&in_main, keys, &approvals)?;
    if main.location() != pipeline.store.location() {
        log(pipeline, keys, &approvals)?;
    }
    pipeline.store.pool.write(|db| alerts(db, pipeline.id, keys).and_then(|()| examples(db, pipeline.id, keys)))
}

/// The text without the key, wherever that is not part of a longer word.
pub(super) fn hide(text: &str, key: &str) -> String {
    let is_wordy = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
    let (mut hidden, mut from) = (String::new(), 0);
    for (at, _) in text.match_indices(key).filter(|_| !key.is_empty()) {
        if !text[..at].ends_with(is_wordy) && !text[at + key.len()..].starts_with(is_wordy) {
            hidden += &[&text[from..at], ERASED].concat();
            from = at + key.len();
        }
    }
    hidden + &text[from..]
}

/// An automatic rollback names the key that failed, and goes on to quote the plugin.
fn without_blame(text: &str, key: &Name) -> Option<String> {
    text.split_once(&format!(" of key {key:?}")).map(|(before, _)| format!("{before} of key {ERASED}"))
}

/// The path of a request to the key's own route, cut short before the key.
fn without_route(path: &str, key: &Name) -> Option<String> {
    let (route, rest) = path.split_once("/keys/")?;
    let named = percent_decode_str(rest.split('?').next()?).decode_utf8().ok()?;
    (Name::parse(&named) == *key).then(|| format!("{route}/keys/{ERASED}"))
}

/// Whether the key is a string in the JSON, or in JSON that is itself a string there.
fn quotes(json: &str, key: &Name) -> bool {
    let quoted = codec::json(key);
    let twice = codec::json(&quoted);
    json.contains(&quoted) || json.contains(&twice[1..twice.len() - 1])
}

/// Goes through a pipeline's rows, which the query selects by its name, after the id `$2`.
fn in_pages<T: Row>(
    pipeline: &PipelineStore,
    query: &str,
    mut each: impl FnMut(&mut Db, T) -> Result<i64>,
) -> Result<()> {
    let (query, mut after) = (format!("{query} WHERE pipeline = $1 AND id > $2 ORDER BY id LIMIT 500"), Some(0));
    while let Some(id) = after {
        after = pipeline.store.pool.write(|db| {
            let rows = db.all(&query, &cells![&*pipeline.name, id])?;
            rows.into_iter().try_fold(None, |_, row| each(db, row).map(Some))
        })?;
    }
    Ok(())
}

/// Returns the ids of those that were about a key. One that was still pending has lost its request, and so expires.
fn approvals(pipeline: &PipelineStore, keys: &[Name]) -> Result<Vec<(i64, Name)>> {
    const EXPIRE: &str = "status = CASE WHEN status = 'pending' THEN 'expired' ELSE status END, body = NULL";
    let mut about = Vec::new();
    let query = "SELECT id, proposal, answer FROM onceward_approvals";
    in_pages(pipeline, query, |db, (id, proposal, answer): (i64, String, Option<String>)| {
        let mut proposal: Proposal = serde_json::from_str(&proposal)?;
        for key in keys {
            let path = without_route(&proposal.path, key);
            if path.is_some() || proposal.body.iter().chain(&answer).any(|json| quotes(json, key)) {
                // The query holds the reason once more.
                proposal.path = path.unwrap_or_else(|| proposal.path.split('?').take(1).collect());
                (proposal.body, proposal.reason) = (None, proposal.reason.map(|reason| hide(&reason, key)));
                let answer = answer.as_deref().filter(|answer| !quotes(answer, key) && proposal.method == "DELETE");
                let update =
                    format!("UPDATE onceward_approvals SET {EXPIRE}, proposal = $2, answer = $3 WHERE id = $1");
                db.execute(&update, &cells![id, codec::json(&proposal), answer])?;
                about.push((id, key.clone()));
            }
        }
        Ok(id)
    })?;
    // A long body is not in its proposal.
    for key in keys {
        pipeline.store.pool.write(|db| {
            let quoting = contains(db, "body", "$2");
            let update = format!(
                "UPDATE onceward_approvals SET {EXPIRE}
                 WHERE pipeline = $1 AND proposal NOT LIKE '{{\"change\":\"deploy\"%' AND {quoting}"
            );
            db.execute(&update, &cells![&*pipeline.name, codec::json(key).into_bytes()])
        })?;
    }
    Ok(about)
}

fn log(pipeline: &PipelineStore, keys: &[Name], approvals: &[(i64, Name)]) -> Result<()> {
    let query = "SELECT id, reason, detail FROM onceward_log";
    in_pages(pipeline, query, |db, (id, was, detail): (i64, Option<String>, Option<String>)| {
        let (mut reason, mut detail, mut is_changed) = (was.clone(), codec::parse::<Value>(detail)?, false);
        let approval = detail.as_ref().and_then(|detail| detail["approval"].as_i64());
        for key in keys {
            reason = reason.map(|reason| without_blame(&reason, key).unwrap_or(reason));
            let is_asked = approvals.iter().any(|(id, about)| Some(*id) == approval && about == key);
            if let Some(detail) = &mut detail
                && (blank(detail, key, false) | is_asked)
            {
                if let Some(Value::String(request)) = detail.get_mut("request") {
                    *request = without_route(request, key).unwrap_or_else(|| request.split('?').take(1).collect());
                }
                (reason, is_changed) = (reason.map(|reason| hide(&reason, key)), true);
            }
        }
        if is_changed || reason != was {
            let detail = detail.as_ref().map(Value::to_string);
            db.execute("UPDATE onceward_log SET reason = $2, detail = $3 WHERE id = $1", &cells![id, reason, detail])?;
        }
        Ok(id)
    })
}

/// Blanks the key under any field named `key` or `keys`, and returns whether it was there.
fn blank(value: &mut Value, key: &Name, is_named: bool) -> bool {
    let mut is_found = false;
    match value {
        Value::String(text) if is_named && Name::parse(text) == *key => (*text, is_found) = (ERASED.into(), true),
        Value::Array(values) => values.iter_mut().for_each(|value| is_found |= blank(value, key, is_named)),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, value)| is_found |= blank(value, key, name == "key" || name == "keys"))
        }
        _ => {}
    }
    is_found
}

fn alerts(db: &mut Db, pipeline: i64, keys: &[Name]) -> Result<()> {
    let query = "SELECT id, summary FROM onceward_alerts WHERE pipeline = $1";
    for (id, summary) in db.all::<(i64, String)>(query, &cells![pipeline])? {
        if let Some(summary) = keys.iter().find_map(|key| without_blame(&summary, key)) {
            db.execute("UPDATE onceward_alerts SET summary = $2 WHERE id = $1", &cells![id, summary])?;
        }
    }
    Ok(())
}

/// Another key's example shows this one's state if its handler wrote that. The counts stay.
fn examples(db: &mut Db, pipeline: i64, keys: &[Name]) -> Result<()> {
    let lock = "UPDATE onceward_deployments SET report = report WHERE pipeline = $1 RETURNING id, report";
    for (id, report) in db.all::<(i64, _)>(lock, &cells![pipeline])? {
        let Some(mut report) = codec::parse::<Report>(report)? else { continue };
        for key in keys {
            let names = |text: &String| hide(text, key) != *text || quotes(text, key);
            report.examples.retain(|it| it.key != **key && !names(&it.live) && !names(&it.candidate));
        }
        db.execute("UPDATE onceward_deployments SET report = $2 WHERE id = $1", &cells![id, codec::json(&report)])?;
    }
    Ok(())
}
