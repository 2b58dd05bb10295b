//! A private Valkey server, which stands for Redis.

use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use parking_lot::Mutex;
use rustix::process::Signal;

use crate::{PATIENCE, Workdir, free_port, wait_until};

/// On loopback, with nothing on disk. Dropping it kills it.
pub struct Valkey {
    workdir: Mutex<Workdir>,
    port: u16,
}

impl Valkey {
    /// Runs the `valkey-server` in the folder `ONCEWARD_TEST_VALKEY_BIN`, or else the one on the path.
    pub fn start() -> Self {
        let server = Self { workdir: Mutex::new(Workdir::new("valkey")), port: free_port() };
        server.restart();
        server
    }

    /// Starts it again, empty and on its old port, after killing it if it runs.
    pub fn restart(&self) {
        let mut workdir = self.workdir.lock();
        workdir.stop();
        let folder = PathBuf::from(env::var_os("ONCEWARD_TEST_VALKEY_BIN").unwrap_or_default());
        let mut command = Command::new(folder.join("valkey-server"));
        workdir.spawn(command.args(["--bind", "127.0.0.1", "--save", "", "--port", &self.port.to_string()]));
        wait_until("Valkey to accept connections", PATIENCE, || {
            workdir.assert_running();
            self.ask("PING").is_ok()
        });
    }

    pub fn kill(&self) {
        self.workdir.lock().stop();
    }

    /// Stops it where it stands, with its connections open.
    pub fn freeze(&self) {
        self.workdir.lock().signal(Signal::STOP);
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// How many keys it holds.
    pub fn keys(&self) -> usize {
        self.ask("DBSIZE").expect("reach Valkey").trim_start_matches(':').trim().parse().expect("a count")
    }

    pub fn flush(&self) {
        assert_eq!(self.ask("FLUSHALL").expect("reach Valkey").trim(), "+OK");
    }

    fn ask(&self, command: &str) -> io::Result<String> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        stream.write_all(format!("{command}\r\n").as_bytes())?;
        BufReader::new(stream).lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
    }
}
