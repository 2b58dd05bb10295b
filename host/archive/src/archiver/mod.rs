//! One host's share of the archive of one cluster: it reads its partitions, and writes them out in batches.

mod claim;
mod report;
mod sweep;

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::{Arc, mpsc},
    time::Duration,
};

use onceward_engine::{Input, Partition, Source, SourceId, Span, Time};
use onceward_runtime::{Backoff, Feed, Interruption, Note, now};
use onceward_store::{ArchiveMove, ArchivePosition, Store};
use parking_lot::Mutex;
pub use report::{Report, TopicReport};

use crate::{Place, batch::Batch};

/// How often the broker is asked where the partitions end, and the store whether a stopped one may go on.
const LOOK_EVERY: Time = 2000;

#[derive(Clone, PartialEq)]
pub struct Settings {
    /// With how long each is kept, if not for ever.
    pub topics: BTreeMap<String, Option<Span>>,
    pub flush_every: Span,
    /// Bytes of memory for messages. Half is for those that are compressed.
    pub buffer: usize,
    /// For the log of operations.
    pub host: Arc<str>,
}

pub struct Archiver {
    settings: Settings,
    place: Arc<Place>,
    store: Store,
    feed: Box<dyn Feed>,
    report: Arc<Mutex<Report>>,
    /// The metadata of the group's offsets.
    signature: String,
    /// None until the group has answered.
    assigned: Option<Vec<Partition>>,
    /// The claimed partitions. Their sources' ids count up from `first_id`, and are never used again.
    tracks: Vec<Track>,
    first_id: SourceId,
    /// Assigned, and not claimed: a position cannot be judged without its partition's leader.
    leaderless: Vec<Partition>,
    must_claim: bool,
    /// The last plan that this host made for each partition, by which it notices a store that has gone back.
    plans: BTreeMap<Partition, (i32, i64)>,
    /// When the oldest message in hand was read.
    holding_since: Option<Time>,
    look_at: Time,
    sweep_at: Time,
    retry_at: Time,
    backoff: Backoff,
}

struct Track {
    source: Arc<Source>,
    /// As the store has it.
    position: ArchivePosition,
    /// The batch has all from the position up to here.
    read: i64,
    batch: Batch,
    /// Where the feed gave up on it, and why.
    interrupted: Option<(i64, Interruption)>,
}

/// There is one recovery: drop all that is in hand, and claim again.
enum Setback {
    /// Another host has moved one of the partitions.
    Overtaken,
    Trouble(String),
}

type Step<T = ()> = Result<T, Setback>;

impl From<String> for Setback {
    fn from(reason: String) -> Self {
        Self::Trouble(reason)
    }
}

impl From<onceward_store::Error> for Setback {
    fn from(error: onceward_store::Error) -> Self {
        if matches!(error, onceward_store::Error::Fenced) { Self::Overtaken } else { error.to_string().into() }
    }
}

impl From<parquet::errors::ParquetError> for Setback {
    fn from(error: parquet::errors::ParquetError) -> Self {
        format!("cannot encode a file: {error}").into()
    }
}

impl Archiver {
    /// The feed must decode nothing.
    pub fn new(
        settings: Settings,
        place: Arc<Place>,
        store: Store,
        feed: Box<dyn Feed>,
        report: Arc<Mutex<Report>>,
    ) -> Self {
        // A new feed tells only of changes.
        report.lock().group_trouble = None;
        Self {
            signature: format!("{}{}:archive", onceward_runtime::origin::SIGNATURE, store.id()),
            settings,
            place,
            store,
            feed,
            report,
            assigned: None,
            tracks: Vec::new(),
            first_id: 0,
            leaderless: Vec::new(),
            must_claim: false,
            plans: BTreeMap::new(),
            holding_since: None,
            look_at: 0,
            sweep_at: 0,
            retry_at: 0,
            backoff: Backoff::new(250, 15_000, fastrand::u64(..)),
        }
    }

    /// Until it is told to stop, when it writes what it has in hand. An error means that the feed is beyond use.
    pub fn run(mut self, notes: &mpsc::Receiver<Note>) -> Result<(), String> {
        let tick = Duration::from(self.settings.flush_every).min(Duration::from_secs(1)) / 2;
        let mut is_busy = false;
        loop {
            let first = notes.recv_timeout(if is_busy { Duration::ZERO } else { tick }).ok();
            for note in first.into_iter().chain(notes.try_iter()) {
                match note {
                    Note::Assigned(partitions) => (self.assigned, self.must_claim) = (Some(partitions), true),
                    Note::Sampled(ends) => self.sampled(ends.ok()),
                    Note::GroupTrouble(trouble) => self.report.lock().group_trouble = trouble,
                    Note::Interrupted { source, offset, cause } => {
                        if let Some(index) = self.index(source) {
                            self.tracks[index].interrupted = Some((offset, cause));
                        }
                    }
                    Note::Fatal(reason) => return Err(reason),
                    Note::Stop => {
                        // What cannot be written now is read again by the next owner.
                        _ = self.write(|_| true);
                        return Ok(());
                    }
                    _ => {}
                }
            }
            is_busy = now() >= self.retry_at && self.turn().unwrap_or_else(|setback| self.recover(setback));
            self.publish();
        }
    }

