//! One pipeline's lists and lookups, as the engine asks about them.

use std::collections::BTreeMap;

use onceward_engine::{Answer, Failure, Question, Shelf};
use onceward_store::PipelineStore;
use strum::{EnumIter, IntoStaticStr};

use crate::{Lists, LookupConfig, Redis, lookup::Lookup, tally::Tally};

/// Where an answer came from. All but the first are misses of this host's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Tier {
    Local,
    Redis,
    Database,
}

/// How many answers have come from each tier.
#[derive(Clone, Debug)]
pub struct FactCounts {
    /// Of all the pipeline's lists together.
    pub lists: Vec<(Tier, u64)>,
    pub lookups: BTreeMap<String, Vec<(Tier, u64)>>,
}

pub struct Facts {
    lists: Lists,
    list_tally: Tally<Tier>,
    lookups: BTreeMap<String, Lookup>,
}

impl Facts {
    /// It does no I/O. A list that is not [watched](Lists::watch) is asked of the store each time.
    pub fn new(
        lists: Lists,
        store: &PipelineStore,
        lookups: &BTreeMap<String, LookupConfig>,
        redis: Option<Redis>,
    ) -> Result<Self, String> {
        let lookups = lookups.iter().map(|(name, config)| match Lookup::new(name, config, store, redis.clone()) {
            Ok(lookup) => Ok((name.clone(), lookup)),
            Err(error) => Err(format!("the lookup {name:?} will not do: {error}")),
        });
        Ok(Self { lists, list_tally: Tally::default(), lookups: lookups.collect::<Result<_, _>>()? })
    }

    /// Drops all the lookups' answers that this host holds.
    pub fn forget_local(&self) {
        self.lookups.values().for_each(Lookup::forget_local);
    }

    /// Drops the answers that Redis holds about a key.
    pub fn forget_shared(&self, key: &str) {
        self.lookups.values().for_each(|lookup| lookup.forget_shared(key));
    }

    pub fn counts(&self) -> FactCounts {
        let lookups = self.lookups.iter().map(|(name, lookup)| (name.clone(), lookup.tally.read()));
        FactCounts { lists: self.list_tally.read(), lookups: lookups.collect() }
    }
}

impl Shelf for Facts {
    fn peek(&self, question: &Question) -> Option<Answer> {
        match question {
            Question::Listed { list, value } => self.lists.rules_out(list, value).then(|| {
                self.list_tally.add(Tier::Local);
                Answer::Listed(false)
            }),
            Question::Lookup { name, arguments, max_age_ms } => self.lookups.get(name)?.peek(arguments, *max_age_ms),
        }
    }

    fn fetch(&self, questions: &[Question]) -> Result<Vec<Answer>, Failure> {
        let mut answers: Vec<_> = questions.iter().map(|question| self.peek(question)).collect();
        // What is left, by list and by lookup, each with the place for its answer.
        let mut lists = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        let mut lookups = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (place, question) in answers.iter_mut().zip(questions).filter(|(answer, _)| answer.is_none()) {
            match question {
                Question::Listed { list, value } => lists.entry(list).or_default().extend([(place, &**value)]),
                Question::Lookup { name, arguments, max_age_ms } => {
                    lookups.entry(name).or_default().extend([(place, (&**arguments, *max_age_ms))]);
                }
            }
        }
        for (name, (places, values)) in lists {
            let found = self.lists.confirm(name, &values);
            let found = found.map_err(|error| Failure::Outage(format!("cannot read the list {name:?}: {error}")))?;
            for (place, (is_listed, tier)) in places.into_iter().zip(found) {
                self.list_tally.add(tier);
                *place = Some(Answer::Listed(is_listed));
            }
        }
        for (name, (places, asked)) in lookups {
            let lookup =
                self.lookups.get(name).ok_or_else(|| Failure::Outage(format!("there is no lookup {name:?}")))?;
            let found = lookup.fetch(&asked);
            let found = found.map_err(|error| Failure::Outage(format!("the lookup {name:?} failed: {error}")))?;
            places.into_iter().zip(found).for_each(|(place, answer)| *place = Some(answer));
        }
        Ok(answers.into_iter().flatten().collect())
    }
}
