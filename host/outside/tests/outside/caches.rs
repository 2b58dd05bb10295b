//! The host's cache and Redis change speed, and never an answer.

use std::time::{Duration, Instant};

use onceward_engine::Shelf;
use onceward_outside::Tier;
use onceward_store::Store;
use onceward_tests::{PATIENCE, Store as Database, Valkey, Value, json, wait_until};

use crate::rig::{Host, lookup, operator};

const QUERY: &str = "query = 'SELECT most FROM profiles WHERE id = $1'";

fn with_profile(most: i64) -> (Database, Store) {
    let db = Database::sqlite();
    let store = Store::open(db.url()).unwrap();
    db.query(&format!("CREATE TABLE profiles (id TEXT, most INTEGER); INSERT INTO profiles VALUES ('u', {most})"));
    (db, store)
}

fn most(host: &Host, max_age_ms: Option<u32>) -> Value {
    host.rows(json!(["u"]), max_age_ms)[0]["most"].clone()
}

fn tiers(host: &Host) -> [u64; 3] {
    [Tier::Local, Tier::Redis, Tier::Database].map(|tier| host.answers_from(tier))
}

fn command<T: redis::FromRedisValue>(valkey: &Valkey, words: &[&str]) -> T {
    redis::Cmd::new().arg(words).query(&mut redis::Client::open(valkey.url()).unwrap()).unwrap()
}

#[test]
fn a_lookup_is_read_through_both_caches() {
    let ((db, store), valkey) = (with_profile(5), Valkey::start());
    let [first, second] = [(); 2].map(|()| Host::with_lookup(&store, Some(&valkey), QUERY));
    assert_eq!(most(&first, None), 5);
    db.query("UPDATE profiles SET most = 6");
    assert_eq!([most(&first, None), most(&second, None), most(&second, Some(3_600_000))], [5, 5, 5]);
    assert_eq!((tiers(&first), tiers(&second)), ([1, 0, 1], [1, 1, 0]));

    let [key] = &command::<Vec<String>>(&valkey, &["KEYS", "*"])[..] else { panic!("one key is written") };
    assert!(key.starts_with(&format!("onceward:{}:", store.id())));
    assert!((1..=300).contains(&command::<i64>(&valkey, &["TTL", key])));
    assert_eq!([most(&second, Some(0)), most(&second, None)], [6, 6]);
}

#[test]
fn an_answer_grows_no_younger_by_passing_through_a_cache() {
    let ((db, store), valkey) = (with_profile(5), Valkey::start());
    let [first, second] = [(); 2].map(|()| Host::with_lookup(&store, Some(&valkey), QUERY));
    assert_eq!(most(&first, None), 5);
    db.query("UPDATE profiles SET most = 6");
    let is_older = |host: &Host| host.facts.peek(&lookup(json!(["u"]), Some(300))).is_none();
    wait_until("the answer to be 300 ms old", PATIENCE, || is_older(&first));
    assert_eq!([most(&second, None), most(&second, Some(300))], [5, 6]);
}

#[test]
fn answers_expire() {
    let ((db, store), valkey) = (with_profile(5), Valkey::start());
    let local = Host::with_lookup(&store, None, &format!("{QUERY}\nlocal_ttl = '100ms'"));
    let shared =
        Host::with_lookup(&store, Some(&valkey), &format!("{QUERY}\nlocal_ttl = '50ms'\nshared_ttl = '200ms'"));
    assert_eq!([most(&local, None), most(&shared, None)], [5, 5]);
    db.query("UPDATE profiles SET most = 6");
    wait_until("both to expire", Duration::from_secs(25), || [most(&local, None), most(&shared, None)] == [6, 6]);
}

#[test]
fn the_hosts_cache_is_bounded() {
    let (_db, store) = with_profile(0);
    let host = Host::with_lookup(&store, None, "query = 'SELECT $1, hex(zeroblob(25000))'\nlocal_ttl = '1h'");
    let questions: Vec<_> = (0..500).map(|n| lookup(json!([n]), None)).collect();
    assert_eq!(host.facts.fetch(&questions).unwrap().len(), 500);
    let kept = questions.iter().filter(|question| host.facts.peek(question).is_some()).count();
    assert!((1..=(16 << 20) / 50_000).contains(&kept) && host.facts.peek(&questions[499]).is_some());
}

#[test]
fn stores_and_queries_that_share_a_redis_share_nothing_else() {
    let (valkey, (_one, first), (_other, second)) = (Valkey::start(), with_profile(1), with_profile(2));
    assert_eq!(most(&Host::with_lookup(&first, Some(&valkey), QUERY), None), 1);
    assert_eq!(most(&Host::with_lookup(&second, Some(&valkey), QUERY), None), 2);
    assert_eq!(most(&Host::with_lookup(&first, Some(&valkey), &QUERY.replace("most", "3 AS most")), None), 3);
}

#[test]
fn a_maybe_is_confirmed_by_redis_once_it_knows() {
    let ((_db, store), valkey) = (with_profile(0), Valkey::start());
    let host = Host::new(&store, Some(&valkey));
    host.lists.add("blocked", "a", &operator()).unwrap();
    wait_until("Redis to answer", PATIENCE, || host.has("a") && host.answers_from(Tier::Redis) > 0);
    host.lists.remove("blocked", "a", &operator()).unwrap();
    assert!(!host.has("a") && !host.has("a"));
}

#[test]
fn redis_flushed_spoilt_hung_or_dead_changes_no_answer() {
    let ((_db, store), valkey) = (with_profile(5), Valkey::start());
    store.lists().add("blocked", "a", &operator()).unwrap();
    let start = || {
        let host = Host::with_lookup(&store, Some(&valkey), &format!("{QUERY}\nlocal_ttl = '0s'"));
        host.lists.watch("blocked").unwrap();
        host
    };
    let check = |host: &Host| assert!(most(host, None) == 5 && host.has("a") && !host.has("b"));
    let [hung, dead] = [start(), start()];
    check(&hung);
    valkey.flush();
    check(&dead);
    for key in command::<Vec<String>>(&valkey, &["KEYS", "*"]) {
        command::<()>(&valkey, &["SET", &key, "nonsense"]);
    }
    check(&hung);

    valkey.freeze();
    let started = Instant::now();
    (0..200).for_each(|_| check(&hung));
    assert!(started.elapsed() < Duration::from_secs(60), "each question waited for Redis");
    valkey.kill();
    check(&dead);
    check(&start());

    valkey.restart();
    let before = hung.answers_from(Tier::Redis);
    wait_until("Redis to be used again", PATIENCE, || {
        check(&hung);
        hung.answers_from(Tier::Redis) > before
    });
}
