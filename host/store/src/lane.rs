//! The store as a lane uses it.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use onceward_engine::{
    Batch, Clock, Clocks, Command, Decoder, Digest, Failure, Hint, Index, Item, Key, Name, Partition, Reader, SourceId,
    Task,
};
use onceward_runtime::{Agenda, Claim, Mailbox, Note, Stop};

use crate::{
    Actor, Error, PipelineStore, Result,
    admin::{among, key_commands},
    ahead::Ahead,
    codec, commit,
    db::{Db, Pool, Transaction, cells},
    fresh_token,
    lock::Lock,
    named::{read_digests, read_keys},
    tables::blame,
};

/// Roughly the most bytes of dead letters that one page of commands brings.
const PAGE_BYTES: i64 = 8 << 20;
/// The next page is read only when this one is committed, so it is several of the engine's steps long: they overlap
/// its commits, and share their cost. Fresh events wait for a page, which is why it is no longer.
const PAGE_COMMANDS: usize = 8192;

pub struct LaneStore {
    pipeline: PipelineStore,
    decoder: Decoder,
    host: String,
    /// The next commit's transaction, begun early to hold the pipeline's lock.
    exclusive: Option<Transaction>,
    commits: mpsc::Sender<(Batch, Option<Transaction>)>,
    /// Rises whenever what was read ahead may have become outdated.
    era: Arc<AtomicU64>,
    ids_ahead: Ahead<Digest>,
    keys_ahead: Ahead<Key>,
}

impl PipelineStore {
    /// Starts the thread that commits, which ends with the lane. `host` is shown as its partitions' owner.
    pub fn lane(&self, decoder: Decoder, host: &str, mailbox: Mailbox) -> std::io::Result<LaneStore> {
        let (commits, batches) = mpsc::channel::<(Batch, _)>();
        let era = Arc::<AtomicU64>::default();
        let (pipeline, committer_era) = (self.clone(), era.clone());
        thread::Builder::new().name("commit".into()).spawn(move || {
            for (batch, exclusive) in batches {
                let commit = std::panic::AssertUnwindSafe(|| pipeline.commit(&batch, exclusive));
                let result = std::panic::catch_unwind(commit)
                    .unwrap_or_else(|_| Err(Error::Unavailable("a commit panicked".into())));
                committer_era.fetch_add(1, SeqCst);
                _ = mailbox.send(Note::Committed(batch.into(), result.map_err(Failure::from)));
            }
        })?;
        let (pipeline, host, (ids_ahead, keys_ahead)) = (self.clone(), host.into(), Default::default());
        Ok(LaneStore { pipeline, decoder, host, exclusive: None, commits, era, ids_ahead, keys_ahead })
    }

    /// How long the lane has been waiting for an answer, if it is. Meanwhile it can say nothing itself.
    pub fn lane_wait(&self) -> Option<Duration> {
        self.asked_at.lock().map(|at| at.elapsed())
    }

    fn wait<T>(&self, work: impl FnOnce(&Pool) -> Result<T>) -> Answer<T> {
        *self.asked_at.lock() = Some(Instant::now());
        let result = work(&self.pool);
        *self.asked_at.lock() = None;
        Ok(result?)
    }

    fn read_named<T>(&self, names: &[Name], read: Read<T>) -> Result<Vec<(Name, T)>> {
        if names.is_empty() { Ok(Vec::new()) } else { self.pool.read(|db| read(db, self.id, names)) }
    }

    fn commit(&self, batch: &Batch, exclusive: Option<Transaction>) -> Result<()> {
        let mut is_written = false;
        let write = |db: &mut Db| commit::write(db, self.id, batch).map(|()| is_written = true);
        let result = match exclusive {
            Some(transaction) => self.pool.finish(transaction, write),
            None => self.pool.write_after(&self.lock(Lock::Shared), write),
        };
        // We have no deferred constraints, so one that fails the COMMIT itself is the user's.
        result.map_err(|error| match batch.rows.len().checked_sub(1) {
            Some(last) if is_written => blame(error, 0, last),
            _ => error,
        })
    }
}

impl LaneStore {
    fn read<T>(&self, work: impl FnOnce(&mut Db, i64) -> Result<T>) -> Answer<T> {
        self.pipeline.wait(|pool| pool.read(|db| work(db, self.pipeline.id)))
    }

    fn write<T>(&self, work: impl FnOnce(&mut Db, i64) -> Result<T>) -> Answer<T> {
        self.pipeline.wait(|pool| pool.write(|db| work(db, self.pipeline.id)))
    }

