//! Reads the partitions that the lane names, from the offsets that it names, and decodes them into the queue.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter, mem,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::{Bytes, BytesMut};
use onceward_engine::{Content, Decoder, Fault, Input, Message, Partition, Source};
use onceward_runtime::{Interruption, Note};
use rdkafka::{Offset, consumer::Consumer as _, error::RDKafkaErrorCode as Code};

use crate::{
    client::{Client, IDLE, list},
    native::{Consumer, Error, Event, Fetched},
    queue::{Chunk, Order, Queue},
    trouble::{Cause, Trouble},
    turns::{Change, Place, Turns},
};

const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Fetcher {
    client: Arc<Client<Consumer>>,
    decoder: Option<Decoder>,
    queue: Arc<Queue>,
    trouble: Arc<Trouble>,
    /// Messages that wait to be decoded together, each with its cursor's index and why its headers could not be read.
    /// To poll in between would make the processor wait each time until the last event had reached memory.
    polled: Vec<(usize, Message, Option<Code>)>,
    chunk: Chunk,
    /// What is left of the buffer that keys and bodies are copied into.
    buffer: BytesMut,
    /// Sorted by partition.
    cursors: Vec<Cursor>,
    /// Messages come in runs, so the cursor of the last is most likely that of the next.
    last: usize,
    /// Why partitions have failed in a way that may pass, by their cursor's index.
    failing: BTreeMap<usize, (Cause, String)>,
    /// Those of them that wait to be fetched again, and until when.
    resting: BTreeSet<usize>,
    retry_at: Option<Instant>,
    turns: Turns,
}

struct Cursor {
    source: Arc<Source>,
    /// Everything below this has been put in a chunk.
    next: i64,
    is_fetching: bool,
}

impl Fetcher {
    pub fn new(
        client: Arc<Client<Consumer>>,
        decoder: Option<Decoder>,
        queue: Arc<Queue>,
        trouble: Arc<Trouble>,
    ) -> Self {
        Self {
            client,
            decoder,
            queue,
            trouble,
            polled: Vec::new(),
            chunk: Chunk::default(),
            buffer: BytesMut::new(),
            cursors: Vec::new(),
            last: 0,
            failing: BTreeMap::new(),
            resting: BTreeSet::new(),
            retry_at: None,
            turns: Turns::new(0),
        }
    }

    pub fn run(&mut self) -> Result<(), String> {
        loop {
            let note = self.fill()?;
            // For as long as its own queue is full, librdkafka would wake a thousand times a second for each broker.
            let is_stalled = !self.queue.is_moving();
            if is_stalled {
                self.stop_all()?;
            }
            match self.queue.hand_over(&mut self.chunk, note) {
                Some(Order::Read(starts)) => self.read(starts)?,
                Some(Order::Stop) => return Ok(()),
                None if is_stalled => self
                    .start(Vec::from_iter((0..self.cursors.len()).filter(|index| self.cursors[*index].is_fetching)))?,
                None => {}
            }
            if self.retry_at.take_if(|at| *at <= Instant::now()).is_some() {
                let resting = mem::take(&mut self.resting);
                self.start(resting)?;
            }
            if self.turns.is_over() {
                self.take_turns()?;
            }
        }
    }

    fn take_turns(&mut self) -> Result<(), String> {
        let places = Vec::from_iter(self.cursors.iter().map(|&Cursor { ref source, next, is_fetching }| Place {
            is_fetching,
            next,
            end: self.client.last_seen_end(&source.partition).unwrap_or(next),
        }));
        match self.turns.begin_next(&places) {
            Change::SitOut(indexes) => indexes.into_iter().try_for_each(|index| self.stop(index)),
            Change::ComeBack(indexes) => self.start(indexes),
        }
    }

