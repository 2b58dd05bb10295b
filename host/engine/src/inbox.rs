//! A key's unfinished items, in order. Only the part that can matter next is in memory.

use std::{collections::VecDeque, ops::Range};

use crate::{Clocks, Item};

#[derive(Debug)]
pub(crate) struct Inbox {
    items: VecDeque<Item>,
    /// Places whose items are committed and not in memory. `items` has those before it and those after.
    unread: Range<i64>,
    /// The place of the next item.
    end: i64,
    /// The furthest place that the open batch took an item from. The store still shows one there, so `unread` must
    /// not grow over it.
    taken: i64,
}

pub(crate) enum Next {
    Run(usize),
    /// More must be read before anything can be said.
    Read,
    Held,
    /// No item is ready, and none holds the key.
    Free,
}

impl Inbox {
    /// A queue up to this long is not worth forgetting and reading again.
    const SHORT: usize = 32;

    pub fn stored(places: Range<i64>) -> Self {
        Self { items: VecDeque::new(), end: places.end, unread: places, taken: -1 }
    }

    /// The places that the items lie within.
    pub fn places(&self) -> Range<i64> {
        let starts = [self.items.front().map(|item| item.seq), self.unread().map(|unread| unread.start)];
        starts.into_iter().flatten().min().unwrap_or(self.end)..self.end
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty() && self.unread.is_empty()
    }

    /// The one scheduling rule: the first item whose wait is over, with no holding item before it.
    pub fn next(&self, clocks: Clocks, changes: i64) -> Next {
        for (index, item) in self.known().enumerate() {
            if item.life.wait.is_over(clocks, changes) {
                return Next::Run(index);
            } else if item.life.wait.holds {
                return Next::Held;
            }
        }
        if self.unread.is_empty() { Next::Free } else { Next::Read }
    }

    /// The items that nothing holds back: all up to the first that holds, and that one.
    pub fn unheld(&self) -> impl Iterator<Item = &Item> {
        self.known().scan(false, |held, item| (!std::mem::replace(held, item.life.wait.holds)).then_some(item))
    }

    fn known(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().take_while(|item| self.unread.is_empty() || item.seq < self.unread.start)
    }

    pub fn get(&self, index: usize) -> &Item {
        &self.items[index]
    }

    pub fn find(&self, seq: i64) -> Option<usize> {
        self.items.binary_search_by_key(&seq, |item| item.seq).ok()
    }

    pub fn take(&mut self, index: usize) -> Item {
        let item = self.items.remove(index).expect("the index came from this inbox");
        self.taken = self.taken.max(item.seq);
        if self.items.is_empty() {
            self.items = VecDeque::new();
        }
        item
    }

    pub fn next_seq(&mut self) -> i64 {
        self.end += 1;
        self.end - 1
    }

    pub fn put(&mut self, item: Item) {
        let index = self.items.partition_point(|other| other.seq < item.seq);
        // Most inboxes never hold a second item.
        if self.items.capacity() == 0 {
            self.items.reserve_exact(1);
        }
        self.items.insert(index, item);
    }

    /// Returns the items in memory, for the open batch to write as it closes.
    pub fn seal(&mut self) -> impl Iterator<Item = &mut Item> {
        self.taken = -1;
        self.items.iter_mut()
    }

    pub fn unread(&self) -> Option<Range<i64>> {
        Some(self.unread.clone()).filter(|unread| !unread.is_empty())
    }

    /// Takes in the first of the unread items, of which `most` were asked for.
    pub fn read(&mut self, page: Vec<Item>, most: usize) {
        self.unread.start = page.get(most - 1).map_or(self.unread.end, |last| last.seq + 1);
        page.into_iter().for_each(|item| self.put(item));
    }

    /// Forgets committed items that are far behind, so that a held key's queue costs no memory.
    pub fn trim(&mut self, committed: u64) {
        let from = match self.unread() {
            Some(unread) if self.taken >= unread.end => return,
            Some(unread) => self.items.partition_point(|item| item.seq < unread.end),
            None => self.unheld().count().max(self.items.partition_point(|item| item.seq <= self.taken)),
        };
        let count = self.items.range(from..).take_while(|item| item.batch <= committed).count();
        if count > Self::SHORT || (count > 0 && !self.unread.is_empty()) {
            let start = self.unread().map_or(self.items[from].seq, |unread| unread.start);
            self.unread = start..self.items[from + count - 1].seq + 1;
            self.items.drain(from..from + count);
        }
        if self.items.capacity() > 4 * self.items.len() {
            self.items.shrink_to_fit();
        }
    }

    pub fn weight(&self) -> usize {
        self.items.iter().map(|item| size_of::<Item>() + item.event.weight()).sum()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{Decoder, Message, Partition, Source};

    /// Ten stored items that are not in memory, and three of batch 1 behind them.
    fn long_queue() -> Inbox {
        let source = Arc::new(Source { id: 1, partition: Partition { topic: "in".into(), number: 0 } });
        let message = Message { source, offset: 0, timestamp: 0, key: None, headers: Vec::new(), body: None };
        let item = Item::new(Decoder(Arc::default()).decode(message).unwrap().into(), None, 0);
        let mut inbox = Inbox::stored(0..10);
        for _ in 0..3 {
            let seq = inbox.next_seq();
            inbox.put(Item { seq, batch: 1, ..item.clone() });
        }
        inbox
    }

    #[test]
    fn a_place_is_not_forgotten_until_its_emptying_is_committed() {
        let mut inbox = long_queue();
        inbox.take(1);
        inbox.trim(1);
        assert_eq!(inbox.unread(), Some(0..10));

        assert_eq!(inbox.seal().count(), 2);
        inbox.trim(2);
        assert_eq!((inbox.unread(), inbox.weight()), (Some(0..13), 0));
    }
}
