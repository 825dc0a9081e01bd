//! Parses one JSON value with `jiter`, and rejects duplicate keys and excessive nesting.
//!
//! `HAS_ESCAPES` is false if the text contains no backslash, in which case strings are borrowed without unescaping.

use std::hash::BuildHasher;

use jiter::{Jiter, JiterError, Peek};

use super::key_cache::{JsonCursor, KeyCache, NodeId};
use crate::limits;
use crate::value::cell::{Cell, Value};
use crate::value::variant;

/// The reason why a record is invalid.
pub struct InvalidJson(pub String);

impl From<JiterError> for InvalidJson {
    #[cold]
    fn from(error: JiterError) -> Self {
        Self(format!("this is not valid JSON: {}", error.error_type))
    }
}

#[derive(Default)]
pub struct CellParser {
    pub key_cache: KeyCache,
    /// A stack of the key hashes of all open objects, for detecting duplicate keys.
    key_hashes: Vec<u64>,
    hasher: foldhash::fast::RandomState,
    /// Whether the current value contains a number that a `VARIANT` would round.
    has_inexact_number: bool,
}

impl CellParser {
    /// Parses the next value, whose key is at `node`. A nested value is validated and returned as its source text.
    #[inline(always)]
    pub fn parse_cell<'a, const HAS_ESCAPES: bool>(
        &mut self,
        json: &'a mut JsonCursor,
        peek: Peek,
        node: NodeId,
    ) -> Result<Cell<'a>, InvalidJson> {
        Ok(match peek {
            Peek::String if HAS_ESCAPES => Cell::String(json.jiter.known_str()?.as_bytes()),
            Peek::String => Cell::String(json.jiter.known_bytes()?),
            Peek::Null => json.jiter.known_null().map(|()| Cell::Null)?,
            Peek::True | Peek::False => Cell::Value(Value::Boolean(json.jiter.known_bool(peek)?)),
            Peek::Object | Peek::Array => self.parse_raw_value(json, peek, node)?,
            Peek::NaN | Peek::Infinity => Cell::Value(Value::Float(parse_non_finite(json)?)),
            Peek::Minus if json.get_remaining().starts_with(b"-I") => {
                Cell::Value(Value::Float(parse_non_finite(json)?))
            }
            _ => Cell::Number(json.jiter.known_number_bytes(peek)?),
        })
    }

    /// Validates the next value and returns its source text.
    pub fn parse_raw_value<'j>(
        &mut self,
        json: &mut JsonCursor<'j>,
        peek: Peek,
        node: NodeId,
    ) -> Result<Cell<'j>, InvalidJson> {
        let start = json.get_remaining();
        self.key_hashes.clear();
        self.has_inexact_number = false;
        self.validate_value(json, peek, node, 0)?;
        let text = &start[..start.len() - json.get_remaining().len()];
        Ok(if self.has_inexact_number { Cell::InexactJson(text) } else { Cell::Json(text) })
    }

    #[inline(always)]
    fn validate_value(
        &mut self,
        json: &mut JsonCursor,
        peek: Peek,
        node: NodeId,
        depth: usize,
    ) -> Result<(), InvalidJson> {
        match peek {
            Peek::String => drop(json.jiter.known_bytes()?),
            Peek::Object | Peek::Array => self.validate_nested(json, peek, node, depth + 1)?,
            Peek::Null => json.jiter.known_null()?,
            Peek::True | Peek::False => drop(json.jiter.known_bool(peek)?),
            _ => self.has_inexact_number |= !variant::is_exact_number(json.jiter.known_number_bytes(peek)?),
        }
        Ok(())
    }

    fn validate_nested(
        &mut self,
        json: &mut JsonCursor,
        peek: Peek,
        mut node: NodeId,
        depth: usize,
    ) -> Result<(), InvalidJson> {
        if depth > limits::MAX_NESTING_DEPTH {
            return Err(InvalidJson(format_depth_error()));
        }
        if peek == Peek::Array {
            let mut next = json.jiter.known_array()?;
            while let Some(peek) = next {
                self.validate_value(json, peek, node, depth)?;
                next = json.jiter.array_step()?;
            }
            return Ok(());
        }
        let first_hash_index = self.key_hashes.len();
        loop {
            let is_first = self.key_hashes.len() == first_hash_index;
            let parse_key_hash = |jiter: &mut Jiter| {
                parse_key::<false>(jiter, is_first)?.map(|key| hash_key(&self.hasher, key)).transpose()
            };
            let Some(key_hash) = self.key_cache.read_next_key(json, &mut node, is_first, parse_key_hash)? else {
                break;
            };
            self.key_hashes.push(key_hash);
            let peek = json.jiter.peek()?;
            self.validate_value(json, peek, node, depth)?;
        }
        if has_duplicate(&mut self.key_hashes[first_hash_index..]) {
            return Err(InvalidJson("a nested object has a duplicate key, so one value would be lost".to_owned()));
        }
        self.key_hashes.truncate(first_hash_index);
        Ok(())
    }
}

/// Parses `NaN`, `Infinity` or `-Infinity`, which Python and other languages write although JSON lacks them.
#[cold]
fn parse_non_finite(json: &mut JsonCursor) -> Result<f64, InvalidJson> {
    let literals = [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];
    let matched = literals.into_iter().find(|(literal, _)| json.skip_prefix(literal.as_bytes()));
    matched.map(|(_, float)| float).ok_or_else(|| InvalidJson("this is not valid JSON: expected a value".to_owned()))
}

#[inline(always)]
pub fn parse_key<'a, const HAS_ESCAPES: bool>(
    json: &'a mut Jiter,
    is_first: bool,
) -> Result<Option<&'a [u8]>, JiterError> {
    match (HAS_ESCAPES, is_first) {
        (true, true) => Ok(json.known_object()?.map(str::as_bytes)),
        (true, false) => Ok(json.next_key()?.map(str::as_bytes)),
        (false, true) => json.next_object_bytes(),
        (false, false) => json.next_key_bytes(),
    }
}

/// Hashes the unescaped form of `key`, so that equal keys hash equally however they are escaped.
fn hash_key(hasher: &impl BuildHasher, key: &[u8]) -> Result<u64, JiterError> {
    match key.contains(&b'\\') {
        true => Ok(hasher.hash_one(Jiter::new(&[b"\"", key, b"\""].concat()).next_str()?.as_bytes())),
        false => Ok(hasher.hash_one(key)),
    }
}

fn has_duplicate(key_hashes: &mut [u64]) -> bool {
    if key_hashes.len() <= 16 {
        return (1..key_hashes.len()).any(|index| key_hashes[..index].contains(&key_hashes[index]));
    }
    key_hashes.sort_unstable();
    key_hashes.windows(2).any(|pair| pair[0] == pair[1])
}

/// Checks that `text` is one JSON value that Snowflake's `PARSE_JSON` accepts, and returns its cell.
pub fn validate_json(text: &[u8]) -> Result<Cell<'_>, String> {
    let parse_value = || {
        let mut json = JsonCursor::new(text, Vec::new());
        let peek = json.jiter.peek()?;
        let cell = CellParser::default().parse_raw_value(&mut json, peek, NodeId::UNCACHED)?;
        json.jiter.finish()?;
        Ok(cell)
    };
    parse_value().map_err(|InvalidJson(reason)| reason)
}

#[cold]
pub fn format_depth_error() -> String {
    format!("the JSON is nested deeper than the limit of {}", limits::MAX_NESTING_DEPTH)
}
