//! Parses the writer's schema into the subset that decoding needs.
//!
//! Names and defaults are not validated: decoding does not use them, and real files often violate the specification
//! there.

use encoding_rs::Encoding;
use foldhash::HashMap;
use serde_json::Value as Json;

use crate::limits;
use crate::read::logical_type::LogicalType;
use crate::read::records::VALUE_COLUMN;

/// An index into [`AvroSchema::types`]. The indirection allows a named type to be recursive.
pub type TypeId = usize;

const MAX_NOTED_FIELDS: usize = 20;

pub enum AvroType {
    Null,
    Boolean,
    Integer(LogicalType),
    Float,
    Double,
    Bytes(LogicalType),
    Fixed(usize, LogicalType),
    Enum(Vec<String>),
    Union(Vec<TypeId>),
    Array(TypeId),
    Map(TypeId),
    Record(Vec<(String, TypeId)>),
}

#[derive(Default)]
pub struct AvroSchema {
    pub types: Vec<AvroType>,
    pub columns: Vec<(String, TypeId)>,
    /// The names of the fields that have unannotated binary values.
    pub binary_fields: Vec<String>,
    named_types: HashMap<String, TypeId>,
    encoding: Option<&'static Encoding>,
}

impl AvroSchema {
    pub fn parse_json(json: &[u8], encoding: Option<&'static Encoding>) -> Result<Self, String> {
        // Each JSON value except the first follows one of these bytes, and uses about 100 bytes when parsed.
        if memchr::memchr3_iter(b',', b'[', b'{', json).count() > limits::MAX_AVRO_SCHEMA_VALUES {
            return Err(format!(
                "its Avro schema has more than the limit of {} values",
                limits::MAX_AVRO_SCHEMA_VALUES
            ));
        }
        let mut schema = Self { encoding, ..Self::default() };
        let root = serde_json::from_slice(json).ok().and_then(|json| schema.add_type(&json, "", VALUE_COLUMN));
        let root = root.ok_or_else(|| {
            format!(
                "its Avro schema is not valid, or has a type name of more than {} bytes",
                limits::MAX_IDENTIFIER_BYTES
            )
        })?;
        schema.columns = match &schema.types[root] {
            AvroType::Record(fields) => fields.clone(),
            _ => vec![(VALUE_COLUMN.to_owned(), root)],
        };
        Ok(schema)
    }

