//! A small credit service for risk-feature to call.

use std::{
    io,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use axum::{Json, Router, extract::State, routing::post};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub struct Credit {
    pub url: String,
    slow_until: Arc<Mutex<Instant>>,
}

/// One user in ten has poor credit.
pub fn score(user: &str) -> u32 {
    if user.ends_with('0') { 320 } else { 740 }
}

impl Credit {
    /// Serves for as long as the process lives.
    pub fn start() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let credit = Self {
            url: format!("http://{}/score", listener.local_addr()?),
            slow_until: Arc::new(Instant::now().into()),
        };
        let router = Router::new().route("/score", post(answer)).with_state(credit.slow_until.clone());
        thread::spawn(move || runtime.block_on(async { axum::serve(listener, router).await }));
        Ok(credit)
    }

    pub fn slow_down_for(&self, time: Duration) {
        *self.slow_until.lock() = Instant::now() + time;
    }
}

async fn answer(State(slow_until): State<Arc<Mutex<Instant>>>, Json(request): Json<Value>) -> Json<Value> {
    let is_slow = Instant::now() < *slow_until.lock();
    tokio::time::sleep(Duration::from_millis(if is_slow { 400 } else { 5 })).await;
    Json(json!({ "score": score(request["userId"].as_str().unwrap_or_default()) }))
}
