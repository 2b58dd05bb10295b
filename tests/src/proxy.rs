//! A TCP proxy on loopback that plays a bad network.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use crate::wait::{RUNTIME, block_on};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    ToServer,
    ToClient,
}

/// What a hook wants done with the bytes that it was shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Pass them on, as the hook left them.
    Pass,
    /// Close the connection in their place.
    Cut,
    /// Pass them on, and close the connection in place of the server's next bytes.
    LoseReply,
}

type Hook = Box<dyn FnMut(Direction, &mut Vec<u8>) -> Action + Send>;

pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    listener: JoinHandle<()>,
}

struct Shared {
    rules: watch::Sender<Rules>,
    hook: Mutex<Hook>,
    /// Connections are numbered as they come, so that a rule can name all those so far.
    accepted: AtomicU64,
}

struct Rules {
    target: SocketAddr,
    delay: Duration,
    silent_below: u64,
    cut_below: u64,
}

impl Proxy {
    pub fn to(target: SocketAddr) -> Self {
        let socket = block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("listen on loopback");
        let shared = Arc::new(Shared {
            rules: watch::Sender::new(Rules { target, delay: Duration::ZERO, silent_below: 0, cut_below: 0 }),
            hook: Mutex::new(Box::new(|_, _| Action::Pass)),
            accepted: AtomicU64::new(0),
        });
        let address = socket.local_addr().expect("the socket has an address");
        Self { address, listener: RUNTIME.spawn(listen(socket, shared.clone())), shared }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `url`, with the proxy's address in place of its target's.
    #[track_caller]
    pub fn reroute(&self, url: &str) -> String {
        let target = self.shared.rules.borrow().target.to_string();
        assert!(url.contains(&target), "{url} does not lead to the proxy's target, {target}");
        url.replace(&target, &self.address.to_string())
    }

    /// Adds this much to a round trip, half each way. Throughput is not limited.
    pub fn delay(&self, round_trip: Duration) {
        self.shared.rules.send_modify(|rules| rules.delay = round_trip / 2);
    }

    /// Holds back everything on all connections, new ones too, and closes none.
    pub fn silence(&self) {
        self.shared.rules.send_modify(|rules| rules.silent_below = u64::MAX);
    }

    /// Silences the connections that are open now, and lets new ones work, as after a failover.
    pub fn strand(&self) {
        self.shared.rules.send_modify(|rules| rules.silent_below = self.shared.accepted.load(SeqCst));
    }

    /// Ends the silence, and delivers what was held back.
    pub fn resume(&self) {
        self.shared.rules.send_modify(|rules| rules.silent_below = 0);
    }

    /// Closes the connections that are open now.
    pub fn cut(&self) {
        self.shared.rules.send_modify(|rules| rules.cut_below = self.shared.accepted.load(SeqCst));
    }

    /// Sends new connections to another server.
    pub fn retarget(&self, target: SocketAddr) {
        self.shared.rules.send_modify(|rules| rules.target = target);
    }

    /// Shows `hook` the bytes of each read, on any connection. It replaces the hook before it.
    pub fn hook(&self, hook: impl FnMut(Direction, &mut Vec<u8>) -> Action + Send + 'static) {
        *self.shared.hook.lock() = Box::new(hook);
    }

    /// A hook that loses the reply to the next request with these bytes in it, such as `b"COMMIT\0"`.
    /// The function that it gives says whether that request has come.
    pub fn lose_reply_to(&self, request: &'static [u8]) -> impl Fn() -> bool + use<> {
        let came = Arc::new(AtomicBool::new(false));
        let seen = came.clone();
        self.hook(move |direction, bytes| {
            let found = direction == Direction::ToServer && bytes.windows(request.len()).any(|part| part == request);
            if found && !seen.swap(true, SeqCst) { Action::LoseReply } else { Action::Pass }
        });
        move || came.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listener.abort();
        self.shared.rules.send_modify(|rules| rules.cut_below = u64::MAX);
    }
}

async fn listen(socket: TcpListener, shared: Arc<Shared>) {
    loop {
        let (client, _) = socket.accept().await.expect("accept a connection");
        let number = shared.accepted.fetch_add(1, SeqCst);
        let link = Link { shared: shared.clone(), number, lose_reply: AtomicBool::new(false) };
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = link.until(|rules| number < rules.cut_below) => {}
                _ = link.relay(client) => {}
            }
        });
    }
}

