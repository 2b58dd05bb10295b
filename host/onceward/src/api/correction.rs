//! Makes a dead letter's corrected body, and checks that it is still the same event.

use std::collections::BTreeMap;

use onceward_engine::{Content, Decoder, Item, Message};
use onceward_store::Corrector;
use serde_json::value::RawValue;

pub struct Correction<'a> {
    pub decoder: Decoder,
    pub edit: Edit<'a>,
}

pub enum Edit<'a> {
    Replace(&'a str),
    /// RFC 7396.
    Merge(&'a RawValue),
}

impl Corrector for Correction<'_> {
    fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    fn correct(&self, letter: &Item) -> Result<String, String> {
        let was = &letter.event;
        if was.message.offset == Message::TIMER_OFFSET {
            return Err("it is a timer, which has no body".into());
        }
        let body = match self.edit {
            Edit::Replace(body) => body.to_owned(),
            Edit::Merge(patch) => {
                let original = self.decoder.body(&was.message).map_err(|outage| outage.to_string())?;
                let body = letter.life.correction.as_deref().map_or(&*original, str::as_bytes);
                let body = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body));
                merge(Some(body.map_err(|_| "its body is not JSON, so give a whole new one")?), patch)
            }
        };
        let is =
            self.decoder.decode_corrected(was.message.clone(), Some(&body)).map_err(|outage| outage.to_string())?;
        match &is.content {
            Content::Invalid(fault) => Err(fault.reason.clone()),
            // Under a new id, the same event could take effect twice.
            _ if is.id != was.id && *was.id != was.message.position() => {
                Err(format!("it must keep its event id, {:?}", was.id))
            }
            _ if is.key != letter.key && letter.life.wait.holds => {
                Err(format!("it holds the key {:?}, and must keep it", letter.key))
            }
            _ => Ok(body),
        }
    }
}

/// What the patch does not name stays as it was written, so no number is rounded on the way.
fn merge(target: Option<&RawValue>, patch: &RawValue) -> String {
    fn members(json: &RawValue) -> Option<BTreeMap<String, &RawValue>> {
        serde_json::from_str(json.get()).ok()
    }
    let Some(mut changes) = members(patch) else { return patch.get().into() };
    let mut merged = BTreeMap::new();
    for (name, value) in target.and_then(members).unwrap_or_default() {
        match changes.remove(&name) {
            None => _ = merged.insert(name, value.get().into()),
            Some(change) if change.get() == "null" => {}
            Some(change) => _ = merged.insert(name, merge(Some(value), change)),
        }
    }
    let added = changes.into_iter().filter(|(_, change)| change.get() != "null");
    merged.extend(added.map(|(name, change)| (name, merge(None, change))));
    let members = merged.into_iter().map(|(name, value): (_, String)| format!("{}:{value}", serde_json::json!(name)));
    format!("{{{}}}", Vec::from_iter(members).join(","))
}
