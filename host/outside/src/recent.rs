//! A map that is bounded in bytes, and forgets what was written longest ago.

use foldhash::HashMap;

/// Two generations. When the young one is full it becomes the old one, whose entries go.
pub(crate) struct Recent<V> {
    young: HashMap<Box<str>, V>,
    old: HashMap<Box<str>, V>,
    young_bytes: usize,
    most_bytes: usize,
}

impl<V> Recent<V> {
    /// What an entry takes beside its key and what its value points to.
    const OVERHEAD: usize = 128;

    pub fn new(most_bytes: usize) -> Self {
        Self { young: HashMap::default(), old: HashMap::default(), young_bytes: 0, most_bytes }
    }

    pub fn get(&self, key: &str) -> Option<&V> {
        self.young.get(key).or_else(|| self.old.get(key))
    }

    pub fn insert(&mut self, key: &str, value: V, value_bytes: usize) {
        let bytes = Self::OVERHEAD + key.len() + value_bytes;
        if self.young_bytes + bytes > self.most_bytes / 2 {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(key.into(), value);
    }
}
