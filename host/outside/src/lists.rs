//! A store's lists, as one host sees them.
//!
//! A Bloom filter says "no" at once, and a "maybe" is confirmed. What the host knows of a list is trusted for a second
//! from when it last asked the store. Past that, and while a filter is being loaded, every question goes to the store.

use std::{
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use fastbloom::BloomFilter;
use foldhash::HashMap;
use onceward_store::{Actor, ListHead, Result, Revision, Store, StoredLists};
use parking_lot::{Mutex, RwLock};

use crate::{Redis, Tier};

const TRUSTED_FOR: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_millis(250);
/// With room to grow by a quarter, a million entries take 2.2 MiB.
const FALSE_MAYBES: f64 = 0.001;
const PAGE: u32 = 20_000;
const KEPT_IN_REDIS: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Lists(Arc<Shared>);

struct Shared {
    stored: StoredLists,
    store_id: String,
    redis: Option<Redis>,
    watched: RwLock<HashMap<String, Watched>>,
    /// Held from asking the store until the answer is applied, so that an older answer never follows a newer one.
    polling: Mutex<()>,
    loading: Mutex<()>,
}

#[derive(Default)]
struct Watched {
    /// The list's stamp, and until when that and the filter may be relied on.
    trusted: Option<(i64, Instant)>,
    filter: Option<Filter>,
}

/// Holds every value of its revision, and perhaps some that have been removed.
struct Filter {
    bits: BloomFilter,
    revision: Revision,
    /// How many more values it takes before it says "maybe" too often.
    room: usize,
}

impl Watched {
    fn stamp(&self) -> Option<i64> {
        self.trusted.filter(|(_, until)| Instant::now() < *until).map(|(stamp, _)| stamp)
    }

    fn wants_loading(&self) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.room == 0)
    }
}

impl Lists {
    /// Starts two threads, which end with the last clone. Loading has its own, so that it holds up no other list.
    pub fn new(store: Store, redis: Option<Redis>) -> Self {
        let (watched, polling, loading) = Default::default();
        let shared =
            Arc::new(Shared { stored: store.lists(), store_id: store.id().into(), redis, watched, polling, loading });
        repeat("lists-poll", Arc::downgrade(&shared), Shared::poll);
        repeat("lists-load", Arc::downgrade(&shared), Shared::load);
        Self(shared)
    }

    /// Loads the list and keeps it up to date. One that does not exist is empty. After an error, loading goes on in
    /// the background.
    pub fn watch(&self, name: &str) -> Result<()> {
        self.0.watched.write().entry(name.into()).or_default();
        self.0.load()
    }

    /// Returns whether the value is new. One that cannot be in a list is an [`onceward_store::Error::Data`].
    pub fn add(&self, name: &str, value: &str, actor: &Actor) -> Result<bool> {
        self.changed(name, self.0.stored.add(name, value, actor))
    }

    /// Returns whether the value was there.
    pub fn remove(&self, name: &str, value: &str, actor: &Actor) -> Result<bool> {
        self.changed(name, self.0.stored.remove(name, value, actor))
    }

    /// Replaces all entries at once with the lines of the text, and returns how many there are now.
    pub fn replace(&self, name: &str, text: &str, actor: &Actor) -> Result<usize> {
        self.changed(name, self.0.stored.replace(name, text, actor))
    }

    /// As the store has it now.
    pub fn contains(&self, name: &str, value: &str) -> Result<bool> {
        Ok(self.0.stored.contains(name, &[value])?[0].0)
    }

    /// A page of the values that come after this one, in the order of their bytes. The first page is after `""`.
    pub fn entries(&self, name: &str, after: &str, most: u32) -> Result<Vec<String>> {
        self.0.stored.entries(name, after, most)
    }

    /// Every list that has been written, with its number of entries.
    pub fn names(&self) -> Result<Vec<ListHead>> {
        self.0.stored.heads()
    }

    /// The memory that this host's filters take.
    pub fn filter_bytes(&self) -> usize {
        self.0.watched.read().values().flat_map(|list| &list.filter).map(|filter| filter.bits.num_bits() / 8).sum()
    }

    /// Whether the value is known not to be in the list, with no I/O.
    pub(crate) fn rules_out(&self, name: &str, value: &str) -> bool {
        let watched = self.0.watched.read();
        let filter = watched.get(name).filter(|list| list.stamp().is_some()).and_then(|list| list.filter.as_ref());
        filter.is_some_and(|filter| !filter.bits.contains(value))
    }

