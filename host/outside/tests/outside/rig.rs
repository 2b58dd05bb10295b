//! A pipeline's lists and lookups on one host.

use onceward_engine::{Answer, Failure, Question, Shelf};
use onceward_outside::{Facts, Lists, Redis, Tier};
use onceward_store::{Actor, Store};
use onceward_tests::{Valkey, Value};

pub struct Host {
    pub store: Store,
    pub lists: Lists,
    pub facts: Facts,
}

pub fn operator() -> Actor {
    Actor { name: "ana".into(), reason: Some("fraud".into()) }
}

pub fn listed(value: &str) -> Question {
    Question::Listed { list: "blocked".into(), value: value.into() }
}

pub fn lookup(arguments: Value, max_age_ms: Option<u32>) -> Question {
    Question::Lookup { name: "l".into(), arguments: arguments.to_string(), max_age_ms }
}

pub fn rows(answer: &Answer) -> Value {
    let Answer::Rows(rows) = answer else { panic!("{answer:?}") };
    serde_json::from_str(rows).unwrap()
}

impl Host {
    /// It watches the list `blocked`.
    pub fn new(store: &Store, valkey: Option<&Valkey>) -> Self {
        let host = Self::with_lookup(store, valkey, "query = 'SELECT 1'");
        host.lists.watch("blocked").unwrap();
        host
    }

    /// It has the lookup `l`, with this config.
    pub fn with_lookup(store: &Store, valkey: Option<&Valkey>, config: &str) -> Self {
        Self::try_with_lookup(store, valkey, config).unwrap()
    }

    pub fn try_with_lookup(store: &Store, valkey: Option<&Valkey>, config: &str) -> Result<Self, String> {
        let redis = valkey.map(|valkey| Redis::new(&valkey.url()).unwrap());
        let lists = Lists::new(store.clone(), redis.clone());
        let lookups = [("l".to_owned(), toml::from_str(config).unwrap())].into();
        let facts = Facts::new(lists.clone(), &store.pipeline("p", "p").unwrap(), &lookups, redis)?;
        Ok(Self { store: store.clone(), lists, facts })
    }

    /// As the engine asks.
    pub fn ask(&self, question: Question) -> Result<Answer, Failure> {
        self.facts.peek(&question).map_or_else(|| Ok(self.facts.fetch(&[question])?.remove(0)), Ok)
    }

    pub fn has(&self, value: &str) -> bool {
        self.ask(listed(value)).unwrap() == Answer::Listed(true)
    }

    pub fn rows(&self, arguments: Value, max_age_ms: Option<u32>) -> Value {
        rows(&self.ask(lookup(arguments, max_age_ms)).unwrap())
    }

    /// How many answers, of the list and the lookup together, have come from that tier.
    pub fn answers_from(&self, tier: Tier) -> u64 {
        let counts = self.facts.counts();
        counts.lists.iter().chain(&counts.lookups["l"]).filter(|(from, _)| *from == tier).map(|(_, count)| count).sum()
    }
}
