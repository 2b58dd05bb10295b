//! A schema registry's HTTP API. Its URL and headers may hold secrets, so no message quotes them.

use std::{io::Read as _, path::PathBuf, time::Duration};

use onceward_engine::Span;
use parking_lot::Mutex;
use reqwest::{
    blocking::{Client, ClientBuilder},
    header::{ACCEPT, HeaderMap},
};
use serde::Deserialize;

use crate::http::{HttpUrl, builder, explain, headers, positive, timeout};

const LARGEST_ANSWER: u64 = 16 << 20;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
pub struct RegistryConfig {
    url: HttpUrl,
    username: Option<String>,
    password: Option<String>,
    #[serde(default, deserialize_with = "headers")]
    headers: HeaderMap,
    #[serde(default = "timeout", deserialize_with = "positive")]
    timeout: Span,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// Whether JSON has to meet the schema that its frame names.
    #[serde(default = "yes")]
    pub validate: bool,
}

fn yes() -> bool {
    true
}

pub struct RegistryClient {
    config: RegistryConfig,
    /// Made for the first request, because it has a thread, and most that read a config ask for no schema.
    client: Mutex<Option<Client>>,
}

impl RegistryClient {
    pub fn new(config: &RegistryConfig) -> Result<Self, String> {
        if config.password.is_some() && config.username.is_none() {
            return Err("it has a password and no username".into());
        }
        builder(1, config.ca_file.as_deref()).map(|_| Self { config: config.clone(), client: Mutex::default() })
    }

    /// Its scheme, host and port, which are safe to show.
    pub fn origin(&self) -> String {
        format!("{:?}", self.config.url)
    }

    /// The status and the body, or why there was no answer.
    pub fn get(&self, path: &[&str], query: Option<&str>) -> Result<(u16, Vec<u8>), String> {
        let RegistryConfig { url, username, password, headers, timeout, .. } = &self.config;
        let mut url = url.0.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        url.set_query(query);
        let mut request = self.client()?.get(url).timeout(Duration::from(*timeout));
        request = request.header(ACCEPT, "application/vnd.schemaregistry.v1+json, application/json");
        if let Some(username) = username {
            // A secret that is read from a file often ends in a line break.
            request = request.basic_auth(username, password.as_ref().map(|it| it.trim_end_matches(['\r', '\n'])));
        }
        let response = request.headers(headers.clone()).send().map_err(|error| {
            if error.is_timeout() { format!("it did not answer within {timeout}") } else { explain(error) }
        })?;
        let (status, mut body) = (response.status().as_u16(), Vec::new());
        response.take(LARGEST_ANSWER).read_to_end(&mut body).map_err(|_| "its answer broke off")?;
        Ok((status, body))
    }

    fn client(&self) -> Result<Client, String> {
        let mut client = self.client.lock();
        let made = match client.take() {
            Some(made) => made,
            None => ClientBuilder::from(builder(1, self.config.ca_file.as_deref())?).build().map_err(explain)?,
        };
        Ok(client.insert(made).clone())
    }
}
