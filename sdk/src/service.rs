//! Requests to HTTP services, and their replies.

use std::fmt;

use serde::{Serialize, de::DeserializeOwned};

use crate::{Result, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub method: Method,
    /// Path and query below the granted URL. Empty for that URL itself.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Tells one event's calls apart, and is part of the `Idempotency-Key`. The default is the service's name.
    pub label: Option<String>,
}

impl Request {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self { method, path: path.into(), headers: Vec::new(), body: Vec::new(), label: None }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::Get, path)
    }

    pub fn post(path: impl Into<String>) -> Self {
        Self::new(Method::Post, path)
    }

    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Needed when one event calls the same service more than once.
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Sets the body and its `Content-Type`.
    pub fn json<T: Serialize + ?Sized>(self, body: &T) -> Result<Self> {
        Ok(Self { body: serde_json::to_vec(body)?, ..self }.header("content-type", "application/json"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Response {
        status: u16,
        body: Vec<u8>,
    },
    /// A failure, a timeout, an open breaker, or 401, 403, 408, 429 or 5xx.
    Unavailable(String),
}

impl Reply {
    /// A 200 with this JSON, for a fake service to answer with.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn ok(body: impl Serialize) -> Self {
        Self::Response { status: 200, body: json::encode(&body).into_bytes() }
    }

    /// The JSON body of a 2xx response. Match on the error to fall back, or use `?` to retry.
    pub fn json<T: DeserializeOwned>(self) -> Result<T, Unavailable> {
        match self {
            Self::Response { status: 200..300, body } => json::parse(&body).map_err(|it| format!("its reply: {it}")),
            Self::Response { status, .. } => Err(format!("status {status}")),
            Self::Unavailable(reason) => Err(reason),
        }
        .map_err(Unavailable)
    }
}

/// Why a service's reply was of no use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unavailable(pub String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the service gave no usable answer: {}", self.0)
    }
}

impl std::error::Error for Unavailable {}
