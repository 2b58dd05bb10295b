//! Ways to catch a host at one exact point of its commit.

use std::sync::{Arc, mpsc};

use onceward_tests::*;

use crate::rig::Rig;

/// Goes out with the `BEGIN` of a batch, and of nothing else.
pub const BEGIN: &[u8] = b"pg_advisory_xact_lock_shared";

/// Lets the next request with these bytes in it reach the server, and from then on strands the open connections.
/// Returns at once, with a way to wait for that request.
pub fn strand_after(proxy: &Arc<Proxy>, request: &'static [u8]) -> impl FnOnce() + use<> {
    let (sender, came) = mpsc::channel();
    let mut network = Some(Arc::downgrade(proxy));
    proxy.hook(move |direction, bytes| {
        let has_come = direction == Direction::ToServer && bytes.windows(request.len()).any(|part| part == request);
        if let Some(network) = network.take_if(|_| has_come).and_then(|network| network.upgrade()) {
            network.strand();
            _ = sender.send(());
        }
        Action::Pass
    });
    move || came.recv_timeout(PATIENCE).expect("the request never came")
}

/// Holds transactions inside their `COMMIT`, with all their rows written, until it is dropped.
pub struct Gate {
    _holder: Connection,
}

impl Gate {
    /// For the batches that emit a message whose outbox row, `NEW`, meets the condition. A database has one gate.
    pub fn close(rig: &Rig, condition: &str) -> Self {
        let mut holder = rig.store.connect();
        let setup = format!(
            "SELECT pg_advisory_lock(1);
             CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 PERFORM pg_advisory_xact_lock_shared(1);
                 RETURN NULL;
             END $$;
             CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON onceward_outbox INITIALLY DEFERRED
                 FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION gate()"
        );
        holder.query(&setup).expect("close the gate");
        Self { _holder: holder }
    }
}

#[track_caller]
pub fn wait_blocked(rig: &Rig, batches: usize) {
    wait_until("a batch to wait for a lock", PATIENCE, || rig.sessions("wait_event_type = 'Lock'") >= batches);
}
