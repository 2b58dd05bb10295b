//! A lookup's query, on both stores.

use std::assert_matches;
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use onceward_engine::{Answer, Failure, Shelf};
use onceward_store::Store;
use onceward_tests::{Action, Direction, Postgres, Proxy, Store as Database, free_port, json};

use crate::rig::{Host, lookup, rows};

const USERS: &str = "CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, vip BOOLEAN, rate DOUBLE PRECISION,
    big BIGINT);
    INSERT INTO users VALUES (1, 'Zoë \"Z\"', true, 0.25, 9223372036854775807), (2, '007', false, 20, NULL)";

/// A host with no cache.
fn host(store: &Store, query: &str) -> Host {
    Host::with_lookup(store, None, &format!("query = '''{query} '''\nlocal_ttl = '0s'"))
}

fn with_users(db: Database) -> (Database, Store) {
    let store = Store::open(db.url()).unwrap();
    db.query(USERS);
    (db, store)
}

fn outage(host: &Host) -> String {
    match host.ask(lookup(json!([1]), None)) {
        Err(Failure::Outage(why)) => why,
        other => panic!("{other:?}"),
    }
}

#[test]
fn rows_are_the_same_json_in_both_stores() {
    for (_db, store) in Database::both().map(with_users) {
        let host = host(
            &store,
            "SELECT * FROM users WHERE id >= $1 AND (name <> $2 OR $2 IS NULL) ORDER BY id DESC LIMIT $3;",
        );
        let expected = concat!(
            r#"[{"id":2,"name":"007","vip":false,"rate":20,"big":null},"#,
            r#"{"id":1,"name":"Zoë \"Z\"","vip":true,"rate":0.25,"big":9223372036854775807}]"#
        );
        assert_eq!(host.ask(lookup(json!([1, null, 9]), None)), Ok(Answer::Rows(expected.into())));
        assert_eq!(host.rows(json!(["1", "007", 9]), None)[0]["id"], 1);
        assert_eq!(host.rows(json!([1, "' OR 1=1; --", 1]), None).as_array().unwrap().len(), 1);
        assert_eq!(host.rows(json!([3, "", 9]), None), json!([]));
    }
}

#[test]
fn only_real_parameters_count() {
    for (_db, store) in Database::both().map(with_users) {
        let query = "SELECT 'it''s $2;' AS \"$3\", /* $4 ' */ id AS q FROM users WHERE vip = $1 -- $5; '\n; -- the end";
        assert_eq!(host(&store, query).rows(json!([true]), None), json!([{"$3": "it's $2;", "q": 1}]));
        assert_eq!(host(&store, "SELECT count(*) AS n FROM users -- all").rows(json!([]), None), json!([{"n": 2}]));
        for (query, why) in
            [("SELECT 1; SELECT 2", "one statement"), ("SELECT $2", "no $1"), ("SELECT \"a", "never closed")]
        {
            let made = Host::try_with_lookup(&store, None, &format!("query = '{query}'"));
            assert!(made.is_err_and(|error| error.contains(why)), "{query}");
        }
    }
    let (_db, store) = with_users(Database::postgres());
    let query = r"SELECT $$ $2 $$ AS a, $x$ $$ $3' $x$ AS b, E'\' $4' AS c$5, 2 = ANY($1::int[]) AS d";
    assert_eq!(
        host(&store, query).rows(json!(["{1,2}"]), None),
        json!([{"a": " $2 ", "b": " $$ $3' ", "c$5": "' $4", "d": true}])
    );
}

#[test]
fn an_argument_or_answer_that_does_not_fit_is_refused_alone() {
    for (_db, store) in Database::both().map(with_users) {
        let host = host(
            &store,
            "WITH RECURSIVE t (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t)
             SELECT n, CAST($2 AS TEXT) AS pad FROM t LIMIT $1",
        );
        let unfit = [
            json!(["many", ""]),
            json!([1]),
            json!([1, "", 3]),
            json!([1, "\0"]),
            json!([1_000_000_000, ""]),
            json!([100, "x".repeat(700)]),
        ];
        let questions: Vec<_> = unfit
            .iter()
            .zip(1..)
            .flat_map(|(unfit, n)| [unfit.clone(), json!([n, ""])])
            .map(|list| lookup(list, None))
            .collect();
        for (pair, n) in host.facts.fetch(&questions).unwrap().chunks(2).zip(1..) {
            assert!(matches!(&pair[0], Answer::Refused(why) if why.contains("\"l\"")), "{:?}", pair[0]);
            assert_eq!(rows(&pair[1]).as_array().unwrap().len(), n);
        }
        assert_eq!(host.rows(json!([1000, ""]), None)[999]["n"], 1000);
    }
}

