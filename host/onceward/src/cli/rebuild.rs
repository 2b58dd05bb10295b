//! `onceward touched`, `diff` and `adopt`. The first two can print keys, one a line, for the last to read.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
};

use onceward_engine::{Name, Pointer};
use onceward_store::TouchedKey;
use serde::Serialize;
use serde_json::value::RawValue;

use super::client::{Client, NO_HURRY};
use crate::{
    api::{
        Page,
        rebuild::{self, Adopted, Comparison, Difference},
    },
    output::{count, shorten, tally},
    problem::{Problem, Result},
    text::{self, printable, printable_json},
};

/// How many of a key's fields, or of the keys with one objection, are shown to a person.
const SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Touched {
    pipeline: String,
    #[command(flatten)]
    filter: rebuild::Touched,
}

#[derive(clap::Args)]
pub struct Diff {
    pipeline: String,
    other: String,
    /// Leave out the value at this JSON pointer into the state, such as /updatedAt
    #[arg(long, value_name = "POINTER", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Compare the keys' timers too
    #[arg(long)]
    timers: bool,
    /// Print the keys alone, one a line
    #[arg(long)]
    keys: bool,
    /// Fail if any key differs
    #[arg(long)]
    exit_code: bool,
}

#[derive(clap::Args)]
pub struct Adopt {
    pipeline: String,
    /// The dry-run pipeline that has rebuilt the keys
    #[arg(long)]
    from: String,
    #[arg(required_unless_present = "file")]
    keys: Vec<String>,
    /// A file of keys, one a line, or - for standard input
    #[arg(long = "keys", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Say that the dry run has had the events whose records were imported or pruned
    #[arg(long)]
    trust_history: bool,
    /// Only say what would be adopted
    #[arg(long)]
    dry_run: bool,
}

impl Touched {
    pub fn run(self, client: &Client) -> Result<()> {
        let (mut after, mut listing) = (None, Listing::new(client));
        loop {
            let request = client.get(&["pipelines", &self.pipeline, "touched"]).query(&self.filter);
            let page: Page<TouchedKey, String> = client.send(request.query(&[("after", after)]).timeout(NO_HURRY))?;
            listing.add(&page.items, |touched| line(&touched.key))?;
            after = page.next;
            if after.is_none() {
                eprintln!("It touched {}.", count(listing.end()?, "key"));
                return Ok(());
            }
        }
    }
}

impl Diff {
    pub fn run(self, client: &Client) -> Result<()> {
        let ignore = Some(self.ignore.join(","));
        let comparison = Comparison { with: self.other.clone(), ignore, timers: self.timers };
        let (bar, mut after, mut listing) = (tally("keys"), None, Listing::new(client));
        loop {
            let request = client.get(&["pipelines", &self.pipeline, "diff"]).query(&comparison);
            let page: rebuild::Diff = client.send(request.query(&[("after", after)]))?;
            bar.inc(page.compared);
            let words =
                |difference: &Difference| if self.keys { line(&difference.key) } else { self.words(difference) };
            bar.suspend(|| listing.add(&page.items, words))?;
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        bar.finish_and_clear();
        let differing = listing.end()?;
        let summary = format!("They differ in {differing} of {}.", count(bar.position(), "key"));
        if self.exit_code && differing > 0 {
            return Err(Problem::conflict("states-differ", summary));
        }
        eprintln!("{summary}");
        Ok(())
    }

    fn words(&self, Difference { key, fields, ours, theirs }: &Difference) -> String {
        let value = |state: &Option<Box<RawValue>>, field: &str| {
            let found = match Pointer::try_from(field.to_owned()) {
                Ok(pointer) => state.as_ref().and_then(|state| pointer.json(state.get())),
                Err(_) => state.as_ref().map(|state| state.get()),
            };
            shorten(found.unwrap_or("nothing"), 200)
        };
        let shown = fields.iter().take(SHOWN).map(|field| match &**field {
            "timers" => "the timers differ".into(),
            field => {
                let (name, ours, theirs) =
                    (if field.is_empty() { "state" } else { field }, value(ours, field), value(theirs, field));
                format!("{name}: {ours} in {}, {theirs} in {}", self.pipeline, self.other)
            }
        });
        let lines = shown.chain((fields.len() > SHOWN).then(|| format!("and {} more", fields.len() - SHOWN)));
        lines.fold(line(key), |all, next| format!("{all}\n  {}", printable(&next)))
    }
}

impl Adopt {
    pub fn run(self, client: &Client) -> Result<()> {
        let Self { pipeline, from, mut keys, file, trust_history, dry_run } = self;
        let listed = match &file {
            Some(file) if file == Path::new("-") => io::read_to_string(text::decode(io::stdin()))?,
            Some(file) => text::read(file)?,
            None => String::new(),
        };
        keys.extend(listed.lines().map(str::trim).filter(|key| !key.is_empty()).map(String::from));
        let adopt = rebuild::Adopt { from, keys, trust_history, dry_run };
        let adopted: Adopted =
            client.send(client.post(&["pipelines", &pipeline, "adopt"], &adopt).timeout(NO_HURRY))?;

        let refused = adopted.refused.len();
        client.print(adopted, |Adopted { adopted, same, refused }| {
            let mut by_reason = BTreeMap::<_, Vec<_>>::new();
            for (key, why) in &refused {
                let name = serde_json::json!(why);
                by_reason.entry(format!("{}: {why}", name.as_str().unwrap_or_default())).or_default().push(line(key));
            }
            let reasons = by_reason.iter().map(|(why, keys)| {
                let (some, more) =
                    (keys[..keys.len().min(SHOWN)].join(", "), if keys.len() > SHOWN { ", …" } else { "" });
                format!("\nLeft {} ({some}{more}): {why}.", count(keys.len(), "key"))
            });
            let verb = if dry_run { "Would adopt" } else { "Adopted" };
            format!("{verb} {}; {same} were the same already.{}", count(adopted, "key"), String::from_iter(reasons))
        })?;
        match refused {
            0 => Ok(()),
            _ => Err(Problem::conflict("not-adopted", format!("{} stayed as before", count(refused, "key")))
                .fix("see to the reasons above, and run the same command again")),
        }
    }
}

/// A key that would not survive as a line of text is spelled in hex, which the host reads as the same key.
fn line(key: &str) -> String {
    let is_plain = !key.is_empty() && key.trim() == key && printable(key) == key && !key.starts_with('\u{feff}');
    if is_plain { key.into() } else { format!("\\x{}", hex::encode(Name::parse(key).to_bytes())) }
}

/// Prints items as they come, since there may be very many: in words, or for scripts as one JSON array.
struct Listing {
    as_json: bool,
    count: usize,
}

impl Listing {
    fn new(client: &Client) -> Self {
        Self { as_json: client.wants_json(), count: 0 }
    }

    fn add<T: Serialize>(&mut self, items: &[T], words: impl Fn(&T) -> String) -> io::Result<()> {
        let mut out = io::BufWriter::new(io::stdout());
        for item in items {
            let before = if self.count == 0 { "[" } else { "," };
            match self.as_json {
                true => write!(out, "{before}\n{}", printable_json(&serde_json::to_string(item)?))?,
                false => writeln!(out, "{}", words(item))?,
            }
            self.count += 1;
        }
        out.flush()
    }

    /// Returns how many there were.
    fn end(self) -> io::Result<usize> {
        if self.as_json {
            writeln!(io::stdout(), "{}", if self.count == 0 { "[]" } else { "\n]" })?;
        }
        Ok(self.count)
    }
}
