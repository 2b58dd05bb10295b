//! Reading JSON, with errors that name the field.

use serde::de::DeserializeOwned;

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    parse_text(str::from_utf8(json).map_err(|error| format!("it is not UTF-8: {error}"))?)
}

/// Quicker than bytes, in which each string would be checked on its own.
pub fn parse_text<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| explain::<T>(json.as_bytes(), &error))
}

/// As [`parse`], but refuses an array, from which serde would fill a struct's fields by position.
pub fn parse_object<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    match json.trim_ascii_start().first() {
        Some(b'{') => parse(json),
        _ => Err("expected a JSON object".into()),
    }
}

/// Tracking the path costs time, so only a parse that has failed is done again with it.
#[cold]
fn explain<T: DeserializeOwned>(json: &[u8], error: &serde_json::Error) -> String {
    let message = error.to_string();
    if !error.is_data() {
        return message;
    }
    let position = format!(" at line {} column {}", error.line(), error.column());
    let message = message.strip_suffix(&position).unwrap_or(&message);
    match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json)) {
        Err(traced) if traced.path().iter().next().is_some() => format!("`{}`: {message}", traced.path()),
        _ => message.into(),
    }
}

/// For tests, where a value that has no JSON form is a mistake in the test.
#[cfg(not(target_arch = "wasm32"))]
pub fn encode(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the value has no JSON form")
}
