//! The JSON form that Avro and Protobuf share, and its limits.

use std::{fmt::Display, io::Write as _};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use num_bigint::BigInt;
use serde::Serialize;

/// How deep values may nest. Protobuf's own libraries stop here too.
pub const DEEPEST: u32 = 100;
/// The most bytes in a decimal, and the most places by which its point may be moved.
const WIDEST_DECIMAL: usize = 512;

/// The error says why a body does not fit its schema.
pub type Result<T = ()> = std::result::Result<T, String>;

/// JSON as it is written.
pub struct Output {
    pub json: Vec<u8>,
    pub limit: usize,
    /// The fields in which an error was met, as a pointer.
    pub path: String,
}

impl Output {
    pub fn new(input: &[u8], limit: usize) -> Self {
        Self { json: Vec::with_capacity(128 + 2 * input.len()), limit, path: String::new() }
    }

    /// A few bytes can stand for any amount of JSON, so this is asked before each value.
    #[inline]
    pub fn allows(&self, depth: u32) -> Result {
        if depth > DEEPEST {
            return Err(format!("it nests over {DEEPEST} deep"));
        }
        if self.is_full() { Err("it is too large".into()) } else { Ok(()) }
    }

    pub fn is_full(&self) -> bool {
        self.json.len() > self.limit
    }

    /// Notes a field on an error's way out.
    #[cold]
    pub fn failed_in(&mut self, field: &str) {
        self.path = format!("/{field}{}", self.path);
    }

    #[inline]
    pub fn raw(&mut self, json: &str) {
        self.json.extend_from_slice(json.as_bytes());
    }

    /// Ends an object or an array whose every element was followed by a comma.
    #[inline]
    pub fn close(&mut self, bracket: u8) {
        self.json.pop_if(|last| *last == b',');
        self.json.push(bracket);
    }

    #[inline]
    pub fn value(&mut self, value: impl Serialize) {
        serde_json::to_writer(&mut self.json, &value).expect("a vector takes any value");
    }

    #[inline]
    pub fn key(&mut self, name: &str) {
        self.value(name);
        self.raw(":");
    }

    /// A string of something that needs no escapes.
    pub fn quoted(&mut self, text: impl Display) {
        write!(self.json, "\"{text}\"").expect("a vector takes any text");
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.quoted(BASE64_STANDARD.encode(bytes));
    }

    /// JSON has no numbers for the three that are not finite, and Protobuf's names for them serve.
    pub fn float(&mut self, value: impl Into<f64> + Serialize + Copy) {
        match value.into() {
            f64::INFINITY => self.quoted("Infinity"),
            f64::NEG_INFINITY => self.quoted("-Infinity"),
            wide if wide.is_nan() => self.quoted("NaN"),
            _ => self.value(value),
        }
    }

    /// As a string, since most readers would round a number.
    pub fn decimal(&mut self, number: &BigInt, scale: i64) -> Result {
        let places = scale.unsigned_abs() as usize;
        if (number.bits().div_ceil(8) as usize).max(places) > WIDEST_DECIMAL {
            return Err(format!("a decimal has over {WIDEST_DECIMAL} bytes or places"));
        }
        let sign = if *number < BigInt::ZERO { "-" } else { "" };
        if scale > 0 {
            let digits = format!("{:0>1$}", number.magnitude(), places + 1);
            let (whole, fraction) = digits.split_at(digits.len() - places);
            self.quoted(format_args!("{sign}{whole}.{fraction}"));
        } else {
            self.quoted(number * BigInt::from(10).pow(places as u32));
        }
        Ok(())
    }
}

pub fn uuid(bytes: &[u8; 16]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
}
