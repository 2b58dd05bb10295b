//! The service as a process: a host, its admin API, its logs and its signals.

use std::{
    net::{SocketAddr, TcpListener},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use onceward_store::Actor;
use tokio::{
    runtime::Runtime,
    signal::unix::{Signal, SignalKind, signal},
};

use crate::{
    api,
    config::Config,
    host::Host,
    problem::{Problem, Result},
};

/// Within Kubernetes' default grace of 30 s. Whatever is uncommitted by then is read again by the next owner.
const STOP_DEADLINE: Duration = Duration::from_secs(20);

pub struct Service {
    pub host: Arc<Host>,
    pub address: SocketAddr,
    runtime: Runtime,
    signals: [Signal; 2],
}

pub fn run(config: &Config) -> Result<()> {
    let mut service = Service::start(config, api::token::for_host)?;
    let scheme = if config.admin.tls.is_some() { "https" } else { "http" };
    tracing::info!("the admin API is at {scheme}://{}", service.address);
    if config.admin.tls.is_none() && !service.address.ip().is_loopback() {
        tracing::warn!("tokens reach the admin API in the clear; add [admin.tls], or put TLS in front of it");
    }
    service.wait_for_signal();
    tracing::info!("stopping");
    service.stop();
    Ok(())
}

impl Service {
    /// `token` is given the port that the admin API got.
    pub fn start(config: &Config, token: fn(u16) -> Result<String>) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).thread_name("io").enable_all().build()?;
        let listen = config.admin.listen.0;
        let listener = TcpListener::bind(listen).map_err(|error| {
            Problem::unavailable("cannot-listen", format!("cannot listen on {listen}: {error}"))
                .fix("stop what is using that address, or set another as `listen` under [admin]")
        })?;
        let address = listener.local_addr()?;
        let identity = config.admin.tls.as_ref().map(api::tls::Identity::load).transpose()?;
        let token = token(address.port())?;
        // Caught from here on, so that one that comes during the start does not end the process.
        let (signals, hangups) = {
            let _context = runtime.enter();
            let hangups = config.source.file.as_ref().map(|_| signal(SignalKind::hangup())).transpose()?;
            ([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?], hangups)
        };

        let machine = gethostname::gethostname().to_string_lossy().into_owned();
        let name = config.instance_id.clone().unwrap_or_else(|| format!("{machine}:{}", address.port()));
        let host = Host::start(config, &name, runtime.handle().clone())?;

        if let Some(hangups) = hangups {
            runtime.spawn(apply_on(hangups, host.clone()));
        }

        listener.set_nonblocking(true)?;
        let router = api::router(host.clone(), &config.admin, &token);
        runtime.spawn(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            match identity {
                Some(identity) => axum::serve(identity.listen(listener), router).await,
                None => axum::serve(listener, router).await,
            }
        });
        Ok(Self { host, address, runtime, signals })
    }

    /// Returns on SIGTERM or SIGINT, even one that came during the start.
    pub fn wait_for_signal(&mut self) {
        let [terminate, interrupt] = &mut self.signals;
        self.runtime.block_on(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        });
    }

    pub fn stop(self) {
        let (done, stopped) = mpsc::channel();
        thread::spawn(move || {
            self.host.stop();
            done.send(())
        });
        if stopped.recv_timeout(STOP_DEADLINE).is_err() {
            tracing::warn!("the store or the broker is not answering; stopping without them loses nothing");
        }
        self.runtime.shutdown_background();
    }
}

async fn apply_on(mut hangups: Signal, host: Arc<Host>) {
    while hangups.recv().await.is_some() {
        let host = host.clone();
        let apply = move || match host.apply(Default::default(), &Actor::host(&host.shared.name, "SIGHUP")) {
            Ok(changes) => {
                changes.notes.iter().for_each(|note| tracing::warn!("{note}"));
                tracing::info!(changed = changes.pipelines.len(), "SIGHUP: the config is applied");
            }
            Err(Problem { code, detail, at, fix, .. }) => {
                tracing::error!(code, at = at.as_deref(), fix = fix.as_deref(), "SIGHUP: {detail}");
            }
        };
        _ = tokio::task::spawn_blocking(apply).await;
    }
}
