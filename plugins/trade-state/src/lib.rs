//! The life of an order. The key is the order's id.

use std::collections::BTreeMap;

use onceward_sdk::prelude::*;

#[cfg(test)]
mod tests;

#[derive(Event)]
enum Trade {
    OrderCreated {
        user_id: String,
        amount: i64,
        currency: String,
    },
    PaymentStarted,
    PaymentSucceeded,
    PaymentFailed {
        reason: Option<String>,
    },
    PaymentRefunded {
        refund_id: String,
        amount: i64,
    },
    OrderCancelled,
    OrderExpired,
    #[event(timer)]
    Deadline,
}

#[derive(Data, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum Status {
    Created,
    Processing,
    Success,
    Failed,
    Reversed,
    Expired,
}

/// The first four fields are enough to import an order.
#[derive(State)]
struct Order {
    status: Status,
    amount: i64,
    currency: String,
    refunded: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    user_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_reason: Option<String>,
    /// Amounts by refund id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    refunds: BTreeMap<String, i64>,
    /// Set while the order is expired by its timer, and so can be revived.
    #[serde(skip_serializing_if = "Option::is_none")]
    missed_deadline: Option<Timestamp>,
}

#[derive(Settings)]
#[settings(init = Self::check)]
#[serde(default)]
struct Settings {
    expire_after: Duration,
    changes_topic: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { expire_after: Duration::minutes(30), changes_topic: None }
    }
}

impl Settings {
    fn check(&mut self, host: &mut Init) -> Result<(), String> {
        if self.expire_after == Duration::ZERO {
            return Err("`expire_after` must be more than zero".into());
        }
        if let Some(topic) = &self.changes_topic {
            host.require(Capability::Emit, topic);
        }
        Ok(())
    }
}

#[derive(Data)]
struct OrderChanged {
    order_id: String,
    from: Option<Status>,
    status: Status,
    amount: i64,
    currency: String,
    refunded: i64,
}

#[handler]
fn trade_state(cx: &mut Context, event: Trade, state: &mut Option<Order>, settings: &Settings) -> Result {
    if let Trade::OrderCreated { amount: amount @ ..=0, .. } | Trade::PaymentRefunded { amount: amount @ ..=0, .. } =
        event
    {
        return reject_because("invalid-amount", format!("the amount must be positive, and is {amount}"));
    }
    let from = state.as_ref().map(|order| order.status);
    let order = match (event, state.as_mut()) {
        (Trade::OrderCreated { user_id, amount, currency }, None) => {
            cx.set_timer(Trade::Deadline, cx.occurred_at() + settings.expire_after);
            state.insert(Order::new(user_id, amount, currency))
        }
        (Trade::Deadline, None) => return skip(),
        (_, None) => return not_yet("the order has not been created"),
        (event, Some(order)) => {
            order.status = order.step(event, cx.occurred_at())?;
            if from == Some(Status::Created) {
                cx.cancel_timer(Trade::Deadline);
            }
            order
        }
    };
    if let Some(topic) = &settings.changes_topic {
        let Order { status, amount, refunded, .. } = *order;
        let change =
            OrderChanged { order_id: cx.key(), from, status, amount, currency: order.currency.clone(), refunded };
        cx.emit(topic, "OrderChanged", &change)?;
    }
    Ok(())
}

impl Order {
    fn new(user_id: String, amount: i64, currency: String) -> Self {
        Self {
            status: Status::Created,
            amount,
            currency,
            refunded: 0,
            user_id: Some(user_id),
            failure_reason: None,
            refunds: BTreeMap::new(),
            missed_deadline: None,
        }
    }

    /// Gives the next status.
    fn step(&mut self, event: Trade, at: Timestamp) -> Result<Status> {
        use {Status::*, Trade::*};

        match (event, self.status) {
            (OrderCreated { user_id, amount, currency }, _) => {
                let same_user = self.user_id.as_ref().is_none_or(|known| *known == user_id);
                let agrees = same_user && amount == self.amount && currency == self.currency;
                repeated(agrees, "the order was created with another user, amount or currency")
            }

            (PaymentStarted, Created) => Ok(Processing),
            (PaymentStarted, Expired) if self.missed_deadline.is_some_and(|deadline| at < deadline) => {
                self.missed_deadline = None;
                Ok(Processing)
            }
            (PaymentStarted, Processing | Failed) => skip(),
            (PaymentStarted | PaymentSucceeded, _) if self.was_paid() => skip(),

            (PaymentSucceeded, Processing) => Ok(Success),
            (PaymentFailed { reason }, Processing) => {
                self.failure_reason = reason;
                Ok(Failed)
            }
            (PaymentFailed { reason }, Failed) => {
                let agrees = self.failure_reason.is_none() || self.failure_reason == reason;
                repeated(agrees, "the payment failed for another reason")
            }
            (PaymentSucceeded | PaymentFailed { .. }, _) if self.may_start() => not_yet("the payment has not started"),

            (PaymentRefunded { refund_id, amount }, _) => self.refund(refund_id, amount),

            (OrderCancelled, Created) => Ok(Reversed),
            (OrderCancelled, Reversed) if !self.was_paid() => skip(),

            (Deadline, Created) => {
                self.missed_deadline = Some(at);
                Ok(Expired)
            }
            (OrderExpired, Created) => Ok(Expired),
            (OrderExpired, Expired) | (Deadline, _) => skip(),

            (PaymentStarted, _) => self.illegal("start a payment"),
            (PaymentSucceeded, _) => self.illegal("be paid"),
            (PaymentFailed { .. }, _) => self.illegal("fail"),
            (OrderCancelled, _) => self.illegal("be cancelled"),
            (OrderExpired, _) => self.illegal("expire"),
        }
    }

    fn refund(&mut self, id: String, amount: i64) -> Result<Status> {
        if let Some(&known) = self.refunds.get(&id) {
            return repeated(known == amount, &format!("refund {id} was for {known}, not {amount}"));
        }
        let may_be_paid = self.may_start() || self.status == Status::Processing;
        if !self.was_paid() && !may_be_paid {
            return self.illegal("be refunded");
        }
        let left = self.amount - self.refunded;
        if amount > left {
            return reject_because("refund-too-large", format!("refund {id} is for {amount}, and {left} is left"));
        }
        match self.status {
            Status::Success => {
                self.refunded += amount;
                self.refunds.insert(id, amount);
                Ok(if amount == left { Status::Reversed } else { Status::Success })
            }
            _ if may_be_paid => not_yet("the order has not been paid"),
            _ => self.illegal("be refunded"),
        }
    }

    /// An order that was reversed with nothing refunded was cancelled.
    fn was_paid(&self) -> bool {
        self.status == Status::Success || (self.status == Status::Reversed && self.refunded > 0)
    }

    fn may_start(&self) -> bool {
        self.status == Status::Created || (self.status == Status::Expired && self.missed_deadline.is_some())
    }

    fn illegal(&self, step: &str) -> Result<Status> {
        let status = format!("{:?}", self.status).to_uppercase();
        reject_because("illegal-transition", format!("an order that is {status} cannot {step}"))
    }
}

/// For a step that was already taken, under another event id.
fn repeated(agrees: bool, otherwise: &str) -> Result<Status> {
    if agrees { skip() } else { reject_because("conflicting-repeat", otherwise) }
}
