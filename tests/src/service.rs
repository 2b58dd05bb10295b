//! An HTTP service on loopback, for plugins to call.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::wait::{RUNTIME, block_on};

/// A request that the service has had.
#[derive(Clone, Debug)]
pub struct Call {
    pub path: String,
    /// Null if it was not JSON.
    pub body: Value,
    headers: HeaderMap,
}

impl Call {
    /// Empty if there was none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

pub struct Service {
    address: SocketAddr,
    calls: Arc<Mutex<Vec<Call>>>,
    server: JoinHandle<std::io::Result<()>>,
}

impl Service {
    /// Answers each call after `latency`, with the status and the body that `answer` gives.
    pub fn start(latency: Duration, answer: impl Fn(&Call) -> (u16, Value) + Send + Sync + 'static) -> Self {
        let listener = block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("listen on loopback");
        let address = listener.local_addr().expect("the socket has an address");
        let (calls, answer) = (Arc::<Mutex<Vec<Call>>>::default(), Arc::new(answer));
        let seen = calls.clone();
        let router = Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: String| async move {
            let call = Call { path: uri.path().into(), body: body.parse().unwrap_or_default(), headers };
            let (status, body) = answer(&call);
            seen.lock().push(call);
            tokio::time::sleep(latency).await;
            (StatusCode::from_u16(status).expect("an HTTP status"), body.to_string())
        });
        Self { address, calls, server: RUNTIME.spawn(async { axum::serve(listener, router).await }) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// In the order in which they came.
    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().clone()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.server.abort();
    }
}
