//! Talks to a host's admin API.

use std::{
    error::Error,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use onceward_store::Approval;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Certificate, Method, StatusCode,
    blocking::{RequestBuilder, Response},
};
use serde::{Serialize, de::DeserializeOwned};
use url::Url;

use crate::{
    api::token,
    problem::{AWAITING_APPROVAL, Problem, Result},
    text,
};

/// The timeout for a request that takes as long as the pipeline is large.
pub const NO_HURRY: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(clap::Args)]
#[command(next_help_heading = "Talking to a host")]
pub struct Options {
    /// The host's admin API
    #[arg(long, global = true, env = "ONCEWARD_URL", default_value = "http://127.0.0.1:7700")]
    url: String,
    /// Trust the certificates in this PEM file, in place of the system's
    #[arg(long, global = true, env = "ONCEWARD_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Print the API's JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
    /// Why, for the log of operations
    #[arg(long, global = true)]
    reason: Option<String>,
}

#[derive(clap::Args, Serialize)]
pub struct Paging {
    /// Go on from where the last listing ended
    #[arg(long)]
    after: Option<String>,
    /// How many to show, up to 1000
    #[arg(long, default_value_t = 100)]
    limit: u32,
}

pub struct Client {
    http: reqwest::blocking::Client,
    base: Url,
    token: Option<String>,
    reason: Option<String>,
    json: bool,
}

impl Options {
    /// As [`Client::print`], for a command that needs no host.
    pub fn print<T: Serialize>(&self, answer: T, words: impl FnOnce(T) -> String) -> Result<()> {
        print(self.json, answer, words)
    }

    pub fn connect(&self) -> Result<Client> {
        let url = if self.url.contains("://") { &self.url } else { &format!("http://{}", self.url) };
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            Problem::invalid("bad-url", "--url is not an HTTP URL").fix("write one like http://127.0.0.1:7700")
        })?;
        // The local host's token is never sent to another machine, or through a proxy.
        let is_local = matches!(base.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let stored = || token::stored(base.port_or_known_default().filter(|_| is_local)?);
        let token = std::env::var(token::VARIABLE).ok().as_deref().and_then(token::tidy).or_else(stored);

        let http = reqwest::blocking::Client::builder()
            .connect_timeout(Duration::from_secs(5))
            .timeout(Duration::from_secs(300));
        let http = match &self.ca {
            Some(file) => http.tls_certs_only(certificates(file)?),
            None => http,
        };
        let http = if is_local { http.no_proxy() } else { http }
            .build()
            .map_err(|error| Problem::unavailable("no-client", error))?;
        Ok(Client { http, base, token, reason: self.reason.clone(), json: self.json })
    }
}

fn certificates(file: &Path) -> Result<Vec<Certificate>> {
    let found = Certificate::from_pem_bundle(text::read(file)?.as_bytes()).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| Problem::invalid("bad-ca", format!("{} holds no PEM certificate", file.display())))
}

/// Encoded here, since `Url` drops tabs and line breaks, and would then ask about another key.
fn encode(step: &str) -> String {
    /// Routes are matched before they are decoded, so the marks in `dead-letters` and `openapi.json` have to stay.
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    match step {
        // No encoding gets these through a URL, so they go as the host spells any bytes: `\x` and hex.
        "" | "." | ".." => format!("/%5Cx{}", hex::encode(step)),
        _ => format!("/{}", utf8_percent_encode(step, ESCAPED)),
    }
}

impl Client {
    pub fn port(&self) -> u16 {
        self.base.port_or_known_default().expect("HTTP has a usual port")
    }

    /// A request to a path below `/v1`. Each step may hold any text.
    pub fn request(&self, method: Method, steps: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        let steps: String = steps.iter().copied().map(encode).collect();
        url.set_path(&format!("{}/v1{steps}", self.base.path().trim_end_matches('/')));
        let reason = self.reason.as_ref().filter(|_| method != Method::GET);
        let request = self.http.request(method, url).query(&[("reason", reason)]);
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub fn get(&self, steps: &[&str]) -> RequestBuilder {
        self.request(Method::GET, steps)
    }

    pub fn post(&self, steps: &[&str], body: &impl Serialize) -> RequestBuilder {
        self.request(Method::POST, steps).json(body)
    }

    pub fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.read(self.open(request)?)
    }

    /// The answer to a request that succeeded, with its body unread.
    pub fn open(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().map_err(|error| self.unreachable(error))?;
        match response.status() {
            StatusCode::ACCEPTED => self.held(self.read(response)?),
            status if status.is_success() => Ok(response),
            _ => Err(self.read(response)?),
        }
    }

    fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let (origin, status) = (self.base.origin().ascii_serialization(), response.status());
        serde_json::from_slice(&response.bytes().map_err(|error| self.unreachable(error))?).map_err(|_| {
            Problem::unavailable("not-a-host", format!("{origin} answered {status}, and not as this Onceward would"))
        })
    }

    fn unreachable(&self, error: reqwest::Error) -> Problem {
        let cause = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
        let cause = cause.unwrap_or(&error).to_string();
        let fix = if cause.contains("certificate") {
            "name the host as its certificate does, and give its CA with --ca or ONCEWARD_CA"
        } else if error.is_connect() {
            "start one with `onceward run`, or name it with --url or ONCEWARD_URL"
        } else {
            "try again; if the host has [admin.tls], its URL starts with https://"
        };
        let origin = self.base.origin().ascii_serialization();
        Problem::unavailable("host-unreachable", format!("cannot reach a host at {origin}: {cause}")).fix(fix)
    }

    pub fn wants_json(&self) -> bool {
        self.json
    }

    /// The change has not been made, so a script must not go on as if it had.
    fn held<T>(&self, approval: Approval) -> Result<T> {
        let detail = format!("this needs a second person, and waits as request {}", approval.id);
        let fix = format!("before {}, have them run `onceward approvals approve {}`", approval.expires_at, approval.id);
        if self.json {
            self.print(approval, |_| String::new())?;
        }
        Err(Problem::new(StatusCode::ACCEPTED, AWAITING_APPROVAL, detail).fix(fix))
    }

    /// Prints the answer: as JSON for scripts, or in words for people.
    pub fn show<T: Serialize + DeserializeOwned>(
        &self,
        request: RequestBuilder,
        words: impl FnOnce(T) -> String,
    ) -> Result<()> {
        self.print(self.send(request)?, words)
    }

    pub fn print<T: Serialize>(&self, answer: T, words: impl FnOnce(T) -> String) -> Result<()> {
        print(self.json, answer, words)
    }
}

fn print<T: Serialize>(as_json: bool, answer: T, words: impl FnOnce(T) -> String) -> Result<()> {
    let text = if as_json {
        text::printable_json(&serde_json::to_string_pretty(&answer).map_err(io::Error::from)?)
    } else {
        words(answer)
    };
    Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
}