/// One client's connection, and the one to the server that goes with it.
struct Link {
    shared: Arc<Shared>,
    number: u64,
    lose_reply: AtomicBool,
}

impl Link {
    async fn until(&self, holds: impl FnMut(&Rules) -> bool) {
        self.shared.rules.subscribe().wait_for(holds).await.expect("the sender lives as long as the link");
    }

    async fn audible(&self) {
        self.until(|rules| self.number >= rules.silent_below).await;
    }

    async fn relay(&self, mut client: TcpStream) -> io::Result<()> {
        self.audible().await;
        let target = self.shared.rules.borrow().target;
        let mut server = TcpStream::connect(target).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        tokio::try_join!(
            self.carry(Direction::ToServer, from_client, to_server),
            self.carry(Direction::ToClient, from_server, to_client),
        )?;
        Ok(())
    }

    /// Reads and writes side by side, so that delays overlap as they do on a wire.
    async fn carry(&self, direction: Direction, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
        let (wire, mut arrivals) = mpsc::channel(1024);
        let read = async move {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                let due = Instant::now() + self.shared.rules.borrow().delay;
                wire.send((due, buffer[..length].to_vec())).await.map_err(io::Error::other)?;
            }
            Ok(())
        };
        let write = async {
            while let Some((due, mut bytes)) = arrivals.recv().await {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                self.audible().await;
                self.inspect(direction, &mut bytes)?;
                if let Err(error) = to.write_all(&bytes).await {
                    self.audible().await;
                    return Err(error);
                }
            }
            // A silent network does not pass on a close either.
            self.audible().await;
            to.shutdown().await
        };
        tokio::try_join!(read, write).map(drop)
    }

    fn inspect(&self, direction: Direction, bytes: &mut Vec<u8>) -> io::Result<()> {
        let lost = direction == Direction::ToClient && self.lose_reply.load(SeqCst);
        match if lost { Action::Cut } else { self.shared.hook.lock()(direction, bytes) } {
            Action::Pass => {}
            Action::Cut => return Err(io::ErrorKind::ConnectionAborted.into()),
            Action::LoseReply => self.lose_reply.store(true, SeqCst),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;
    use crate::{Connection, Postgres, Store};

    fn proxied() -> (Store, Proxy, String) {
        let (store, proxy) = (Store::postgres(), Proxy::to(Postgres::shared().address()));
        store.query("CREATE TABLE t (n int)");
        let url = proxy.reroute(store.url());
        (store, proxy, url)
    }

    #[test]
    fn a_commit_whose_reply_is_lost_fails_for_the_client_and_holds_in_the_server() {
        let (store, proxy, url) = proxied();
        let came = proxy.lose_reply_to(b"COMMIT\0");
        let mut connection = Connection::open(&url).unwrap();
        connection.query("BEGIN; INSERT INTO t VALUES (1)").unwrap();
        assert!(!came());
        assert!(connection.query("COMMIT").is_err() && came());
        assert_eq!(store.count("t"), 1);
    }

    #[test]
    fn a_stranded_connection_hangs_while_a_new_one_works() {
        let (store, proxy, url) = proxied();
        let mut old = Connection::open(&url).unwrap();
        proxy.strand();
        let insert = thread::spawn(move || old.query("INSERT INTO t VALUES (1)"));

        proxy.delay(Duration::from_millis(20));
        let started = Instant::now();
        Connection::open(&url).unwrap().query("INSERT INTO t VALUES (2)").unwrap();
        assert!(started.elapsed() >= Duration::from_millis(40) && !insert.is_finished());

        proxy.cut();
        assert!(insert.join().unwrap().is_err());
        assert_eq!(store.count("t"), 1);
    }
}
