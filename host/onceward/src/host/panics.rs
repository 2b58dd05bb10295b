//! A panic ends the work that it happened in, and never the thread's job.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
    time::Duration,
};

use onceward_runtime::panic_text;

const PAUSE: Duration = Duration::from_secs(1);

/// Gives the work's result, or words its panic.
pub fn caught<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        format!("the {} panicked: {}", thread::current().name().unwrap_or("thread"), panic_text(&panic))
    })
}

/// Runs the work to its end, from the start again after each panic, which `tell` is told of.
pub fn outlast(mut work: impl FnMut(), tell: impl Fn(String)) {
    while let Err(reason) = caught(&mut work) {
        tracing::error!("starting again in {PAUSE:?}: {reason}");
        tell(reason);
        thread::sleep(PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use onceward_tests::{Broker, Event, PATIENCE, Store, Workdir, free_port, json, plugin, unique, wait_until};
    use parking_lot::Mutex;
    use tracing_subscriber::{Layer, filter::filter_fn, layer::Context, prelude::*};

    use super::*;
    use crate::{config::Config, host::Host};

    /// Has the named thread panic at its next statement to the store, each of which is logged.
    #[derive(Clone, Default)]
    struct Mine(Arc<Mutex<Option<&'static str>>>);

    impl<S: tracing::Subscriber> Layer<S> for Mine {
        fn on_event(&self, _: &tracing::Event, _: Context<S>) {
            let is_hit = self.0.lock().take_if(|name| thread::current().name() == Some(name)).is_some();
            assert!(!is_hit, "a bug");
        }
    }

    #[test]
    fn a_pipeline_goes_on_after_a_panic_in_any_of_its_threads() {
        let mine = Mine::default();
        let statements = filter_fn(|event| event.fields().field("statement").is_some());
        tracing_subscriber::registry().with(mine.clone().with_filter(statements)).init();

        let (broker, store, folder, name) =
            (Broker::start().eager(), Store::sqlite(), Workdir::new("host"), unique("p"));
        let (topic, out) = (broker.topic("events", 1), broker.topic("counted", 1));
        let more = format!("emit = ['{out}']\nsettings.emit_topic = '{out}'");
        let config = onceward_tests::Config::new(&broker, &store).kafka("session.timeout.ms", "6000");
        let config = config.pipeline(&name, &[&topic], &plugin("tests/plugins/probe", &[]), &more);
        let file = folder.path().join("onceward.toml");
        std::fs::write(&file, config.render(free_port())).unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let host = Host::start(&Config::load(&file).unwrap(), "host", runtime.handle().clone()).unwrap();
        let status = || host.statuses().remove(0);

        for (thread, sent) in ["relay", "lane", "watch", "heartbeat"].into_iter().zip(1..) {
            *mine.0.lock() = Some(thread);
            broker.produce(&topic, [Event::new("Count", "k", json!({}))]);
            wait_until("the panic", PATIENCE, || mine.0.lock().is_none());
            wait_until("the emit", PATIENCE, || broker.watermarks(&out)[0].1 >= sent);
        }
        assert_eq!((status().restarts, &store.state(&name, "k").unwrap()["count"]), (1, &json!(4)));

        // Only the watch can see a change that another host has made, and the supervisor follows it.
        *mine.0.lock() = Some("supervisor");
        store.query("UPDATE onceward_pipelines SET paused = 'elsewhere'; DELETE FROM onceward_heartbeats");
        wait_until("the pause", PATIENCE, || status().state == "paused");
        wait_until("a heartbeat", PATIENCE, || store.count("onceward_heartbeats") == 1);
        assert_eq!(*mine.0.lock(), None);
        assert_eq!(status().alarms, []);
        host.stop();
    }
}
