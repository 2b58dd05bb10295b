//! What services, endpoints and the registry share: their client, and the keys of the config that lead to them.
//! URLs and headers may hold secrets, so no message quotes them.

use std::{collections::BTreeMap, error::Error, fmt, fs, iter, path::Path, time::Duration};

use onceward_engine::Span;
use reqwest::{
    Certificate, Client, ClientBuilder,
    header::{HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use serde::{Deserialize, Deserializer, de};
use url::Url;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct HttpUrl(pub Url);

impl TryFrom<String> for HttpUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let flaw = match Url::parse(&text) {
            Err(error) => error.to_string(),
            Ok(url) if !["http", "https"].contains(&url.scheme()) => "it must start with http:// or https://".into(),
            Ok(url) if url.fragment().is_some() => "it has a #, which must be written %23".into(),
            Ok(url) => return Ok(Self(url)),
        };
        Err(format!("the url is not valid: {flaw}; write one like \"https://name.internal/path\""))
    }
}

impl fmt::Debug for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

pub(crate) fn timeout() -> Span {
    Span::seconds(5)
}

pub(crate) fn positive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
    Some(Span::deserialize(deserializer)?)
        .filter(|span| span.0 > 0)
        .ok_or_else(|| de::Error::custom("it must be at least 1ms"))
}

pub(crate) fn headers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<HeaderMap, D::Error> {
    let header = |(name, value): (String, String)| {
        let name = HeaderName::try_from(name).map_err(|_| "a header's name may hold no spaces or colons".to_owned())?;
        if is_the_hosts(name.as_str()) {
            return Err(format!("the header {name} is set by Onceward; remove it"));
        }
        // A secret that is read from a file often ends in a line break.
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| format!("the value of the header {name} holds a line break or a control character"))?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    // serde's own message would quote a value of the wrong type.
    let given = BTreeMap::deserialize(deserializer).map_err(|_| {
        de::Error::custom("headers must be a table of strings, such as { Authorization = \"Bearer …\" }")
    })?;
    given.into_iter().map(header).collect::<Result<_, _>>().map_err(de::Error::custom)
}

/// Headers that frame the request or identify the call. Neither a plugin nor the config may set them.
pub(crate) fn is_the_hosts(name: &str) -> bool {
    const FRAMING: [&str; 8] =
        ["connection", "content-length", "expect", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"];
    FRAMING.contains(&name) || ["idempotency-key", "traceparent"].contains(&name)
}

pub(crate) fn client(most_idle: usize, ca_file: Option<&Path>) -> Result<Client, String> {
    builder(most_idle, ca_file)?.build().map_err(explain)
}

pub(crate) fn builder(most_idle: usize, ca_file: Option<&Path>) -> Result<ClientBuilder, String> {
    let mut client = Client::builder()
        .user_agent(concat!("onceward/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        // HTTP_PROXY is ignored. Services are mostly internal, and a variable that was set for other programs
        // would hand their secret headers to a machine that the config does not name.
        .no_proxy()
        .pool_max_idle_per_host(most_idle)
        // Common servers close an idle connection after 5 s, and a call that meets the closing would fail.
        .pool_idle_timeout(Duration::from_secs(4));
    if let Some(path) = ca_file {
        let pem = fs::read(path).map_err(|error| format!("cannot read its ca_file {}: {error}", path.display()))?;
        let authorities = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
        let unfit = || format!("its ca_file {} holds no certificate in PEM", path.display());
        client = client.tls_certs_only(authorities.ok_or_else(unfit)?);
    }
    Ok(client)
}

/// The innermost cause, which is the one that says what happened.
pub(crate) fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    iter::successors(error.source(), |cause| (*cause).source()).last().unwrap_or(&error).to_string()
}