    /// If no thread can be had, the names are read when they are asked for.
    fn read_ahead<T: Send + 'static>(&self, names: Vec<Name>, read: Read<T>) -> Ahead<T> {
        if names.is_empty() {
            return Ahead::default();
        }
        let pipeline = self.pipeline.clone();
        Ahead::start(self.era.load(SeqCst), names, move |names| pipeline.read_named(names, read)).unwrap_or_default()
    }
}

type Read<T> = fn(&mut Db, i64, &[Name]) -> Result<Vec<(Name, T)>>;
type Answer<T> = std::result::Result<T, Failure>;

fn read_ids(db: &mut Db, pipeline: i64, names: &[Name]) -> Result<Vec<(Name, Digest)>> {
    read_digests(db, pipeline, Index::EventIds, names)
}

impl Reader for LaneStore {
    fn digests(&mut self, index: Index, names: &[Name]) -> Answer<Vec<(Name, Digest)>> {
        let (pipeline, era) = (&self.pipeline, self.era.load(SeqCst));
        match index {
            Index::EventIds => {
                pipeline.wait(|_| self.ids_ahead.answer(era, names, |names| pipeline.read_named(names, read_ids)))
            }
            Index::BusinessKeys => self.read(|db, pipeline| read_digests(db, pipeline, index, names)),
        }
    }

    fn keys(&mut self, names: &[Name]) -> Answer<Vec<(Name, Key)>> {
        let (pipeline, era) = (&self.pipeline, self.era.load(SeqCst));
        pipeline.wait(|_| self.keys_ahead.answer(era, names, |names| pipeline.read_named(names, read_keys)))
    }

    fn expect_ids(&mut self, names: Vec<Name>) {
        self.ids_ahead = self.read_ahead(names, read_ids);
    }

    fn expect_keys(&mut self, names: Vec<Name>) {
        self.keys_ahead = self.read_ahead(names, read_keys);
    }

    fn pages(&mut self, wanted: &[(Name, Range<i64>)], most: usize) -> Answer<Vec<Item>> {
        let rows = self.read(|db, pipeline| {
            // The inner query finds where the page ends, so that the outer one is a plain range of the index.
            let query = format!(
                "SELECT i.id, '', {} FROM input CROSS JOIN onceward_items i CROSS JOIN onceward_sources s
                 WHERE i.pipeline {} AND i.key = input.name AND i.live = 1 AND s.id {}
                   AND i.seq >= input.first AND i.seq < COALESCE((
                       SELECT j.seq FROM onceward_items j
                       WHERE j.pipeline = input.pipeline AND j.key = input.name AND j.live = 1
                         AND j.seq >= input.first AND j.seq < input.beyond
                       ORDER BY j.seq LIMIT 1 OFFSET {most}), input.beyond)",
                codec::ITEM,
                db.equals("input.pipeline"),
                db.equals("i.source")
            );
            let wanted = wanted.iter().map(|(key, places)| cells![pipeline, key, places.start, places.end]);
            db.all_over("pipeline, name, first, beyond", wanted, &query)
        })?;
        let mut items = rows.into_iter().map(|row| codec::item(row, &self.decoder)).collect::<Result<Vec<_>>>()?;
        items.sort_by_key(|item| item.seq);
        Ok(items)
    }
}

impl onceward_runtime::Store for LaneStore {
    fn claim(&mut self, partitions: &[Partition]) -> Answer<Vec<Claim>> {
        self.era.fetch_add(1, SeqCst);
        if self.pipeline.pool.is_postgres() {
            // A host that froze in the middle of a COPY is not idle, so no timeout of the server's ends its locks.
            let evict = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                         WHERE datname = current_database() AND usename = current_user
                           AND application_name = current_setting('application_name')
                           AND wait_event_type = 'Client' AND xact_start < now() - INTERVAL '10 seconds'";
            self.read(|db, _| db.execute(evict, &[]))?;
        }
        let token = fresh_token();
        let rows: Vec<(_, _, _, _, _, _)> = self.write(|db, pipeline| {
            db.all_over(
                "pipeline, topic, kafka_partition, token, owner",
                partitions
                    .iter()
                    .map(|partition| cells![pipeline, &*partition.topic, partition.number, token, &*self.host]),
                "INSERT INTO onceward_sources (pipeline, topic, kafka_partition, token, owner)
                 SELECT * FROM input WHERE true
                 ON CONFLICT (pipeline, topic, kafka_partition)
                 DO UPDATE SET token = excluded.token, owner = excluded.owner
                 RETURNING id, topic, kafka_partition, next_offset, origin, stopped",
            )
        })?;
        let claims = rows.into_iter().map(|(id, topic, number, next_offset, origin, stopped)| {
            let (origin, stopped) = (codec::parse(origin)?, codec::parse(stopped)?);
            Ok(Claim { source: codec::source(id, topic, number), token, next_offset, origin, stopped })
        });
        let mut claims = claims.collect::<Result<Vec<_>>>()?;
        claims.sort_by_key(|claim| partitions.iter().position(|partition| *partition == claim.source.partition));
        Ok(claims)
    }

