//! Keeps what the plugin logs on this thread, for the report.

use std::{fmt, mem, sync::Arc};

use parking_lot::Mutex;
use serde::Serialize;
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
    subscriber::DefaultGuard,
};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

#[derive(Default, Serialize)]
pub struct Line {
    pub event_id: String,
    pub level: String,
    pub message: String,
}

#[derive(Clone, Default)]
pub struct Logs(Arc<Mutex<Vec<Line>>>);

impl Logs {
    /// Until the guard is dropped.
    pub fn capture(&self) -> DefaultGuard {
        let plugins = Targets::new().with_target("plugin", Level::DEBUG);
        tracing::subscriber::set_default(tracing_subscriber::registry().with(self.clone()).with(plugins))
    }

    pub fn take(&self) -> Vec<Line> {
        mem::take(&mut self.0.lock())
    }
}

impl<S: Subscriber> Layer<S> for Logs {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut line = Line { level: event.metadata().level().as_str().to_lowercase(), ..Line::default() };
        event.record(&mut line);
        self.0.lock().push(line);
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == "message" {
            self.message = format!("{value:?}");
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "event_id" {
            self.event_id = value.into();
        }
    }
}