#[test]
fn a_broken_query_is_an_outage_until_it_is_mended() {
    for (db, store) in Database::both().map(with_users) {
        let host = host(&store, "SELECT * FROM later WHERE id = $1");
        assert!(outage(&host).contains("later"));
        db.query("CREATE TABLE later (id INTEGER); INSERT INTO later VALUES (1)");
        assert_eq!(host.rows(json!([1]), None), json!([{"id": 1}]));
        db.query("DROP TABLE later; CREATE TABLE later (id BIGINT, n INTEGER); INSERT INTO later VALUES (1e12, 5)");
        assert_eq!(host.rows(json!([1_000_000_000_000_i64]), None), json!([{"id": 1_000_000_000_000_i64, "n": 5}]));
    }
    let (_db, store) = with_users(Database::postgres());
    for query in ["SELECT 1 / 0 FROM users WHERE id = $1", "SELECT 1 FROM users WHERE id = $1 OR id = 'x'"] {
        outage(&host(&store, query));
    }
}

#[test]
fn a_lookup_can_write_nothing() {
    for (db, store) in Database::both().map(with_users) {
        outage(&host(&store, "DELETE FROM users WHERE id = $1 RETURNING id"));
        assert_eq!(db.count("users"), 2);
    }
    let (db, store) = with_users(Database::postgres());
    db.query("CREATE FUNCTION purge(int) RETURNS int LANGUAGE sql AS 'DELETE FROM users RETURNING id'");
    assert!(outage(&host(&store, "SELECT purge($1)")).contains("read-only"));
}

#[test]
fn a_query_without_end_meets_its_deadline() {
    std::thread::scope(|scope| {
        for (db, query) in [
            (Database::postgres(), "SELECT pg_sleep(3600 * $1)"),
            (
                Database::sqlite(),
                "WITH RECURSIVE t (n) AS (SELECT $1 UNION ALL SELECT n FROM t) SELECT count(*) FROM t",
            ),
        ] {
            scope.spawn(move || outage(&host(&Store::open(db.url()).unwrap(), query)));
        }
    });
}

#[test]
fn a_batch_too_slow_for_one_statement_is_split() {
    let (_db, store) = with_users(Database::postgres());
    let host = host(&store, "SELECT $1::int AS n FROM pg_sleep(0.1 + 0 * $1::int)");
    let questions: Vec<_> = (0..52).map(|n| lookup(json!([n]), None)).collect();
    assert_matches!(host.facts.fetch(&questions), Err(Failure::Outage(_)));
    assert_eq!(rows(&host.facts.fetch(&questions).unwrap()[51]), json!([{"n": 51}]));
}

#[test]
fn a_batch_takes_one_round_trip_on_postgres() {
    let (db, proxy) = (with_users(Database::postgres()).0, Proxy::to(Postgres::shared().address()));
    let url = format!("{}?sslmode=disable", proxy.reroute(db.url()));
    let host = host(&Store::open(&url).unwrap(), "SELECT name FROM users WHERE id = $1");
    host.rows(json!([0]), None);
    let syncs = Arc::new(AtomicUsize::new(0));
    let counted = syncs.clone();
    proxy.hook(move |direction, bytes| {
        // Each exchange of the extended protocol ends in a Sync message.
        counted.fetch_add(usize::from(direction == Direction::ToServer && bytes.ends_with(b"S\0\0\0\x04")), Relaxed);
        Action::Pass
    });
    let answers = host.facts.fetch(&(1..=1000).map(|id| lookup(json!([id]), None)).collect::<Vec<_>>()).unwrap();
    assert_eq!((answers.len(), rows(&answers[1]), rows(&answers[2])), (1000, json!([{"name": "007"}]), json!([])));
    assert_eq!(syncs.load(Relaxed), 1);
}

#[test]
fn another_database_is_read_and_left_as_it_is() {
    let home = Database::sqlite();
    let store = Store::open(home.url()).unwrap();
    let at = |url: &str| {
        Host::with_lookup(&store, None, &format!("query = 'SELECT name FROM users WHERE id = $1'\nurl = '{url}'"))
    };
    for db in Database::both() {
        assert!(outage(&at(db.url())).contains("\"l\""));
        db.query(USERS);
        assert_eq!(at(db.url()).rows(json!([2]), None), json!([{"name": "007"}]));
        assert!(db.try_query("SELECT * FROM onceward_store").is_err());
    }
    assert!(!outage(&at(&format!("postgres://me:hunter2@127.0.0.1:{}/db", free_port()))).contains("hunter2"));
}
