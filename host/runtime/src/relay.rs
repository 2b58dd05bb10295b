//! Sends one stream of a pipeline's outbox to Kafka. One host at a time holds its lease.
//!
//! It always reads from the first message and deletes by id. A cursor would pass over one whose transaction committed
//! late, and sending from the start means that even two relays at once can only repeat, never reorder.

use std::collections::BTreeMap;

use onceward_engine::{Failure, Time};

use crate::{Backoff, Delivery, Leased, Outbox, Pending, Publisher};

const LEASE: Time = 5000;
/// The holder looks often, since other hosts' commits cannot wake it.
const BUSY_POLL: Time = 20;
const IDLE_POLL: Time = 1000;
const MOST_MESSAGES: usize = 8192;

pub struct Relay {
    outbox: Box<dyn Outbox>,
    publisher: Box<dyn Publisher>,
    transactional: bool,
    holder: i64,
    leased_until: Time,
    /// Whether earlier transactional producers are fenced, and the messages of their last send are gone.
    has_taken_over: bool,
    /// How many messages to send at once. A transaction is all or nothing, so it shrinks until one gets through.
    page: usize,
    is_idle: bool,
    /// Topics that failed, each with the reason and when to try it again. The other topics go on meanwhile.
    resting: BTreeMap<String, (String, Time)>,
    trouble: Option<String>,
    not_before: Time,
    backoff: Backoff,
    random: fastrand::Rng,
}