    /// For each value, whether the list has it, and who said so.
    pub(crate) fn confirm(&self, name: &str, values: &[&str]) -> Result<Vec<(bool, Tier)>> {
        // An answer is kept under the stamp that was read with it, so it is true for as long as Redis has it.
        let key = |stamp: i64, value: &str| format!("onceward:{}:list:{stamp:x}:{value}", self.0.store_id);
        let stamp = self.0.watched.read().get(name).and_then(Watched::stamp);
        let redis = self.0.redis.as_ref().zip(stamp);
        let cached: Vec<Option<bool>> = redis.map_or(vec![None; values.len()], |(redis, stamp)| {
            let keys: Vec<_> = values.iter().map(|value| key(stamp, value)).collect();
            redis.get(&keys).into_iter().map(|answer| answer?.parse().ok()).collect()
        });

        let missing: Vec<_> =
            values.iter().zip(&cached).filter(|(_, cached)| cached.is_none()).map(|(value, _)| *value).collect();
        let found = if missing.is_empty() { Vec::new() } else { self.0.stored.contains(name, &missing)? };
        if let Some((redis, _)) = redis {
            let entries = missing
                .iter()
                .zip(&found)
                .map(|(value, (is_listed, stamp))| (key(*stamp, value), is_listed.to_string()));
            redis.set(entries, KEPT_IN_REDIS);
        }
        let mut found = found.into_iter().map(|(is_listed, _)| (is_listed, Tier::Database));
        let answer = |cached: Option<bool>| cached.map(|is_listed| (is_listed, Tier::Redis)).or_else(|| found.next());
        Ok(cached.into_iter().filter_map(answer).collect())
    }

    /// Puts a change in force on this host. One that failed may have committed all the same.
    fn changed<T>(&self, name: &str, result: Result<T>) -> Result<T> {
        let polling = self.0.polling.lock();
        self.0.watched.write().entry(name.into()).and_modify(|list| list.trusted = None);
        drop(polling);
        // Until a poll succeeds, the store answers.
        result.inspect(|_| _ = self.0.poll())
    }
}

impl Shared {
    /// Brings each filter up to date, or drops it if it cannot be, and renews the trust in what is left.
    fn poll(&self) -> Result<()> {
        let _polling = self.polling.lock();
        let revision = |list: &Watched| list.filter.as_ref().map(|filter| filter.revision);
        let known: Vec<_> = self.watched.read().iter().map(|(name, list)| (name.clone(), revision(list))).collect();
        if known.is_empty() {
            return Ok(());
        }
        let (until, heads) = (Instant::now() + TRUSTED_FOR, self.stored.heads()?);
        for (name, known) in known {
            let latest = head(&heads, &name).revision;
            let news = match known {
                Some(known) if known == latest => Some((known, Vec::new())),
                Some(known) => self.stored.added_since(&name, known)?,
                None => None,
            };
            self.watched.write().entry(name).and_modify(|list| {
                list.trusted = Some((latest.stamp, until));
                list.filter = list.filter.take().zip(news).map(|(mut filter, (revision, added))| {
                    filter.bits.insert_all(&added);
                    Filter { revision, room: filter.room.saturating_sub(added.len()), ..filter }
                });
            });
        }
        Ok(())
    }

    /// Makes the filters that are missing or full. Each is swapped in whole.
    fn load(&self) -> Result<()> {
        let _loading = self.loading.lock();
        let wanted: Vec<_> =
            self.watched.read().iter().filter(|(_, list)| list.wants_loading()).map(|(name, _)| name.clone()).collect();
        for name in wanted {
            // The revision is read first, so the next poll finds whatever changes while the pages are read.
            let ListHead { entries, revision, .. } = head(&self.stored.heads()?, &name);
            let room = entries as usize / 4 + 1000;
            let mut bits = BloomFilter::with_false_pos(FALSE_MAYBES).expected_items(entries as usize + room);
            let mut after = Some(String::new());
            while let Some(last) = after {
                let mut page = self.stored.entries(&name, &last, PAGE)?;
                bits.insert_all(&page);
                after = page.pop();
            }
            let polling = self.polling.lock();
            self.watched.write().insert(name, Watched { trusted: None, filter: Some(Filter { bits, revision, room }) });
            drop(polling);
            self.poll()?;
        }
        Ok(())
    }
}

fn head(heads: &[ListHead], name: &str) -> ListHead {
    heads.iter().find(|head| head.name == name).cloned().unwrap_or_default()
}

fn repeat(name: &str, shared: Weak<Shared>, chore: fn(&Shared) -> Result<()>) {
    let work = move || {
        let mut was_failing = false;
        while let Some(result) = shared.upgrade().map(|shared| chore(&shared)) {
            if let (Err(error), false) = (&result, was_failing) {
                tracing::warn!("cannot keep the lists up to date: {error}");
            }
            was_failing = result.is_err();
            thread::sleep(POLL_EVERY);
        }
    };
    thread::Builder::new().name(name.into()).spawn(work).expect("a thread can be started");
}
