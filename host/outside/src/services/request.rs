//! Makes a plugin's call into an HTTP request that stays within what was granted.

use onceward_engine::Call;
use percent_encoding::percent_decode_str;
use reqwest::{
    Client, Method,
    header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use url::{Url, form_urlencoded};

use super::ServiceConfig;
use crate::http::is_the_hosts;

/// Headers that could lead a proxy or a framework to another host or path.
fn is_routing(name: &str) -> bool {
    ["host", "forwarded", "x-original-url", "x-rewrite-url"].contains(&name)
        || name.starts_with("x-forwarded-")
        || name.starts_with("proxy-")
}

/// The `Err` says what the plugin did wrong.
pub(super) fn build(client: &Client, config: &ServiceConfig, call: &Call) -> Result<reqwest::Request, String> {
    let request = &call.request;
    let method: Method = request.method.parse().map_err(|_| "its method is unknown")?;
    let mut headers = headers(config, &request.headers)?;
    if !request.body.is_empty() {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
    } else if [Method::POST, Method::PUT, Method::PATCH].contains(&method) {
        // Some servers answer 411 to these if they have no length.
        headers.insert(CONTENT_LENGTH, 0.into());
    }
    // It comes from a producer, and may be any bytes. A bad one must not cost the call.
    let is_plausible = |parent: &&[u8]| parent.len() <= 256 && parent.iter().all(u8::is_ascii_graphic);
    let mut builder = client.request(method, below(&config.url.0, &request.path)?).headers(headers);
    if let Some(parent) = call.traceparent.as_deref().filter(is_plausible) {
        builder = builder.header("traceparent", parent);
    }
    let builder = builder.header("idempotency-key", &*call.idempotency_key).body(request.body.clone());
    builder.build().map_err(|error| error.without_url().to_string())
}

fn headers(config: &ServiceConfig, given: &[(String, String)]) -> Result<HeaderMap, String> {
    // Some servers read _ as -.
    let plain = |name: &HeaderName| name.as_str().replace('_', "-");
    let has_userinfo = !config.url.0.username().is_empty() || config.url.0.password().is_some();
    if given.len() > 100 {
        return Err("it has more than 100 headers".into());
    }
    let mut headers = config.headers.clone();
    for (name, value) in given {
        let name = HeaderName::try_from(name).map_err(|_| format!("\"{name:.64}\" is not a header's name"))?;
        let meant = plain(&name);
        let is_configured =
            config.headers.keys().any(|ours| plain(ours) == meant) || (has_userinfo && meant == "authorization");
        if is_the_hosts(&meant) || is_routing(&meant) || is_configured {
            return Err(format!("a plugin may not set the header {name}"));
        }
        let value = HeaderValue::try_from(value).map_err(|_| format!("the header {name} holds a control character"))?;
        headers.append(name, value);
    }
    Ok(headers)
}

/// Appends a path and a query to the granted URL's own. They are never resolved against it, so its host stays.
fn below(granted: &Url, wanted: &str) -> Result<Url, String> {
    if wanted.len() > 8192 || wanted.contains(|c: char| c == '#' || c.is_control()) {
        return Err("its path holds a # or a control character, or has more than 8192 bytes".into());
    }
    let (path, query) = wanted.split_once('?').unwrap_or((wanted, ""));
    let mut url = granted.clone();
    if !path.is_empty() {
        if path.contains("//") || !path.split('/').all(stays_below) {
            return Err("its path must lie below the service's url, with no .., //, \\ or encoded /".into());
        }
        url.set_path(&format!("{}/{}", granted.path().trim_end_matches('/'), path.trim_start_matches('/')));
    }
    if !query.is_empty() {
        // Some servers take ; for &.
        let mut names = query.split(';').flat_map(|part| form_urlencoded::parse(part.as_bytes())).map(|(name, _)| name);
        if names.any(|name| granted.query_pairs().any(|(ours, _)| ours.eq_ignore_ascii_case(&name))) {
            return Err("its query sets a parameter that the service's url sets".into());
        }
        url.set_query(Some(&granted.query().map_or(query.into(), |ours| format!("{ours}&{query}"))));
    }
    Ok(url)
}

/// Whether a segment is just a name, however often the servers on the way decode it.
fn stays_below(segment: &str) -> bool {
    let mut segment = segment.to_owned();
    for _ in 0..4 {
        // Some servers drop what follows a ;, and spaces at the end.
        let name = segment.split(';').next().unwrap_or_default().trim();
        if name == "." || name == ".." || segment.contains(|c: char| c == '/' || c == '\\' || c.is_control()) {
            return false;
        }
        match percent_decode_str(&segment).decode_utf8() {
            Ok(decoded) if decoded == segment => return true,
            Ok(decoded) => segment = decoded.into_owned(),
            Err(_) => return false,
        }
    }
    false
}