    /// Waits for one event, and then adds only what is already there.
    fn fill(&mut self) -> Result<Option<Note>, String> {
        let client = self.client.clone();
        let asked = Instant::now();
        let until_retry = self.retry_at.map_or(IDLE, |at| at.duration_since(asked));
        // A poll that finds nothing uses up a wake-up, so it is always followed by a look at the orders.
        let first = client.next(until_retry.min(self.turns.patience().unwrap_or(IDLE)));
        let began = Instant::now();
        self.turns.waited(began - asked);
        let Some(first) = first else { return Ok(None) };
        for event in iter::once(first).chain(iter::from_fn(|| client.next(Duration::ZERO))) {
            match event {
                Event::Fetched(fetched) => self.fetched(&fetched)?,
                Event::Error(error) => {
                    self.decode()?;
                    if let Some(note) = self.failed(error)? {
                        return Ok(Some(note));
                    }
                }
                _ => {}
            }
            if self.chunk.is_full() {
                break;
            }
        }
        self.decode()?;
        if !self.chunk.is_empty() {
            self.queue.poll_micros.lock().observe(began.elapsed().as_micros() as u64);
        }
        Ok(None)
    }

    fn read(&mut self, starts: Vec<(Arc<Source>, i64)>) -> Result<(), String> {
        self.stop_all()?;
        self.cursors = starts.into_iter().map(|(source, next)| Cursor { source, next, is_fetching: false }).collect();
        self.cursors.sort_by(|a, b| a.source.partition.cmp(&b.source.partition));
        self.turns = Turns::new(self.cursors.len());
        self.resting.clear();
        self.failing.clear();
        self.tell_trouble();
        self.start(0..self.cursors.len())
    }

    fn start(&mut self, indexes: impl IntoIterator<Item = usize> + Clone) -> Result<(), String> {
        indexes.clone().into_iter().for_each(|index| self.cursors[index].is_fetching = true);
        let cursors = indexes.into_iter().map(|index| &self.cursors[index]);
        let starts = list(cursors.map(|cursor| (&cursor.source.partition, Offset::Offset(cursor.next))));
        self.client.safe().incremental_assign(&starts).map_err(|error| self.client.explain("start fetching", error))
    }

    fn stop(&mut self, index: usize) -> Result<(), String> {
        let cursor = &mut self.cursors[index];
        cursor.is_fetching = false;
        let stopped = self.client.safe().incremental_unassign(&list([(&cursor.source.partition, Offset::Invalid)]));
        stopped.map_err(|error| self.client.explain("stop fetching", error))
    }

    /// Once this has returned, librdkafka drops what it had fetched before.
    fn stop_all(&self) -> Result<(), String> {
        self.client.safe().unassign().map_err(|error| self.client.explain("stop fetching", error))
    }

    fn find(&self, partition: &Partition) -> Option<usize> {
        let index = self.cursors.binary_search_by(|cursor| cursor.source.partition.cmp(partition)).ok()?;
        self.cursors[index].is_fetching.then_some(index)
    }

    fn fetched(&mut self, fetched: &Fetched) -> Result<(), String> {
        let is_last = |cursor: &Cursor| cursor.is_fetching && fetched.is_from(&cursor.source.partition);
        if !self.cursors.get(self.last).is_some_and(is_last) {
            let Some(index) = self.find(&fetched.partition()) else { return Ok(()) };
            self.last = index;
        }
        let cursor = &self.cursors[self.last];
        let [key, body] = [fetched.key(), fetched.body()].map(|bytes| Some(copy(bytes?, &mut self.buffer)));
        let (headers, unreadable) = match fetched.headers() {
            Ok(headers) => (headers, None),
            Err(code) => (Vec::new(), Some(code)),
        };
        let (source, offset, timestamp) = (cursor.source.clone(), fetched.offset(), fetched.timestamp());
        let message = Message { source, offset, timestamp, key, headers, body };
        let is_enough = self.polled.len() >= 32 || message.weight() > 8 << 10;
        self.polled.push((self.last, message, unreadable));
        if is_enough { self.decode() } else { Ok(()) }
    }

