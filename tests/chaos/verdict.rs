//! What must hold once a load has finished, whatever was done to the hosts meanwhile.

use std::collections::BTreeMap;

use onceward_tests::*;

use crate::load::{Model, Tally};
use crate::rig::{EMITS, EVENTS, PIPELINE, Rig};

const NO_ROWS: [Value; 0] = [];

/// Has the database note each time that a stored offset goes back, which no later reading could show.
pub fn watch_progress(rig: &Rig) {
    rig.store.query(
        "CREATE TABLE setbacks (kafka_partition bigint, was bigint, became bigint);
         CREATE FUNCTION note_setback() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO setbacks VALUES (NEW.kafka_partition, OLD.next_offset, NEW.next_offset);
             RETURN NULL;
         END $$;
         CREATE TRIGGER setback AFTER UPDATE ON onceward_sources
             FOR EACH ROW WHEN (NEW.next_offset < OLD.next_offset) EXECUTE FUNCTION note_setback()",
    );
}

pub fn wait_finished(rig: &Rig, topic: &str) {
    rig.store.wait_consumed(PIPELINE, &rig.broker, topic);
    let unfinished = "(SELECT 1 FROM onceward_items WHERE standing IS NULL
                       UNION ALL SELECT 1 FROM onceward_keys WHERE timers IS NOT NULL
                       UNION ALL SELECT 1 FROM onceward_outbox) unfinished";
    wait_until("every waiting event, timer and emit to finish", PATIENCE, || rig.store.count(unfinished) == 0);
}

pub fn check(rig: &Rig, model: &Model) {
    wait_finished(rig, EVENTS);
    let events: usize = model.keys.values().map(|tally| tally.counted.len()).sum();
    assert!(events > 0, "the load sent nothing");
    assert_eq!(rig.store.query("SELECT * FROM onceward_dead_letters LIMIT 5"), NO_ROWS);

    let states = rig.store.states(PIPELINE);
    assert_eq!(states.len(), model.keys.len());
    for (key, tally) in &model.keys {
        assert_eq!(states[key], state(tally), "the state of {key} is wrong");
    }
    let repeats = check_emits(rig, model);

    assert_eq!(rig.store.query("SELECT * FROM setbacks LIMIT 5"), NO_ROWS, "progress went back");
    let audited = |status: &str| rig.store.count(&format!("onceward_audit WHERE status = '{status}'"));
    let delivered = rig.store.position(PIPELINE, EVENTS) as usize;
    assert_eq!(audited("duplicate"), delivered - events, "each duplicate is audited once");
    if let Some(retries) = model.retries {
        assert_eq!(audited("retry"), retries, "only the handler's own retries spend attempts");
    }
    assert_eq!(rig.store.count("onceward_operations WHERE action IN ('partition-stopped', 'store-restored')"), 0);

    let stored = rig.progress();
    wait_until("Kafka's offsets to equal the store's", PATIENCE, || rig.broker.committed(PIPELINE, EVENTS) == stored);
    println!("exact: {events} events, {} duplicates, {repeats} emits sent again", delivered - events);
}

fn state(Tally { counted, timers }: &Tally) -> Value {
    json!({
        "count": counted.len(),
        "sum": counted.iter().sum::<i64>(),
        "chain": counted.iter().fold(0, |chain, n| (chain * 31 + n) % 1_000_000_007),
        "last": counted.last(),
        "fired": timers,
        "balance": 0,
    })
}

/// A reader that drops the ids it has seen must get each key's emits once, in order. Returns how many it drops.
fn check_emits(rig: &Rig, model: &Model) -> usize {
    assert!(rig.broker.watermarks(EMITS).iter().all(|(low, _)| *low == 0), "the load has overfilled the broker");
    let (mut bodies, mut by_key, mut repeats) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new(), 0);
    for record in rig.broker.read(EMITS) {
        let (key, emit) = (record.key_text().to_owned(), record.json());
        match bodies.insert(emit["eventId"].to_string(), record.value.clone()) {
            None => by_key.entry(key).or_default().push(json!([emit["payload"]["count"], emit["payload"]["n"]])),
            Some(first) => {
                assert_eq!(first, record.value, "two different emits share an id");
                repeats += 1;
            }
        }
    }
    assert_eq!(by_key.len(), model.keys.len());
    for (key, tally) in &model.keys {
        let expected = Vec::from_iter((1..).zip(&tally.counted).map(|(count, n)| json!([count, n])));
        assert_eq!(by_key[key], expected, "the emits of {key} are wrong");
    }
    repeats
}
