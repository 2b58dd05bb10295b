//! What a guest says, through `log` or its standard streams, on its way to `tracing`.

use std::mem;

use onceward_engine::{Scope, printable};

use crate::bindings::log::Level;

/// For one call into the guest.
const MOST_LINES: usize = 100;
const MOST_BYTES: usize = 64 << 10;
const LONGEST_LINE: usize = 8 << 10;
/// Leaves room for the host's words in a fault's reason.
const MOST_LAST_WORDS: usize = 1500;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Default)]
pub struct Logs {
    pub version: String,
    lines: usize,
    bytes: usize,
    is_dropping: bool,
    /// For each stream, the line that has not ended yet.
    unended: [Vec<u8>; 2],
    /// The last error logged, and the tail of stderr since. A trap carries no message, so this stands for one.
    last_words: Vec<u8>,
}

impl Logs {
    pub fn new(version: &str) -> Self {
        Self { version: version.into(), ..Self::default() }
    }

    pub fn begin_call(&mut self) {
        (self.lines, self.bytes, self.is_dropping) = (0, 0, false);
        self.last_words.clear();
    }

    pub fn end_call(&mut self, scope: &Scope) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            if !self.unended[stream as usize].is_empty() {
                self.end_line(scope, stream);
            }
        }
    }

    pub fn log(&mut self, scope: &Scope, level: Level, message: &str) {
        if level == Level::Error {
            self.last_words = message[..message.floor_char_boundary(MOST_LAST_WORDS)].into();
        }
        self.line(scope, level, message);
    }

    pub fn write(&mut self, scope: &Scope, stream: Stream, bytes: &[u8]) {
        if stream == Stream::Stderr {
            self.last_words.extend(&bytes[bytes.len().saturating_sub(MOST_LAST_WORDS)..]);
            self.last_words.drain(..self.last_words.len().saturating_sub(MOST_LAST_WORDS));
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.is_dropping {
                break;
            }
            let line = &mut self.unended[stream as usize];
            line.extend(piece.iter().take(LONGEST_LINE - line.len()));
            if piece.ends_with(b"\n") {
                self.end_line(scope, stream);
            }
        }
    }

    pub fn last_words(&self) -> String {
        String::from_utf8_lossy(&self.last_words).trim().into()
    }

    /// Logs a line of the host's own, which counts against nothing.
    pub fn note(&self, scope: &Scope, level: Level, message: &str) {
        macro_rules! event {
            ($level:ident) => {
                tracing::$level!(
                    target: "plugin",
                    pipeline = scope.policy().pipeline,
                    version = self.version,
                    event_id = &*printable(scope.event_id()),
                    "{}",
                    printable(message)
                )
            };
        }
        match level {
            Level::Debug => event!(debug),
            Level::Info => event!(info),
            Level::Warn => event!(warn),
            Level::Error => event!(error),
        }
    }

    fn end_line(&mut self, scope: &Scope, stream: Stream) {
        let line = mem::take(&mut self.unended[stream as usize]);
        let level = if stream == Stream::Stderr { Level::Warn } else { Level::Info };
        self.line(scope, level, String::from_utf8_lossy(&line).trim_end());
    }

    fn line(&mut self, scope: &Scope, level: Level, line: &str) {
        let line = &line[..line.floor_char_boundary(LONGEST_LINE)];
        self.lines += 1;
        self.bytes += line.len();
        if self.lines <= MOST_LINES && self.bytes <= MOST_BYTES {
            self.note(scope, level, line);
        } else if !mem::replace(&mut self.is_dropping, true) {
            let most = format!("{MOST_LINES} lines and {} KiB", MOST_BYTES >> 10);
            self.note(scope, Level::Warn, &format!("one run may log {most}; the rest of this run's logs are dropped"));
        }
    }
}
