//! The folder or bucket that holds the files.

use std::{
    error::Error,
    fs, iter,
    path::PathBuf,
    sync::{Arc, LazyLock},
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectStore, ObjectStoreExt, path::Path};
use onceward_engine::Time;

use crate::{
    PlaceConfig,
    name::{self, Day, FileName},
};

const AT_ONCE: usize = 8;

/// Drives the sockets and timers, apart from those of the pipelines.
static IO: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("archive-io").enable_all().build().expect("a thread can be started")
});

pub struct Place {
    files: Arc<dyn ObjectStore>,
    location: String,
    folder: Option<PathBuf>,
}

/// What retention has deleted of a topic.
#[derive(Default)]
pub struct Swept {
    pub days: Vec<String>,
    pub files: usize,
}

impl Place {
    /// Checks the config. It connects to nothing, and makes nothing.
    pub fn new(config: &PlaceConfig) -> Result<Self, String> {
        let folder = if let PlaceConfig::Folder(folder) = config { Some(folder.clone()) } else { None };
        Ok(Self { files: config.open()?, location: config.location(), folder })
    }

    pub fn location(&self) -> &str {
        &self.location
    }

    /// Each appears whole or not at all, and is durable when this returns.
    pub(crate) fn put(&self, files: Vec<(Path, Bytes)>) -> Result<(), String> {
        let puts = stream::iter(files).map(|(path, bytes)| async move {
            self.files.put(&path, bytes.into()).await?;
            // A host that was killed while it wrote this file has left its draft, which some readers would take too.
            if let Some(folder) = &self.folder {
                _ = (1..).try_for_each(|draft| fs::remove_file(folder.join(format!("{path}#{draft}"))));
            }
            Ok(())
        });
        self.wait("write to", puts.buffer_unordered(AT_ONCE).try_collect())
    }

    pub(crate) fn get(&self, path: &Path) -> Result<Bytes, String> {
        self.wait("read", async { self.files.get(path).await?.bytes().await })
    }

    /// The topic's days, in order.
    pub(crate) fn days(&self, topic: &str) -> Result<Vec<Day>, String> {
        let listed = self.wait("list", self.files.list_with_delimiter(Some(&topic.into())))?;
        let mut days = Vec::from_iter(listed.common_prefixes.iter().filter_map(name::parse_day));
        days.sort();
        Ok(days)
    }

    /// A day's files, each with the time when it was written.
    pub(crate) fn files(&self, topic: &str, day: Day) -> Result<Vec<(FileName, Time)>, String> {
        let listed = self.wait("list", self.files.list_with_delimiter(Some(&name::day_folder(topic, day))))?;
        let named = listed
            .objects
            .iter()
            .filter_map(|file| Some((FileName::parse(day, &file.location)?, file.last_modified.timestamp_millis())));
        Ok(named.collect())
    }

    /// Deletes the files whose day ended before then, and that were written before then. Producers choose timestamps,
    /// so the day alone would let a wrong clock have messages deleted as soon as they came.
    pub fn sweep(&self, topic: &str, before: Time, swept: &mut Swept) -> Result<(), String> {
        for day in self.days(topic)?.into_iter().filter(|day| *day < name::day_of(before)) {
            let old = self.files(topic, day)?.into_iter().filter(|(_, written)| *written < before);
            let paths = Vec::from_iter(old.map(|(file, _)| Ok(file.path(topic))));
            if !paths.is_empty() {
                swept.days.push(name::date(day).to_string());
                let deleted = self.files.delete_stream(stream::iter(paths).boxed());
                self.wait("delete from", deleted.map_ok(|_| swept.files += 1).try_collect::<()>())?;
            }
            // This fails, as it should, unless the day is empty.
            self.folder.iter().for_each(|it| _ = fs::remove_dir(it.join(name::day_folder(topic, day).as_ref())));
        }
        Ok(())
    }

    fn wait<T>(&self, action: &str, work: impl Future<Output = object_store::Result<T>>) -> Result<T, String> {
        IO.block_on(work).map_err(|error| {
            let root = iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
            // What follows the message in S3's answer can repeat the request, with its token.
            let words = |error: &dyn Error| error.to_string().split("</Message>").next().unwrap_or_default().to_owned();
            let (said, root) = (words(&error), words(root.unwrap_or(&error)));
            let cause = if said.contains(&root) { said } else { format!("{said}: {root}") };
            format!("cannot {action} {}: {cause}", self.location)
        })
    }
}
