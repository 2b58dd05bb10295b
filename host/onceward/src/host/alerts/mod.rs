//! Alerts to a webhook. Every host looks for trouble, and the store makes one alert of what they all see.

mod conditions;
mod courier;

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Weak},
    thread,
};

use conditions::Sighting;
use courier::Courier;
use onceward_engine::Time;
use onceward_outside::Endpoint;
use onceward_runtime::now;
use onceward_store::{AlertCounts, Condition, PipelineStore};

use super::Host;
use crate::{
    config::{Alert, AlertsConfig},
    problem::Result,
};

/// What this host remembers of one pipeline between two looks.
struct Lookout {
    store: PipelineStore,
    /// Since when each condition has held at every look.
    since: BTreeMap<(Alert, String), Time>,
    /// Since when every look has reached the store. After a start or an outage, other hosts get time to speak.
    watching_since: Option<Time>,
}

pub fn start(host: &Arc<Host>, config: &AlertsConfig, webhook: Endpoint) -> io::Result<()> {
    let (host, config, courier) = (Arc::downgrade(host), config.clone(), Courier::start(webhook)?);
    thread::Builder::new()
        .name("alerts".into())
        .spawn(move || super::panics::outlast(|| watch(&host, &config, &courier), drop))
        .map(drop)
}

fn watch(host: &Weak<Host>, config: &AlertsConfig, courier: &Courier) {
    let mut lookouts = BTreeMap::<String, Lookout>::new();
    while let Some(host) = host.upgrade() {
        let (mut seen, looked_at) = (BTreeMap::new(), now());
        // A dry run lags and fails by design, and harms nobody.
        for status in host.statuses().into_iter().filter(|status| !status.dry_run) {
            let Ok(pipeline) = host.pipeline(&status.name) else { continue };
            let fresh = || Lookout { store: pipeline.store.clone(), since: BTreeMap::new(), watching_since: None };
            lookouts.entry(status.name.clone()).or_insert_with(fresh).store = pipeline.store.clone();
            let codes = status.is_whole().then(|| pipeline.store.open_codes().ok()).flatten();
            seen.insert(
                status.name.clone(),
                codes.map(|codes| conditions::of(&status, &codes, &pipeline.config.alerts)),
            );
        }
        drop(host);

        // A pipeline that has left this host is looked after until its alerts have ended.
        lookouts.retain(|name, lookout| {
            let is_here = seen.contains_key(name);
            let sightings = seen.remove(name).unwrap_or(Some(Vec::new()));
            let counts = sightings.and_then(|sightings| lookout.review(sightings, looked_at, config).ok());
            match counts {
                Some(counts) if counts.undelivered > 0 => courier.wake(&lookout.store),
                Some(_) => {}
                None => lookout.watching_since = None,
            }
            is_here || counts.is_none_or(|counts| counts.firing + counts.undelivered > 0)
        });
        thread::sleep(config.check_every.into());
    }
}

impl Lookout {
    fn review(&mut self, sightings: Vec<Sighting>, looked_at: Time, config: &AlertsConfig) -> Result<AlertCounts> {
        let (now, before) = (now(), std::mem::take(&mut self.since));
        let calm_since = now - config.resolve_after.0;
        // A host that was frozen since it looked must not raise what others have resolved meanwhile.
        let (mut conditions, is_fresh) = (Vec::new(), looked_at > calm_since);
        for Sighting { alert, subject, summary, patience } in sightings {
            let key = (alert, subject.clone());
            let since = before.get(&key).copied().unwrap_or(now);
            self.since.extend(patience.map(|_| (key, since)));
            let is_due = is_fresh && patience.is_some_and(|patience| now >= since + patience.0);
            conditions.push(Condition { name: <&str>::from(alert).into(), subject, summary, is_due });
        }

        let counts = self.store.alert_counts()?;
        let may_resolve = *self.watching_since.get_or_insert(now) <= calm_since;
        if counts.firing == 0 && !conditions.iter().any(|condition| condition.is_due) {
            return Ok(counts);
        }
        self.store.review_alerts(&conditions, now, if may_resolve { calm_since } else { Time::MIN })?;
        Ok(self.store.alert_counts()?)
    }
}
