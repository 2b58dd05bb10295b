//! Keeps each user's recent activity, and decides on each order. The key is the user's id.

mod device;
#[cfg(test)]
mod tests;
mod window;

use onceward_sdk::prelude::*;
use window::{Features, Kind, Window};

const DECISIONS: &str = "risk-decisions";
const BLOCKED_DEVICES: &str = "blocked-devices";
const BLOCKED_USERS: &str = "blocked-users";
const CREDIT: &str = "credit";
const PROFILE: &str = "profile";
const HIGH_RISK_PROFILE_AGE: Duration = Duration::seconds(5);

#[derive(Event)]
enum Activity {
    Viewed(Visit),
    Clicked(Visit),
    AddedToCart(Visit),
    Paid(Visit),
    OrderPlaced { user_id: String, device_id: String, order_id: String, amount: i64 },
}

#[derive(Data)]
struct Visit {
    user_id: String,
    device_id: String,
}

#[derive(Settings)]
#[settings(init = Self::check)]
#[serde(default)]
struct Settings {
    window: Duration,
    allow_late: Duration,
    max_orders: u32,
    min_score: f64,
    high_risk_amount: i64,
    #[serde(skip)]
    has_blocked_users: bool,
    #[serde(skip)]
    has_profile: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            window: Duration::minutes(5),
            allow_late: Duration::minutes(15),
            max_orders: 5,
            min_score: 500.0,
            high_risk_amount: 100_000,
            has_blocked_users: false,
            has_profile: false,
        }
    }
}

impl Settings {
    fn check(&mut self, host: &mut Init) -> Result<(), String> {
        if self.window == Duration::ZERO {
            return Err("`window` must be more than zero".into());
        }
        host.require(Capability::Emit, DECISIONS);
        host.require(Capability::List, BLOCKED_DEVICES);
        host.require(Capability::Service, CREDIT);
        self.has_blocked_users = host.granted(Capability::List, BLOCKED_USERS);
        self.has_profile = host.granted(Capability::Lookup, PROFILE);
        Ok(())
    }
}

#[derive(Data)]
#[serde(rename_all = "UPPERCASE")]
enum Decision {
    Approve,
    Review,
    Reject,
}

#[derive(Data)]
struct RiskDecision {
    order_id: String,
    decision: Decision,
    reasons: Vec<String>,
    features: Features,
}

#[derive(Data)]
#[serde(rename_all = "snake_case")]
struct Profile {
    max_orders: Option<u32>,
}

#[derive(Data)]
struct Credit {
    score: f64,
}

#[handler]
fn risk_feature(cx: &mut Context, event: Activity, state: &mut Option<Window>, settings: &Settings) -> Result {
    let (kind, visit, order_id, amount) = match event {
        Activity::Viewed(visit) => (Kind::Viewed, visit, None, 0),
        Activity::Clicked(visit) => (Kind::Clicked, visit, None, 0),
        Activity::AddedToCart(visit) => (Kind::AddedToCart, visit, None, 0),
        Activity::Paid(visit) => (Kind::Paid, visit, None, 0),
        Activity::OrderPlaced { user_id, device_id, order_id, amount } => {
            (Kind::OrderPlaced, Visit { user_id, device_id }, Some(order_id), amount)
        }
    };
    let linked_users = device::link(cx, &visit)?;
    let window = state.get_or_insert_default();
    window.add(cx.occurred_at(), kind, amount);

    if let Some(order_id) = order_id {
        let features = window.features(cx.occurred_at(), settings.window);
        let (decision, reason) = decide(cx, settings, &visit, &linked_users, amount, &features)?;
        let reasons = reason.into_iter().map(String::from).collect();
        cx.emit(DECISIONS, "RiskDecision", &RiskDecision { order_id, decision, reasons, features })?;
    }
    window.forget(cx.now(), settings.window, settings.allow_late);
    Ok(())
}

/// The first rule that holds decides, so an order that is settled early costs no lookup or call.
fn decide(
    cx: &mut Context,
    settings: &Settings,
    visit: &Visit,
    linked_users: &[String],
    amount: i64,
    features: &Features,
) -> Result<(Decision, Option<&'static str>)> {
    if cx.listed(BLOCKED_DEVICES, &visit.device_id)? {
        return Ok((Decision::Reject, Some("blocked-device")));
    }
    if settings.has_blocked_users {
        for user in linked_users {
            if cx.listed(BLOCKED_USERS, user)? {
                return Ok((Decision::Reject, Some("linked-to-blocked-user")));
            }
        }
    }
    if !features.complete {
        return Ok((Decision::Review, Some("window-unknown")));
    }
    if features.orders > max_orders(cx, settings, &visit.user_id, amount)? {
        return Ok((Decision::Review, Some("too-many-orders")));
    }
    let request = Request::post("").json(&json!({ "userId": visit.user_id }))?;
    Ok(match cx.call(CREDIT, request)?.json() {
        Ok(Credit { score }) if score < settings.min_score => (Decision::Reject, Some("low-score")),
        Ok(_) => (Decision::Approve, None),
        Err(why) => {
            cx.log(Level::Debug, format!("{CREDIT}: {why}"));
            (Decision::Review, Some("credit-unavailable"))
        }
    })
}

fn max_orders(cx: &mut Context, settings: &Settings, user: &str, amount: i64) -> Result<u32> {
    if !settings.has_profile {
        return Ok(settings.max_orders);
    }
    let max_age = (amount > settings.high_risk_amount).then_some(HIGH_RISK_PROFILE_AGE);
    let profiles: Vec<Profile> = cx.lookup(PROFILE, [user.into()], max_age)?;
    Ok(profiles.first().and_then(|profile| profile.max_orders).unwrap_or(settings.max_orders))
}
