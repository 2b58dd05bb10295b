//! A private PostgreSQL server.

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, thread};

use parking_lot::Mutex;
use rustix::process::{Signal, geteuid};

use crate::{PATIENCE, Workdir, free_port, sql, tls, wait_until};

#[derive(Default)]
pub struct PostgresOptions {
    /// Accept TLS connections and no others, under [`Postgres::certificate`].
    pub tls: bool,
    /// Server settings, such as `("shared_buffers", "1GB")`.
    pub settings: &'static [(&'static str, &'static str)],
}

/// A server on loopback with fsync on. It trusts its superuser, `onceward`, with any password or none.
pub struct Postgres {
    workdir: Mutex<Workdir>,
    port: u16,
    options: PostgresOptions,
    databases: AtomicU32,
}

impl Postgres {
    /// The one server of this process, for tests that leave it running.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Postgres> = LazyLock::new(Postgres::start);
        &SHARED
    }

    /// A server of the caller's own.
    pub fn start() -> Self {
        Self::start_with(PostgresOptions::default())
    }

    pub fn start_with(options: PostgresOptions) -> Self {
        // On SIGQUIT the server ends its backends, which a SIGKILL would leave behind.
        let workdir = Workdir::stopping_with("postgres", Signal::QUIT);
        initdb(workdir.path());
        if options.tls {
            let (certificate, key) = tls::self_signed().expect("make a certificate");
            let data = workdir.path().join("data");
            write_private(&data.join("server.crt"), &certificate);
            write_private(&data.join("server.key"), &key);
            write_private(&data.join("pg_hba.conf"), b"hostssl all all 127.0.0.1/32 trust\n");
        }
        let server = Self { workdir: Mutex::new(workdir), port: free_port(), options, databases: AtomicU32::new(0) };
        server.restart();
        server
    }

    /// Makes an empty database, and gives its URL.
    pub fn database(&self) -> String {
        self.copy_database(&self.url("template1"))
    }

    /// Copies the database at `url`, which nobody may be using, and gives the copy's URL.
    pub fn copy_database(&self, url: &str) -> String {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.execute(&format!("CREATE DATABASE {name} TEMPLATE {}", self.name_in(url)));
        self.url(&name)
    }

    /// Drops the database at `url`, and ends its connections.
    pub fn drop_database(&self, url: &str) {
        self.execute(&format!("DROP DATABASE {} WITH (FORCE)", self.name_in(url)));
    }

    /// Runs a statement that concerns the whole server, such as `CHECKPOINT`.
    pub fn execute(&self, statement: &str) {
        sql::query(&self.url("postgres"), statement).unwrap_or_else(|error| panic!("{statement}: {error}"));
    }

    /// Stops the server with no checkpoint and no goodbye. Its next start is a crash recovery.
    pub fn crash(&self) {
        self.workdir.lock().stop();
    }

    /// Starts the server on its old port and data, after crashing it if it runs, and waits until it answers.
    pub fn restart(&self) {
        let mut workdir = self.workdir.lock();
        workdir.stop();
        let mut command = program("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
        let defaults =
            [("fsync", "on"), ("max_connections", "400"), ("ssl", if self.options.tls { "on" } else { "off" })];
        for (name, value) in defaults.iter().chain(self.options.settings) {
            command.args(["-c", &format!("{name}={value}")]);
        }
        workdir.spawn(&mut command);
        wait_until("PostgreSQL to accept connections", PATIENCE, || {
            workdir.assert_running();
            sql::query(&self.url("postgres"), "SELECT 1").is_ok()
        });
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    /// The PEM file that a client trusts (`sslrootcert`) to verify a server with TLS.
    pub fn certificate(&self) -> PathBuf {
        assert!(self.options.tls, "this server was started without TLS");
        self.workdir.lock().path().join("data/server.crt")
    }

    pub fn pid(&self) -> u32 {
        self.workdir.lock().pid()
    }

    pub fn log(&self) -> String {
        self.workdir.lock().log()
    }

    fn name_in<'a>(&self, url: &'a str) -> &'a str {
        url.strip_prefix(&self.url("")).expect("a URL that `database` gave")
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://onceward@{}/{database}", self.address())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("---- PostgreSQL's log ----\n{}", self.log());
        }
    }
}

fn initdb(folder: &Path) {
    chown(folder, account(), account()).expect("hand the folder to PostgreSQL's user");
    let mut command = program("initdb");
    command.args(["--no-sync", "--auth=trust", "--username=onceward", "--encoding=UTF8", "--locale=C", "data"]);
    let output = command.current_dir(folder).output().unwrap_or_else(|error| {
        let path = command.get_program().display();
        panic!("cannot run {path}: {error}. Under root it runs as the user nobody, who must be able to read it.")
    });
    assert!(output.status.success(), "initdb failed:\n{}", String::from_utf8_lossy(&output.stderr));
}

fn write_private(path: &Path, content: &[u8]) {
    fs::write(path, content)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o600)))
        .and_then(|()| chown(path, account(), account()))
        .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}

/// The user and group to run as, if not ours: PostgreSQL refuses root, so there it is `nobody`.
fn account() -> Option<u32> {
    geteuid().is_root().then_some(65534)
}

fn program(name: &str) -> Command {
    let mut command = Command::new(programs().join(name));
    if let Some(id) = account() {
        command.uid(id).gid(id);
    }
    command
}

fn programs() -> PathBuf {
    if let Some(folder) = env::var_os("ONCEWARD_TEST_POSTGRES_BIN") {
        return folder.into();
    }
    let mut debian: Vec<_> = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().collect();
    debian.sort_by_key(|version| version.file_name());
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .chain(debian.iter().rev().map(|version| version.path().join("bin")))
        .find(|folder| folder.join("initdb").is_file() && folder.join("postgres").is_file())
        .expect(
            "PostgreSQL's server is not installed. Run `./x test`, or install it (`apt install postgresql`, \
             `brew install postgresql`), or set ONCEWARD_TEST_POSTGRES_BIN to the folder that holds initdb.",
        )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_commit_survives_a_crash_and_nothing_survives_the_drop() {
        let server = Postgres::start();
        let url = server.database();
        sql::query(&url, "CREATE TABLE t AS SELECT 7 AS n").unwrap();
        server.crash();
        assert!(sql::query(&url, "SELECT 1").is_err());
        server.restart();
        assert_eq!(sql::query(&url, "SELECT n FROM t").unwrap(), [json!({"n": 7})]);
        assert!(server.log().contains("automatic recovery"));

        let folder = server.workdir.lock().path().to_owned();
        drop(server);
        assert!(!folder.exists() && sql::query(&url, "SELECT 1").is_err());
    }

    #[test]
    fn a_server_with_tls_can_be_verified_and_refuses_plain_text() {
        let server = Postgres::start_with(PostgresOptions { tls: true, ..Default::default() });
        let connect = |options: &str| sql::query(&format!("{}?{options}", server.url("postgres")), "SELECT 1");
        connect(&format!("sslmode=verify-full&sslrootcert={}", server.certificate().display())).unwrap();
        assert!(connect("sslmode=verify-full").is_err());
        assert!(connect("sslmode=disable").is_err());
    }
}
