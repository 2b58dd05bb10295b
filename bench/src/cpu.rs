//! CPU time, user and system together, as /proc tells it.

use std::fs;
use std::path::Path;

/// /proc counts in `USER_HZ`, which is 100.
const TICK_MICROSECONDS: f64 = 10_000.0;

struct Stat {
    name: String,
    parent: u32,
    /// Its own, and those of its children that have ended.
    ticks: (u64, u64),
}

impl Stat {
    /// `None` for what is no process, or no longer one.
    fn read(folder: &Path) -> Option<Self> {
        let text = fs::read_to_string(folder.join("stat")).ok()?;
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        // As proc(5) numbers them: the state, which follows the name, is the third.
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let ticks = (field(14)? + field(15)?, field(16)? + field(17)?);
        Some(Self { name: name.into(), parent: field(4)? as u32, ticks })
    }

    fn all(folder: &str) -> impl Iterator<Item = Self> {
        fs::read_dir(folder).expect("read /proc").flatten().filter_map(|entry| Self::read(&entry.path()))
    }
}

/// Microseconds used by a process and its children, running or ended.
pub fn of_process(pid: u32) -> f64 {
    let process = Stat::read(format!("/proc/{pid}").as_ref()).expect("the process has ended");
    let children = Stat::all("/proc").filter(|stat| stat.parent == pid);
    children.chain([process]).map(|stat| stat.ticks.0 + stat.ticks.1).sum::<u64>() as f64 * TICK_MICROSECONDS
}

/// Microseconds used by the embedded broker, which is one thread of this process.
pub fn of_embedded_broker() -> Option<f64> {
    let thread = Stat::all("/proc/self/task").find(|stat| stat.name == "rdk:mock")?;
    Some(thread.ticks.0 as f64 * TICK_MICROSECONDS)
}
