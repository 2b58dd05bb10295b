//! An HTTP server that shows requests as they came, and a pipeline's services before it.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener},
    sync::{Arc, LazyLock, mpsc},
    thread,
};

use onceward_engine::{Call, Name, Partition, Reply, Request, Source};
use onceward_outside::{CallResult, ServiceStatus, Services};
use onceward_runtime::{Calls, Note};
use onceward_tests::{PATIENCE, wait_until};
use openssl::ssl::SslAcceptor;
use parking_lot::{Mutex, RwLock, RwLockWriteGuard};
use tokio::runtime::{Builder, Runtime};

#[derive(Clone, Debug)]
pub struct Seen {
    /// Such as `GET /a?b`.
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Seen {
    /// Its values, with commas between.
    pub fn header(&self, name: &str) -> String {
        self.headers.iter().filter(|(given, _)| given == name).map(|(_, value)| &**value).collect::<Vec<_>>().join(",")
    }
}

/// It answers each request with that request's own body as the raw response, if that starts with `HTTP/`, else `ok`.
pub struct Server {
    pub address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    seen: Mutex<Vec<Seen>>,
    gate: RwLock<()>,
}

impl Server {
    pub fn start() -> Self {
        Self::with(None)
    }

    pub fn with(tls: Option<SslAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = server.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (state, tls) = (state.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => serve(tls.accept(stream).map_err(io::Error::other)?, &state),
                    None => serve(stream, &state),
                });
            }
        });
        server
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.seen.lock().clone()
    }

    pub fn wait_for(&self, requests: usize) {
        wait_until("requests to arrive", PATIENCE, || self.state.seen.lock().len() >= requests);
    }

    /// No request is answered until this is dropped.
    pub fn hold(&self) -> RwLockWriteGuard<'_, ()> {
        self.state.gate.write()
    }

    /// Services with one, `s`, at this server's `/api`, and with these lines of config.
    pub fn client(&self, more: &str) -> Client {
        Client::new(&format!("url = 'http://{}/api'\n{more}", self.address))
    }
}

fn serve(stream: impl Read + Write, state: &State) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let Some(line) = lines.next() else { return Ok(()) };
        let headers = lines.filter_map(|line| line.split_once(": ").map(|(name, value)| (name.into(), value.into())));
        let mut seen = Seen { line: line.replace(" HTTP/1.1", ""), headers: headers.collect(), body: Vec::new() };
        seen.body.resize(seen.header("content-length").parse().unwrap_or(0), 0);
        stream.read_exact(&mut seen.body)?;
        let response = if seen.body.starts_with(b"HTTP/") { seen.body.clone() } else { response(200, "ok").into() };
        state.seen.lock().push(seen);
        drop(state.gate.read());
        stream.get_mut().write_all(&response)?;
    }
}

pub fn response(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

pub fn ok() -> Reply {
    Reply::Response { status: 200, body: b"ok".into() }
}

/// A POST to `s`, which no other call is the same as.
pub fn post(path: &str, body: &str) -> Call {
    static NUMBER: Mutex<i64> = Mutex::new(0);
    let mut number = NUMBER.lock();
    *number += 1;
    let (service, label, headers) = ("s".into(), "label".into(), Vec::new());
    Call {
        request: Request { service, label, method: "POST", path: path.into(), headers, body: body.into() },
        idempotency_key: Name::parse(&format!("key-{number}")),
        traceparent: None,
        item: (Name::parse("k"), *number, 0),
        digest: 0,
        home: Arc::new(Source { id: 1, partition: Partition { topic: "events".into(), number: 0 } }),
    }
}

pub fn try_services(config: &str) -> Result<Client, String> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_multi_thread().enable_all().build().unwrap());
    let (mailbox, notes) = mpsc::channel();
    let configs = [("s".to_owned(), toml::from_str(config).unwrap())].into();
    Ok(Client { services: Services::new(&configs, mailbox, RUNTIME.handle().clone())?, notes })
}

pub struct Client {
    pub services: Services,
    pub notes: mpsc::Receiver<Note>,
}

impl Client {
    pub fn new(config: &str) -> Self {
        try_services(config).unwrap()
    }

    pub fn next(&self) -> Reply {
        let Ok(Note::Reply(reply)) = self.notes.recv_timeout(PATIENCE) else { panic!("no reply") };
        reply.1
    }

    pub fn call(&mut self, call: Call) -> Reply {
        self.services.send(call);
        self.next()
    }

    /// Why the call was unavailable.
    #[track_caller]
    pub fn refusal(&mut self, call: Call) -> String {
        let request = call.request.clone();
        let Reply::Unavailable(reason) = self.call(call) else { panic!("{request:?} was answered") };
        reason
    }

    pub fn status(&self) -> ServiceStatus {
        self.services.watch().snapshot().remove(0)
    }

    pub fn count(&self, result: CallResult) -> u64 {
        self.status().calls.into_iter().find(|(counted, _)| *counted == result).unwrap().1
    }
}
