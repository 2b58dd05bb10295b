//! How the `flawed` build differs from the others, by an event's `n`.

use onceward_sdk::{Method, prelude::*, serde_json::Value as Json};

use crate::Tally;

pub fn show(cx: &mut Context, tally: &mut Tally, n: i64) -> Result {
    match n {
        1001.. if n % 100 == 99 => tally.sum += 1,
        -1 => panic!("a flaw"),
        -2 => return reject("stricter"),
        -3 => return retry("a flaw"),
        -4 => cx.emit("not-granted", "Extra", &n)?,
        -5 => cx.emit("extras", "Extra", &n)?,
        // Retries while the service is unavailable.
        -6 => _ = cx.call("credit", Request::new(Method::Post, "/extra"))?.json::<Json>()?,
        -7 => loop {
            std::hint::black_box(());
        },
        -8 if cx.listed("blocked", "anyone")? => return reject("blocked"),
        _ => {}
    }
    Ok(())
}
