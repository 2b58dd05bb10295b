//! One service: its pool, its queue and its breaker.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use onceward_engine::{Call, Reply};
use parking_lot::Mutex;
use reqwest::{Client, Request};
use strum::{EnumIter, IntoStaticStr};
use tokio::{sync::Semaphore, time::timeout};

use super::{ServiceConfig, breaker::Breaker, request};
use crate::{
    http::{client, explain},
    tally::Tally,
};

/// How a call ended. All but the first reach the handler as "unavailable".
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum CallResult {
    Answered,
    /// No connection, a broken reply, or 401, 403, 408, 429 or 5xx. This and the next count toward the breaker.
    Failed,
    TimedOut,
    TooLarge,
    BreakerOpen,
    WaitedTooLong,
    /// The plugin's request was not fit to send.
    BadRequest,
}

#[derive(Clone, Debug)]
pub struct ServiceStatus {
    pub name: String,
    pub breaker_open: bool,
    /// Calls that are out, and calls that wait for the pool.
    pub in_flight: usize,
    pub queued: usize,
    /// Since these services were made.
    pub calls: Vec<(CallResult, u64)>,
}

/// Why there is no reply. The words are stored and shown, so they hold nothing of the URL or the headers.
type Unavailable = (CallResult, String);

pub(super) struct Service {
    name: String,
    config: ServiceConfig,
    client: Client,
    pool: Semaphore,
    breaker: Mutex<Breaker>,
    tally: Tally<CallResult>,
    /// Queued or out.
    pub unanswered: AtomicUsize,
}

impl Service {
    pub fn new(name: &str, config: &ServiceConfig) -> Result<Self, String> {
        Ok(Self {
            name: name.into(),
            config: config.clone(),
            client: client(config.pool.get().into(), config.ca_file.as_deref())?,
            pool: Semaphore::new(config.pool.get().into()),
            breaker: Mutex::new(Breaker::new(config.breaker.clone())),
            tally: Tally::default(),
            unanswered: AtomicUsize::new(0),
        })
    }

    pub fn is_congested(&self) -> bool {
        self.unanswered.load(Relaxed) >= usize::from(self.config.pool.get()) + self.config.queue.get() as usize
    }

    pub fn status(&self) -> ServiceStatus {
        let unanswered = self.unanswered.load(Relaxed);
        let in_flight = unanswered.min(self.config.pool.get().into());
        let (name, breaker_open) = (self.name.clone(), self.breaker.lock().is_open());
        ServiceStatus { name, breaker_open, in_flight, queued: unanswered - in_flight, calls: self.tally.read() }
    }

    /// If the call is sent, `timed` is told how long it was out.
    pub async fn call(&self, call: &Call, timed: impl FnOnce(Duration)) -> Reply {
        let (result, reply) = match self.try_call(call, timed).await {
            Ok(reply) => (CallResult::Answered, reply),
            Err((result, why)) => (result, Reply::Unavailable(format!("the call to {:?} {why}", self.name))),
        };
        self.tally.add(result);
        reply
    }

    async fn try_call(&self, call: &Call, timed: impl FnOnce(Duration)) -> Result<Reply, Unavailable> {
        let request = request::build(&self.client, &self.config, call)
            .map_err(|flaw| (CallResult::BadRequest, format!("was not sent: {flaw}")))?;
        let _place = match self.config.max_wait {
            None => self.pool.acquire().await,
            Some(most) => timeout(most.into(), self.pool.acquire()).await.map_err(|_| {
                (CallResult::WaitedTooLong, format!("was not sent: it was queued for {most}, its max_wait"))
            })?,
        };
        let pass = self.breaker.lock().admit();
        let pass =
            pass.ok_or_else(|| (CallResult::BreakerOpen, "was not sent: the service's breaker is open".into()))?;

        let sent = Instant::now();
        let ended = timeout(self.config.timeout.into(), self.exchange(request)).await;
        let ended =
            ended.unwrap_or_else(|_| Err((CallResult::TimedOut, format!("timed out after {}", self.config.timeout))));
        timed(sent.elapsed());

        let mut breaker = self.breaker.lock();
        let was_open = breaker.is_open();
        breaker.observe(pass, matches!(ended, Err((CallResult::Failed | CallResult::TimedOut, _))));
        match (was_open, breaker.is_open(), &ended) {
            (false, true, Err((_, why))) => {
                tracing::warn!(service = self.name, "the breaker opened: the last call {why}")
            }
            (true, false, _) => tracing::info!(service = self.name, "the breaker closed"),
            _ => {}
        }
        ended
    }

    async fn exchange(&self, request: Request) -> Result<Reply, Unavailable> {
        let failed = |error| (CallResult::Failed, format!("failed: {}", explain(error)));
        let mut response = self.client.execute(request).await.map_err(failed)?;
        let status = response.status().as_u16();
        if is_unavailable(status) {
            return Err((CallResult::Failed, format!("was answered {}", response.status())));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > self.config.max_reply.0 {
                return Err((
                    CallResult::TooLarge,
                    format!("got a reply over {}, its max_reply", self.config.max_reply),
                ));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply::Response { status, body })
    }
}

/// Whether an HTTP status is the service's trouble, and so no answer for the plugin.
pub fn is_unavailable(status: u16) -> bool {
    matches!(status, 401 | 403 | 408 | 429 | 500..)
}
