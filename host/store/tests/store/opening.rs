//! Connecting and migrating.

use std::{assert_matches, collections::BTreeSet, sync::Barrier, thread};

use onceward_store::{Error, Store};
use onceward_tests::{Postgres, PostgresOptions, Store as Database, free_port};

fn refusal(url: &str) -> Error {
    Store::open(url).err().expect("the store is refused")
}

#[test]
fn hosts_that_start_together_make_one_store() {
    let (db, barrier) = (Database::postgres(), Barrier::new(8));
    let start = || {
        barrier.wait();
        let store = Store::open(db.url()).unwrap();
        (store.id().to_owned(), store.pipeline("p", "group").unwrap().created_at())
    };
    let seen: BTreeSet<_> =
        thread::scope(|scope| [(); 8].map(|()| scope.spawn(start)).map(|host| host.join().unwrap()).into());
    assert_eq!(seen.len(), 1);
}

#[test]
fn a_store_keeps_its_id_and_a_newer_schema_is_refused() {
    for db in Database::both() {
        let id = Store::open(db.url()).unwrap().id().to_owned();
        assert_eq!(Store::open(db.url()).unwrap().id(), id);
        db.query("UPDATE onceward_store SET migrations = migrations + 1");
        assert_matches!(refusal(db.url()), Error::Unfit(why) if why.contains("run a newer Onceward"));
    }
}

#[test]
fn a_second_host_on_sqlite_is_refused_by_any_path() {
    let db = Database::sqlite();
    let first = Store::open(db.url()).unwrap();
    let path = db.url().strip_prefix("sqlite://").unwrap();
    std::os::unix::fs::symlink(path, format!("{path}.link")).unwrap();
    for url in [db.url(), &format!("{}.link", db.url())] {
        assert!(refusal(url).to_string().contains("another Onceward host"));
    }
    drop(first);
    Store::open(db.url()).unwrap();
}

#[test]
fn tls_is_used_and_verified() {
    let server = Postgres::start_with(PostgresOptions { tls: true, ..Default::default() });
    let url = server.database();
    Store::open(&url).unwrap();
    Store::open(&format!("{url}?sslmode=verify-full&sslrootcert={}", server.certificate().display())).unwrap();
    assert!(refusal(&format!("{url}?sslmode=verify-full")).to_string().contains("certificate"));
    assert_matches!(refusal(&format!("{url}?sslmode=disable")), Error::Unavailable(_));
}

#[test]
fn no_error_holds_the_password() {
    let (server, closed) = (Postgres::shared().address(), free_port());
    for url in [
        format!("postgres://onceward:hunter2@127.0.0.1:{closed}/db"),
        format!("postgres://onceward@127.0.0.1:{closed}/db?password=hunter2"),
        format!("postgres://onceward:hunter2@{server}/missing"),
        format!("postgres://stranger:hunter2@{server}/postgres"),
        format!("postgres://onceward:hunter2@{server}/db?sslmode=odd"),
        format!("postgres://onceward:hun#hunter2@{server}/db"),
        // The user is named 127.0.0.1, and the password starts with digits and a slash.
        format!("postgres://127.0.0.1:{closed}/hunter2@{server}/db"),
        format!("mysql://onceward:hunter2@{server}/db"),
    ] {
        let error = refusal(&url);
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
    let db = Database::postgres();
    let store = Store::open(&db.url().replace('@', ":hunter2@")).unwrap();
    assert_eq!(store.location(), db.url().replace("onceward@", ""));
}
