//! A cache that hosts share. It never fails: when Redis is down, hung or flushed, it has nothing.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use redis::{Client, FromRedisValue, Pipeline, aio::MultiplexedConnection};

const DEADLINE: Duration = Duration::from_millis(500);
/// How long Redis is left alone after a failure.
const REST: Duration = Duration::from_secs(10);

/// Drives the socket. The blocking client has no deadline for a whole exchange, or for finding its server.
static IO: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("redis-io").enable_all().build();
    runtime.expect("a thread can be started")
});

#[derive(Clone)]
pub struct Redis {
    client: Client,
    link: Arc<Mutex<Link>>,
}

enum Link {
    Open(MultiplexedConnection),
    /// One caller at a time tries to connect, and not before this.
    Closed(Instant),
}

impl Redis {
    /// It connects when it is first used.
    pub fn new(url: &str) -> Result<Self, String> {
        // The client's own reason may quote the URL.
        let client = Client::open(url).map_err(|_| {
            "the url of Redis is not valid; write it as redis://[user:password@]host[:port][/number], or rediss://… \
             for TLS, and percent-encode any @, /, ? or # in the password"
        })?;
        Ok(Self { client, link: Arc::new(Mutex::new(Link::Closed(Instant::now()))) })
    }

    /// The value of each key that it has.
    pub(crate) fn get(&self, keys: &[String]) -> Vec<Option<String>> {
        let found = (!keys.is_empty()).then(|| self.exchange(redis::pipe().cmd("MGET").arg(keys))).flatten();
        let (mut values,): (Vec<Option<String>>,) = found.unwrap_or_default();
        values.resize(keys.len(), None);
        values
    }

    pub(crate) fn set(&self, entries: impl Iterator<Item = (String, String)>, keep_for: Duration) {
        let mut commands = redis::pipe();
        for (key, value) in entries {
            commands.pset_ex(key, value, keep_for.as_millis() as u64).ignore();
        }
        if !commands.is_empty() {
            self.exchange::<()>(&commands);
        }
    }

    pub(crate) fn delete(&self, keys: &[String]) {
        self.exchange::<()>(redis::pipe().del(keys).ignore());
    }

    fn exchange<T: FromRedisValue>(&self, commands: &Pipeline) -> Option<T> {
        let open = match &mut *self.link.lock() {
            Link::Open(connection) => Some(connection.clone()),
            Link::Closed(until) if Instant::now() < *until => return None,
            Link::Closed(until) => {
                *until = Instant::now() + REST;
                None
            }
        };
        let exchange = async {
            let mut connection = match open {
                Some(connection) => connection,
                None => self.client.get_multiplexed_async_connection().await?,
            };
            commands.query_async(&mut connection).await.map(|reply| (connection, reply))
        };
        let reason = match IO.block_on(async { tokio::time::timeout(DEADLINE, exchange).await }) {
            Ok(Ok((connection, reply))) => {
                *self.link.lock() = Link::Open(connection);
                return Some(reply);
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it did not answer within {DEADLINE:?}"),
        };
        tracing::warn!("doing without Redis for {REST:?}: {reason}");
        *self.link.lock() = Link::Closed(Instant::now() + REST);
        None
    }
}
