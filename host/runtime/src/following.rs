//! A dry run's feed, which stays behind another pipeline.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use onceward_engine::{Input, Partition, Source, SourceId, Time};

use crate::{Feed, Log};

/// Gives nothing that the leader has not committed. So when the leader is paused, the two end at the same events.
pub struct Following<L> {
    feed: Box<dyn Feed>,
    /// Gives the leader's next offsets, unless the store is away.
    leader: L,
    cursors: BTreeMap<SourceId, Cursor>,
}

struct Cursor {
    source: Arc<Source>,
    next: i64,
    limit: i64,
    /// The limit that would have let in what came next. That was dropped, and so is all after it until it is read again.
    needs: Option<i64>,
    is_read: bool,
}

impl Cursor {
    fn can_move(&self) -> bool {
        self.needs.is_none_or(|needs| needs <= self.limit)
    }
}

impl<L: FnMut() -> Option<BTreeMap<Partition, i64>> + Send> Following<L> {
    pub fn new(feed: Box<dyn Feed>, leader: L) -> Self {
        Self { feed, leader, cursors: BTreeMap::new() }
    }

    fn look_at_leader(&mut self) {
        let Some(offsets) = (self.leader)().filter(|offsets| !offsets.is_empty()) else { return };
        for Cursor { source, limit, .. } in self.cursors.values_mut() {
            // A topic that the leader does not read, such as a replay of its archive, is read whole.
            let is_led = offsets.keys().any(|led| led.topic == source.partition.topic);
            *limit = offsets.get(&source.partition).copied().unwrap_or(if is_led { 0 } else { i64::MAX });
        }
    }

    fn read_again(&mut self) {
        for cursor in self.cursors.values_mut() {
            cursor.is_read = cursor.can_move();
            cursor.needs.take_if(|_| cursor.is_read);
        }
        let read = self.cursors.values().filter(|cursor| cursor.is_read);
        self.feed.read(read.map(|cursor| (cursor.source.clone(), cursor.next)).collect());
    }

    fn lets_in(&mut self, input: &Input) -> bool {
        let (source, next) = match input {
            Input::Event(event) => (event.message.source.id, event.message.offset + 1),
            Input::Passed(source, next) => (*source, *next),
            _ => return true,
        };
        let Some(cursor) = self.cursors.get_mut(&source).filter(|cursor| cursor.needs.is_none()) else { return false };
        if next <= cursor.limit {
            cursor.next = next;
        } else {
            cursor.needs = Some(next);
        }
        cursor.needs.is_none()
    }
}

impl<L: FnMut() -> Option<BTreeMap<Partition, i64>> + Send> Feed for Following<L> {
    fn inspect(&mut self, partitions: &[Partition], since: Option<Time>) -> Result<Vec<Option<Log>>, String> {
        self.feed.inspect(partitions, since)
    }

    fn read(&mut self, starts: Vec<(Arc<Source>, i64)>) {
        let cursors =
            starts.into_iter().map(|(source, next)| Cursor { source, next, limit: 0, needs: None, is_read: true });
        self.cursors = cursors.map(|cursor| (cursor.source.id, cursor)).collect();
        self.look_at_leader();
        self.read_again();
    }

    fn take(&mut self, most: usize, inputs: &mut VecDeque<Input>) {
        // Only a feed that has been emptied says when it has more.
        let (mut taken, before) = (VecDeque::new(), inputs.len());
        while inputs.len() == before {
            self.feed.take(most, &mut taken);
            if taken.is_empty() {
                break;
            }
            inputs.extend(taken.drain(..).filter(|input| self.lets_in(input)));
        }
    }

    fn sample(&mut self) {
        self.look_at_leader();
        if self.cursors.values().any(|cursor| cursor.needs.is_some() && (cursor.is_read || cursor.can_move())) {
            self.read_again();
        }
        self.feed.sample();
    }

    fn mirror(&mut self, offsets: Vec<(Partition, i64)>, metadata: &str) {
        self.feed.mirror(offsets, metadata);
    }
}
