//! Whether a store keeps what it is given, and what waits in it for a person.

use std::{collections::BTreeMap, fs, path::Path, time::Duration};

use onceward_engine::{Partition, Time};
use onceward_runtime::now;
use onceward_store::{Examination, Schema, Server, Store};
use serde::de::IgnoredAny;

use super::{Finding, Level, Notes};
use crate::output::{age, count};

/// Open dead letters are a warning, and a fault once one has waited this long.
const NEGLECT: Time = 24 * 3600 * 1000;
const NOT_DURABLE: &str = "store-not-durable";
const UNREACHABLE: &str = "store-unreachable";

pub struct Stored {
    pub next_offsets: BTreeMap<Partition, i64>,
    /// Those that are running it now.
    pub hosts: usize,
}

/// The store, if its tables can be read.
pub fn server(url: &str, timeout: Duration, findings: &mut Vec<Finding>) -> Option<Store> {
    let mut notes = Notes::on("store");
    let store = examine(url, timeout, &mut notes);
    findings.append(&mut notes.findings);
    store
}

fn examine(url: &str, timeout: Duration, notes: &mut Notes) -> Option<Store> {
    const UNUSED: &str = "no host has run on it yet";
    if let Some(file) = url.strip_prefix("sqlite://").map(Path::new) {
        notes.at = format!("store {url}");
        let Ok(folder) = Path::new(".").join(file).with_file_name("").canonicalize() else {
            notes.fault(UNREACHABLE, "its folder does not exist", "create the folder, or correct the url");
            return None;
        };
        // Other systems than Linux have no such table.
        disk(file_system(&fs::read_to_string("/proc/mounts").unwrap_or_default(), &folder), notes);
        if !file.exists() {
            notes.ok("store", UNUSED);
            return None;
        }
    }
    let fix = "check the url and its password, that the server is running, and the network between";
    let examined = Store::examine(url, timeout).map_err(|error| notes.fault(UNREACHABLE, error.to_string(), fix));
    let Examination { location, server, schema } = examined.ok()?;
    notes.at = format!("store {location}");
    server.inspect(|server| postgres(server, matches!(schema, Schema::Absent | Schema::Older), notes));
    match schema {
        Schema::Absent => notes.ok("store", UNUSED),
        Schema::Older => notes.ok("store", "the next host to start will migrate it; its pipelines were not checked"),
        Schema::Newer => notes.fault("store-unfit", "a newer release has migrated it", "run that release"),
        Schema::Current(store) => {
            notes.ok("store", "it answers, and its tables are those of this release");
            return Some(store);
        }
    }
    None
}

fn postgres(server: &Server, needs_tables: bool, notes: &mut Notes) {
    if !server.fsync {
        let detail = "fsync is off, so a power cut can lose commits and corrupt the database";
        notes.fault(NOT_DURABLE, detail, "set fsync = on in postgresql.conf");
    }
    for table in &server.unlogged_tables {
        let detail = format!("{table} is unlogged, so a crash empties it");
        notes.fault(NOT_DURABLE, detail, format!("ALTER TABLE {table} SET LOGGED"));
    }
    if !server.full_page_writes {
        let fix = "set full_page_writes = on, unless the storage never tears a page, as on ZFS";
        notes.warning(NOT_DURABLE, "full_page_writes is off, so a power cut can corrupt a page", fix);
    }
    if server.replicates_asynchronously {
        let detail = "no replica is synchronous, so a failover loses the last commits, whose emits and calls repeat";
        notes.warning(NOT_DURABLE, detail, "set synchronous_standby_names, if you fail over to these replicas");
    }
    if server.is_read_only {
        notes.fault("store-unfit", "it is read-only, as a replica is", "name the primary in the url");
    } else if needs_tables && !server.may_create_tables {
        notes.fault("store-unfit", "this user may not create tables", "grant it CREATE on its schema");
    }
}

fn disk(file_system: &str, notes: &mut Notes) {
    const FIX: &str = "put it on a local disk or a volume, or use PostgreSQL";
    match file_system {
        "tmpfs" | "ramfs" => notes.fault(NOT_DURABLE, format!("it is in memory ({file_system})"), FIX),
        "nfs" | "nfs4" | "cifs" | "smb3" => {
            notes.fault(NOT_DURABLE, format!("SQLite's log is not safe on a network's disk ({file_system})"), FIX);
        }
        "overlay" => notes.warning(NOT_DURABLE, "it is in a container's own layer, and goes with the container", FIX),
        _ => {}
    }
}

/// The type of the innermost mount that holds the folder. Of two at one place, the later hides the earlier.
fn file_system<'a>(mounts: &'a str, folder: &Path) -> &'a str {
    let mounts = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        Some((fields.next()?.replace("\\040", " "), fields.next()?))
    });
    mounts.filter(|(at, _)| folder.starts_with(at)).max_by_key(|(at, _)| at.len()).map_or("", |(_, kind)| kind)
}

pub fn pipeline(store: &Store, name: &str, notes: &mut Notes) -> Option<Stored> {
    let found = read(store, name, notes);
    found.map_err(|error| notes.fault(UNREACHABLE, error.to_string(), "try a longer --timeout")).ok()?
}

fn read(store: &Store, name: &str, notes: &mut Notes) -> onceward_store::Result<Option<Stored>> {
    let Some(store) = store.find_pipeline(name)? else { return Ok(None) };
    let codes = store.open_codes()?;
    if let Some(waited) = codes.iter().map(|open| now() - open.oldest).max() {
        let total = count(codes.iter().map(|open| open.count).sum::<i64>(), "dead letter");
        let codes: Vec<_> = codes.iter().map(|open| format!("{} {}", open.count, open.code)).collect();
        let detail = format!("{total} open, the oldest for {}: {}", age(waited as f64 / 1e3), codes.join(", "));
        let fix = format!("see `onceward dlq list {name}`, then replay or discard them");
        let level = if waited > NEGLECT { Level::Fault } else { Level::Warning };
        notes.add(level, "unattended-dead-letters", detail, Some(fix));
    }
    let failing = store.alert_counts()?.failing;
    if failing > 0 {
        let detail = format!("the webhook has not taken {}", count(failing, "alert"));
        notes.warning("undelivered-alerts", detail, "the hosts' logs say why; check `webhook` under [alerts]");
    }

    let partitions = store.partitions()?;
    for (partition, stop) in partitions.iter().filter_map(|it| Some((&it.partition, it.stopped.as_ref()?))) {
        let fix = format!("decide where it goes on, with `onceward seek {name}`");
        notes.fault("partition-stopped", format!("{partition} is stopped: {}", stop.reason), fix);
    }
    let next_offsets = partitions.into_iter().filter_map(|it| Some((it.partition, it.next_offset?))).collect();
    Ok(Some(Stored { next_offsets, hosts: store.heartbeats::<IgnoredAny>()?.len() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_on_the_innermost_and_latest_mount() {
        let mounts = "a / overlay rw\nb /var ext4 rw\nc /var/my\\040data xfs rw\nd /var/my\\040data tmpfs rw\n";
        let found = ["/various", "/var/lib", "/var/my data/x"].map(|folder| file_system(mounts, Path::new(folder)));
        assert_eq!(found, ["overlay", "ext4", "tmpfs"]);
    }
}
