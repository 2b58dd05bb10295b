//! Takes the partitions that the group has assigned, and stops those that cannot go on without a gap.

use std::{slice, sync::Arc};

use onceward_engine::{Source, Time};
use onceward_runtime::{End, Stop, origin};
use onceward_store::{Actor, ArchiveMove, ArchivePosition};
use serde_json::json;

use super::{Archiver, LOOK_EVERY, Step, Track};
use crate::{
    batch::Batch,
    position::{Survey, judge},
};

impl Archiver {
    pub(super) fn claim(&mut self) -> Step {
        let mut partitions = self.assigned.clone().unwrap_or_default();
        partitions.sort();
        // Or a group that rebalances often would never write.
        self.write(|track| partitions.binary_search(&track.source.partition).is_ok())?;

        let logs = self.feed.inspect(&partitions, None)?;
        let (mut stored, place) = (self.store.archive_positions()?, self.place.clone());
        let (mut survey, mut tracks, mut leaderless) = (Survey::new(&place), Vec::new(), Vec::new());
        let first_id = self.first_id + self.tracks.len() as i64;
        for (partition, log) in partitions.into_iter().zip(logs) {
            let Some(log) = log else {
                leaderless.push(partition);
                continue;
            };
            let from = stored.remove(&partition);
            let mark = log.origin.mark.as_ref().filter(|mark| mark.metadata == self.signature);
            let is_trusted = |stored: &&ArchivePosition| {
                mark.is_none_or(|mark| mark.offset <= stored.reach())
                    && self.plans.get(&partition).is_none_or(|plan| *plan <= (stored.generation, stored.reach()))
            };
            let mut position = match from.as_ref().filter(is_trusted) {
                Some(stored) => stored.clone(),
                None => survey.position(&partition, from.as_ref(), &log)?,
            };
            let source = Arc::new(Source { id: first_id + tracks.len() as i64, partition });
            position.stopped = judge(&source, &position, &log, &self.signature);
            if from.as_ref() != Some(&position) {
                position = self.settle(ArchiveMove { partition: source.partition.clone(), from, to: position })?;
            }
            tracks.push(Track { source, read: position.next, position, batch: Batch::default(), interrupted: None });
        }

        let reading = Vec::from_iter(tracks.iter().filter(|track| track.position.stopped.is_none()));
        self.feed.read(reading.iter().map(|track| (track.source.clone(), track.read)).collect());
        let offsets = reading.iter().filter(|track| track.position.planned.is_none());
        self.feed.mirror(offsets.map(|track| (track.source.partition.clone(), track.read)).collect(), &self.signature);
        // A plan is what a failed write leaves, and that trouble is over only once it is carried out.
        if reading.iter().all(|track| track.position.planned.is_none()) {
            self.go_on();
        }
        (self.tracks, self.leaderless) = (tracks, leaderless);
        (self.first_id, self.must_claim, self.look_at) = (first_id, false, 0);
        Ok(())
    }

    /// Stores a position, and logs it if it is a stop.
    fn settle(&self, change: ArchiveMove) -> Step<ArchivePosition> {
        let (partition, stop) = (change.partition.clone(), change.to.stopped.clone());
        let entry = stop.as_ref().map(|Stop { code, reason }| {
            let detail = json!({ "topic": partition.topic, "partition": partition.number, "code": code });
            (Actor::host(&self.settings.host, reason), "archive-stopped", detail)
        });
        let position = self.store.move_archive(vec![change], entry)?.remove(0);
        stop.inspect(|stop| {
            tracing::error!(code = stop.code, "the archive of {partition} is stopped: {}", stop.reason)
        });
        Ok(position)
    }

    /// Stops the partitions that the feed gave up on, once all that came before the trouble has been taken.
    pub(super) fn stop_interrupted(&mut self) -> Step {
        for index in 0..self.tracks.len() {
            let Track { source, position, read, interrupted, .. } = &mut self.tracks[index];
            let Some((offset, cause)) = interrupted.take_if(|(offset, _)| read >= offset) else { continue };
            let (partition, from) = (source.partition.clone(), position.clone());
            let stop = origin::interrupted(offset, cause, || self.feed.inspect(slice::from_ref(&partition), None))?;
            let to = ArchivePosition { stopped: Some(stop), ..from.clone() };
            let position = self.settle(ArchiveMove { partition, from: Some(from), to })?;
            let track = &mut self.tracks[index];
            (track.read, track.batch, track.position) = (position.next, Batch::default(), position);
        }
        Ok(())
    }

    /// Asks for the partitions' ends, and sees whether one that is stopped, or had no leader, may go on.
    pub(super) fn look(&mut self, now: Time) -> Step {
        if now < self.look_at {
            return Ok(());
        }
        // The answer sets the time of the next look, so that questions to a broker that is away do not pile up.
        self.look_at = Time::MAX;
        self.feed.sample();
        if !self.leaderless.is_empty() {
            // If this fails, they keep their alarms and are asked about again.
            let logs = self.feed.inspect(&self.leaderless, None).unwrap_or_default();
            self.must_claim |= logs.iter().any(Option::is_some);
        }
        let mut stopped = self.tracks.iter().filter(|track| track.position.stopped.is_some()).peekable();
        if stopped.peek().is_some() {
            let stored = self.store.archive_positions()?;
            self.must_claim |= stopped.any(|track| stored.get(&track.source.partition) != Some(&track.position));
        }
        Ok(())
    }

    pub(super) fn sampled(&mut self, ends: Option<Vec<End>>) {
        self.look_at = onceward_runtime::now() + LOOK_EVERY;
        let Some(ends) = ends else { return };
        let moving = self.tracks.iter().filter(|track| track.position.stopped.is_none());
        let read = moving.map(|track| (&track.source.partition, &track.position.origin));
        self.must_claim |= origin::is_any_recreated(read, &ends);
        self.report.lock().ends = ends.into_iter().map(|end| (end.partition, end.high)).collect();
    }
}
