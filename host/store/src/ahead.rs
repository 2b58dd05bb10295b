//! A read that runs beside the lane, for names that it is about to ask for.
//!
//! An outdated answer would only fail a commit, as an outdated cache does. But the engine forgets what it has committed
//! and expects the store to know, so an answer is used only within the era that it was read in, which each commit ends.

use std::{
    io,
    thread::{self, JoinHandle},
};

use foldhash::HashMap;
use onceward_engine::Name;

use crate::{Error, Result};

pub(crate) struct Ahead<T> {
    era: u64,
    reading: Option<JoinHandle<Result<Answers<T>>>>,
    answers: Answers<T>,
}

/// With none for a name that the store lacks.
type Answers<T> = HashMap<Name, Option<T>>;
type Found<T> = Result<Vec<(Name, T)>>;

impl<T> Default for Ahead<T> {
    fn default() -> Self {
        Self { era: 0, reading: None, answers: HashMap::default() }
    }
}

impl<T: Send + 'static> Ahead<T> {
    pub fn start(
        era: u64,
        names: Vec<Name>,
        read: impl FnOnce(&[Name]) -> Found<T> + Send + 'static,
    ) -> io::Result<Self> {
        let reading = thread::Builder::new().name("read-ahead".into()).spawn(move || {
            let found = read(&names)?;
            let mut answers: Answers<T> = names.into_iter().map(|name| (name, None)).collect();
            answers.extend(found.into_iter().map(|(name, value)| (name, Some(value))));
            Ok(answers)
        })?;
        Ok(Self { era, reading: Some(reading), ..Self::default() })
    }

    /// Gives what it has of the names, each once, and reads the rest.
    pub fn answer(&mut self, era: u64, names: &[Name], read: impl FnOnce(&[Name]) -> Found<T>) -> Found<T> {
        // An outdated read is not waited for: it may be stuck in, or have failed by, an outage that is over.
        if era != self.era {
            *self = Self::default();
        } else if let Some(reading) = self.reading.take() {
            self.answers = reading.join().map_err(|_| Error::Unavailable("a read panicked".into()))??;
        }
        if self.answers.is_empty() {
            return read(names);
        }
        let (mut found, mut rest) = (Vec::new(), Vec::new());
        for name in names {
            match self.answers.remove_entry(name) {
                Some((name, answer)) => found.extend(answer.map(|value| (name, value))),
                None => rest.push(name.clone()),
            }
        }
        found.append(&mut read(&rest)?);
        Ok(found)
    }
}
