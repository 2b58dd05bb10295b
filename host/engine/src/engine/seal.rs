//! Closes the open batch: each key that it touched is written once, as it now stands.

use std::mem;

use super::Engine;
use crate::{Advance, Batch, Clock, ItemWrite, KeyWrite, Wakes, prefetch};

impl Engine {
    /// Returns the open batch, unless it is empty or the last one is still on its way.
    pub fn seal(&mut self) -> Option<Batch> {
        if self.sealed.is_some() || !self.has_changes() {
            return None;
        }
        let mut draft = mem::take(&mut self.open);
        let mut batch = mem::take(&mut draft.batch);
        batch.token = self.random.i64(1..);

        for source in &draft.sources {
            let position = self.positions.get_mut(source).expect("only claimed partitions are read");
            let fence = mem::replace(&mut position.token, batch.token);
            batch.progress.push(Advance { source: position.source.clone(), fence, next_offset: position.next_offset });
        }

        let mut wakes = Wakes::default();
        let slots = self.scope.keys.seal();
        batch.keys.reserve(slots.len());
        for (index, &slot) in slots.iter().enumerate() {
            slots.get(index + 8).inspect(|slot| self.scope.keys.prefetch(**slot));
            let state = slots.get(index + 4).and_then(|slot| self.scope.keys.at(*slot).key.state.as_ref());
            state.inspect(|state| prefetch(&*state.json));
            batch.keys.push(self.scope.keys.update(slot, |name, entry| {
                let expected = entry.key.version;
                if entry.changed || expected.is_none() {
                    entry.key.version = Some(batch.token);
                    entry.key.inbox = entry.inbox.places();
                    let home = entry.home.expect("the key was touched");
                    for (clock, next) in Clock::ALL.into_iter().zip(entry.next_wakes(self.clocks)) {
                        let hinted = &mut entry.key.wakes[clock as usize];
                        match next {
                            Some(at) if hinted.is_some_and(|hinted| hinted <= at) => continue,
                            Some(at) => wakes.add(home, clock, at, name),
                            None => {}
                        }
                        *hinted = next;
                    }
                    for item in entry.inbox.seal().filter(|item| item.batch == self.number) {
                        batch.items.push(ItemWrite::Put(item.clone().into()));
                        item.stored = Some((name.clone(), item.seq));
                    }
                }
                KeyWrite { name: name.clone(), expected, key: entry.key.clone() }
            }));
        }
        batch.hints.extend(wakes.hints());

        self.seal_erasures(&mut batch);
        self.ids.seal();
        self.business_keys.seal();
        self.number += 1;
        self.open.batch = mem::take(&mut self.spare);
        self.sealed = Some(draft);
        Some(batch)
    }
}
