//! The rules for column types that both dialects share.

use snowchute_model::ColumnType::{self, *};
use snowchute_model::split_type_name;

/// The length of a Snowflake `VARCHAR` that is declared without one.
const DEFAULT_VARCHAR_LENGTH: u32 = 16 << 20;

/// The names of the types that each dialect defines differently.
pub(crate) struct TypeNames {
    pub text: &'static str,
    pub integer: &'static str,
    pub decimal: &'static str,
    pub json: &'static str,
}

impl TypeNames {
    pub fn format_type(&self, column_type: ColumnType) -> String {
        match column_type {
            Text(Some(length)) => format!("VARCHAR({length})"),
            Text(None) => self.text.to_owned(),
            Boolean => "BOOLEAN".to_owned(),
            Integer => self.integer.to_owned(),
            Decimal { precision, scale } => format!("{}({precision},{scale})", self.decimal),
            Float => "FLOAT".to_owned(),
            Date => "DATE".to_owned(),
            Time(fraction_digits) => format!("TIME({fraction_digits})"),
            Timestamp(fraction_digits) => format!("TIMESTAMP_NTZ({fraction_digits})"),
            TimestampTz(fraction_digits) => format!("TIMESTAMP_TZ({fraction_digits})"),
            Json => self.json.to_owned(),
        }
    }
}

/// A type in a catalog, split into its lower-case name and its parenthesised sizes.
pub(crate) struct CatalogType {
    pub name: String,
    sizes: Vec<u32>,
}

impl CatalogType {
    /// A type that does not parse has an empty name and no sizes.
    pub fn new(catalog_type: &str) -> Self {
        let (name, sizes) = split_type_name(catalog_type).unwrap_or_default();
        Self { name, sizes }
    }

    /// Returns the column type, if the name has the same meaning in both dialects.
    pub fn to_standard_type(&self) -> Option<ColumnType> {
        let fraction_digits = self.sizes.first().map_or(ColumnType::NANOS, |&digits| digits.min(9) as u8);
        Some(match self.name.as_str() {
            "boolean" | "bool" => Boolean,
            "date" => Date,
            "time" => Time(fraction_digits),
            "timestamp" | "timestamp_ntz" | "datetime" => Timestamp(fraction_digits),
            "timestamp_tz" | "timestamp_ltz" | "timestamptz" => TimestampTz(fraction_digits),
            "variant" | "object" | "array" | "json" | "json_text" => Json,
            _ => return None,
        })
    }

    pub fn get_precision(&self) -> u8 {
        self.sizes.first().map_or(38, |&precision| precision.clamp(1, 38) as u8)
    }

    pub fn to_decimal(&self) -> ColumnType {
        let precision = self.get_precision();
        Decimal { precision, scale: self.sizes.get(1).map_or(0, |&scale| scale.min(precision.into()) as u8) }
    }

    pub fn to_text(&self) -> ColumnType {
        Text(self.sizes.first().copied().filter(|&length| length < DEFAULT_VARCHAR_LENGTH))
    }
}

/// Returns whether the cast from `from` to `to` preserves each value or fails on it, and never rounds or truncates.
/// Each dialect decides itself whether that holds from `Float` to `Text`.
pub(crate) fn is_lossless_cast(from: ColumnType, to: ColumnType) -> bool {
    match (from, to) {
        (Float, Text(_)) => false,
        (_, Text(None) | Json) | (Date, Timestamp(_)) => true,
        (Text(Some(from)), Text(Some(to))) => to >= from,
        (Integer, Decimal { .. }) | (Decimal { scale: 0, .. }, Integer) => true,
        // A column's type becomes float only if each of its values has the same digits as a float.
        (Integer | Decimal { .. }, Float) => true,
        (Decimal { scale: from, .. }, Decimal { scale: to, .. })
        | (Time(from), Time(to))
        | (Timestamp(from), Timestamp(to))
        | (TimestampTz(from), TimestampTz(to)) => to >= from,
        _ => false,
    }
}
