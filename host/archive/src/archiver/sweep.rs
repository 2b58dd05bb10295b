//! Deletes what is past its topic's retention. That falls to the owner of the topic's first partition.

use onceward_engine::Time;
use onceward_store::Actor;
use serde_json::json;

use super::Archiver;
use crate::Swept;

const EVERY: Time = 3600 * 1000;
const AFTER_A_FAILURE: Time = 60 * 1000;

impl Archiver {
    /// A failure here pauses nothing: a bucket may well take files and refuse to delete them.
    pub(super) fn sweep(&mut self, now: Time) {
        if now < self.sweep_at || self.tracks.is_empty() {
            return;
        }
        let mut trouble = None;
        for partition in self.tracks.iter().map(|track| &track.source.partition).filter(|it| it.number == 0) {
            let Some(Some(retention)) = self.settings.topics.get(&*partition.topic) else { continue };
            let mut swept = Swept::default();
            let mut outcome = self.place.sweep(&partition.topic, now - retention.0, &mut swept);
            if swept.files > 0 {
                let actor = Actor::host(&self.settings.host, "these days are past the archive's retention");
                let detail = json!({ "topic": partition.topic, "days": swept.days, "files": swept.files });
                outcome = outcome.and(self.store.note(&actor, "archive-swept", detail).map_err(|it| it.to_string()));
            }
            trouble = trouble.or(outcome.err());
        }
        self.sweep_at = now + if trouble.is_some() { AFTER_A_FAILURE } else { EVERY };
        self.report.lock().sweep_trouble = trouble;
    }
}
