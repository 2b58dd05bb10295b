//! DuckDB, as an auditor would run it.

use std::env;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::run;

/// Runs statements in `folder`, and gives the rows of the one that is a query. The program is `ONCEWARD_TEST_DUCKDB`,
/// or else the `duckdb` on the path.
#[track_caller]
pub fn duckdb(folder: &Path, sql: &str) -> Vec<Value> {
    const OFFLINE: &str = "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;";
    let mut command = Command::new(env::var_os("ONCEWARD_TEST_DUCKDB").unwrap_or("duckdb".into()));
    command.current_dir(folder).env("TZ", "UTC").args(["-no-init", "-bail", "-json", "-c"]);
    let rows = run(command.arg(format!("{OFFLINE}\n{sql}"))).ok();
    serde_json::from_str(&rows).unwrap_or_else(|error| panic!("{sql}\ngave {rows:?}: {error}"))
}
