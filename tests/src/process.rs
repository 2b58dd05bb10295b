//! Child processes, folders and ports that never outlive the test process.

use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

/// Remembers the last process id that it was told, and cleans up when its input closes. The kernel closes that pipe
/// however the test process ends, which neither `Drop` nor a signal handler can promise.
const JANITOR: &str = r#"
while read -r line; do pid=$line; done
if [ -n "$pid" ]; then kill -"$2" "$pid"; kill -CONT "$pid"; sleep 1; fi
rm -rf "$1"
"#;

/// A temporary folder and the one process that runs in it. Both go on drop, or when this process dies.
pub struct Workdir {
    path: PathBuf,
    janitor: Child,
    child: Option<Child>,
    stop: Signal,
}

impl Workdir {
    /// An empty folder, whose process is ended with SIGKILL.
    pub fn new(name: &str) -> Self {
        Self::stopping_with(name, Signal::KILL)
    }

    pub(crate) fn stopping_with(name: &str, stop: Signal) -> Self {
        let path = tempfile::TempDir::with_prefix(format!("onceward-{name}-"));
        let path = path.expect("make a temporary folder").keep();
        let janitor = Command::new("sh")
            .args(["-c", JANITOR, "onceward-janitor"])
            .arg(&path)
            .arg(stop.as_raw().to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // In a group of its own, it survives the Ctrl-C that it has to clean up after.
            .process_group(0)
            .spawn()
            .expect("start sh");
        Self { path, janitor, child: None, stop }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts `command` in the folder, and appends its output to [`Self::log`].
    pub fn spawn(&mut self, command: &mut Command) {
        assert!(self.child.is_none() || self.exit_status().is_some(), "the last process is still running");
        let log = File::options().create(true).append(true).open(self.path.join("log")).expect("open the log");
        command.current_dir(&self.path).stdin(Stdio::null()).stdout(log.try_clone().expect("share the log"));
        let spawned = command.stderr(log).spawn();
        let child = spawned.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        self.tell_janitor(&child.id().to_string());
        self.child = Some(child);
    }

    /// The output of every process that has run here.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path.join("log")).unwrap_or_default()).into_owned()
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().expect("nothing was started").id()
    }

    /// The process's resident memory, in bytes. Linux only.
    pub fn rss(&self) -> u64 {
        self.memory("VmRSS:")
    }

    /// The most resident memory that the process has had, in bytes. Linux only.
    pub fn peak_rss(&self) -> u64 {
        self.memory("VmHWM:")
    }

    fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).expect("read the process's status");
        let kib = status.lines().find_map(|line| line.strip_circumfix(field, "kB"));
        kib.and_then(|kib| kib.trim().parse::<u64>().ok()).expect("the process has ended") * 1024
    }

    /// How the process ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.as_mut()?.try_wait().expect("ask after the process")?;
        // The id is free again, and may soon be a stranger's.
        self.tell_janitor("");
        Some(status)
    }

    /// Signals the process, and panics with its log if it has ended.
    pub fn signal(&mut self, signal: Signal) {
        self.assert_running();
        kill_process(Pid::from_child(self.child.as_ref().expect("nothing was started")), signal).expect("signal");
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.exit_status() {
            panic!("the process in {} ended with {status}:\n{}", self.path.display(), self.log());
        }
    }

    /// Ends the process abruptly, if it still runs, and waits until it is gone.
    pub fn stop(&mut self) {
        if let (None, Some(child)) = (self.exit_status(), &mut self.child) {
            kill_process(Pid::from_child(child), self.stop).expect("signal");
            child.wait().expect("wait for the process");
            self.tell_janitor("");
        }
    }

    fn tell_janitor(&mut self, pid: &str) {
        let pipe = self.janitor.stdin.as_mut().expect("the janitor's input is piped");
        pipe.write_all(format!("{pid}\n").as_bytes()).expect("write to the janitor");
    }
}

impl Drop for Workdir {
    fn drop(&mut self) {
        self.stop();
        // Waiting closes its input first, which sets it to work.
        let _ = self.janitor.wait();
    }
}

/// A loopback port that stays free across a server's restarts.
///
/// It lies below the range that the kernel draws from for outgoing connections, and the UDP port of the same number
/// is held for good, which keeps other threads and test processes off it.
pub fn free_port() -> u16 {
    let claim = |port: u16| {
        let held = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        std::mem::forget(held);
        Some(port)
    };
    (0..1000).find_map(|_| claim(fastrand::u16(12_000..32_000))).expect("no free port on loopback")
}
