//! Events, state, settings and timers, as an author meets them.

use onceward_sdk::{prelude::*, serde_json};

#[derive(Event)]
#[event(schema_versions = [1, 2])]
enum Shelf {
    Stocked {
        item_count: u32,
    },
    #[event(rename = "shelf.cleared")]
    Cleared,
    Moved(Move),
    Flaky {
        until_attempt: u32,
    },
    Remind {
        about: String,
    },
    #[event(timer)]
    Audit,
    #[event(timer)]
    Reminder(String),
    #[event(fallback)]
    Legacy(RawEvent),
}

#[derive(Data)]
struct Move {
    to_shelf: String,
}

#[derive(State, Default)]
#[state(version = 2, upgrade = Self::from_dozens)]
struct Stock {
    item_count: u32,
}

impl Stock {
    fn from_dozens(_version: u32, json: &str) -> Result<Self> {
        Ok(Self { item_count: 12 * serde_json::from_str::<u32>(json)? })
    }
}

#[derive(Settings, Default)]
#[settings(init = Self::check)]
#[serde(default)]
struct Settings {
    audit_after: Duration,
    topic: Option<String>,
}

impl Settings {
    fn check(&mut self, host: &mut Init) -> Result<(), String> {
        match self.topic.as_deref() {
            Some("") => return Err("`topic` is empty".into()),
            Some(topic) => host.require(Capability::Emit, topic),
            None => {}
        }
        Ok(())
    }
}

#[handler]
fn shelf(cx: &mut Context, event: Shelf, state: &mut Option<Stock>, settings: &Settings) -> Result {
    match event {
        Shelf::Stocked { item_count } => {
            state.get_or_insert_default().item_count += item_count;
            cx.set_timer(Shelf::Audit, cx.occurred_at() + settings.audit_after);
        }
        Shelf::Cleared if state.is_none() => return not_yet("nothing to clear"),
        Shelf::Cleared => {
            *state = None;
            cx.cancel_timer(Shelf::Audit);
        }
        Shelf::Moved(Move { to_shelf }) => cx.put(&to_shelf, &state.take().unwrap_or_default())?,
        Shelf::Flaky { until_attempt } => {
            *state = Some(Stock { item_count: 1 });
            cx.emit("out", "Tried", &cx.attempt())?;
            cx.put("other", &Stock::default())?;
            cx.set_timer(Shelf::Reminder("flaky".into()), cx.now() + Duration::hours(1));
            cx.log(Level::Warn, format!("{:?}", cx.header("tag")));
            if cx.attempt() < until_attempt {
                "soon".parse::<u32>()?;
            }
        }
        Shelf::Remind { about } => cx.set_timer(Shelf::Reminder(about), cx.now() + Duration::minutes(1)),
        Shelf::Audit => cx.emit("out", "Audited", &[cx.occurred_at(), cx.now()])?,
        Shelf::Reminder(about) => cx.emit_keyed("out", &about, "Reminded", &())?,
        Shelf::Legacy(event) => *state = Some(Stock { item_count: event.json()? }),
    }
    Ok(())
}

fn raw(event_type: &str, schema_version: u32, payload: &[u8]) -> RawEvent {
    RawEvent { event_type: event_type.into(), schema_version, payload: payload.into() }
}

#[test]
fn events_and_state_are_camel_case_json() {
    let mut key = TestKey::new(shelf);
    assert!(key.send_json("Stocked", json!({ "itemCount": 3, "extra": [] })).is_applied());
    assert_eq!(key.state_json(), Some(json!({ "itemCount": 3 })));
    assert!(key.send_json("shelf.cleared", json!(null)).is_applied());
    assert_eq!((key.state_json(), key.timers()), (None, vec![]));
}

#[test]
fn unknown_types_are_skipped_and_no_producer_can_fire_a_timer() {
    let mut key = TestKey::new(shelf);
    for event_type in ["Dusted", "Cleared", "Audit", "Reminder", "Legacy"] {
        assert!(key.send_json(event_type, json!({})).is_skipped());
    }
}

#[test]
fn a_payload_that_does_not_convert_is_rejected_with_its_field() {
    let mut key = TestKey::new(shelf);
    for payload in [&b""[..], b"{", b"[3]", b"null", b"{}", b"\xff", br#"{"itemCount":1}x"#, br#"{"itemCount":-1}"#] {
        assert!(key.send_raw(raw("Stocked", 1, payload)).is_rejected("invalid-payload"));
    }
    let reason = &key.dead_letters().last().unwrap().reason;
    assert_eq!(reason, "the payload of Stocked: `itemCount`: invalid value: integer `-1`, expected u32");
}

