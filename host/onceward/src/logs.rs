//! The service's log, on stderr: lines for people, or a JSON object on each line.

use std::{
    fmt,
    io::{IsTerminal, stderr},
    panic,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::{Map, Value};
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    EnvFilter,
    fmt::{
        FmtContext, FormatEvent, FormattedFields,
        format::{JsonFields, Writer},
    },
    registry::LookupSpan,
};

use crate::problem::Problem;

pub const SERVICE_FILTER: &str = "info,wasmtime=warn,cranelift=warn";

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// `ONCEWARD_LOG` overrides the filter.
pub fn start(format: Format, default_filter: &str) {
    let filter = EnvFilter::try_from_env("ONCEWARD_LOG").unwrap_or_else(|_| default_filter.into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr);
    match format {
        Format::Text => logs.with_ansi(stderr().is_terminal()).with_target(false).init(),
        Format::Json => {
            logs.fmt_fields(JsonFields::new()).event_format(Flat).init();
            panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
            IS_JSON.store(true, Relaxed);
        }
    }
}

/// Says why the process ends. A collector that expects JSON must not lose this line of all lines.
pub fn last_words(problem: &Problem) {
    if IS_JSON.load(Relaxed) {
        let (at, fix) = (problem.at.as_deref(), problem.fix.as_deref());
        tracing::error!(code = problem.code, at, fix, "{}", problem.detail);
    } else {
        eprintln!("{problem}");
    }
}

/// One flat object, so that `pipeline` is found in one place whether the event or its span gave it.
struct Flat;

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for Flat {
    fn format_event(&self, context: &FmtContext<S, JsonFields>, mut writer: Writer, event: &Event) -> fmt::Result {
        let mut line = Line::default();
        line.set("time", format!("{:.6}", jiff::Timestamp::now()));
        line.set("level", event.metadata().level().as_str().to_lowercase());
        line.set("target", event.metadata().target());
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            let extensions = span.extensions();
            let fields = extensions.get::<FormattedFields<JsonFields>>().and_then(|json| json.parse().ok());
            for (name, value) in fields.unwrap_or_else(Map::new) {
                line.set(if name == "name" { span.name() } else { &name }, value);
            }
        }
        event.record(&mut line);
        writeln!(writer, "{}", Value::Object(line.0))
    }
}

#[derive(Default)]
struct Line(Map<String, Value>);

impl Line {
    fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value);
    }
}
