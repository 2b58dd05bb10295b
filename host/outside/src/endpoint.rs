//! A URL that the host itself posts JSON to, such as a webhook. It may hold secrets, so no message quotes it.

use std::{path::PathBuf, sync::mpsc};

use onceward_engine::Span;
use reqwest::{Client, header::HeaderMap};
use serde::Deserialize;
use tokio::runtime::Handle;

use crate::http::{HttpUrl, client, explain, headers, positive, timeout};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
pub struct EndpointConfig {
    url: HttpUrl,
    #[serde(default, deserialize_with = "headers")]
    headers: HeaderMap,
    #[serde(default = "timeout", deserialize_with = "positive")]
    timeout: Span,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
}

pub struct Endpoint {
    config: EndpointConfig,
    client: Client,
    runtime: Handle,
}

impl Endpoint {
    pub fn new(config: &EndpointConfig, runtime: Handle) -> Result<Self, String> {
        Ok(Self { client: client(1, config.ca_file.as_deref())?, config: config.clone(), runtime })
    }

    pub fn timeout(&self) -> Span {
        self.config.timeout
    }

    /// Only a 2xx answer is a success.
    pub fn post(&self, body: &serde_json::Value, idempotency_key: Option<&str>) -> Result<(), String> {
        let EndpointConfig { url, headers, timeout, .. } = &self.config;
        let request = self.client.post(url.0.clone()).headers(headers.clone()).timeout((*timeout).into()).json(body);
        let request = idempotency_key.into_iter().fold(request, |request, key| request.header("idempotency-key", key));
        let (done, answer) = mpsc::channel();
        self.runtime.spawn(async move { done.send(request.send().await.map(|response| response.status())) });
        match answer.recv().map_err(|_| "the host is stopping")? {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(format!("it answered {status}")),
            Err(error) if error.is_timeout() => Err(format!("it did not answer within {timeout}")),
            Err(error) => Err(explain(error)),
        }
    }
}
