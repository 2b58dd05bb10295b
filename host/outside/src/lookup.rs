//! A named query, read through this host's cache, then Redis, then the database.

use std::{fmt, sync::Arc};

use onceward_engine::{Answer, Span, Time};
use onceward_runtime::now;
use onceward_store::{PipelineStore, Query, Result};
use parking_lot::Mutex;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{Redis, Tier, recent::Recent, tally::Tally};

/// For each lookup.
const CACHE_BYTES: usize = 16 << 20;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LookupConfig {
    /// One `SELECT`, with `$1`, `$2`, … for the arguments.
    pub query: String,
    /// How long a host keeps an answer. Zero is not at all.
    #[serde(default = "LookupConfig::local_ttl")]
    pub local_ttl: Span,
    /// How long Redis keeps an answer. None is used that is older than the longer of these two times.
    #[serde(default = "LookupConfig::shared_ttl")]
    pub shared_ttl: Span,
    /// The database, if it is not the store's.
    pub url: Option<String>,
}

impl LookupConfig {
    fn local_ttl() -> Span {
        Span::seconds(30)
    }

    fn shared_ttl() -> Span {
        Span::minutes(5)
    }
}

impl fmt::Debug for LookupConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LookupConfig").field("query", &self.query).finish_non_exhaustive()
    }
}

pub(crate) struct Lookup {
    name: String,
    config: LookupConfig,
    query: Query,
    /// Each reading, with the time until which this host keeps it.
    local: Mutex<Recent<(Reading, Time)>>,
    redis: Option<Redis>,
    /// Starts each key in Redis. Another pipeline, database or query has another.
    prefix: String,
    pub tally: Tally<Tier>,
}

/// Rows, and when the database was asked for them. The time travels with them, so no cache makes them younger.
#[derive(Clone)]
struct Reading {
    rows: Arc<str>,
    at: Time,
}

impl Reading {
    /// One from a host whose clock is ahead has no known age.
    fn is_younger(&self, than: i64, now: Time) -> bool {
        (0..than).contains(&now.saturating_sub(self.at))
    }

    fn encode(&self) -> String {
        format!("{} {}", self.at, self.rows)
    }

    fn decode(text: &str) -> Option<Self> {
        let (at, rows) = text.split_once(' ')?;
        Some(Self { rows: rows.into(), at: at.parse().ok()? })
    }
}

impl Lookup {
    pub fn new(name: &str, config: &LookupConfig, pipeline: &PipelineStore, redis: Option<Redis>) -> Result<Self> {
        let query = Query::new(pipeline.store(), config.url.as_deref(), &config.query)?;
        // Hosts may reach the one store under different names.
        let database = if config.url.is_some() { query.location() } else { "" };
        let identity = hash(&[pipeline.name(), name, database, &config.query].join("\0"));
        Ok(Self {
            name: name.into(),
            config: config.clone(),
            query,
            local: Mutex::new(Recent::new(CACHE_BYTES)),
            redis: redis.filter(|_| config.shared_ttl.0 > 0),
            prefix: format!("onceward:{}:lookup:{identity}", pipeline.store().id()),
            tally: Tally::default(),
        })
    }

    pub fn peek(&self, arguments: &str, max_age_ms: Option<u32>) -> Option<Answer> {
        let (local, now) = (self.local.lock(), now());
        let (reading, kept_until) = local.get(arguments)?;
        (now < *kept_until && reading.is_younger(self.oldest(max_age_ms), now)).then(|| {
            self.tally.add(Tier::Local);
            Answer::Rows(reading.rows.clone())
        })
    }

    /// Answers questions, each given as its arguments and its `max_age_ms`.
    pub fn fetch(&self, questions: &[(&str, Option<u32>)]) -> Result<Vec<Answer>> {
        let mut answers = vec![None; questions.len()];
        if let Some(redis) = &self.redis {
            let keys: Vec<_> = questions.iter().map(|(arguments, _)| self.key(arguments)).collect();
            for ((answer, (arguments, max_age_ms)), found) in answers.iter_mut().zip(questions).zip(redis.get(&keys)) {
                let reading = found.as_deref().and_then(Reading::decode);
                let reading = reading.filter(|reading| reading.is_younger(self.oldest(*max_age_ms), now()));
                *answer = reading.map(|reading| self.keep(arguments, reading, Tier::Redis));
            }
        }

        let missing = answers.iter_mut().zip(questions).filter(|(answer, _)| answer.is_none());
        let missing: Vec<_> = missing.map(|(answer, (arguments, _))| (answer, *arguments)).collect();
        let lists = missing.iter().map(|(_, arguments)| serde_json::from_str(arguments));
        let (lists, at, mut shared) = (lists.collect::<serde_json::Result<Vec<_>>>()?, now(), Vec::new());
        for ((answer, arguments), rows) in missing.into_iter().zip(self.query.run(&lists)?) {
            *answer = Some(match rows {
                Ok(rows) => {
                    let reading = Reading { rows: rows.into(), at };
                    shared.push((arguments, reading.clone()));
                    self.keep(arguments, reading, Tier::Database)
                }
                Err(reason) => Answer::Refused(format!("the lookup {:?} has no answer: {reason}", self.name)),
            });
        }
        if let Some(redis) = &self.redis {
            let entries = shared.iter().map(|(arguments, reading)| (self.key(arguments), reading.encode()));
            redis.set(entries, self.config.shared_ttl.into());
        }
        Ok(answers.into_iter().flatten().collect())
    }

    pub fn forget_local(&self) {
        *self.local.lock() = Recent::new(CACHE_BYTES);
    }

    /// The answers to this one argument, as text or as a number. Redis knows arguments only by their hash.
    pub fn forget_shared(&self, argument: &str) {
        let spellings = [serde_json::json!([argument]).to_string(), format!("[{argument}]")];
        self.redis.iter().for_each(|redis| redis.delete(&spellings.each_ref().map(|arguments| self.key(arguments))));
    }

    fn keep(&self, arguments: &str, reading: Reading, from: Tier) -> Answer {
        self.tally.add(from);
        let rows = reading.rows.clone();
        self.local.lock().insert(arguments, (reading, now() + self.config.local_ttl.0), rows.len());
        Answer::Rows(rows)
    }

    /// The age from which an answer will not do.
    fn oldest(&self, max_age_ms: Option<u32>) -> i64 {
        self.config.local_ttl.max(self.config.shared_ttl).0.min(max_age_ms.map_or(i64::MAX, i64::from))
    }

    fn key(&self, arguments: &str) -> String {
        format!("{}:{}", self.prefix, hash(arguments))
    }
}

fn hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}
