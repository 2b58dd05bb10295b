//! Gives keys the state and timers that a dry run has rebuilt for them.
//!
//! That keeps the promise only if the rebuilt state stands for the same events as the one that it replaces. So both
//! versions of each key are read first, then the two pipelines' records are compared, and the key is changed only if
//! neither version has moved meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use onceward_engine::{Key, Name, Time};
use onceward_runtime::now;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    has_timer,
    pages::{self, Record},
    same_timers,
};
use crate::{
    Actor, KeyJob, PipelineStore, Result,
    admin::key_commands::REPAIR,
    db::{Use, cells},
    named::read_keys,
};

/// How many keys are in memory at once, with their states.
const PAGE: usize = 128;

/// Why a key is not adopted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Objection {
    #[strum(to_string = "neither pipeline has met it")]
    UnknownKey,
    #[strum(to_string = "the dry run lacks some of its events; let it catch up, or give it the older ones")]
    Behind,
    #[strum(to_string = "the dry run has applied events that the pipeline has not met yet; try again when it has")]
    Ahead,
    #[strum(to_string = "it has events that wait, or a timer that is due, in one of the two; try again later")]
    Waiting,
    #[strum(to_string = "the dry run applied one of its dead letters; `onceward dlq resolve` that, and try again")]
    DeadLetter,
    #[strum(
        to_string = "an event that it has applied is a dead letter in the dry run; replay that there, or resolve it \
                         there if it should have had no effect"
    )]
    DeadInDryRun,
    #[strum(to_string = "one of the two applied an event that the other filtered or discarded; repair it by hand")]
    Dropped,
    #[strum(to_string = "its rebuilt state is newer than the live plugin reads; deploy the newer plugin first")]
    NewerState,
    #[strum(to_string = "the plugin writes across keys, and the two differ in the events of another; pause the \
                         pipeline, have the dry run follow it, and settle the dead letters")]
    OtherKeys,
    #[strum(to_string = "it was erased, and the dry run may still have its data; erase it there too")]
    Erased,
    #[strum(to_string = "it changed meanwhile; try again")]
    Changed,
}

#[derive(Debug, Default)]
pub struct Adoption {
    /// The keys that can be adopted, with their versions here and in the dry run.
    pub fit: BTreeMap<Name, [Option<i64>; 2]>,
    pub refused: BTreeMap<Name, Objection>,
    /// How many are the same in both already.
    pub same: u64,
    /// Whether states here were imported, or rest on events that were imported or pruned,
    /// which the dry run cannot be shown to have had.
    pub has_unknown_history: bool,
}

impl Adoption {
    pub fn refuse(&mut self, key: &Name, objection: Objection) {
        if let Some((key, _)) = self.fit.remove_entry(key) {
            self.refused.insert(key, objection);
        }
    }
}

impl PipelineStore {
    /// Finds which of the keys can be adopted, and changes nothing. `state_version` is the live plugin's.
    pub fn weigh_adoption(&self, from: &Self, keys: BTreeSet<Name>, state_version: u32) -> Result<Adoption> {
        let mut adoption = Adoption::default();
        for page in Vec::from_iter(keys).chunks(PAGE) {
            let read = |side: &Self| side.pool.read(|db| read_keys(db, side.id, page)).map(BTreeMap::from_iter);
            let (mut ours, mut theirs) = (read(self)?, read(from)?);
            let (erased_here, erased_there) = (self.last_erasures(page)?, from.last_erasures(page)?);
            for name in page {
                let [ours, theirs] = [&mut ours, &mut theirs].map(|keys| keys.remove(name).unwrap_or_default());
                let is_known = ours.version.or(theirs.version).is_some();
                if is_known && ours.state == theirs.state && same_timers(&ours.timers, &theirs.timers) {
                    adoption.same += 1;
                } else if is_known && erased_here.get(name) > erased_there.get(name) {
                    adoption.refused.insert(name.clone(), Objection::Erased);
                } else if let Some(objection) = objection_to_keys(&ours, &theirs, state_version) {
                    adoption.refused.insert(name.clone(), objection);
                } else {
                    adoption.fit.insert(name.clone(), [ours.version, theirs.version]);
                }
            }
        }
        if !adoption.fit.is_empty() {
            self.compare_records(from, &mut adoption)?;
        }
        Ok(adoption)
    }

