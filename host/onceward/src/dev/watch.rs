//! Waits for a project's files to be saved.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, mem,
    path::{Path, PathBuf},
    sync::mpsc,
    time::{Duration, SystemTime},
};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use crate::problem::{Problem, Result};

const SOURCES: [&str; 9] = ["js", "json", "mjs", "mts", "py", "rs", "toml", "ts", "txt"];
/// Builds write to these, and they can hold more folders than may be watched.
const LEFT_ALONE: [&str; 3] = ["__pycache__", "node_modules", "target"];
/// An editor saves in several steps.
const QUIET: Duration = Duration::from_millis(50);

pub struct Watch {
    root: PathBuf,
    named: Vec<PathBuf>,
    watcher: RecommendedWatcher,
    stirs: mpsc::Receiver<()>,
    saved_at: BTreeMap<PathBuf, SystemTime>,
}

impl Watch {
    /// The sources below `root`, and the files that are named.
    pub fn new(root: &Path, named: &[&Path]) -> Result<Self> {
        let (stir, stirs) = mpsc::channel();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                _ = stir.send(());
            }
        });
        let (root, named) = (root.into(), named.iter().map(PathBuf::from).collect());
        let mut watch = Self { root, named, watcher: watcher.map_err(unwatchable)?, stirs, saved_at: BTreeMap::new() };
        watch.look()?;
        Ok(watch)
    }

    /// Returns the files that were saved or removed since it last returned, once there are any.
    pub fn saved(&mut self) -> Result<BTreeSet<PathBuf>> {
        loop {
            _ = self.stirs.recv();
            while self.stirs.recv_timeout(QUIET).is_ok() {}
            let before = mem::take(&mut self.saved_at);
            self.look()?;
            let all = before.keys().chain(self.saved_at.keys());
            let changed =
                BTreeSet::from_iter(all.filter(|file| before.get(*file) != self.saved_at.get(*file)).cloned());
            if !changed.is_empty() {
                return Ok(changed);
            }
        }
    }

    /// Folders are watched, since many editors save by replacing the file.
    fn look(&mut self) -> Result<()> {
        let (mut folders, mut files) = (vec![self.root.clone()], self.named.clone());
        for folder in self.named.clone().iter().filter_map(|file| file.parent()) {
            self.watch(folder)?;
        }
        while let Some(folder) = folders.pop() {
            self.watch(&folder)?;
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let (name, path) = (entry.file_name(), entry.path());
                if name.as_encoded_bytes().starts_with(b".") || LEFT_ALONE.iter().any(|it| name == *it) {
                    continue;
                } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(path);
                } else if path.extension().is_some_and(|end| SOURCES.iter().any(|it| end == *it)) {
                    files.push(path);
                }
            }
        }
        let saved_at = |file: PathBuf| file.metadata().and_then(|it| it.modified()).ok().map(|time| (file, time));
        self.saved_at = files.into_iter().filter_map(saved_at).collect();
        Ok(())
    }

    fn watch(&mut self, folder: &Path) -> Result<()> {
        match self.watcher.watch(folder, RecursiveMode::NonRecursive) {
            Err(error) if folder.exists() => Err(unwatchable(error)),
            _ => Ok(()),
        }
    }
}

fn unwatchable(error: notify::Error) -> Problem {
    Problem::unavailable("cannot-watch", format!("cannot watch the project's files: {error}"))
        .fix("raise fs.inotify.max_user_instances and fs.inotify.max_user_watches")
}
