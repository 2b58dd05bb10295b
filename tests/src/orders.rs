//! Seeded traffic for trade-state, and the states that it must end in.
//!
//! Each order's ending is drawn first and its events follow from that, so the model shares no logic with the plugin.

use std::ops::Range;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Event, Store};

#[derive(Clone, Copy, Debug)]
pub struct OrderMix {
    pub seed: u64,
    /// At least this many distinct events.
    pub events: usize,
    /// How many orders are under way at once.
    pub open: usize,
    /// The chance that an event is followed by a second delivery of a recent one.
    pub duplicates: f64,
}

impl Default for OrderMix {
    fn default() -> Self {
        Self { seed: 1, events: 3_000, open: 100, duplicates: 0.01 }
    }
}

#[derive(Clone, Copy)]
enum Step {
    Create,
    Start,
    Succeed,
    Fail,
    RefundHalf,
    RefundRest,
    Cancel,
    Expire,
}

struct Story {
    percent: u8,
    steps: &'static [Step],
    status: &'static str,
    refunded_halves: i64,
}

/// No order stays `CREATED`, so every timer is set and then cancelled, and the final states do not depend on the clock.
static STORIES: [Story; 7] = {
    use Step::*;
    [
        Story { percent: 78, steps: &[Create, Start, Succeed], status: "SUCCESS", refunded_halves: 0 },
        Story { percent: 10, steps: &[Create, Start, Fail], status: "FAILED", refunded_halves: 0 },
        Story { percent: 4, steps: &[Create, Cancel], status: "REVERSED", refunded_halves: 0 },
        Story { percent: 2, steps: &[Create, Expire], status: "EXPIRED", refunded_halves: 0 },
        Story { percent: 1, steps: &[Create, Start], status: "PROCESSING", refunded_halves: 0 },
        Story { percent: 3, steps: &[Create, Start, Succeed, RefundHalf], status: "SUCCESS", refunded_halves: 1 },
        Story {
            percent: 2,
            steps: &[Create, Start, Succeed, RefundHalf, RefundRest],
            status: "REVERSED",
            refunded_halves: 2,
        },
    ]
};

/// For [`Orders::cold`], whose timers are half an hour away.
static UNPAID: Story = Story { percent: 0, steps: &[Step::Create], status: "CREATED", refunded_halves: 0 };

/// A duplicate repeats one of this many latest events.
const RECENT: usize = 10_000;
const EVENTS_PER_MILLISECOND: usize = 100;

struct Order {
    story: &'static Story,
    user: u32,
    amount: i64,
    currency: &'static str,
}

/// The fields of a state that the model knows.
#[derive(PartialEq, Serialize, Deserialize)]
struct Ending<'a> {
    status: &'a str,
    amount: i64,
    currency: &'a str,
    refunded: i64,
}

impl Order {
    fn ending(&self) -> Ending<'_> {
        let Self { story, amount, currency, .. } = *self;
        Ending { status: story.status, amount, currency, refunded: amount / 2 * story.refunded_halves }
    }

    fn draw(rng: &mut Rng) -> Self {
        let mut stories = STORIES.iter().flat_map(|story| std::iter::repeat_n(story, story.percent.into()));
        Self {
            story: stories.nth(rng.usize(..100)).expect("the shares add up to 100"),
            user: rng.u32(..100_000),
            amount: 2 * rng.i64(50..25_000),
            currency: ["EUR", "USD", "GBP"][rng.usize(..3)],
        }
    }
}

pub struct Orders {
    orders: Vec<Order>,
    /// Each distinct event, as its order's number and its step.
    events: Vec<(usize, Step)>,
    /// Indexes into `events`, in the order of sending.
    deliveries: Vec<usize>,
    started: Timestamp,
}

