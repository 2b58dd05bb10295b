//! What Avro and Protobuf share: reading bytes that may be anything, and writing values as JSON.

use std::{fmt::Display, io::Write as _};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use num_bigint::BigInt;
use serde::Serialize;

/// How deep values may nest. Protobuf's own libraries stop here too.
const DEEPEST: u32 = 100;
/// The most bytes in a decimal, and the most places by which its point may be moved.
const WIDEST_DECIMAL: usize = 512;

/// Why a body does not fit its schema, and where.
#[derive(Debug)]
pub struct Misfit(Box<(String, String)>);

pub type Result<T = ()> = std::result::Result<T, Misfit>;

impl Misfit {
    #[cold]
    pub fn new(why: impl Display) -> Self {
        Self(Box::new((why.to_string(), String::new())))
    }

    /// Adds the name of the field that it was met in.
    #[cold]
    pub fn within(mut self, field: &str) -> Self {
        self.0.1 = format!("/{field}{}", self.0.1);
        self
    }
}

impl Display for Misfit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (why, path) = &*self.0;
        if path.is_empty() { f.write_str(why) } else { write!(f, "{why}, at {path}") }
    }
}

/// The bytes that are still to be read.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| Misfit::new("it ends too soon"))
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("it took as many"))
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Misfit::new("a number has over ten bytes"))
    }

    #[inline]
    pub fn signed(&mut self) -> Result<i64> {
        self.varint().map(unzigzag)
    }
}

pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// JSON as it is written.
pub struct Output {
    pub json: Vec<u8>,
    limit: usize,
}

impl Output {
    pub fn new(input: &[u8], limit: usize) -> Self {
        Self { json: Vec::with_capacity(128 + 2 * input.len()), limit }
    }

    /// A few bytes can stand for any amount of JSON, so this is asked before each value.
    #[inline]
    pub fn allows(&self, depth: u32) -> Result {
        if depth > DEEPEST {
            return Err(Misfit::new(format_args!("it nests over {DEEPEST} deep")));
        }
        if self.is_full() { Err(Misfit::new("it is too large")) } else { Ok(()) }
    }

    pub fn is_full(&self) -> bool {
        self.json.len() > self.limit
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
    pub fn string(&mut self, bytes: &[u8]) -> Result {
        str::from_utf8(bytes).map(|text| self.value(text)).map_err(|_| Misfit::new("a string is not UTF-8"))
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

    /// As a string, since most readers would round a number. `unscaled` is big-endian two's complement.
    pub fn decimal(&mut self, unscaled: &[u8], scale: i64) -> Result {
        let places = scale.unsigned_abs() as usize;
        if unscaled.len().max(places) > WIDEST_DECIMAL {
            return Err(Misfit::new(format_args!("a decimal has over {WIDEST_DECIMAL} bytes or places")));
        }
        let number = BigInt::from_signed_bytes_be(unscaled);
        let sign = if number < BigInt::ZERO { "-" } else { "" };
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

/// The instant that lies this many nanoseconds after the epoch.
pub fn instant(nanos: i128) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_nanosecond(nanos).ok()
}

pub fn uuid(bytes: &[u8; 16]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
}

/// A member's name, ready to be written before its value.
pub struct Label {
    pub name: String,
    pub json: String,
}

impl Label {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), json: format!("{}:", serde_json::json!(name)) }
    }
}
