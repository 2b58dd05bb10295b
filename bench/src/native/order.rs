//! The legal steps of trade-state, over the same JSON state.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const EXPIRE_AFTER_MILLISECONDS: i64 = 30 * 60 * 1000;

/// Read in one pass, borrowing from the message.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope<'a> {
    schema_version: u32,
    #[serde(borrow)]
    pub event_id: Cow<'a, str>,
    event_type: Kind,
    occurred_at: &'a str,
    payload: Payload,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Kind {
    OrderCreated,
    PaymentStarted,
    PaymentSucceeded,
    PaymentFailed,
    PaymentRefunded,
    OrderCancelled,
    OrderExpired,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    user_id: Option<String>,
    amount: Option<i64>,
    currency: Option<String>,
    reason: Option<String>,
    refund_id: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    Created,
    Processing,
    Success,
    Failed,
    Reversed,
    Expired,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub status: Status,
    pub amount: i64,
    pub currency: String,
    pub refunded: i64,
    pub user_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_reason: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub refunds: BTreeMap<String, i64>,
    /// Kept in a column of its own.
    #[serde(skip)]
    pub deadline: Option<i64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Emit<'a> {
    schema_version: u32,
    event_id: fmt::Arguments<'a>,
    event_type: &'a str,
    occurred_at: &'a str,
    payload: Change<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Change<'a> {
    order_id: &'a str,
    from: Option<Status>,
    status: Status,
    amount: i64,
    currency: &'a str,
    refunded: i64,
}

impl Envelope<'_> {
    /// The message that tells of what this event did to its order.
    pub fn change(&self, order_id: &str, from: Option<Status>, order: &Order) -> serde_json::Result<Vec<u8>> {
        let Order { status, amount, refunded, .. } = *order;
        serde_json::to_vec(&Emit {
            schema_version: 1,
            event_id: format_args!("{}-0", self.event_id),
            event_type: "OrderChanged",
            occurred_at: self.occurred_at,
            payload: Change { order_id, from, status, amount, currency: &order.currency, refunded },
        })
    }

    pub fn apply(&self, state: &mut Option<Order>) -> anyhow::Result<()> {
        use {Kind::*, Status::*};

        ensure!(self.schema_version == 1, "unknown schema version {}", self.schema_version);
        let Some(order) = state else {
            *state = Some(self.create()?);
            return Ok(());
        };
        order.status = match (self.event_type, order.status) {
            (PaymentStarted, Created) => Processing,
            (OrderCancelled, Created) => Reversed,
            (OrderExpired, Created) => Expired,
            (PaymentSucceeded, Processing) => Success,
            (PaymentFailed, Processing) => {
                order.failure_reason = self.payload.reason.clone();
                Failed
            }
            (PaymentRefunded, Success) => {
                let (id, amount) = (self.payload.refund_id.clone().context("no refundId")?, self.amount()?);
                ensure!(amount <= order.amount - order.refunded, "the refund is too large");
                ensure!(order.refunds.insert(id, amount).is_none(), "the refund is known");
                order.refunded += amount;
                if order.refunded == order.amount { Reversed } else { Success }
            }
            (kind, status) => bail!("{kind:?} is illegal for an order that is {status:?}"),
        };
        order.deadline = None;
        Ok(())
    }

    fn create(&self) -> anyhow::Result<Order> {
        ensure!(matches!(self.event_type, Kind::OrderCreated), "the order has not been created");
        Ok(Order {
            status: Status::Created,
            amount: self.amount()?,
            currency: self.payload.currency.clone().context("no currency")?,
            refunded: 0,
            user_id: self.payload.user_id.clone().context("no userId")?,
            failure_reason: None,
            refunds: BTreeMap::new(),
            deadline: Some(self.occurred_at.parse::<Timestamp>()?.as_millisecond() + EXPIRE_AFTER_MILLISECONDS),
        })
    }

    fn amount(&self) -> anyhow::Result<i64> {
        self.payload.amount.filter(|amount| *amount > 0).context("the amount must be positive")
    }
}