impl Orders {
    /// The mix decides all but the times, and the ids that hold them: the last event occurs now.
    pub fn generate(mix: OrderMix) -> Self {
        assert!(mix.open > 0, "at least one order must be open");
        let mut rng = Rng::with_seed(mix.seed);
        let (mut orders, mut events, mut deliveries) = (Vec::new(), Vec::new(), Vec::new());
        let mut open: Vec<(usize, &[Step])> = Vec::new();
        let mut planned = 0;
        while planned < mix.events || !open.is_empty() {
            if planned < mix.events && open.len() < mix.open {
                let order = Order::draw(&mut rng);
                planned += order.story.steps.len();
                open.push((orders.len(), order.story.steps));
                orders.push(order);
                continue;
            }
            let slot = rng.usize(..open.len());
            let (order, steps) = &mut open[slot];
            deliveries.push(events.len());
            events.push((*order, *steps.split_off_first().expect("an open order has a step left")));
            if steps.is_empty() {
                open.swap_remove(slot);
            }
            if rng.f64() < mix.duplicates {
                deliveries.push(rng.usize(events.len().saturating_sub(RECENT)..events.len()));
            }
        }
        Self { started: Timestamp::now() - time_of(events.len()), orders, events, deliveries }
    }

    /// Creates `keys` orders, and then has `touched` of them, drawn at random, take one more step each.
    pub fn cold(seed: u64, keys: usize, touched: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut orders = Vec::from_iter((0..keys).map(|_| Order { story: &UNPAID, ..Order::draw(&mut rng) }));
        let mut events = Vec::from_iter((0..keys).map(|order| (order, Step::Create)));
        let short = Vec::from_iter(STORIES.iter().filter(|story| story.steps.len() == 2));
        let mut drawn = Vec::from_iter(0..keys);
        rng.shuffle(&mut drawn);
        for &order in &drawn[..touched] {
            orders[order].story = short[rng.usize(..short.len())];
            events.push((order, orders[order].story.steps[1]));
        }
        let deliveries = (0..events.len()).collect();
        Self { started: Timestamp::now() - time_of(events.len()), orders, events, deliveries }
    }

    /// Makes this share of the deliveries that follow the first `old` repeats of those, drawn at random.
    pub fn repeating(mut self, seed: u64, old: usize, share: f64) -> Self {
        let mut rng = Rng::with_seed(seed);
        for delivery in self.deliveries.split_off(old) {
            while rng.f64() < share {
                self.deliveries.push(self.deliveries[rng.usize(..old)]);
            }
            self.deliveries.push(delivery);
        }
        self
    }

    /// What to send, in order, duplicates included.
    pub fn events(&self) -> impl ExactSizeIterator<Item = Event> {
        self.part(0..self.deliveries.len())
    }

    /// A stretch of [`Self::events`].
    pub fn part(&self, deliveries: Range<usize>) -> impl ExactSizeIterator<Item = Event> {
        self.deliveries[deliveries].iter().map(|&index| self.event(index))
    }

    /// How many events there are without the duplicates.
    pub fn distinct(&self) -> usize {
        self.events.len()
    }

    /// Each order's key, and the fields that its final state must have.
    pub fn model(&self) -> impl ExactSizeIterator<Item = (String, Value)> {
        self.orders.iter().enumerate().map(|(number, order)| (key(number), json!(order.ending())))
    }

    /// Panics unless the pipeline has applied each distinct event and nothing else, and holds the model's states.
    #[track_caller]
    pub fn assert_applied(&self, store: &Store, pipeline: &str) {
        let records = format!("onceward_records WHERE pipeline = '{pipeline}'");
        let statuses = store.query(&format!("SELECT status, count(*) AS n FROM {records} GROUP BY status"));
        assert_eq!(statuses, [json!({"status": "applied", "n": self.distinct()})], "the records differ from the model");

        let mut states = 0;
        let query = format!("SELECT key, state FROM onceward_states WHERE pipeline = '{pipeline}'");
        let checked = store.connect().each_pair(&query, |key, state| {
            self.assert_ending(key, state);
            states += 1;
        });
        checked.expect("read the states");
        assert_eq!(states, self.orders.len(), "the number of orders differs from the model");
    }

