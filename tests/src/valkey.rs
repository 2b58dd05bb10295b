//! A private Valkey server, which stands for Redis.

use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use crate::{PATIENCE, Workdir, free_port, wait_until};

/// On loopback, with nothing on disk. Dropping it kills it.
pub struct Valkey {
    workdir: Workdir,
    port: u16,
}

impl Valkey {
    /// Runs the `valkey-server` in the folder `ONCEWARD_TEST_VALKEY_BIN`, or else the one on the path.
    pub fn start() -> Self {
        let folder = PathBuf::from(env::var_os("ONCEWARD_TEST_VALKEY_BIN").unwrap_or_default());
        let mut server = Self { workdir: Workdir::new("valkey"), port: free_port() };
        let mut command = Command::new(folder.join("valkey-server"));
        server.workdir.spawn(command.args(["--bind", "127.0.0.1", "--save", "", "--port", &server.port.to_string()]));
        wait_until("Valkey to accept connections", PATIENCE, || {
            server.workdir.assert_running();
            server.ask("PING").is_ok()
        });
        server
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
