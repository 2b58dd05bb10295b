//! Which versions run, when hosts and operators act at once.

use std::assert_matches;
use std::thread;

use onceward_engine::{Plugin, Span};
use onceward_store::{Deployment, Error, Lineup, Part, Upload};

use crate::rig::{Rig, operator};

on_both!(a_file_is_deployed_once_and_a_swap_stays, hosts_that_blame_at_once_roll_back_once, a_stale_step_is_refused);

const WATCH: Span = Span::minutes(10);

fn with_upload<T>(digest: &str, work: impl FnOnce(Upload) -> T) -> T {
    work(Upload { wasm: digest.as_bytes(), digest, plugin: &Plugin { version: "2.0".into(), ..Plugin::default() } })
}

fn deploy(rig: &Rig, digest: &str, part: Part) -> Deployment {
    with_upload(digest, |upload| rig.pipeline.deploy(upload, part, &operator()).unwrap())
}

fn a_file_is_deployed_once_and_a_swap_stays(rig: Rig) {
    let pipeline = &rig.pipeline;
    let live = || pipeline.deployment(pipeline.lineup().unwrap().live.unwrap()).unwrap().unwrap();
    let start = || with_upload("aaaaaaaaaa", |upload| pipeline.deploy_once(upload, WATCH, &operator()).unwrap());
    deploy(&rig, "cccccccccc", Part::Shadow);
    assert!(pipeline.has_had("cccccccccc").unwrap(), "a shadow counts");
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(start)));
    assert_eq!(live().version, "2.0+aaaaaaaa");

    let swapped = deploy(&rig, "bbbbbbbbbb", Part::Live { watch: WATCH });
    start();
    assert_eq!((live(), pipeline.component(&swapped.digest).unwrap()), (swapped, b"bbbbbbbbbb".to_vec()));
    assert_eq!(rig.db.count("onceward_operations WHERE action = 'deploy'"), 4);
}

fn hosts_that_blame_at_once_roll_back_once(rig: Rig) {
    let pipeline = &rig.pipeline;
    let good = deploy(&rig, "good", Part::Live { watch: WATCH });
    deploy(&rig, "bad", Part::Live { watch: WATCH });
    let trial = pipeline.lineup().unwrap().trial.unwrap();
    let blame = || pipeline.condemn(trial, &operator()).unwrap();
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(blame)));
    assert_eq!(pipeline.lineup().unwrap(), Lineup { live: Some(good.id), trial: None });

    let mended = deploy(&rig, "mended", Part::Live { watch: WATCH });
    blame();
    assert_eq!(pipeline.lineup().unwrap().live, Some(mended.id), "a late blame spares the next version");
    assert_eq!(rig.db.count("onceward_operations WHERE action = 'auto-rollback'"), 1);
}

fn a_stale_step_is_refused(rig: Rig) {
    let pipeline = &rig.pipeline;
    let first = deploy(&rig, "first", Part::Live { watch: WATCH });
    deploy(&rig, "seen", Part::Canary { percent: 5 });
    let seen = pipeline.lineup().unwrap();
    deploy(&rig, "unseen", Part::Shadow);
    assert_matches!(pipeline.promote(seen, WATCH, &operator()), Err(Error::Conflict(_)));
    assert_matches!(pipeline.roll_back(seen, first.id, &operator()), Err(Error::Conflict(_)));
    let statuses = pipeline.deployments(i64::MAX, 3).unwrap().into_iter().map(|deployment| deployment.status);
    assert_eq!(Vec::from_iter(statuses), ["shadow", "dropped", "live"]);
}
