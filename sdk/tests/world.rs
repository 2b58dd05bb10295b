//! Services, lookups and tables, through their fakes.

use onceward_sdk::{Value, prelude::*};

#[derive(Event)]
enum Shop {
    Quote,
    Profile,
    Stock { left: i64 },
    Restock { left: i64 },
    Sell { count: i64 },
    Drop,
}

#[derive(State)]
struct Seen {
    price: u32,
}

fn shop(cx: &mut Context, event: Shop, state: &mut Option<Seen>) -> Result {
    let sku = row! { "sku" => cx.key() };
    match event {
        Shop::Quote => *state = Some(cx.call("prices", Request::post("/quote").json(&cx.key())?)?.json()?),
        Shop::Profile => *state = cx.lookup("profile", [cx.key().into()], Some(Duration::seconds(5)))?.pop(),
        Shop::Stock { left } => cx.insert_row("stock", row! { "sku" => cx.key(), "left" => left })?,
        Shop::Restock { left } => cx.upsert_row("stock", sku, row! { "left" => left })?,
        Shop::Sell { count } => {
            cx.insert_row("sales", row! { "count" => count })?;
            cx.emit("sold", "Sold", &count)?;
            let enough = Rows::with(sku).and("left", Is::AtLeast, count);
            cx.update_rows("stock", enough, row! { "sold" => true }, row! { "left" => -count }, 1)?;
        }
        Shop::Drop => cx.delete_rows("stock", Rows::with(sku), Some(1))?,
    }
    Ok(())
}

#[test]
fn an_unusable_reply_is_a_retry_under_the_question_mark() {
    let response = |status, body: &str| Reply::Response { status, body: body.into() };
    let mut replies = [response(503, ""), response(404, r#"{"price":1}"#), response(200, "{}")].into_iter();
    let mut key =
        TestKey::new(shop).with_service("prices", move |_| replies.next().unwrap_or(Reply::ok(Seen { price: 7 })));
    assert_eq!(key.send(Shop::Quote), Outcome::Retry("the service gave no usable answer: status 503".into()));
    for _ in 0..3 {
        assert_eq!(key.waiting(), 1);
        key.advance(Duration::seconds(1));
    }
    assert_eq!(key.state().unwrap().price, 7);
    assert_eq!(key.calls("prices")[3].body, br#""key""#);
}

#[test]
fn a_lookup_gets_its_arguments_and_gives_typed_rows() {
    let mut key = TestKey::new(shop).with_lookup("profile", |arguments, max_age| {
        assert_eq!(max_age, Some(Duration::seconds(5)));
        if arguments == [Value::from("good")] { json!([{ "price": 3 }]) } else { json!([{ "price": null }]) }
    });
    assert!(key.on("good").send(Shop::Profile).is_applied());
    assert_eq!(key.state().unwrap().price, 3);
    assert!(key.on("bad").send(Shop::Profile).is_retry());
}

#[test]
fn a_refused_row_undoes_the_whole_event() {
    let mut key = TestKey::new(shop).with_table("stock", &["sku"]).with_table("sales", &[]);
    assert!(key.send(Shop::Restock { left: 1 }).is_applied());
    assert!(key.send(Shop::Stock { left: 9 }).is_rejected("row-refused"));
    assert!(key.send(Shop::Restock { left: 5 }).is_applied());
    assert!(key.send(Shop::Sell { count: 3 }).is_applied());
    assert!(key.send(Shop::Sell { count: 3 }).is_rejected("row-refused"));
    assert_eq!(key.rows("stock"), [json!({ "sku": "key", "left": 2, "sold": true })]);
    assert_eq!((key.rows("sales").len(), key.emitted("sold").len()), (1, 1));
    assert!(key.send(Shop::Drop).is_applied());
    assert!(key.send(Shop::Drop).is_rejected("row-refused"));
}

#[derive(Event)]
enum Bank {
    Open { id: String },
    Pay { amount: String },
    Levy,
    Close,
}

fn bank(cx: &mut Context, event: Bank, _: &mut Option<Seen>) -> Result {
    match event {
        Bank::Open { id } => cx.upsert_row("accounts", row! { "id" => id }, row! { "balance" => "10.00" }),
        Bank::Pay { amount } => {
            let enough = Rows::with(row! { "id" => "7" }).and("balance", Is::AtLeast, &amount);
            cx.update_rows("accounts", enough, row! {}, row! { "balance" => format!("-{amount}") }, 1)
        }
        Bank::Levy => cx.update_rows("accounts", Rows::with(row! {}), row! {}, row! { "balance" => -1 }, 1),
        Bank::Close => cx.delete_rows("accounts", Rows::with(row! {}), None),
    }
}

#[test]
fn decimals_in_a_table_are_compared_and_added_as_numbers() {
    let mut key = TestKey::new(bank).with_table("accounts", &["id"]);
    for id in ["7", "007"] {
        assert!(key.send(Bank::Open { id: id.into() }).is_applied());
    }
    assert!(key.send(Bank::Pay { amount: "9".into() }).is_applied());
    assert!(key.send(Bank::Pay { amount: "1.001".into() }).is_rejected("row-refused"));
    assert!(key.send(Bank::Pay { amount: "0.995".into() }).is_applied());
    let rows = [json!({ "id": "7", "balance": "0.005" }), json!({ "id": "007", "balance": "10.00" })];
    assert_eq!(key.rows("accounts"), rows);
}

#[test]
fn an_update_or_a_delete_needs_a_condition() {
    let mut key = TestKey::new(bank).with_table("accounts", &["id"]);
    assert!(key.send(Bank::Open { id: "7".into() }).is_applied());
    assert!(key.send(Bank::Levy).is_rejected("invalid-effect"));
    assert!(key.send(Bank::Close).is_rejected("invalid-effect"));
}

#[test]
#[should_panic(expected = r#"add `.with_service("prices""#)]
fn a_missing_fake_says_what_to_add() {
    TestKey::new(shop).send(Shop::Quote);
}

#[test]
fn a_handler_without_settings_refuses_any() {
    let refusal = TestKey::new(shop).with_settings(json!({ "speed": 1 })).init().unwrap_err();
    assert!(refusal.contains("unknown field `speed`"), "{refusal}");
}