#[test]
fn other_schema_versions_go_to_the_fallback() {
    let mut key = TestKey::new(shelf);
    assert!(key.send_raw(raw("Stocked", 0, b"7")).is_applied());
    assert_eq!(key.state().unwrap().item_count, 7);
    assert!(key.send_raw(raw("Stocked", 3, b"seven")).is_rejected("invalid-payload"));
}

#[test]
fn an_older_state_is_upgraded_once() {
    let mut key = TestKey::new(shelf);
    key.import(1, 2);
    key.send(Shelf::Stocked { item_count: 1 });
    key.send(Shelf::Stocked { item_count: 1 });
    assert_eq!(key.state().unwrap().item_count, 26);
}

#[test]
fn an_unreadable_state_holds_its_key_until_it_is_repaired() {
    let mut key = TestKey::new(shelf);
    key.import(2, json!({ "itemCount": "many" }));
    let outcome = key.send(Shelf::Stocked { item_count: 1 });
    assert!(matches!(&outcome, Outcome::Retry(why) if why.contains("Stock: `itemCount`")), "{outcome:?}");
    key.import(2, Stock { item_count: 5 });
    key.advance(Duration::seconds(1));
    assert_eq!(key.state().unwrap().item_count, 6);
}

#[test]
fn bad_settings_refuse_the_start() {
    let init = |settings| TestKey::new(shelf).with_settings(settings).init();
    for (settings, message) in [
        (json!({ "audit_afer": "1m" }), "unknown field `audit_afer`, expected `audit_after` or `topic`"),
        (json!({ "audit_after": 30 }), r#"`audit_after`: invalid type: integer `30`, expected a duration like "30m""#),
        (json!({ "audit_after": "soon" }), r#"`audit_after`: "soon" is not a duration"#),
        (json!({ "topic": "" }), "`topic` is empty"),
    ] {
        let refusal = init(settings).unwrap_err();
        assert!(refusal.contains(message), "{refusal}");
    }
    assert_eq!(init(json!({ "topic": "out" })), Ok(vec![(Capability::Emit, "out".into())]));
}

#[test]
fn a_retry_leaves_only_logs_and_holds_its_key() {
    let mut key = TestKey::new(shelf);
    let outcome = key.header("tag", [7]).send(Shelf::Flaky { until_attempt: 2 });
    assert_eq!(outcome, Outcome::Retry("invalid digit found in string".into()));
    assert_eq!(key.send(Shelf::Stocked { item_count: 10 }), Outcome::Behind);
    assert_eq!((key.state_json(), key.timers(), key.emitted("out")), (None, vec![], &[][..]));
    assert_eq!(key.on("other").state_json(), None);
    assert_eq!(key.logs(), [(Level::Warn, "Some([7])".into())]);

    key.on("key").advance(Duration::seconds(1));
    assert_eq!((key.state().unwrap().item_count, key.waiting()), (11, 0));
    assert_eq!(key.emitted("out")[0].payload, 2);
}

#[test]
fn timers_fire_in_order_each_at_its_time() {
    let mut key = TestKey::new(shelf).with_settings(json!({ "audit_after": "1h 30m" }));
    let due = key.now() + Duration::minutes(90);
    key.send(Shelf::Stocked { item_count: 1 });
    key.send(Shelf::Remind { about: "milk".into() });
    key.advance(Duration::hours(2));
    let [reminded, audited] = key.emitted("out") else { panic!("{:?}", key.emitted("out")) };
    assert_eq!((reminded.key.as_str(), &audited.payload), ("milk", &json!([due, due])));
    assert_eq!(key.timers(), []);
}

#[test]
fn a_write_to_another_key_wakes_its_early_events() {
    let mut shelves = TestKey::new(shelf);
    assert!(shelves.on("b").send(Shelf::Cleared).is_not_yet());
    assert!(shelves.on("a").send(Shelf::Moved(Move { to_shelf: "a".into() })).is_rejected("invalid-effect"));
    assert!(shelves.send(Shelf::Moved(Move { to_shelf: "b".into() })).is_applied());
    assert_eq!(shelves.on("b").waiting(), 0);
}

#[test]
fn times_survive_any_date() {
    assert_eq!(Timestamp(1_798_880_400_123).to_string(), "2027-01-02T09:00:00.123Z");
    assert_eq!((Timestamp(i64::MAX) + Duration::hours(1)).date(), "9999-12-31");
    assert_eq!((Timestamp(i64::MIN) - Duration::hours(1)).date(), "1970-01-01");
}