    fn decode(&mut self) -> Result<(), String> {
        let mut polled = mem::take(&mut self.polled);
        for (index, message, unreadable) in polled.drain(..) {
            let offset = message.offset;
            if !self.cursors[index].is_fetching || offset < self.cursors[index].next {
                continue;
            }
            let decoded = match &self.decoder {
                Some(decoder) => decoder.decode(message),
                None => Ok(onceward_engine::Event::raw(message)),
            };
            let mut event = match decoded {
                Ok(event) => event,
                Err(outage) => {
                    self.rest(index, Cause::Decoding, outage.to_string())?;
                    continue;
                }
            };
            self.cursors[index].next = offset + 1;
            self.recovered(index);
            if let Some(code) = unreadable {
                let reason = format!("the message's headers are malformed, or more than 100,000: {code}");
                event.content = Content::Invalid(Fault::undecodable(reason));
            }
            let weight = event.weight();
            self.turns.took(index, weight);
            self.chunk.push(Input::Event(Arc::new(event)), weight);
        }
        self.polled = polled;
        Ok(())
    }

    /// An error comes in its place among its partition's messages. librdkafka may go on past it, so we stop there.
    fn failed(&mut self, error: Error) -> Result<Option<Note>, String> {
        if error.is_fatal {
            return Err(self.client.explain("fetch", error.text));
        }
        // The member meets the errors of the whole cluster too, and reports them.
        let Some((partition, offset)) = error.at else { return Ok(None) };
        let Some(index) = self.find(&partition) else { return Ok(None) };
        let Cursor { source, next, .. } = &mut self.cursors[index];
        let (source, stopped_at) = (source.id, *next);

        let cause = match error.code {
            Code::PartitionEOF => {
                if offset > *next {
                    *next = offset;
                    self.chunk.push(Input::Passed(source, offset), mem::size_of::<Input>());
                }
                self.recovered(index);
                return Ok(None);
            }
            // librdkafka does not drop this error when a new read begins. If it is still true, it will come again.
            // A truncation has the same code, and would not: a new fetch knows nothing of the old leader's log.
            Code::AutoOffsetReset if offset >= 0 && offset != stopped_at && !error.text.contains("truncation") => {
                self.stop(index)?;
                return self.start([index]).map(|()| None);
            }
            Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => Interruption::OutOfRange,
            Code::BadMessage
            | Code::BadCompression
            | Code::NotImplemented
            | Code::InvalidMessage
            | Code::MessageSizeTooLarge
            | Code::UnsupportedCompressionType => Interruption::Unreadable(error.text),
            _ => {
                let reason = self.client.explain(format_args!("read {partition}"), error.text);
                return self.rest(index, Cause::Fetching, reason).map(|()| None);
            }
        };
        self.stop(index)?;
        self.recovered(index);
        Ok(Some(Note::Interrupted { source, offset: stopped_at, cause }))
    }

    /// Stops a partition for a while. It is then fetched again from where it stood.
    fn rest(&mut self, index: usize, cause: Cause, reason: String) -> Result<(), String> {
        self.stop(index)?;
        self.resting.insert(index);
        self.retry_at.get_or_insert_with(|| Instant::now() + RETRY_AFTER);
        self.failing.insert(index, (cause, reason));
        self.tell_trouble();
        Ok(())
    }

    fn recovered(&mut self, index: usize) {
        if self.failing.remove(&index).is_some() {
            self.tell_trouble();
        }
    }

    fn tell_trouble(&self) {
        for cause in [Cause::Fetching, Cause::Decoding] {
            self.trouble.set(cause, self.failing.values().find(|it| it.0 == cause).map(|it| it.1.clone()));
        }
    }
}

/// Hundreds of messages share one allocation. An event that has to wait takes a copy of its own.
fn copy(bytes: &[u8], buffer: &mut BytesMut) -> Bytes {
    if buffer.capacity() < bytes.len() {
        *buffer = BytesMut::with_capacity(bytes.len().max(32 << 10));
    }
    buffer.extend_from_slice(bytes);
    buffer.split().freeze()
}
