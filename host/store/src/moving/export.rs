//! Reads all that a pipeline knows, as of one moment, so that its states hold just the effects of its ids.

use onceward_engine::{Key, Message, Timer};

use super::{Entry, pages};
use crate::{
    PipelineStore, Result,
    db::{Db, Use, cells},
};

const IS_UNFINISHED: &str = "(live = 1 OR standing = 'open')";

/// What is known of an export before it begins.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// There are no more than this.
    pub entries: i64,
    /// Events that wait or are dead. They have had no effect yet, so their ids are left out.
    pub unfinished: i64,
}

impl PipelineStore {
    /// The pipeline may go on running.
    pub fn export(&self, begin: impl FnOnce(Extent), mut give: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        self.bulk(Use::Bulk).snapshot(|db| {
            let (horizon, entries, unfinished): (i64, i64, _) = db.one(
                &format!("SELECT horizon,
                        (SELECT count(*) FROM onceward_events WHERE pipeline = $1)
                        + (SELECT count(*) FROM onceward_business_keys WHERE pipeline = $1)
                        + (SELECT count(*) FROM onceward_keys WHERE pipeline = $1),
                        (SELECT count(*) FROM onceward_items WHERE pipeline = $1 AND {IS_UNFINISHED} AND kafka_offset <> $2)
                 FROM onceward_pipelines WHERE id = $1"),
                &cells![self.id, Message::TIMER_OFFSET],
            )?;
            begin(Extent { entries: entries + 1, unfinished });

            if horizon > 0 {
                give(Entry::Horizon(horizon))?;
            }
            for row in pages::all(String::new(), |first| pages::records(db, self.id, first)) {
                let (id, record) = row?;
                // An imported id stands for every payload, so its rivals need no records of their own.
                if let Some(status) = Entry::status(&record.status).filter(|_| !id.is_rival()) {
                    give(Entry::Handled { id, key: None, status, occurred_at: record.occurred_at })?;
                }
            }
            for row in pages::all(String::new(), |first| pages::business_keys(db, self.id, first)) {
                give(Entry::BusinessKey(row?.0))?;
            }
            for row in pages::all(String::new(), |first| keys(db, self.id, first)) {
                let (name, key) = row?;
                if key.state.is_some() || !key.timers.is_empty() {
                    give(Entry::Key { name, state: key.state, timers: key.timers })?;
                }
            }
            Ok(())
        })
    }
}

/// A timer that has fired and is not finished has had no effect, so it is among its key's timers again. A key has one
/// timer of a name, which is the one that was set last.
fn keys(db: &mut Db, pipeline: i64, first: &str) -> pages::Page<Key> {
    let mut page = pages::keys(db, pipeline, first)?;
    let Some((last, _)) = page.last() else { return Ok(page) };
    let query = format!(
        "SELECT key, body FROM onceward_items
         WHERE pipeline = $1 AND key BETWEEN $2 AND $3 AND kafka_offset = $4 AND {IS_UNFINISHED} ORDER BY key, seq DESC"
    );
    let fired: Vec<(String, Vec<u8>)> = db.all(&query, &cells![pipeline, first, last, Message::TIMER_OFFSET])?;
    for (key, body) in fired {
        let timer = Timer::fired(&body)?;
        if let Ok(index) = page.binary_search_by_key(&&*key, |(name, _)| &**name)
            && let timers = &mut page[index].1.timers
            && timers.iter().all(|later| later.name != timer.name)
        {
            timers.push(timer);
        }
    }
    Ok(page)
}