    fn retired(&mut self, assigned: &[Partition]) -> Answer<Vec<Partition>> {
        self.read(|db, pipeline| {
            let (topics,): (String,) =
                db.one("SELECT topics FROM onceward_pipelines WHERE id = $1", &cells![pipeline])?;
            let topics: Vec<String> = serde_json::from_str(&topics)?;
            if !assigned.iter().any(|partition| partition.is_first_of(&topics)) {
                return Ok(Vec::new());
            }
            let is_read = |topic: &str| {
                topics.iter().any(|read| read == topic) || assigned.iter().any(|read| &*read.topic == topic)
            };
            let stored = self.pipeline.read_partitions(db)?.into_iter().map(|stored| stored.partition);
            Ok(stored.filter(|partition| !is_read(&partition.topic)).collect())
        })
    }

    fn adopt(&mut self, claims: &[Claim]) -> Answer<()> {
        if claims.is_empty() {
            return Ok(());
        }
        self.write(|db, _| {
            let adopted = db.execute_over(
                "id, token, next_offset, origin",
                claims.iter().map(|claim| {
                    cells![claim.source.id, claim.token, claim.next_offset, claim.origin.as_ref().map(codec::json)]
                }),
                &format!(
                    "UPDATE onceward_sources AS s SET next_offset = input.next_offset, origin = input.origin
                     FROM input WHERE s.id {} AND s.token = input.token",
                    db.equals("input.id")
                ),
            )?;
            commit::unfenced(adopted, claims.len())
        })
    }

    fn set_stopped(&mut self, claim: &Claim, why: Option<&Stop>) -> Answer<()> {
        let update = "UPDATE onceward_sources SET stopped = $1 WHERE id = $2 AND token = $3";
        self.write(|db, _| {
            commit::unfenced(db.execute(update, &cells![why.map(codec::json), claim.source.id, claim.token])?, 1)
        })
    }

    fn log(&mut self, action: &str, reason: &str) -> Answer<()> {
        let actor = Actor::host(&self.host, reason);
        self.write(|db, _| self.pipeline.log(db, &actor, action, serde_json::Value::Null))
    }