    /// Panics unless the JSON has the fields that the model gives this order in the end.
    pub fn assert_ending(&self, key: &str, json: &str) {
        let order = key.strip_prefix("o-").and_then(|number| self.orders.get(number.parse::<usize>().ok()?));
        let expected = order.map(Order::ending);
        let agrees = expected.is_some() && serde_json::from_str(json).ok() == expected;
        assert!(agrees, "order {key} is {json}, and the model has {}", json!(expected));
    }

    fn event(&self, index: usize) -> Event {
        let (number, step) = self.events[index];
        let Order { user, amount, currency, .. } = self.orders[number];
        let refund = |part: u8| json!({"refundId": format!("r-{number}-{part}"), "amount": amount / 2});
        let (kind, mut payload) = match step {
            Step::Create => {
                ("OrderCreated", json!({"userId": format!("u-{user}"), "amount": amount, "currency": currency}))
            }
            Step::Start => ("PaymentStarted", json!({})),
            Step::Succeed => ("PaymentSucceeded", json!({})),
            Step::Fail => ("PaymentFailed", json!({"reason": "declined"})),
            Step::RefundHalf => ("PaymentRefunded", refund(1)),
            Step::RefundRest => ("PaymentRefunded", refund(2)),
            Step::Cancel => ("OrderCancelled", json!({})),
            Step::Expire => ("OrderExpired", json!({})),
        };
        payload["orderId"] = key(number).into();
        let at = self.started + time_of(index);
        // An odd factor scatters the suffixes as chance would, and never gives the same one twice.
        let suffix = (index as u32).wrapping_mul(0x9e37_79b1);
        Event::new(kind, key(number), payload).id(format!("trade-{}-{suffix:08x}", at.as_millisecond())).at(at)
    }
}

fn key(order: usize) -> String {
    format!("o-{order}")
}

fn time_of(event: usize) -> SignedDuration {
    SignedDuration::from_millis((event / EVENTS_PER_MILLISECOND) as i64)
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[test]
    fn orders_interleave_and_duplicates_repeat_their_events_exactly() {
        let orders = Orders::generate(OrderMix { seed: 7, events: 5_000, open: 200, duplicates: 0.1 });
        let mut bodies = HashMap::new();
        for event in orders.events() {
            assert_eq!(*bodies.entry(event.id.clone()).or_insert_with(|| event.body()), event.body());
        }
        assert_eq!(bodies.len(), orders.distinct());
        assert!((5_000..5_005).contains(&orders.distinct()));
        assert!((400..600).contains(&(orders.events().len() - orders.distinct())));

        let (before, after) = orders.events.split_at(2_500);
        let numbers = |events: &[(usize, Step)]| events.iter().map(|event| event.0).collect::<HashSet<_>>();
        assert!((100..=200).contains(&numbers(before).intersection(&numbers(after)).count()));
    }

    #[test]
    fn the_check_passes_the_model_and_nothing_else() {
        let (orders, store) = (Orders::generate(OrderMix { events: 30, ..OrderMix::default() }), Store::sqlite());
        let states =
            orders.model().map(|(key, state)| format!("INSERT INTO onceward_states VALUES ('p', '{key}', '{state}');"));
        let exact = format!(
            "DROP TABLE IF EXISTS onceward_states; CREATE TABLE onceward_states (pipeline, key, state); {}
             DROP TABLE IF EXISTS onceward_records; CREATE TABLE onceward_records (pipeline, status); {}",
            String::from_iter(states),
            "INSERT INTO onceward_records VALUES ('p', 'applied');".repeat(orders.distinct()),
        );
        let passes_after = |damage: &str| {
            store.query(&format!("{exact} {damage}"));
            catch_unwind(AssertUnwindSafe(|| orders.assert_applied(&store, "p"))).is_ok()
        };
        assert!(passes_after(""));
        assert!(!passes_after("DELETE FROM onceward_records WHERE rowid = 1"));
        assert!(!passes_after("INSERT INTO onceward_records VALUES ('p', 'dead')"));
        assert!(!passes_after("INSERT INTO onceward_states VALUES ('p', 'stray', '{}')"));
        assert!(!passes_after("UPDATE onceward_states SET state = json_set(state, '$.refunded', 1) WHERE rowid = 1"));
    }
}
