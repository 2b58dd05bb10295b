//! Keeps a pipeline's lane running: again after it breaks, and on a standby host only while it is needed.

use std::{
    io,
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use onceward_engine::{Batch, Decoder, Failure, Time};
use onceward_kafka::Subscription;
use onceward_outside::Services;
use onceward_runtime::{Backoff, Hindrance, Lane, Note, Observer, Ports, Settings, Standby, Status, now};

use super::{Pipeline, panics::caught};
use crate::config::Start;

/// A lane that has run for this long was not caught in a loop of failures.
const STEADY: Time = 60_000;
const TICK: Duration = Duration::from_secs(1);

pub enum Signal {
    /// The stored switches have changed.
    Follow,
    LaneEnded(Result<(), String>),
    Stop,
}

struct Supervisor {
    pipeline: Arc<Pipeline>,
    signals: mpsc::Sender<Signal>,
    /// When the running lane started.
    running_since: Option<Time>,
    not_before: Time,
    backoff: Backoff,
    standby: Option<Standby>,
}

pub fn spawn(pipeline: Arc<Pipeline>) -> io::Result<(mpsc::Sender<Signal>, JoinHandle<()>)> {
    let (signals, received) = mpsc::channel();
    let supervisor = Supervisor {
        standby: pipeline.config.standby.clone().map(Standby::new),
        pipeline,
        signals: signals.clone(),
        running_since: None,
        not_before: 0,
        backoff: Backoff::new(1000, 30_000, fastrand::u64(..)),
    };
    Ok((signals, thread::Builder::new().name("supervisor".into()).spawn(move || supervisor.run(&received))?))
}

impl Supervisor {
    fn run(mut self, signals: &mpsc::Receiver<Signal>) {
        let _span = tracing::error_span!("pipeline", name = self.pipeline.name).entered();
        let mut is_stopping = false;
        while !is_stopping || self.running_since.is_some() {
            match (!is_stopping && self.is_needed(), self.running_since) {
                (true, None) if now() >= self.not_before => self.start_lane(),
                (false, Some(_)) => self.pipeline.link.lock().tell(Note::Stop),
                _ => {}
            }
            // A lane that is always needed leaves nothing to look at, and its end comes as a signal.
            let is_settled = !is_stopping && self.running_since.is_some() && self.standby.is_none();
            match signals.recv_timeout(if is_settled { Duration::MAX } else { TICK }) {
                // A failure is in the status already, and the watch will ask again if it was the store's or a panic.
                Ok(Signal::Follow) => _ = caught(|| self.pipeline.follow(None)),
                Ok(Signal::LaneEnded(result)) => self.lane_ended(result),
                Ok(Signal::Stop) => is_stopping = true,
                Err(_) => {}
            }
        }
        _ = self.pipeline.hand_in_findings();
        self.pipeline.relays.stop();
        self.pipeline.spans.iter().for_each(|spans| spans.stop());
    }

    fn is_needed(&mut self) -> bool {
        let Some(standby) = &mut self.standby else { return true };
        let is_running = self.running_since.is_some();
        let (is_needed, why) = match self.pipeline.measure_lag() {
            Ok(lag) => (
                standby.is_needed(lag, now()),
                Hindrance::new("standby", format!("this host stands by, with lag at {lag}")),
            ),
            Err(problem) => (is_running, Hindrance::new(&problem.code, problem.detail)),
        };
        if !is_needed {
            self.pipeline.report.lock().idle = Some(why);
        }
        is_needed
    }

    fn start_lane(&mut self) {
        if let Some(why) = self.pipeline.reason_to_stay_out() {
            self.pipeline.report.lock().idle = Some(why);
            return;
        }
        let (pipeline, signals, span) = (self.pipeline.clone(), self.signals.clone(), tracing::Span::current());
        let spawned = thread::Builder::new().name("lane".into()).spawn(move || {
            // Unwinding drops the feed, so the group hears at once that this member has gone.
            let result = span.in_scope(|| caught(|| run_lane(&pipeline))).flatten();
            _ = signals.send(Signal::LaneEnded(result));
        });
        self.running_since = Some(now());
        if let Err(error) = spawned {
            self.lane_ended(Err(format!("cannot start a thread: {error}")));
        }
    }

    fn lane_ended(&mut self, result: Result<(), String>) {
        if self.running_since.take().is_some_and(|since| now() > since + STEADY) {
            self.backoff.succeed();
        }
        self.pipeline.link.lock().mailbox = None;
        let mut report = self.pipeline.report.lock();
        report.lane = Status { rebalances: report.lane.rebalances, ..Status::default() };
        if let Err(reason) = result {
            let wait = self.backoff.fail();
            tracing::error!("starting again in {wait} ms: {reason}");
            self.not_before = now() + wait;
            report.restarts += 1;
            report.idle =
                Some(Hindrance::new("restarting", format!("the pipeline stopped, and will start again: {reason}")));
        }
    }
}

fn run_lane(pipeline: &Arc<Pipeline>) -> Result<(), String> {
    let Pipeline { name, config, store, policy, shared, .. } = &**pipeline;
    let (mailbox, notes) = mpsc::channel();
    // From here on, changes come as notes.
    let (plugin, trial, control) = {
        let mut link = pipeline.link.lock();
        link.mailbox = Some(mailbox.clone());
        (link.plugin.clone(), link.trial.clone(), link.switches.control.clone())
    };
    let plugin = plugin.ok_or("it has no plugin that is fit to run; deploy one")?;

    let decoder = Decoder(policy.clone());
    let subscription = Subscription {
        group: config.group(name).into(),
        topics: config.topics.clone(),
        instance_id: shared.instance_id.clone(),
    };
    let services = Services::new(&config.services, mailbox.clone(), shared.runtime.clone())?;
    *pipeline.meters.services.lock() = Some(services.watch());
    let join = |mailbox| {
        let feed = pipeline.cluster.join(subscription, decoder.clone(), mailbox);
        feed.inspect(|feed| *pipeline.meters.poll_micros.lock() = feed.poll_micros())
    };
    let ports = Ports {
        handler: pipeline.handler(&plugin, trial.as_ref()).map_err(|problem| problem.detail)?,
        store: Box::new(store.lane(decoder.clone(), &shared.name, mailbox.clone()).map_err(|error| error.to_string())?),
        calls: Box::new(services),
        shelf: Some(pipeline.facts.clone()),
        observer: Box::new(Watcher { pipeline: pipeline.clone(), rebalances: 0 }),
        feed: Box::new(join(mailbox.clone())?),
    };
    let start_at = match config.start {
        Start::Earliest => None,
        Start::Latest => Some(store.created_at()),
        Start::At(time) => Some(time),
    };
    let store_id = store.store().id().into();
    let settings = Settings {
        policy: policy.clone(),
        store_id,
        start_at,
        rate: config.rate.clone(),
        control,
        seed: fastrand::u64(..),
    };
    Lane::new(pipeline.confine(ports, mailbox), settings).run(&notes)
}

/// Passes on what a lane says: to the metrics, the relays and the status.
struct Watcher {
    pipeline: Arc<Pipeline>,
    rebalances: u64,
}

impl Observer for Watcher {
    fn committed(&mut self, batch: &Batch, took: Time) {
        self.pipeline.relays.wake_for(&batch.outbox);
        let now = now();
        self.pipeline.meters.tally.lock().add(batch, took, now);
        self.pipeline.spans.iter().for_each(|spans| spans.committed(&batch.traced, now));
        self.pipeline.shared.onlooker.get().inspect(|show| show(batch));
    }

    fn failed(&mut self, failure: &Failure) {
        self.pipeline.meters.failed(failure);
    }

    fn rebalanced(&mut self, began_at: Time) {
        self.pipeline.meters.rebalanced(now() - began_at);
    }

    fn status(&mut self, status: Status) {
        // A lane counts its own rebalances, and the pipeline those of all its lanes.
        let more = status.rebalances - std::mem::replace(&mut self.rebalances, status.rebalances);
        let mut report = self.pipeline.report.lock();
        report.lane = Status { rebalances: report.lane.rebalances + more, ..status };
        report.idle = None;
    }
}
