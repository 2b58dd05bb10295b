//! What becomes of an item, given a verdict on it. All the policy on waiting and dying is here.

use crate::{Clock, Clocks, Fault, Letter, Life, OnExhausted, Outcome, RetryPolicy, Standing, Time, Wait, Why};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    Finished(Outcome),
    /// The handler asked for a retry, or trapped.
    Failed(Fault),
    NotYet(Fault),
    Rejected(Fault),
    Shed,
    /// The breaker is open, and the pipeline fails fast.
    Tripped,
    Delayed(Time),
    Calling,
    NewerState(Fault),
}

/// What `decide` needs to know besides the item.
pub(crate) struct Moment {
    pub clocks: Clocks,
    /// The key's count of state changes.
    pub changes: i64,
    /// Whether the key already has as many items that do not hold it as it may.
    pub crowded: bool,
    /// Whether the breaker is open or probing, so that a failure says more of the outage than of the event.
    pub probing: bool,
    /// From 0 to 1.
    pub chance: f64,
}

/// A key's most items that wait without holding it. Each change of state runs them all again.
pub(crate) const CROWD: usize = 1000;
/// After this long with no reply, a call is taken to have been lost with its host, and is made again.
const CALL_LEASE: Time = 5000;
const NEWER_STATE_RECHECK: Time = 5000;

/// Sets the item's next wait, or finishes it. Returns what the audit calls this.
pub(crate) fn decide(policy: &RetryPolicy, life: &mut Life, verdict: Verdict, moment: &Moment) -> Outcome {
    let now = moment.clocks.wall;
    match verdict {
        Verdict::Finished(outcome) => {
            life.wait = Wait::operator(false);
            if let Some(letter) = life.letter.as_mut().filter(|letter| letter.standing != Standing::Resolved) {
                letter.standing = if outcome == Outcome::Discarded { Standing::Discarded } else { Standing::Resolved };
            }
            outcome
        }
        Verdict::Delayed(until) => park(life, Wait::holding(Why::Delayed, until), Outcome::Parked),
        Verdict::Calling => park(life, Wait::holding(Why::Calling, now + CALL_LEASE), Outcome::Parked),
        Verdict::NewerState(fault) => {
            life.fault = Some(fault);
            park(life, Wait::holding(Why::NewerState, now + NEWER_STATE_RECHECK), Outcome::Parked)
        }
        Verdict::Rejected(fault) => die(life, fault, Wait::operator(false), now),
        Verdict::Shed => {
            die(life, Fault::new("shed", "an operator had switched this event type off"), Wait::operator(false), now);
            Outcome::Shed
        }
        Verdict::Tripped => {
            life.failures = policy.attempts;
            fail(policy, life, Fault::new("breaker-open", "the breaker was open, and the pipeline fails fast"), moment)
        }
        Verdict::Failed(fault) => {
            life.failures += u32::from(!moment.probing);
            fail(policy, life, fault, moment)
        }
        Verdict::NotYet(fault) => wait_for_change(policy, life, fault, moment),
    }
}

fn fail(policy: &RetryPolicy, life: &mut Life, fault: Fault, moment: &Moment) -> Outcome {
    let now = moment.clocks.wall;
    let Some(redrive) = life.failures.checked_sub(policy.attempts) else {
        let doubled = policy.first_delay.0.saturating_mul(1 << life.failures.saturating_sub(1).min(40));
        let delay = doubled.min(policy.max_delay.0) + (policy.jitter.0 as f64 * moment.chance) as i64;
        life.fault = Some(fault);
        return park(life, Wait::holding(Why::Retry, now + delay), Outcome::Retry);
    };
    let holds = policy.on_exhausted == OnExhausted::Hold;
    let wait = match policy.redrives.get(redrive as usize) {
        Some(delay) if holds || !moment.crowded => Wait { holds, ..Wait::holding(Why::Redrive, now + delay.0) },
        _ => Wait::operator(holds),
    };
    die(life, fault, wait, now)
}

/// The ladder is measured from the first "not yet", so the tries that state changes bring do not use it up. Its
/// last rung is on the caught-up clock: what the event awaits may be in the backlog.
fn wait_for_change(policy: &RetryPolicy, life: &mut Life, fault: Fault, moment: &Moment) -> Outcome {
    let Clocks { wall: now, caught_up } = moment.clocks;
    let since = *life.early_since.get_or_insert(now);
    let rungs = || {
        policy.not_yet.iter().scan(since, |at, wait| {
            *at += wait.0;
            Some(*at)
        })
    };
    let deadline = rungs().last().unwrap_or(since).max(since + 1);
    if caught_up >= deadline {
        let reason = format!("what it waited for never came: {}", fault.reason);
        return die(life, Fault::new("never-ready", reason), Wait::operator(false), now);
    } else if moment.crowded {
        let reason = format!("{CROWD} events of its key were already waiting: {}", fault.reason);
        return die(life, Fault::new("inbox-full", reason), Wait::operator(false), now);
    }
    let until =
        rungs().find(|at| now < *at && *at < deadline).map_or((Clock::CaughtUp, deadline), |at| (Clock::Wall, at));
    life.fault = Some(fault);
    let wait = Wait { why: Why::NotYet, until: Some(until), or_change_from: Some(moment.changes), holds: false };
    park(life, wait, Outcome::NotYet)
}

fn park(life: &mut Life, wait: Wait, outcome: Outcome) -> Outcome {
    life.wait = wait;
    outcome
}

fn die(life: &mut Life, fault: Fault, wait: Wait, now: Time) -> Outcome {
    let standing = if wait.until.is_some() { Standing::Redriving } else { Standing::Open };
    life.letter = Some(Letter { standing, failed_at: now });
    life.fault = Some(fault);
    park(life, wait, Outcome::Dead)
}
