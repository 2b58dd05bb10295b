//! The business rule: accounts whose state shows any event that is lost, doubled or out of order.

use onceward_engine::{
    Failure, Fault, Halt, Handler, Plugin, Ran, Reply, Request, Returned, RowWrite, Scope, State, StateChange, Time,
    Trigger, Value,
};
use serde::{Deserialize, Serialize};

use crate::world::Port;

pub const TOPIC: &str = "out";

/// What an event asks for. All but a transfer also pay one coin in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    Count,
    /// Asks for a retry on this many attempts.
    Flaky(u32),
    /// Traps on this many attempts.
    Trap(u32),
    /// Is too early until the account has had an `Open`.
    Early,
    Open,
    /// Makes this many calls, one after another.
    Call(u8),
    /// Sets a timer for this long, named by the event's number.
    Arm(Time),
    /// Cancels the timer of that event.
    Disarm(usize),
    Transfer(String, i64),
    Row,
    RefusedRow,
    Illegal,
    Skip,
}

pub const POISON: Op = Op::Flaky(u32::MAX);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Payload {
    pub number: usize,
    pub op: Op,
    /// The business key.
    pub reference: Option<usize>,
    /// It is delayed until then.
    pub at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub count: u64,
    pub chain: u64,
    pub balance: i64,
    pub is_open: bool,
}

/// Emitted for each event that applies, and each timer that fires.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub number: usize,
    pub is_timer: bool,
    pub attempt: u32,
    pub at: Time,
    pub account: Account,
}

pub fn link(chain: u64, number: usize) -> u64 {
    chain.wrapping_mul(1_000_003).wrapping_add(number as u64 + 1)
}

pub struct Accounts {
    pub port: Port,
    pub plugin: Plugin,
}

impl Handler for Accounts {
    fn plugin(&self) -> &Plugin {
        &self.plugin
    }

    fn handle(&mut self, scope: &mut Scope, trigger: Trigger, state: Option<&State>) -> Result<Ran, Failure> {
        assert!(state.is_none_or(|state| state.version <= self.plugin.state_version), "a newer state was misread");
        let (is_down, micros) = self.port.call(|world| {
            world.hosts[self.port.host].has_worked = true;
            Ok((world.now < world.weather.dependency_down_until, world.weather.handler_micros))
        })?;
        let returned = match is_down {
            true => Returned::Retry("the dependency is down".into()),
            // Like a careless guest, it swallows a halt.
            false => run(scope, trigger, account(state)).unwrap_or(Returned::Applied(StateChange::Delete)),
        };
        Ok(Ran { returned, micros })
    }
}

pub fn account(state: Option<&State>) -> Account {
    state.map(|state| serde_json::from_str(&state.json).unwrap()).unwrap_or_default()
}

fn run(scope: &mut Scope, trigger: Trigger, mut account: Account) -> Result<Returned, Halt> {
    let (number, op) = match trigger {
        Trigger::Timer { name, .. } => (name.parse().unwrap(), None),
        Trigger::Event(envelope) => {
            let payload: Payload = serde_json::from_slice(&envelope.payload).unwrap();
            (payload.number, Some(payload.op))
        }
    };
    account.count += 1;
    account.chain = link(account.chain, number);
    account.balance += match &op {
        Some(Op::Transfer(_, amount)) => -amount,
        _ => 1,
    };
    account.is_open |= op == Some(Op::Open);

    // The effects come before the verdict, so that one that outlives a failed attempt shows.
    let (is_timer, attempt, at) = (op.is_none(), scope.attempt(), scope.now());
    let receipt = Receipt { number, is_timer, attempt, at, account: account.clone() };
    scope.emit(TOPIC.into(), None, "Receipt", &json(&receipt))?;
    match op.unwrap_or(Op::Count) {
        Op::Flaky(times) if attempt <= times => return Ok(Returned::Retry("flaky".into())),
        Op::Trap(times) if attempt <= times => return Ok(Returned::Trapped(Fault::new("trap", "it panicked"))),
        Op::Early if !account.is_open => return Ok(Returned::NotYet("not open".into())),
        Op::Illegal => return Ok(Returned::Rejected(Fault::new("illegal", "never allowed"))),
        Op::Skip => return Ok(Returned::Skipped),
        Op::Call(calls) => (0..calls).try_for_each(|label| call(scope, label, number))?,
        Op::Arm(span) => scope.set_timer(number.to_string(), Some(at + span))?,
        Op::Disarm(other) => scope.set_timer(other.to_string(), None)?,
        Op::Row => scope.write_row("ledger".into(), row(number as i64))?,
        Op::RefusedRow => scope.write_row("ledger".into(), row(-1))?,
        Op::Transfer(to, amount) => {
            let mut payee = self::account(scope.get(&to)?.as_ref());
            payee.balance += amount;
            scope.put(&to, Some(json(&payee)))?;
            if account.balance < 0 {
                return Ok(Returned::Rejected(Fault::new("overdrawn", "not enough money")));
            }
        }
        Op::Count | Op::Open | Op::Early | Op::Flaky(_) | Op::Trap(_) => {}
    }
    Ok(Returned::Applied(StateChange::Set(json(&account).into())))
}

/// The service echoes the request.
fn call(scope: &mut Scope, label: u8, number: usize) -> Result<(), Halt> {
    let sent = json(&(number, label, scope.random_seed())).into_bytes();
    let (service, label, path) = ("bank".into(), label.to_string(), "/".into());
    let request = Request { service, label, method: "POST", path, headers: Vec::new(), body: sent.clone() };
    if let Reply::Response { body, .. } = scope.call(request)? {
        assert_eq!(body, sent, "a request got the reply to another");
    }
    Ok(())
}

fn row(number: i64) -> RowWrite {
    RowWrite::Insert { row: vec![("number".into(), Value::Integer(number))] }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap()
}