impl Relay {
    pub fn new(outbox: Box<dyn Outbox>, publisher: Box<dyn Publisher>, transactional: bool, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            outbox,
            publisher,
            transactional,
            holder: random.i64(1..),
            leased_until: 0,
            has_taken_over: false,
            page: MOST_MESSAGES,
            is_idle: false,
            resting: BTreeMap::new(),
            trouble: None,
            not_before: 0,
            backoff: Backoff::new(250, 5000, seed),
            random,
        }
    }

    /// Sends a page if there is one, and returns when to be called again. An earlier call does no harm.
    pub fn turn(&mut self, now: Time) -> Time {
        if now < self.not_before {
            return self.not_before;
        }
        self.is_idle = false;
        match self.relay(now) {
            Ok(next) => {
                self.trouble = None;
                next
            }
            Err(failure) => {
                self.complain(&failure.to_string());
                (self.leased_until, self.has_taken_over) = (0, false);
                self.trouble = Some(failure.to_string());
                self.not_before = now + self.backoff.fail();
                self.not_before
            }
        }
    }

    /// Gives the lease up, so that the next host need not wait for it to run out.
    pub fn leave(mut self, now: Time) {
        if now < self.leased_until {
            _ = self.outbox.lease(self.holder, now, now);
        }
    }

    /// Whether it found nothing to do, and so needs no turn until the outbox has messages.
    pub fn is_idle(&self) -> bool {
        self.is_idle
    }

    /// Why messages are not going out, if some are not.
    pub fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref().or(self.resting.values().next().map(|(reason, _)| reason.as_str()))
    }

    fn relay(&mut self, now: Time) -> Result<Time, Failure> {
        let resting = self.resting.iter().filter(|(_, (_, until))| now < *until).map(|(topic, _)| topic.as_str());
        // Without the lease, it only has to know whether there are any.
        let most = if now < self.leased_until && self.has_taken_over { self.page } else { 1 };
        let messages = self.outbox.pending(most, &resting.collect::<Vec<_>>())?;
        if messages.is_empty() {
            self.resting.retain(|_, (_, until)| now < *until);
            self.is_idle = now >= self.leased_until && self.resting.is_empty();
            // Passing over a resting topic's messages is work for the store, so that is not done in a hurry.
            return Ok(now + if now < self.leased_until && self.resting.is_empty() { BUSY_POLL } else { IDLE_POLL });
        }
        // Early, so that a slow send still ends within the lease, and no other host repeats it.
        if self.leased_until - now < LEASE * 4 / 5 {
            match self.outbox.lease(self.holder, now, now + LEASE)? {
                Leased::No => {
                    self.resting.clear();
                    self.not_before = now + IDLE_POLL / 4;
                    return Ok(self.not_before);
                }
                Leased::Newly => self.has_taken_over = false,
                Leased::Still => {}
            }
            self.leased_until = now + LEASE;
        }
        if !self.has_taken_over {
            if self.transactional
                && let Some(send) = self.publisher.take_over().map_err(Failure::Outage)?
            {
                self.outbox.delete_send(send)?;
            }
            // The messages in hand were read before that, and the last holder may have sent them since.
            self.has_taken_over = true;
        } else if self.transactional {
            self.send_atomically(&messages)?;
        } else {
            self.send(&messages, now)?;
        }
        Ok(now)
    }

    fn send(&mut self, messages: &[Pending], now: Time) -> Result<(), Failure> {
        let deliveries =
            self.publisher.publish_some(&messages.iter().map(|pending| &pending.message).collect::<Vec<_>>());
        let (mut sent, mut failed) = (Vec::new(), BTreeMap::new());
        for (pending, delivery) in messages.iter().zip(deliveries) {
            match delivery {
                Delivery::Sent => sent.push(pending.id),
                Delivery::Refused(reason) => self.set_aside(pending, &reason)?,
                Delivery::Failed(reason) => _ = failed.entry(pending.message.topic.clone()).or_insert(reason),
            }
        }
        self.outbox.delete(&sent)?;
        failed.values().for_each(|reason| self.complain(reason));
        self.resting.retain(|_, (_, until)| now < *until);
        if failed.is_empty() && self.resting.is_empty() {
            self.backoff.succeed();
        }
        self.resting.extend(failed.into_iter().map(|(topic, reason)| (topic, (reason, now + self.backoff.fail()))));
        Ok(())
    }

    /// If this host dies between Kafka's commit and the delete, its successor learns the send's number from Kafka,
    /// and deletes the messages that bear it.
    fn send_atomically(&mut self, messages: &[Pending]) -> Result<(), Failure> {
        let ids: Vec<_> = messages.iter().map(|pending| pending.id).collect();
        let send = self.random.i64(1..1 << 62);
        self.outbox.mark(&ids, send, self.holder)?;
        if let Err(aborted) = self
            .publisher
            .publish_atomically(&messages.iter().map(|pending| &pending.message).collect::<Vec<_>>(), send)
        {
            if let Some(index) = aborted.refused {
                self.set_aside(&messages[index], &aborted.reason)?;
                self.has_taken_over = false;
                return Ok(());
            }
            self.page = messages.len().div_ceil(4);
            return Err(Failure::Outage(aborted.reason));
        }
        self.page = self.page.max(2 * messages.len()).min(MOST_MESSAGES);
        self.backoff.succeed();
        self.outbox.delete(&ids)
    }

    fn set_aside(&mut self, pending: &Pending, reason: &str) -> Result<(), Failure> {
        tracing::error!(topic = pending.message.topic, reason, "Kafka refused a message, which is set aside");
        self.outbox.set_aside(pending.id, reason)
    }

    fn complain(&self, reason: &str) {
        if self.trouble().is_none() {
            tracing::warn!(stream = <&str>::from(self.outbox.stream()), reason, "the outbox is not being sent");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        ops::Range,
        sync::{Arc, Mutex},
    };

    use onceward_engine::{Outgoing, Stream};

    use super::*;
    use crate::Aborted;

    /// An outbox of these ids, and a broker that is too slow for more than a hundred messages at once.
    #[derive(Clone)]
    struct Slow(Arc<Mutex<Range<i64>>>);

    impl Outbox for Slow {
        fn stream(&self) -> Stream {
            Stream::Emits
        }
        fn pending(&mut self, most: usize, _: &[&str]) -> Result<Vec<Pending>, Failure> {
            let message = Outgoing::new("t".into(), None, vec![], None);
            Ok(self.0.lock().unwrap().clone().take(most).map(|id| Pending { id, message: message.clone() }).collect())
        }
        fn lease(&mut self, _: i64, _: Time, _: Time) -> Result<Leased, Failure> {
            Ok(Leased::Still)
        }
        fn mark(&mut self, _: &[i64], _: i64, _: i64) -> Result<(), Failure> {
            Ok(())
        }
        fn delete(&mut self, ids: &[i64]) -> Result<(), Failure> {
            assert!(ids.len() <= 100, "messages were deleted that had not been sent");
            ids.iter().for_each(|id| assert_eq!(self.0.lock().unwrap().next(), Some(*id)));
            Ok(())
        }
        fn delete_send(&mut self, _: i64) -> Result<(), Failure> {
            unreachable!("no send is ever in doubt")
        }
        fn set_aside(&mut self, _: i64, _: &str) -> Result<(), Failure> {
            unreachable!("nothing is refused")
        }
    }

    impl Publisher for Slow {
        fn publish_some(&mut self, messages: &[&Outgoing]) -> Vec<Delivery> {
            vec![Delivery::Sent; messages.len().min(100)]
        }
        fn take_over(&mut self) -> Result<Option<i64>, String> {
            Ok(None)
        }
        fn publish_atomically(&mut self, messages: &[&Outgoing], _: i64) -> Result<(), Aborted> {
            if messages.len() <= 100 { Ok(()) } else { Err(Aborted { reason: "too slow".into(), refused: None }) }
        }
    }

    #[test]
    fn a_broker_that_cannot_take_a_whole_page_still_gets_every_message() {
        for transactional in [false, true] {
            let slow = Slow(Arc::new(Mutex::new(0..3000)));
            let mut relay = Relay::new(Box::new(slow.clone()), Box::new(slow.clone()), transactional, 1);
            (0..1000).fold(1, |now, _| relay.turn(now));
            assert!(slow.0.lock().unwrap().is_empty() && relay.is_idle());
        }
    }
}