    fn agenda(&mut self, sources: &[SourceId]) -> Answer<Agenda> {
        let limits = &self.decoder.0.limits;
        self.read(|db, pipeline| {
            let rows: Vec<(Option<i64>, Option<i64>, bool)> = db.all_over(
                "source, now",
                sources.iter().map(|source| cells![*source, onceward_runtime::now()]),
                "SELECT (SELECT min(due) FROM onceward_hints h WHERE h.source = input.source AND h.clock = 0),
                        (SELECT min(due) FROM onceward_hints h WHERE h.source = input.source AND h.clock = 1),
                        (SELECT 1 FROM onceward_commands c WHERE c.source = input.source AND c.due <= input.now
                         LIMIT 1) IS NOT NULL
                 FROM input",
            )?;
            // One count for each wait, in the index's order. Given a list, PostgreSQL reads the other waits too.
            let [retrying, calling] = ["retry", "calling"].map(|why| {
                format!(
                    "(SELECT count(*) FROM (SELECT 1 FROM onceward_items WHERE pipeline = $1 AND waits_for = '{why}'
                                            ORDER BY received_at LIMIT $2) waiting)"
                )
            });
            let query = format!(
                "SELECT {retrying} + {calling} >= $2,
                        (SELECT COALESCE(sum(count), 0) FROM (SELECT count FROM onceward_outbox
                         WHERE pipeline = $1 AND stream = 'emits' AND refused IS NULL LIMIT $3) waiting) >= $3,
                        (SELECT horizon FROM onceward_pipelines WHERE id = $1)"
            );
            let (too_many_waiting, outbox_full, horizon) =
                db.one(&query, &cells![pipeline, limits.waiting, limits.outbox])?;
            let hints = [rows.iter().filter_map(|row| row.0).min(), rows.iter().filter_map(|row| row.1).min()];
            Ok(Agenda { hints, has_commands: rows.iter().any(|row| row.2), too_many_waiting, outbox_full, horizon })
        })
    }

    fn hints(&mut self, sources: &[SourceId], clocks: Clocks) -> Answer<Vec<(i64, Hint)>> {
        // In a fresh order each time, so that a partition with very many cannot keep the others waiting.
        let mut wanted: Vec<_> = sources.iter().flat_map(|source| Clock::ALL.map(|clock| (*source, clock))).collect();
        fastrand::shuffle(&mut wanted);
        self.read(|db, _| {
            let rows: Vec<(i64, i64, i64, i64, String)> = db.all_over(
                "source, clock, now",
                wanted.iter().map(|(source, clock)| cells![*source, *clock as i64, clocks.read(*clock)]),
                &format!(
                    "SELECT h.id, h.source, h.clock, h.due, h.keys FROM input CROSS JOIN onceward_hints h
                     WHERE h.source {} AND h.clock = input.clock AND h.due <= input.now LIMIT 96",
                    db.equals("input.source")
                ),
            )?;
            let hints = rows.into_iter().map(|(id, source, clock, due, keys)| {
                Ok((id, Hint { source, clock: Clock::ALL[clock as usize], due, keys: serde_json::from_str(&keys)? }))
            });
            hints.collect()
        })
    }

    fn commands(&mut self, sources: &[SourceId]) -> Answer<Vec<Command>> {
        // Commands are few and short-lived, so they are taken in their one order, whatever their partitions.
        let ours = among("source", sources);
        let (letters, mut commands): (Vec<codec::ItemRow>, _) = self.read(|db, _| {
            let sizes = format!(
                "SELECT c.id, CAST(COALESCE(length(i.body), length(c.state), 0) AS BIGINT)
                 FROM (SELECT * FROM onceward_commands WHERE {ours} AND due <= $1 ORDER BY id LIMIT {PAGE_COMMANDS}) c
                 LEFT JOIN onceward_items i ON i.id {} ORDER BY c.id",
                db.equals("c.item")
            );
            let mut bytes = 0;
            let due = db.all::<(i64, i64)>(&sizes, &cells![onceward_runtime::now()])?;
            let page = due.into_iter().take_while(|(_, size)| {
                bytes += size;
                bytes - size < PAGE_BYTES
            });
            let page: Vec<_> = page.map(|(id, _)| cells![id]).collect();
            // A command's correction, if it has one, follows its action and a space.
            let query = format!(
                "SELECT c.id, c.action || COALESCE(' ' || c.correction, ''), {}
                 FROM input CROSS JOIN onceward_commands c CROSS JOIN onceward_items i CROSS JOIN onceward_sources s
                 WHERE c.id {} AND i.id {} AND s.id {}",
                codec::ITEM,
                db.equals("input.id"),
                db.equals("c.item"),
                db.equals("i.source")
            );
            Ok((db.all_over("id", &page, &query)?, key_commands::read(db, &page)?))
        })?;
        for mut row in letters {
            let order = std::mem::take(&mut row.1);
            let (action, correction) = order.split_once(' ').map_or((&*order, None), |(it, rest)| (it, Some(rest)));
            let unknown = |_| Error::Unfit(format!("the store has an unknown command, {action:?}"));
            let (id, action) = (row.0, action.parse().map_err(unknown)?);
            let item = codec::corrected_item(row, correction, &self.decoder)?;
            commands.push(Command { id, task: Task::Letter(action, item.into()) });
        }
        commands.sort_by_key(|command| command.id);
        Ok(commands)
    }

    fn progress(&mut self) -> Answer<Vec<(Partition, i64)>> {
        let partitions = self.read(|db, _| self.pipeline.read_partitions(db))?;
        Ok(partitions.into_iter().filter_map(|stored| Some((stored.partition, stored.next_offset?))).collect())
    }

    fn set_exclusive(&mut self, exclusive: bool) -> Answer<()> {
        self.era.fetch_add(1, SeqCst);
        match self.exclusive.take() {
            Some(held) if exclusive => self.exclusive = Some(held),
            Some(held) => self.pipeline.wait(|pool| pool.finish(held, |_| Ok(())))?,
            // An SQLite store has one host, so there is nobody to exclude.
            None if exclusive && self.pipeline.pool.is_postgres() => {
                let lock = self.pipeline.lock(Lock::Exclusive);
                self.exclusive = Some(self.pipeline.wait(|pool| pool.begin(&lock))?);
            }
            None => {}
        }
        Ok(())
    }

    fn commit(&mut self, batch: Batch) {
        self.commits.send((batch, self.exclusive.take())).expect("the thread that commits outlives the lane");
    }
}
