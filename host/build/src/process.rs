//! Runs other programs, and takes turns with other builds.

use std::{
    fs::{self, File, TryLockError},
    io::stderr,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

pub fn command(program: impl AsRef<Path>, dir: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(dir);
    command
}

/// Runs the command to its end, with all that it says on our stderr.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.stdout(stderr()).status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed ({status}); its messages are above");
    Ok(())
}

pub fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

/// Runs the command to its end, with its stderr on ours.
pub fn stdout(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed ({}); its messages are above", output.status);
    Ok(output.stdout)
}

/// Held until the file is dropped or the process ends.
pub fn lock(path: &Path, holder: &str) -> Result<File> {
    let take = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::create(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                eprintln!("Waiting for {holder}");
                file.lock()?;
            }
            other => other?,
        }
        std::io::Result::Ok(file)
    };
    take().with_context(|| format!("cannot lock {}", path.display()))
}
