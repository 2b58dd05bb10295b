//! TLS on the admin port. A renewed certificate is taken up with no restart.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    time::{Duration, SystemTime},
};

use axum::serve::Listener;
use openssl::{
    error::ErrorStack,
    ssl::{Ssl, SslAcceptor, SslFiletype, SslMethod},
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_openssl::SslStream;

use crate::{
    config::TlsConfig,
    problem::{Problem, Result},
};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);

type Connection = (SslStream<TcpStream>, SocketAddr);

pub struct Identity {
    files: TlsConfig,
    modified: [Option<SystemTime>; 2],
    acceptor: SslAcceptor,
}

pub struct TlsListener {
    tcp: TcpListener,
    identity: Identity,
    /// They run side by side, so that a client who says nothing holds up nobody.
    handshakes: JoinSet<Option<Connection>>,
}

impl Identity {
    pub fn load(files: &TlsConfig) -> Result<Self> {
        Ok(Self { files: files.clone(), modified: modified(files), acceptor: acceptor(files)? })
    }

    pub fn listen(self, tcp: TcpListener) -> TlsListener {
        TlsListener { tcp, identity: self, handshakes: JoinSet::new() }
    }

    fn session(&mut self) -> Result<Ssl, ErrorStack> {
        let modified = modified(&self.files);
        if modified != self.modified {
            self.modified = modified;
            match acceptor(&self.files) {
                Ok(acceptor) => self.acceptor = acceptor,
                Err(problem) => tracing::warn!("the admin API keeps its old certificate: {}", problem.detail),
            }
        }
        Ssl::new(self.acceptor.context())
    }
}

fn modified(files: &TlsConfig) -> [Option<SystemTime>; 2] {
    [&files.certificate, &files.key].map(|file| file.metadata().and_then(|file| file.modified()).ok())
}

fn acceptor(TlsConfig { certificate, key }: &TlsConfig) -> Result<SslAcceptor> {
    let refuse = |what: String| {
        move |errors: ErrorStack| {
            let first = errors.errors().first();
            let why = first.and_then(|error| error.reason().or(error.library())).unwrap_or("unknown error");
            Problem::invalid("bad-config", format!("{what}: {why}"))
                .at("[admin.tls]")
                .fix("name a PEM certificate, followed by its chain, and its PEM key with no passphrase")
        }
    };
    for file in [certificate, key] {
        std::fs::File::open(file).map_err(|error| crate::text::unreadable(file, &error).at("[admin.tls]"))?;
    }
    let mut builder =
        SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).map_err(refuse("cannot set up TLS".into()))?;
    builder.set_certificate_chain_file(certificate).map_err(refuse(format!("cannot use {}", certificate.display())))?;
    (builder.set_private_key_file(key, SslFiletype::PEM).and_then(|()| builder.check_private_key()))
        .map_err(refuse(format!("cannot use {} as the certificate's key", key.display())))?;
    Ok(builder.build())
}

async fn handshake(session: Result<Ssl, ErrorStack>, tcp: TcpStream, peer: SocketAddr) -> Option<Connection> {
    let mut stream = SslStream::new(session.ok()?, tcp).ok()?;
    let shaken = timeout(HANDSHAKE_DEADLINE, Pin::new(&mut stream).accept()).await.ok()?;
    shaken.inspect_err(|error| tracing::debug!(%peer, "a TLS handshake failed: {error}")).ok()?;
    Some((stream, peer))
}

impl Listener for TlsListener {
    type Io = SslStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> Connection {
        loop {
            tokio::select! {
                (tcp, peer) = Listener::accept(&mut self.tcp) => {
                    self.handshakes.spawn(handshake(self.identity.session(), tcp, peer));
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = ended {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
