//! CloudEvents 1.0, by its Kafka binding and its JSON format.
//!
//! An event in binary mode is read by way of its structured form, so pointers and schemas serve for both.

use std::borrow::Cow;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::json;

use crate::{
    Fault, Header, Message, Policy,
    json::{self, Document},
    outgoing::Emit,
    rfc3339,
};

const STRUCTURED: &str = "application/cloudevents";

/// The attribute that a header holds. Bridges from HTTP leave its dash and its capitals in the name.
fn attribute(header: &Header) -> Option<(&str, &str)> {
    let name = match &*header.name {
        [b'c' | b'C', b'e' | b'E', b'_' | b'-', name @ ..] if name.iter().all(u8::is_ascii_alphanumeric) => name,
        name if name.eq_ignore_ascii_case(b"content-type") => b"datacontenttype",
        _ => return None,
    };
    Some((str::from_utf8(name).ok()?, str::from_utf8(header.value.as_deref()?).ok()?))
}

pub(crate) fn is_binary(message: &Message) -> bool {
    let mut has_version = false;
    for (name, value) in message.headers.iter().filter_map(attribute) {
        let start = value.get(..STRUCTURED.len()).filter(|_| name == "datacontenttype");
        if start.is_some_and(|start| start.eq_ignore_ascii_case(STRUCTURED)) {
            return false;
        }
        has_version |= name.eq_ignore_ascii_case("specversion");
    }
    has_version
}

/// The structured form of a binary event, and whether that has the data. It does if the data is JSON.
pub(crate) fn structure(headers: &[Header], data: Option<&str>) -> (Vec<u8>, bool) {
    let data = data.filter(|data| json::check(data).is_ok());
    let mut json = Vec::with_capacity(64 * headers.len() + data.map_or(0, str::len) + 16);
    json.push(b'{');
    for (name, value) in headers.iter().filter_map(attribute).filter(|(name, _)| !name.eq_ignore_ascii_case("data")) {
        json.push(b'"');
        json.extend(name.bytes().map(|byte| byte.to_ascii_lowercase()));
        json.extend(b"\":");
        serde_json::to_writer(&mut json, value).expect("a vector takes any string");
        json.push(b',');
    }
    match data {
        Some(data) => [b"\"data\":", data.as_bytes()].into_iter().for_each(|part| json.extend_from_slice(part)),
        None => _ = json.pop_if(|last| *last == b','),
    }
    json.push(b'}');
    (json, data.is_some())
}

fn text<'a>(event: &Document<'a>, name: &str) -> Result<Option<Cow<'a, str>>, Fault> {
    Ok(event.member(name)?.and_then(json::scalar).filter(|text| !text.is_empty()))
}

pub(crate) fn check_version(event: &Document) -> Result<(), Fault> {
    match text(event, "specversion")? {
        Some(version) if version.starts_with("1.") => Ok(()),
        Some(version) => Err(Fault::undecodable(format!("this is CloudEvents {version}, and only 1.0 is read"))),
        None => {
            Err(Fault::undecodable("this is no CloudEvent: it has neither specversion nor a ce_specversion header"))
        }
    }
}

/// A source is a URI, which has no spaces, so no two events share this.
pub(crate) fn identity(event: &Document) -> Result<String, Fault> {
    let required = |name| text(event, name)?.ok_or_else(|| Fault::undecodable(format!("the CloudEvent has no {name}")));
    let (source, id) = (required("source")?, required("id")?);
    let source = if source.contains(' ') { source.replace(' ', "%20").into() } else { source };
    Ok([&*source, " ", &*id].concat())
}

/// A structured event's data, where that is not JSON: the bytes that binary mode would have as its body.
pub(crate) fn opaque_data(event: &Document) -> Result<Option<Bytes>, Fault> {
    if let Some(encoded) = text(event, "data_base64")? {
        let data = BASE64_STANDARD.decode(&*encoded);
        return data.map(|data| Some(data.into())).map_err(|_| Fault::undecodable("data_base64 is not base64"));
    }
    let Some(string) = event.member("data")?.filter(|data| data.starts_with('"')) else { return Ok(None) };
    let is_text = text(event, "datacontenttype")?.is_some_and(|media| !media.to_lowercase().contains("json"));
    Ok(json::scalar(string).filter(|_| is_text).map(|text| text.into_owned().into()))
}

fn attributes(policy: &Policy, emit: &Emit) -> [(&'static str, String); 5] {
    let source = policy.format.source.clone().unwrap_or_else(|| format!("/onceward/{}", policy.pipeline));
    [
        ("specversion", "1.0".into()),
        ("id", emit.id.to_string()),
        ("source", source),
        ("type", emit.event_type.into()),
        ("time", rfc3339(emit.at)),
    ]
}

pub(crate) fn write_binary(policy: &Policy, emit: &Emit) -> (Vec<Header>, String) {
    let headers = attributes(policy, emit).map(|(name, value)| Header::new(&format!("ce_{name}"), value));
    (headers.into_iter().chain([Header::new("content-type", "application/json")]).collect(), emit.payload.into())
}

pub(crate) fn write_structured(policy: &Policy, emit: &Emit) -> (Vec<Header>, String) {
    let members = attributes(policy, emit).map(|(name, value)| format!(r#""{name}":{},"#, json!(value))).concat();
    let body = format!(r#"{{{members}"datacontenttype":"application/json","data":{}}}"#, emit.payload);
    (vec![Header::new("content-type", format!("{STRUCTURED}+json; charset=UTF-8"))], body)
}
