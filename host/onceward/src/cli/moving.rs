//! `onceward import` and `export`

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
};

use indicatif::ProgressBar;
use onceward_store::Imported;
use reqwest::{Method, blocking::Body};

use super::client::{Client, NO_HURRY};
use crate::{
    api::moving::{ImportOptions, MOST_LINES, UNFINISHED, not_paused},
    host::PipelineStatus,
    output::{count, progress, tally},
    problem::{Problem, Result},
    text::{unreadable, unwritable},
};

#[derive(clap::Args)]
pub struct Import {
    pipeline: String,
    /// JSON Lines, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    options: ImportOptions,
}

#[derive(clap::Args)]
pub struct Export {
    pipeline: String,
    /// Write this file, and only once all has come, in place of standard output
    #[arg(long, short)]
    out: Option<PathBuf>,
}

impl Import {
    pub fn run(self, client: &Client) -> Result<()> {
        let Self { pipeline, file, options } = self;
        // The host would say the same, but only after the upload.
        let status: PipelineStatus = client.send(client.get(&["pipelines", &pipeline]))?;
        if !status.paused && !options.dry_run {
            return Err(not_paused(&pipeline));
        }
        let (bar, body) = upload(&file).map_err(|error| unreadable(&file, &error))?;
        let request = client.request(Method::POST, &["pipelines", &pipeline, "import"]).query(&options);
        let imported = client.send(request.timeout(NO_HURRY).body(body));
        bar.finish_and_clear();
        let located = |problem: Problem| if problem.code == "bad-line" { problem.at(file.display()) } else { problem };
        client.print(imported.map_err(located)?, |Imported { event_ids, business_keys, keys, known }| {
            let (ids, business_keys) = (count(event_ids, "event id"), count(business_keys, "business key"));
            let all = format!("{ids}, {business_keys} and {}", count(keys, "key"));
            match known {
                _ if options.dry_run => format!(
                    "Every line can be read: {all}. Nothing was imported.\nNot checked: whether a key has another \
                     state on another line or in {pipeline}, or an id is of an event that is unfinished there."
                ),
                0 => format!("Imported {all}."),
                _ => format!("Imported {all}. {pipeline} had {known} more already."),
            }
        })
    }
}

/// The host stores lines as they come, so the bytes that it has taken show its progress.
fn upload(path: &Path) -> io::Result<(ProgressBar, Body)> {
    let file = File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    let bar = match file.metadata()? {
        about if about.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        about if about.is_file() => progress(about.len(), "bytes"),
        _ => tally("bytes"),
    };
    Ok((bar.clone(), Body::new(bar.wrap_read(file))))
}

impl Export {
    pub fn run(self, client: &Client) -> Result<()> {
        let draft = self.out.as_deref().map(|path| {
            let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
            tempfile::NamedTempFile::new_in(folder).map_err(|error| unwritable(path, &error))
        });
        let mut draft = draft.transpose()?;
        let response = client.open(client.get(&["pipelines", &self.pipeline, "export"]).timeout(NO_HURRY))?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()?.parse().ok());
        let (bar, unfinished) = (progress(header(MOST_LINES).unwrap_or(0), "lines"), header(UNFINISHED).unwrap_or(0));

        let to: &mut dyn Write = if let Some(draft) = &mut draft { draft } else { &mut io::stdout() };
        let lines = copy(BufReader::with_capacity(1 << 18, response), to, &bar)?;
        if let Some((draft, path)) = draft.zip(self.out.as_deref()) {
            draft.as_file().sync_all()?;
            draft.persist(path).map_err(|failed| unwritable(path, &failed.error))?;
        }
        bar.finish_and_clear();
        eprintln!("Exported {}.", count(lines, "line"));
        if unfinished > 0 {
            eprintln!("Left out {}, waiting or dead: see `onceward status`.", count(unfinished, "unfinished event"));
        }
        Ok(())
    }
}

/// Returns the number of lines.
fn copy(mut from: impl BufRead, to: &mut dyn Write, bar: &ProgressBar) -> Result<u64> {
    let cut =
        |error| Problem::unavailable("export-cut", format!("the export ended early: {error}")).fix("run it again");
    loop {
        let chunk = from.fill_buf().map_err(cut)?;
        let length = chunk.len();
        if length == 0 {
            to.flush()?;
            return Ok(bar.position());
        }
        to.write_all(chunk)?;
        bar.inc(chunk.iter().filter(|byte| **byte == b'\n').count() as u64);
        from.consume(length);
    }
}