    /// Estimates the maximum decoded bytes per stored byte. One stored byte can expand to an enum symbol or a field
    /// name.
    pub fn estimate_expansion_factor(&self) -> usize {
        let is_root = |fields: &[(String, TypeId)]| fields == self.columns;
        let factors = self.types.iter().map(|avro_type| match avro_type {
            AvroType::Enum(symbols) => symbols.iter().map(String::len).max().unwrap_or(0) / 8,
            AvroType::Record(fields) if !is_root(fields) => {
                fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0) / 2
            }
            _ => 0,
        });
        factors.max().unwrap_or(0) + 2
    }

    /// Returns `true` if a stored byte can expand to many times [`Self::estimate_expansion_factor`].
    pub fn can_exceed_expansion_factor(&self) -> bool {
        const TOLERATED_FACTOR: usize = 8;
        let max_bytes = self.estimate_expansion_factor().saturating_mul(TOLERATED_FACTOR).max(64);
        // The types that are reachable through a union, an array or a map, each of which consumes a byte.
        let mut pending: Vec<TypeId> = self.columns.iter().map(|(_, id)| *id).collect();
        for avro_type in &self.types {
            match avro_type {
                AvroType::Union(branches) => pending.extend(branches),
                AvroType::Array(item) if self.has_empty_encoding(*item) => return true,
                AvroType::Array(item) | AvroType::Map(item) => pending.push(*item),
                _ => {}
            }
        }
        // Pair each type with the length of the keys that are written before its first byte is consumed.
        let mut pending: Vec<(TypeId, usize)> = pending.into_iter().map(|id| (id, 0)).collect();
        for _ in 0..limits::MAX_AVRO_SCHEMA_VALUES {
            let Some((id, key_bytes)) = pending.pop() else { return false };
            let value_bytes = match &self.types[id] {
                _ if key_bytes > 0 && self.has_empty_encoding(id) => return true,
                AvroType::Record(fields) if pending.len() < limits::MAX_AVRO_SCHEMA_VALUES => {
                    let get_inherited = |index| if index == 0 { key_bytes } else { 0 };
                    let fields = fields.iter().enumerate();
                    pending.extend(fields.map(|(index, (name, id))| (*id, get_inherited(index) + name.len() + 1)));
                    0
                }
                AvroType::Record(_) => return true,
                AvroType::Bytes(LogicalType::Decimal { scale })
                | AvroType::Fixed(_, LogicalType::Decimal { scale }) => scale.unsigned_abs().into(),
                _ => 0,
            };
            if key_bytes + value_bytes > max_bytes {
                return true;
            }
        }
        true
    }

    fn has_empty_encoding(&self, id: TypeId) -> bool {
        match &self.types[id] {
            AvroType::Null | AvroType::Fixed(0, _) => true,
            AvroType::Record(fields) => fields.is_empty(),
            _ => false,
        }
    }

    fn add_type(&mut self, json: &Json, namespace: &str, field: &str) -> Option<TypeId> {
        if let Json::Array(branches) = json {
            let branches =
                branches.iter().map(|branch| self.add_type(branch, namespace, field)).collect::<Option<_>>()?;
            self.types.push(AvroType::Union(branches));
            return Some(self.types.len() - 1);
        }
        let Some(type_name) = json.as_str().or(json["type"].as_str()) else {
            return self.add_type(json.get("type")?, namespace, field);
        };
        // Reserve the index first, so that a record's fields can refer to the record.
        let type_id = self.types.len();
        self.types.push(AvroType::Null);
        let mut full_name = format!("{namespace}.");
        if matches!(type_name, "record" | "error" | "enum" | "fixed") {
            full_name = qualify_name(json["name"].as_str()?, json["namespace"].as_str().unwrap_or(namespace));
            if full_name.len() > limits::MAX_IDENTIFIER_BYTES {
                return None;
            }
            self.named_types.insert(full_name.clone(), type_id);
        }
        let namespace = full_name.rsplit_once('.')?.0;
        self.types[type_id] = match type_name {
            "null" => AvroType::Null,
            "boolean" => AvroType::Boolean,
            "int" | "long" => AvroType::Integer(resolve_integer_type(json["logicalType"].as_str().unwrap_or_default())),
            "float" => AvroType::Float,
            "double" => AvroType::Double,
            "string" => AvroType::Bytes(LogicalType::Text),
            "bytes" => AvroType::Bytes(self.resolve_bytes_type(json, field)?),
            "fixed" => AvroType::Fixed(json["size"].as_u64()?.try_into().ok()?, self.resolve_bytes_type(json, field)?),
            "enum" => AvroType::Enum(serde_json::from_value(json["symbols"].clone()).ok()?),
            "array" => AvroType::Array(self.add_type(&json["items"], namespace, field)?),
            "map" => AvroType::Map(self.add_type(&json["values"], namespace, field)?),
            "record" | "error" => {
                let fields = json["fields"].as_array()?.iter().map(|field| {
                    let name = field["name"].as_str()?;
                    Some((name.to_owned(), self.add_type(&field["type"], namespace, name)?))
                });
                AvroType::Record(fields.collect::<Option<_>>()?)
            }
            name => {
                return [namespace, ""]
                    .iter()
                    .find_map(|candidate_namespace| self.named_types.get(&qualify_name(name, candidate_namespace)))
                    .copied();
            }
        };
        Some(type_id)
    }

    fn resolve_bytes_type(&mut self, json: &Json, field: &str) -> Option<LogicalType> {
        Some(match (json["logicalType"].as_str(), json["size"].as_u64()) {
            (Some("decimal"), _) => {
                LogicalType::Decimal { scale: json["scale"].as_u64().unwrap_or(0).try_into().ok()? }
            }
            (Some("uuid"), Some(16)) => LogicalType::Uuid,
            (Some("duration"), Some(12)) => LogicalType::Interval,
            _ => {
                // The note lists only the first few names, and each branch of a union would add a duplicate.
                if self.binary_fields.len() < MAX_NOTED_FIELDS && self.binary_fields.iter().all(|name| name != field) {
                    self.binary_fields.push(field.to_owned());
                }
                LogicalType::Binary(self.encoding)
            }
        })
    }
}

/// Returns the full name of a type. A name in the empty namespace starts with a dot.
fn qualify_name(name: &str, namespace: &str) -> String {
    if name.contains('.') { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn resolve_integer_type(logical_type: &str) -> LogicalType {
    let (kind, unit) = logical_type.rsplit_once('-').unwrap_or((logical_type, ""));
    let ticks_per_second = match unit {
        "millis" => 1_000,
        "micros" => 1_000_000,
        "nanos" => 1_000_000_000,
        _ => return if logical_type == "date" { LogicalType::Date } else { LogicalType::Unannotated },
    };
    match kind {
        "time" => LogicalType::Time { ticks_per_second },
        "timestamp" | "local-timestamp" => LogicalType::Timestamp { ticks_per_second, is_zoned: kind == "timestamp" },
        _ => LogicalType::Unannotated,
    }
}
