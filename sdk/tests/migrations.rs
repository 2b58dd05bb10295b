//! States of earlier versions, read through a chain of `from`.

use onceward_sdk::prelude::*;

#[derive(Event)]
enum Card {
    Touched,
}

#[derive(State)]
struct Euros {
    left: i64,
}

#[derive(State)]
#[state(version = 2, from = Euros)]
struct Cents {
    left: i64,
}

#[derive(State)]
#[state(version = 4, from = Cents)]
struct Balance {
    cents: u64,
}

impl From<Euros> for Cents {
    fn from(euros: Euros) -> Self {
        Self { left: euros.left * 100 }
    }
}

impl TryFrom<Cents> for Balance {
    type Error = &'static str;

    fn try_from(cents: Cents) -> Result<Self, &'static str> {
        Ok(Self { cents: cents.left.try_into().map_err(|_| "it is overdrawn")? })
    }
}

fn touch(_: &mut Context, _: Card, _: &mut Option<Balance>) -> Result {
    Ok(())
}

#[test]
fn each_version_takes_just_the_steps_that_it_lacks() {
    let stored = [(1, json!({"left": 7})), (2, json!({"left": 700})), (3, json!({"left": 700}))];
    for (version, state) in stored.into_iter().chain([(4, json!({"cents": 700}))]) {
        let mut key = TestKey::new(touch);
        key.import(version, state);
        assert!(key.send(Card::Touched).is_applied());
        assert_eq!(key.state_json(), Some(json!({"cents": 700})), "from version {version}");
    }
}

#[test]
fn a_state_that_will_not_convert_is_kept_and_its_event_waits() {
    let mut key = TestKey::new(touch);
    key.import(1, json!({"left": -1}));
    assert!(key.send(Card::Touched).is_retry());
    assert_eq!(key.state_json(), Some(json!({"left": -1})));
}