    fn compare_records(&self, from: &Self, adoption: &mut Adoption) -> Result<()> {
        let discarded = |first: &str| self.store.pool.read(|db| pages::discarded(db, self.id, first));
        let mut given_up = pages::all(String::new(), discarded).peekable();
        let (imported, imported_there) =
            self.store.pool.read(|db| Ok((self.imported_keys(db)?, from.imported_keys(db)?)))?;
        let horizon = self.horizon()?;
        adoption.has_unknown_history = horizon > 0 || (imported != 0 && imported != imported_there);

        let mut is_any_out_of_step = false;
        for pair in self.beside(from, String::new(), pages::records) {
            let (id, ours, theirs) = pair?;
            // Both come in the order of their ids.
            let mut is_given_up = false;
            while let Some(row) = given_up.next_if(|row| !row.as_ref().is_ok_and(|(next, ())| *next > id)) {
                is_given_up = row?.0 == id;
            }
            if theirs.is_none() && ours.as_ref().is_some_and(|ours| ours.is_imported) {
                adoption.has_unknown_history = true;
            } else if let Some((_, theirs)) = ours.as_ref().zip(theirs.as_ref()).filter(|(ours, _)| is_erased(ours)) {
                adoption.refuse(&theirs.key, Objection::Erased);
            } else if let Some(objection) = objection_to_records(ours.as_ref(), theirs.as_ref(), is_given_up, horizon) {
                is_any_out_of_step = true;
                ours.iter().chain(&theirs).for_each(|record| adoption.refuse(&record.key, objection));
            }
        }

        let query = "SELECT shares_keys FROM onceward_pipelines WHERE id = $1";
        if is_any_out_of_step && self.store.pool.read(|db| db.one::<(i64,)>(query, &cells![from.id]))?.0 == 1 {
            let rest = std::mem::take(&mut adoption.fit).into_keys();
            adoption.refused.extend(rest.map(|key| (key, Objection::OtherKeys)));
        }
        Ok(())
    }

    /// Stores a command for each key that is fit, unless it has changed in the dry run, which must be in this store.
    pub fn adopt_keys(
        &self,
        job: &KeyJob,
        from: &Self,
        adoption: &Adoption,
        trust_history: bool,
        actor: &Actor,
    ) -> Result<()> {
        let rows = adoption
            .fit
            .iter()
            .map(|(key, [ours, theirs])| cells![job.source, &*job.id, from.id, key, *ours, theirs.unwrap_or_default()]);
        self.bulk(Use::Bulk).write(|db| {
            let insert = format!(
                "INSERT INTO onceward_commands ({REPAIR})
                 SELECT input.source, 'adopt', input.job, 0, input.key, input.expected,
                        k.state_version, k.state, COALESCE(k.timers, '[]')
                 FROM input LEFT JOIN onceward_keys k ON k.pipeline {} AND k.key = input.key
                 WHERE COALESCE(k.version, 0) = input.version",
                db.equals("input.pipeline")
            );
            let count = db.execute_over("source, job, pipeline, key, expected, version", rows, &insert)?;
            self.log(
                db,
                actor,
                "adopt",
                json!({ "from": from.name, "count": count, "job": job.id, "trust_history": trust_history }),
            )
        })
    }
}

/// An event that has no key cannot be applied, so this one's was blanked. A dry run that lags can meet such an event
/// after its own erasure of the key.
fn is_erased(record: &Record) -> bool {
    record.key.is_keyless() && record.status == "applied" && !record.is_imported
}

fn objection_to_keys(ours: &Key, theirs: &Key, state_version: u32) -> Option<Objection> {
    // A timer that has fired on one side alone would fire twice, or never make its emits.
    let is_unsettled = |key: &Key, other: &Key| {
        !key.inbox.is_empty() || key.timers.iter().any(|timer| timer.due <= now() && !has_timer(&other.timers, timer))
    };
    if ours.version.or(theirs.version).is_none() {
        Some(Objection::UnknownKey)
    } else if theirs.state.as_ref().is_some_and(|state| state.version > state_version) {
        Some(Objection::NewerState)
    } else {
        (is_unsettled(ours, theirs) || is_unsettled(theirs, ours)).then_some(Objection::Waiting)
    }
}

/// For one event id. The plugins may well differ on whether to apply or skip it: that is the repair. Where one
/// applied it and the other made it a dead letter, an operator has to settle that first.
fn objection_to_records(
    ours: Option<&Record>,
    theirs: Option<&Record>,
    is_given_up: bool,
    horizon: Time,
) -> Option<Objection> {
    let is_pruned = theirs.is_some_and(|theirs| theirs.occurred_at < horizon);
    match (ours.map(|ours| &*ours.status), theirs.map(|theirs| &*theirs.status)) {
        (Some("applied" | "skipped"), None) => Some(Objection::Behind),
        (None, Some("applied")) if !is_pruned => Some(Objection::Ahead),
        (Some("parked"), Some("applied")) | (Some("applied" | "skipped"), Some("parked")) => Some(Objection::Waiting),
        (Some("dead" | "shed"), Some("applied")) => Some(Objection::DeadLetter),
        (Some("applied"), Some("dead")) => Some(Objection::DeadInDryRun),
        (Some("discarded"), Some("applied")) if is_given_up => Some(Objection::Dropped),
        (Some("filtered"), Some("applied")) | (Some("applied"), Some("filtered" | "shed")) => Some(Objection::Dropped),
        _ => None,
    }
}
