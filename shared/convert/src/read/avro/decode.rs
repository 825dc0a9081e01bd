//! Decodes Avro's binary encoding directly into cells.
//!
//! `apache-avro` is not used for this, because it allocates each value and each field name of every record.

use super::schema::{AvroSchema, AvroType, TypeId};
use crate::limits;
use crate::read::logical_type::{self, CellError};
use crate::read::varint::{decode_varint, decode_zigzag};
use crate::value::{Cell, Value};

/// Decodes values from a byte slice. Its methods return `None` if the bytes are truncated or do not match the schema.
pub struct Decoder<'a> {
    schema: &'a AvroSchema,
    pub remaining: &'a [u8],
}

#[derive(Default)]
pub struct DecodeBuffers {
    json: Vec<u8>,
    text: Vec<u8>,
    /// The first error among the items of the current nested value.
    first_error: Option<CellError>,
}

impl<'a> Decoder<'a> {
    pub fn new(schema: &'a AvroSchema, remaining: &'a [u8]) -> Self {
        Self { schema, remaining }
    }

    #[inline(always)]
    fn read_long(&mut self) -> Option<i64> {
        decode_varint(|| self.remaining.split_off_first().copied()).map(decode_zigzag)
    }

    #[inline(always)]
    fn read_size(&mut self) -> Option<usize> {
        self.read_long()?.try_into().ok()
    }

    #[inline(always)]
    fn read_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.read_size()?;
        self.remaining.split_off(..length)
    }

    fn read_array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.remaining.split_off(..N)?.try_into().ok()
    }

    /// Returns the type of the next value. For a union, consumes the branch index.
    #[inline(always)]
    fn resolve_type(&mut self, type_id: TypeId) -> Option<&'a AvroType> {
        match &self.schema.types[type_id] {
            AvroType::Union(branches) => Some(&self.schema.types[*branches.get(self.read_size()?)?]),
            avro_type => Some(avro_type),
        }
    }

    #[inline(always)]
    pub fn decode_cell<'s>(
        &mut self,
        type_id: TypeId,
        scratch: &'s mut DecodeBuffers,
    ) -> Option<Result<Cell<'s>, CellError>>
    where
        'a: 's,
    {
        match self.resolve_type(type_id)? {
            avro_type @ (AvroType::Array(_) | AvroType::Map(_) | AvroType::Record(_)) => {
                scratch.json.clear();
                scratch.first_error = None;
                self.write_json(avro_type, 0, scratch)?;
                Some(scratch.first_error.take().map_or_else(|| logical_type::validate_nested_value(&scratch.json), Err))
            }
            avro_type => self.decode_scalar(avro_type, &mut scratch.text),
        }
    }

    #[inline(always)]
    fn decode_scalar<'s>(
        &mut self,
        avro_type: &'a AvroType,
        text: &'s mut Vec<u8>,
    ) -> Option<Result<Cell<'s>, CellError>>
    where
        'a: 's,
    {
        Some(match avro_type {
            AvroType::Null => Ok(Cell::Null),
            AvroType::Boolean => {
                Ok(Cell::Value(Value::Boolean(*self.remaining.split_off_first().filter(|bit| **bit < 2)? == 1)))
            }
            AvroType::Integer(logical_type) => logical_type.decode_integer(self.read_long()?),
            AvroType::Float => Ok(logical_type::convert_f32(f32::from_le_bytes(self.read_array()?))),
            AvroType::Double => Ok(Cell::Value(Value::Float(f64::from_le_bytes(self.read_array()?)))),
            AvroType::Bytes(logical_type) => logical_type.decode_bytes(self.read_bytes()?, text),
            AvroType::Fixed(size, logical_type) => logical_type.decode_bytes(self.remaining.split_off(..*size)?, text),
            AvroType::Enum(symbols) => Ok(Cell::Text(symbols.get(self.read_size()?)?.as_bytes())),
            AvroType::Union(_) | AvroType::Array(_) | AvroType::Map(_) | AvroType::Record(_) => return None,
        })
    }

    /// Appends the next value as JSON.
    fn write_json(&mut self, avro_type: &'a AvroType, depth: usize, scratch: &mut DecodeBuffers) -> Option<()> {
        // Items can be encoded in zero bytes, so only these limits terminate a list that declares trillions of items.
        if depth > limits::MAX_NESTING_DEPTH || scratch.json.len() > limits::MAX_RECORD_BYTES {
            return None;
        }
        let write_item = |decoder: &mut Self, type_id, scratch: &mut DecodeBuffers| {
            decoder.resolve_type(type_id).and_then(|avro_type| decoder.write_json(avro_type, depth + 1, scratch))
        };
        match avro_type {
            AvroType::Record(fields) => {
                scratch.json.push(b'{');
                for (index, (name, type_id)) in fields.iter().enumerate() {
                    logical_type::write_key(name.as_bytes(), index == 0, &mut scratch.json);
                    write_item(self, *type_id, scratch)?;
                }
                scratch.json.push(b'}');
            }
            AvroType::Array(type_id) => {
                scratch.json.push(b'[');
                self.visit_items(|decoder, is_first| {
                    scratch.json.extend((!is_first).then_some(b','));
                    write_item(decoder, *type_id, scratch)
                })?;
                scratch.json.push(b']');
            }
            AvroType::Map(type_id) => {
                scratch.json.push(b'{');
                self.visit_items(|decoder, is_first| {
                    logical_type::write_key(
                        str::from_utf8(decoder.read_bytes()?).ok()?.as_bytes(),
                        is_first,
                        &mut scratch.json,
                    );
                    write_item(decoder, *type_id, scratch)
                })?;
                scratch.json.push(b'}');
            }
            _ => logical_type::write_item(
                self.decode_scalar(avro_type, &mut scratch.text)?,
                &mut scratch.first_error,
                &mut scratch.json,
            ),
        }
        Some(())
    }

    fn visit_items(&mut self, mut visit: impl FnMut(&mut Self, bool) -> Option<()>) -> Option<()> {
        let mut is_first = true;
        loop {
            let count = self.read_long()?;
            match count {
                0 => return Some(()),
                // A negative count is followed by the block's size in bytes.
                ..0 => drop(self.read_long()?),
                _ => {}
            }
            for _ in 0..count.unsigned_abs() {
                visit(self, std::mem::take(&mut is_first))?;
            }
        }
    }

    /// Skips one record and returns its decoded size in bytes. Returns `None` if it is malformed or exceeds
    /// `limits::MAX_DECODED_ROW_BYTES`.
    pub fn skip_record(&mut self, scratch: &mut DecodeBuffers) -> Option<usize> {
        self.schema.columns.iter().try_fold(0, |byte_count, (_, type_id)| {
            let cell_bytes = match self.decode_cell(*type_id, scratch)? {
                Ok(Cell::Text(text) | Cell::Json(text) | Cell::Number(text)) => text.len(),
                Ok(Cell::Value(Value::Number(number))) => number.scale.unsigned_abs().into(),
                Ok(_) => 0,
                // The report on an invalid row includes its nested values.
                Err(_) => scratch.json.len(),
            };
            Some(byte_count + cell_bytes).filter(|&byte_count| byte_count <= limits::MAX_DECODED_ROW_BYTES)
        })
    }
}