    /// Returns whether there may be more to do at once.
    fn turn(&mut self) -> Step<bool> {
        if self.must_claim {
            self.claim()?;
        }
        let mut inputs = VecDeque::new();
        self.feed.take(2048, &mut inputs);
        let is_busy = !inputs.is_empty();
        inputs.into_iter().try_for_each(|input| self.add(input))?;

        let (now, half) = (now(), self.settings.buffer / 2);
        while self.tracks.iter().map(|track| track.batch.raw).sum::<usize>() > half {
            let heaviest = self.tracks.iter_mut().max_by_key(|track| track.batch.raw);
            heaviest.expect("some track has rows").batch.compress()?;
        }
        let is_full = self.tracks.iter().map(|track| track.batch.packed).sum::<usize>() > half;
        let is_due = self.holding_since.take_if(|since| now - *since >= self.settings.flush_every.0).is_some();
        let share = half / self.tracks.len().max(1);
        self.write(|track| {
            let is_at_its_end = track.position.planned.is_some() || track.interrupted.is_some();
            is_due || is_at_its_end || (is_full && track.batch.packed >= share)
        })?;
        if is_busy {
            self.holding_since.get_or_insert(now);
        }

        self.stop_interrupted()?;
        self.look(now)?;
        self.sweep(now);
        Ok(is_busy)
    }

    fn index(&self, source: SourceId) -> Option<usize> {
        usize::try_from(source - self.first_id).ok().filter(|index| *index < self.tracks.len())
    }

    fn add(&mut self, input: Input) -> Step {
        let (source, offset, event) = match &input {
            Input::Event(event) => (event.message.source.id, event.message.offset, Some(event)),
            Input::Passed(source, offset) => (*source, *offset, None),
            _ => return Ok(()),
        };
        let Some(index) = self.index(source) else { return Ok(()) };
        // A plan is carried out as it was made, so its batch takes no message beyond it.
        if let Some(end) = self.tracks[index].position.planned.filter(|end| offset >= *end) {
            self.tracks[index].read = end;
            self.write(|track| track.source.id == source)?;
        }
        let track = &mut self.tracks[index];
        track.read = offset + i64::from(event.is_some());
        event.inspect(|event| track.batch.push(event, track.position.generation));
        Ok(())
    }

    /// Writes the batches of those of the chosen tracks that have one.
    fn write(&mut self, is_chosen: impl Fn(&Track) -> bool) -> Step {
        let is_ready = |track: &Track| match track.position.planned {
            Some(end) => track.read == end,
            None => track.read > track.position.next,
        };
        let mut tracks = Vec::from_iter(self.tracks.iter_mut().filter(|it| is_ready(it) && is_chosen(it)));
        if tracks.is_empty() {
            return Ok(());
        }
        let (mut files, mut counts) = (Vec::new(), Vec::new());
        for track in &mut tracks {
            let (batch, partition) = (mem::take(&mut track.batch), &track.source.partition);
            let messages = batch.messages;
            let its_files = batch.finish(partition, &track.position, track.read)?;
            counts.push((partition.topic.clone(), messages, its_files.iter().map(|(_, file)| file.len() as u64).sum()));
            files.extend(its_files);
        }

        advance(&self.store, &mut tracks, |track| ArchivePosition {
            planned: Some(track.read),
            ..track.position.clone()
        })?;
        self.plans.extend(tracks.iter().map(|it| (it.source.partition.clone(), (it.position.generation, it.read))));
        self.place.put(files)?;
        // Sent before the store hears, so that a store that has lost this batch is still found to be behind.
        let ends = tracks.iter().map(|track| (track.source.partition.clone(), track.read)).collect();
        self.feed.mirror(ends, &self.signature);
        advance(&self.store, &mut tracks, |track| ArchivePosition {
            next: track.read,
            planned: None,
            ..track.position.clone()
        })?;

        counts.into_iter().for_each(|(topic, messages, bytes)| self.report.lock().wrote(&topic, messages, bytes));
        self.go_on();
        Ok(())
    }

    fn recover(&mut self, setback: Setback) -> bool {
        if let Setback::Trouble(reason) = setback {
            self.retry_at = now() + self.backoff.fail();
            if self.report.lock().trouble.replace(reason.clone()).is_none() {
                tracing::error!("the archive is paused: {reason}");
            }
        }
        self.feed.read(Vec::new());
        for track in &mut self.tracks {
            (track.batch, track.read) = (Batch::default(), track.position.next);
        }
        self.must_claim = true;
        true
    }

    fn go_on(&mut self) {
        self.backoff.succeed();
        if self.report.lock().trouble.take().is_some() {
            tracing::info!("the archive goes on");
        }
    }
}

/// Stores a new position for each track, unless another host has moved any of them.
fn advance(store: &Store, tracks: &mut [&mut Track], to: impl Fn(&Track) -> ArchivePosition) -> Step {
    let moves = tracks.iter().map(|track| ArchiveMove {
        partition: track.source.partition.clone(),
        from: Some(track.position.clone()),
        to: to(track),
    });
    let moved = store.move_archive(moves.collect(), None)?;
    tracks.iter_mut().zip(moved).for_each(|(track, position)| track.position = position);
    Ok(())
}
