//! Reads from the store, in bulk, what the next piece of work will need.

use std::{collections::VecDeque, mem};

use foldhash::HashSet;

use super::{Engine, Failure, Input, Reader};
use crate::{Envelope, Event, Key, Name, Question, cache::Slot, prefetch, prefetching, seen::repeats};

/// What suspended runs are waiting to be told.
#[derive(Default)]
pub(super) struct Wants {
    pub keys: Vec<Name>,
    /// Keys whose inbox must be read further.
    pub pages: Vec<Name>,
    pub questions: Vec<Question>,
}

impl Engine {
    /// Returns where each input's key lies, for events that will need it.
    pub(super) fn load_for<'a>(
        &mut self,
        inputs: impl Iterator<Item = &'a Input> + Clone,
        reader: &mut dyn Reader,
    ) -> Result<Vec<Option<Slot>>, Failure> {
        let events = inputs.clone().filter_map(Input::event);
        let names = |event: &Event| [&event.id, &event.key].into_iter().for_each(prefetch);
        self.ids.look_up(prefetching(events.clone(), names).map(|event| &event.id), reader)?;
        if !self.policy.idempotency_key.is_empty() {
            let business_keys = events.clone().filter_map(|event| event.envelope()?.business_key.as_ref());
            self.business_keys.look_up(business_keys, reader)?;
        }

        if !self.policy.filters.is_empty() {
            let screens =
                events.clone().filter_map(|event| event.envelope()).flat_map(|envelope| self.screens(envelope));
            self.wants
                .questions
                .extend(screens.filter(|question| self.scope.answer(question).is_none()).collect::<Vec<_>>());
        }
        for input in inputs.clone() {
            match input {
                Input::Wake(_, hint) => self.wants.keys.extend_from_slice(&hint.keys),
                Input::Reply(reply) => self.wants.keys.push(reply.0.item.0.clone()),
                Input::Command(command) => self.wants.keys.extend(command.keys()),
                Input::Event(_) | Input::Passed(..) => {}
            }
        }
        self.load_wants(reader)?;

        // Only an event's own key is ever guessed at. A key that something stored has named is sure to exist.
        let mut missing = Vec::new();
        let slots = inputs.map(|input| match input {
            Input::Event(event) if !self.ids.digest(&event.id).is_some_and(|taken| repeats(event.digest, taken)) => {
                Some(self.scope.keys.assume_absent(&event.key, &mut missing))
            }
            _ => None,
        });
        let slots = slots.collect();
        let read = |names: Vec<&Name>| reader.keys(&Vec::from_iter(names.into_iter().cloned()));
        let found = self.new_keys.look_up(missing.iter().collect(), read)?;
        self.take_keys(found);
        self.load_wants(reader).map(|()| slots)
    }

    /// If this step had to read most of its ids or keys, so will the next. That can go on while this one is handled.
    pub(super) fn read_ahead<'a>(&self, later: impl Iterator<Item = &'a Input> + Clone, reader: &mut dyn Reader) {
        let events = later.take(self.stride).filter_map(Input::event);
        if self.ids.is_reading() {
            reader.expect_ids(events.clone().map(|event| event.id.clone()).collect());
        }
        if self.new_keys.is_reading() {
            let keys = events.map(|event| &event.key).filter(|key| self.scope.keys.get(key).is_none());
            reader.expect_keys(distinct(keys.cloned().collect()));
        }
    }

    /// Sends for the memory that the next few events will need: first what leads to the rest, and then the rest.
    pub(super) fn look_ahead(&mut self, inputs: &VecDeque<Input>, slots: &[Option<Slot>]) {
        let ahead = |by: usize| Some((inputs.get(by)?.event()?, (*slots.get(by)?)?));
        if let Some((event, slot)) = ahead(2) {
            prefetch(event);
            self.scope.keys.prefetch(slot);
        }
        if let Some((event, slot)) = ahead(1) {
            event.envelope().inspect(|envelope| prefetch(&*envelope.payload));
            self.scope.keys.at(slot).key.state.iter().for_each(|state| prefetch(&*state.json));
        }
    }

    pub(super) fn load_wants(&mut self, reader: &mut dyn Reader) -> Result<(), Failure> {
        let mut missing = Vec::new();
        for key in mem::take(&mut self.wants.keys) {
            self.scope.keys.assume_absent(&key, &mut missing);
        }
        if !missing.is_empty() {
            let found = reader.keys(&missing)?;
            self.take_keys(found);
        }

        let pages = distinct(mem::take(&mut self.wants.pages));
        let pages = pages.into_iter().filter_map(|key| Some((key.clone(), self.scope.keys.get(&key)?.inbox.unread()?)));
        let pages: Vec<_> = pages.collect();
        if !pages.is_empty() {
            let mut found = foldhash::HashMap::<Name, Vec<_>>::default();
            let most = (2 * self.stride / pages.len()).clamp(2, 256);
            let items = reader.pages(&pages, most)?;
            self.step_bytes += items.iter().map(|item| item.event.weight()).sum::<usize>();
            let business_keys = items.iter().filter_map(|item| item.event.envelope()?.business_key.as_ref());
            self.business_keys.look_up(business_keys, reader)?;
            items.into_iter().for_each(|item| found.entry(item.key.clone()).or_default().push(item));
            for (key, _) in pages {
                self.scope.keys.entry(&key).inbox.read(found.remove(&key).unwrap_or_default(), most);
            }
        }

        self.scope.fetch(distinct(mem::take(&mut self.wants.questions)))
    }

    /// Reads the key's inbox as far as this place, and returns the index of the item there.
    pub(super) fn find(&mut self, key: &Name, seq: i64, reader: &mut dyn Reader) -> Result<Option<usize>, Failure> {
        while self.scope.keys.entry(key).inbox.unread().is_some_and(|unread| unread.contains(&seq)) {
            self.wants.pages.push(key.clone());
            self.load_wants(reader)?;
        }
        Ok(self.scope.keys.entry(key).inbox.find(seq))
    }

    /// The questions that decide whether the pipeline's filters drop an event.
    pub(super) fn screens<'a>(&'a self, envelope: &'a Envelope) -> impl Iterator<Item = Question> + 'a {
        let fields = self.policy.filters.iter().zip(&envelope.screened);
        fields.filter_map(|(filter, value)| Some(Question::Listed { list: filter.list.clone(), value: value.clone()? }))
    }

    /// What the store has takes the place of what was assumed.
    fn take_keys(&mut self, found: Vec<(Name, Key)>) {
        for (name, key) in found {
            if !key.inbox.is_empty() {
                self.wants.pages.push(name.clone());
            }
            self.step_bytes += key.weight();
            self.scope.keys.insert(name, key);
        }
    }
}

fn distinct<T: Clone + Eq + std::hash::Hash>(mut values: Vec<T>) -> Vec<T> {
    let mut met = HashSet::with_capacity_and_hasher(values.len(), Default::default());
    values.retain(|value| met.insert(value.clone()));
    values
}
