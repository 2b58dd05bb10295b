//! A fake SQL table.

use std::{cmp::Ordering, collections::BTreeMap};

use crate::{
    Is, Row, Value,
    sql::{Condition, Write},
};

type Cells = BTreeMap<String, Value>;

#[derive(Clone)]
pub(crate) struct Table {
    primary_key: Vec<String>,
    rows: Vec<Cells>,
}

impl Table {
    pub fn new(primary_key: &[&str]) -> Self {
        Self { primary_key: primary_key.iter().map(|&it| it.into()).collect(), rows: Vec::new() }
    }

    pub fn json(&self) -> Vec<serde_json::Value> {
        self.rows.iter().map(|row| serde_json::json!(row)).collect()
    }

    /// An error leaves the table half written, so apply to a copy.
    pub fn apply(&mut self, write: Write) -> Result<(), String> {
        match write {
            Write::Insert(row) => self.insert(row),
            Write::Upsert { key, rest } => {
                match self.rows.iter_mut().find(|row| key.iter().all(|(column, it)| is(row, column, Is::Equal, it))) {
                    Some(row) => row.extend(rest),
                    None => self.insert([key, rest].concat())?,
                }
                Ok(())
            }
            Write::Update { set, add, conditions, expect } => {
                let picked = self.pick(&conditions, Some(expect))?;
                for &index in &picked {
                    let row = &mut self.rows[index];
                    for (column, by) in &add {
                        row.insert(column.clone(), sum(row.get(column).unwrap_or(&Value::Null), by)?);
                    }
                    row.extend(set.iter().cloned());
                }
                picked.into_iter().try_for_each(|index| self.check_unique(index))
            }
            Write::Delete { conditions, expect } => {
                for index in self.pick(&conditions, expect)?.into_iter().rev() {
                    self.rows.remove(index);
                }
                Ok(())
            }
        }
    }

    fn insert(&mut self, row: Row) -> Result<(), String> {
        self.rows.push(row.into_iter().collect());
        self.check_unique(self.rows.len() - 1)
    }

    fn check_unique(&self, index: usize) -> Result<(), String> {
        let same = |row: &&Cells| self.primary_key.iter().all(|it| row.get(it) == self.rows[index].get(it));
        if !self.primary_key.is_empty() && self.rows.iter().filter(same).count() > 1 {
            return Err(format!("another row has the same {}", self.primary_key.join(" and ")));
        }
        Ok(())
    }

    fn pick(&self, conditions: &[Condition], expect: Option<u32>) -> Result<Vec<usize>, String> {
        let meets = |&index: &usize| conditions.iter().all(|(column, how, it)| is(&self.rows[index], column, *how, it));
        let picked: Vec<_> = (0..self.rows.len()).filter(meets).collect();
        match expect {
            Some(expect) if picked.len() != expect as usize => {
                Err(format!("expected {expect} rows, and found {}", picked.len()))
            }
            _ => Ok(picked),
        }
    }
}

/// As in SQL, nothing compares to null.
fn is(row: &Cells, column: &str, how: Is, value: &Value) -> bool {
    let found = row.get(column).unwrap_or(&Value::Null);
    let exact = decimals(found, value).map(|(a, b, _)| a.cmp(&b));
    let order = exact.or_else(|| match (found, value) {
        (Value::Boolean(a), Value::Boolean(b)) => a.partial_cmp(b),
        (Value::Text(a), Value::Text(b)) => a.partial_cmp(b),
        (a, b) => float(a).zip(float(b)).and_then(|(a, b)| a.partial_cmp(&b)),
    });
    order.is_some_and(match how {
        Is::Equal => Ordering::is_eq,
        Is::NotEqual => Ordering::is_ne,
        Is::Less => Ordering::is_lt,
        Is::AtMost => Ordering::is_le,
        Is::Greater => Ordering::is_gt,
        Is::AtLeast => Ordering::is_ge,
    })
}

fn sum(a: &Value, b: &Value) -> Result<Value, String> {
    match (a, b) {
        (Value::Null, _) | (_, Value::Null) => Some(Value::Null),
        (Value::Integer(a), Value::Integer(b)) => a.checked_add(*b).map(Value::Integer),
        (Value::Float(_), _) | (_, Value::Float(_)) => float(a).zip(float(b)).map(|(a, b)| Value::Float(a + b)),
        _ => decimals(a, b).and_then(|(a, b, places)| Some(Value::Text(spell(a.checked_add(b)?, places)))),
    }
    .ok_or_else(|| format!("cannot add {b:?} to {a:?}"))
}

fn float(value: &Value) -> Option<f64> {
    match *value {
        Value::Integer(it) => Some(it as f64),
        Value::Float(it) => Some(it),
        Value::Text(ref text) => decimal(value).and(text.parse().ok()),
        _ => None,
    }
}

/// A number's digits, and how many of them follow the point. Decimals come as text, which a real column would convert.
/// Text with a leading zero, or with more digits than an `i128` holds, stays text.
fn decimal(value: &Value) -> Option<(i128, usize)> {
    match value {
        Value::Integer(it) => Some(((*it).into(), 0)),
        Value::Text(text) => {
            let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            let digits: i128 = text.replacen('.', "", 1).parse().ok()?;
            let is_plain = spell(digits.checked_abs()?, places) == text.strip_prefix('-').unwrap_or(text);
            is_plain.then_some((digits, places))
        }
        _ => None,
    }
}

/// The digits of two numbers, brought to the same number of places, and that number.
fn decimals(a: &Value, b: &Value) -> Option<(i128, i128, usize)> {
    let (a, b) = (decimal(a)?, decimal(b)?);
    let places = a.1.max(b.1);
    let widen = |(digits, from): (i128, usize)| (from..places).try_fold(digits, |digits, _| digits.checked_mul(10));
    Some((widen(a)?, widen(b)?, places))
}

fn spell(digits: i128, places: usize) -> String {
    let mut text = format!("{:01$}", digits.unsigned_abs(), places + 1);
    if places > 0 {
        text.insert(text.len() - places, '.');
    }
    if digits < 0 { format!("-{text}") } else { text }
}
