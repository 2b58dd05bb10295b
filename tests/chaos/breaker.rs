//! A dependency that fails for every event, for longer than an event's tries would last.

use std::time::Duration;

use jiff::Timestamp;

use crate::load::Mix;
use crate::rig::*;

#[test]
fn a_handler_that_retries_everything_opens_the_breaker_and_leaves_no_dead_letter() {
    let rig = Rig::new();
    let hurried = "retry = { first_delay = \"50ms\", max_delay = \"200ms\", jitter = \"50ms\" }
                   breaker = { open_for = \"500ms\" }";
    let [host] = start(&rig.probe(size(hurried, "")));
    rig.wait_shared([&host]);

    let outage = Duration::from_secs(size(8, 600));
    let mended = Timestamp::now() + outage;
    let load = rig.load_of(Mix::FailingUntil(mended), 100);
    wait_state(&host, "breaker-open");
    throughout(Timestamp::now().duration_until(mended).try_into().unwrap_or_default(), || {
        let status = host.status(PIPELINE);
        assert!(status["breaker"] != "closed" || Timestamp::now() >= mended, "{status}");
    });
    let most = &rig.store.query("SELECT max(attempt) AS n FROM onceward_audit")[0]["n"];
    println!("after {outage:?}: lag {}, and at most {most} tries of an event", host.status(PIPELINE)["lag"]);

    timed("from the cure until all is finished", || load.finish());
    host.wait_until("the breaker to close", || host.status(PIPELINE)["breaker"] == "closed");
    assert_eq!(rebalances(&host), 1);
}
