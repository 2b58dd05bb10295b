//! `[archive]`, and the topics that it keeps.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use onceward_archive::{Credentials, Place, PlaceConfig};
use onceward_engine::{Size, Span};
use serde::{Deserialize, Serialize};

use super::{Config, Keep, access, check::Flaw};

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
pub struct ArchiveConfig {
    /// A folder, or `s3://bucket/prefix`.
    url: String,
    endpoint: Option<String>,
    region: Option<String>,
    ca_file: Option<PathBuf>,
    credentials: Option<Credentials>,
    #[serde(default = "default_group")]
    pub group: String,
    /// For the topics that do not say.
    #[serde(default)]
    retention: Archived,
    #[serde(default = "default_flush")]
    pub flush_every: Span,
    #[serde(default = "default_buffer")]
    pub buffer: Size,
}

fn default_group() -> String {
    "onceward-archive".into()
}

fn default_flush() -> Span {
    Span::minutes(5)
}

fn default_buffer() -> Size {
    Size::mib(32)
}

/// How long a topic is kept in the archive, if at all.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Archived(Option<Keep>);

impl Default for Archived {
    fn default() -> Self {
        Self(Some(Keep::Forever))
    }
}

impl TryFrom<String> for Archived {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("off") {
            return Ok(Self(None));
        }
        match Keep::try_from(text.clone())? {
            Keep::For(span) if span < Span::minutes(24 * 60) => Err(format!(
                "{text:?} is under a day, and the archive keeps whole days; write one like \"90d\" or \"3y\""
            )),
            keep => Ok(Self(Some(keep))),
        }
    }
}

impl ArchiveConfig {
    fn is_bucket(&self) -> bool {
        self.url.to_lowercase().starts_with("s3://")
    }

    pub fn place(&self) -> PlaceConfig {
        let Self { url, endpoint, region, ca_file, credentials, .. } = self.clone();
        match credentials {
            Some(credentials) => PlaceConfig::Bucket { url, endpoint, region, ca_file, credentials },
            None => PlaceConfig::Folder(url.into()),
        }
    }

    pub(super) fn anchor(&mut self, folder: &Path) {
        self.ca_file = self.ca_file.as_ref().map(|file| folder.join(file));
        if !self.url.contains("://") || self.url.starts_with("file://") {
            self.url = folder.join(self.url.trim_start_matches("file://")).display().to_string();
        }
    }

    /// `folder` is the config's.
    pub(super) fn flaw(&self, config: &Config, folder: &Path) -> Option<Flaw> {
        const URL_FIX: &str = "write a folder, such as \"/var/lib/onceward/archive\", or \"s3://bucket/prefix\"";
        const KEYS_FIX: &str = "add credentials = { access_key_id = \"${S3_KEY_ID}\", secret_access_key = \
                                \"${S3_SECRET}\" }, or credentials = \"instance\" for the role of this machine or pod";
        let flaw =
            |below: &'static [&'static str], detail: &str, fix: &str| Some((below, detail.to_owned(), fix.to_owned()));
        let mut anchored = self.clone();
        anchored.anchor(folder);
        let is_for_bucket =
            self.credentials.is_some() || self.endpoint.is_some() || self.region.is_some() || self.ca_file.is_some();
        let readers = config
            .pipelines
            .iter()
            .filter(|(_, it)| !it.dry_run)
            .flat_map(|(name, it)| it.topics.iter().map(move |topic| (name, it, topic)));
        let archived = config.archived();
        let twice = readers.clone().find(|(_, it, topic)| archived.get(*topic).is_some_and(|at| at.0 != it.cluster));

        if self.url.trim().is_empty() || (!self.is_bucket() && anchored.url.contains("://")) {
            flaw(&["url"], "this is neither a folder nor a bucket", URL_FIX)
        } else if self.is_bucket() && self.credentials.is_none() {
            flaw(&["url"], "a bucket needs credentials", KEYS_FIX)
        } else if !self.is_bucket() && is_for_bucket {
            flaw(&["url"], "this is a folder, and the table has a bucket's keys", URL_FIX)
        } else if let Err(reason) = Place::new(&anchored.place()) {
            flaw(&[], &reason, "correct it under [archive]")
        } else if self.flush_every.0 < 10 {
            flaw(&["flush_every"], "flush_every is out of range", "make it 10ms or more")
        } else if !(64 << 10..=1 << 30).contains(&self.buffer.0) {
            flaw(&["buffer"], "buffer is out of range", "make it from 64KiB to 1GiB")
        } else if self.group.is_empty() || config.pipelines.iter().any(|(name, it)| it.group(name) == self.group) {
            flaw(&["group"], "the archive needs a consumer group of its own", "give it another `group`")
        } else if let Some((name, _, topic)) = twice {
            let detail = format!("{name} reads {topic} on one cluster, and the archive has that name from another");
            flaw(&[], &detail, &format!("correct a `cluster`, or set archive = \"off\" under [topics.{topic:?}]"))
        } else {
            let denial = access::denial(config, &self.group, &Vec::from_iter(archived.into_keys()), &[]);
            denial.and_then(|(_, detail, fix)| flaw(&["group"], &detail, &fix))
        }
    }
}

impl Config {
    /// The topics that the archive keeps, each with its cluster and for how long.
    pub fn archived(&self) -> BTreeMap<String, (String, Keep)> {
        let Some(archive) = &self.archive else { return BTreeMap::new() };
        // A dry run may read what was replayed from the archive.
        let real = self.pipelines.values().filter(|it| !it.dry_run);
        let read = real.flat_map(|it| it.topics.iter().map(|topic| (topic, &it.cluster)));
        let named = self.topics.iter().filter(|(_, it)| it.archive.is_some()).map(|(topic, it)| (topic, &it.cluster));
        let kept = read.chain(named).filter_map(|(topic, cluster)| {
            let Archived(keep) = self.topics.get(topic).and_then(|it| it.archive).unwrap_or(archive.retention);
            Some((topic.clone(), (cluster.clone(), keep?)))
        });
        kept.collect()
    }

    pub fn archiving(&self) -> Archiving {
        let topics = self.archived().into_iter().map(|(topic, (_, keep))| (topic, keep)).collect();
        Archiving { at: self.archive.as_ref().map(|archive| archive.place().location()), topics }
    }
}

/// Where the archive is, and what it keeps for how long. It holds no secret, so it can be logged.
#[derive(Default, Serialize, Deserialize)]
pub struct Archiving {
    at: Option<String>,
    topics: BTreeMap<String, Keep>,
}

impl Archiving {
    /// A sentence for each change that `next` makes. `is_set_anew` says that something else under `[archive]` differs.
    pub fn changes(&self, next: &Self, is_set_anew: bool) -> Vec<String> {
        let (old, new, mut changes) = (&self.topics, &next.topics, Vec::new());
        if let Some(at) = next.at.as_ref().filter(|_| is_set_anew || self.at != next.at) {
            changes.push(format!("The archive has new settings, and is at {at}."));
        }
        for topic in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            changes.extend(match [old.get(topic), new.get(topic)] {
                [old, new] if old == new => None,
                [_, None] => Some(format!("{topic} is no longer archived. Its files are kept.")),
                [Some(old), Some(new)] if new < old => {
                    Some(format!("The archive of {topic} is cut from {old} to {new}, and older files are deleted."))
                }
                [_, Some(new)] => Some(format!("{topic} is archived, with retention {new}.")),
            });
        }
        changes
    }
}

impl Archived {
    pub(super) fn is_on(self) -> bool {
        self.0.is_some()
    }
}
