//! The conformance suite. Each scenario is played on the same plugin in Rust, Python and TypeScript.

mod capabilities;
mod endurance;
mod outcomes;

use std::path::PathBuf;

use crate::rig::*;

macro_rules! conform {
    ($($language:ident),+) => {$(
        mod $language {
            conform!($language:
                outcomes::each_ending_has_its_effects_or_none,
                outcomes::events_states_and_settings_are_read_or_refused_by_name,
                capabilities::a_handler_reaches_its_context_timers_and_other_keys,
                capabilities::a_handler_reaches_services_lists_lookups_and_tables,
                endurance::one_instance_takes_50000_events_in_flat_memory
            );
        }
    )+};
    ($language:ident: $($file:ident::$scenario:ident),+) => {$(
        #[test]
        fn $scenario() {
            super::$file::$scenario(stringify!($language));
        }
    )+};
}

conform!(rust, python, js);

fn component(language: &str) -> PathBuf {
    plugin(&format!("tests/plugins/conform-{language}"), &[])
}

/// A pipeline that runs the plugin, and the topic to which that emits.
struct Subject {
    pipeline: Pipeline,
    host: Host,
    topic: String,
}

impl Subject {
    fn start(language: &str, store: Store, more: &str) -> Self {
        let pipeline = Pipeline::new(store, 1);
        let topic = pipeline.broker.topic("emitted", 1);
        pipeline.dlq_topic();
        let more = format!("{QUICK_RETRIES}\nemit = [{topic:?}]\nsettings.topic = {topic:?}\n{more}");
        let config = pipeline.config(&component(language), &more).env("ONCEWARD_LOG", "info,onceward_sandbox=debug");
        Self { host: Host::start(&config), pipeline, topic }
    }

    /// Has the event applied, and gives what the plugin saw.
    #[track_caller]
    fn apply(&self, kind: &str, key: &str, payload: Value) -> Value {
        let event = Event::new(kind, key, payload);
        self.pipeline.send([&event]);
        assert_eq!(self.ending(&event), "applied", "{:?}", self.pipeline.letters());
        self.pipeline.state(key)["seen"].take()
    }

    /// Has the event die, and gives its dead letter.
    #[track_caller]
    fn kill(&self, event: Event) -> Value {
        self.pipeline.send([&event]);
        assert_eq!(self.ending(&event), "dead");
        self.pipeline.select("dead_letters", &format!("event_id = '{}'", event.id)).remove(0)
    }

    #[track_caller]
    fn ending(&self, event: &Event) -> Value {
        let status = || Some(self.pipeline.record(event)["status"].take());
        wait_for("the event to end", PATIENCE, || status().filter(|status| status.is_string() && status != "parked"))
    }

    fn timers(&self, key: &str) -> Vec<Value> {
        let key = self.host.get(&self.pipeline.route(&format!("keys/{key}"))).json();
        column(key["timers"].as_array().map_or(&[], Vec::as_slice), "name")
    }
}
