//! The options of one column in `columns`.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use snowchute_model::{ColumnType, DeclaredColumn, FixedWidthField, SignNotation, column_names};

use crate::scalars::SecretName;

const MAX_SCALE: u8 = snowchute_model::MAX_DECIMAL_DIGITS - 1;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum ColumnConfig {
    Type(ColumnType),
    Table(ColumnOptions),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ColumnOptions {
    /// The data type of the column. By default it is inferred from the values.
    #[serde(rename = "type")]
    pub column_type: Option<ColumnType>,
    /// The source header, key or dotted path to read, which renames the column. With a list, each row uses the first
    /// that has a value. `_source_time` selects the object's modification time.
    pub from: Option<FieldPaths>,
    /// Replaces each value with its HMAC-SHA-256 in lower-case hexadecimal, keyed with this secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<SecretName>,
    /// Refuses a file that lacks the column, and treats a row with a null in it as invalid.
    pub required: bool,
    /// When an existing column is changed to `text`, casts the stored values whose sources can no longer be read.
    pub allow_cast: bool,
    /// In a fixed-width file, the position of the field's first character, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<usize>,
    /// In a fixed-width file, the number of characters in the field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<usize>,
    /// In a fixed-width file, the number of trailing digits that are decimals. With 2, `001250` is 12.50.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub implied_scale: Option<u8>,
    /// In a fixed-width file, the meaning of a letter after a number. A leading or trailing `+` or `-` needs no option.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign: Option<SignNotation>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "the name or path of a field, or a list of them")]
pub enum FieldPaths {
    One(String),
    Several(Vec<String>),
}

impl<'de> Deserialize<'de> for ColumnConfig {
    /// The error of a derived untagged enum would not identify the invalid key or type.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            table @ toml::Value::Table(_) => table.try_into().map(Self::Table),
            other => other.try_into().map(Self::Type),
        }
        .map_err(|error| serde::de::Error::custom(error.message()))
    }
}

impl ColumnConfig {
    pub fn to_options(&self) -> ColumnOptions {
        match self {
            Self::Type(column_type) => ColumnOptions { column_type: Some(*column_type), ..ColumnOptions::default() },
            Self::Table(options) => {
                let hash_type = options.hash.as_ref().map(|_| ColumnType::TEXT);
                let scaled_type =
                    options.implied_scale.map(|scale| ColumnType::from_decimal_scale(scale.min(MAX_SCALE)));
                ColumnOptions { column_type: options.column_type.or(hash_type).or(scaled_type), ..options.clone() }
            }
        }
    }
}

impl ColumnOptions {
    pub(crate) fn get_from(&self) -> &[String] {
        match &self.from {
            None => &[],
            Some(FieldPaths::One(path)) => std::slice::from_ref(path),
            Some(FieldPaths::Several(paths)) => paths,
        }
    }

    /// Returns the paths of the fields that populate the column, which has the key `name` in `columns`.
    pub(crate) fn list_source_paths(&self, name: &str) -> Vec<String> {
        if self.from.is_none() { vec![name.to_owned()] } else { self.get_from().to_vec() }
    }

    /// Returns whether the column's value is the modification time of its source.
    pub(crate) fn is_source_time(&self) -> bool {
        self.get_from() == [column_names::SOURCE_TIME]
    }

    /// Returns `None` unless the column has a position.
    pub(crate) fn to_fixed_width_field(&self, name: &str) -> Option<FixedWidthField> {
        let Self { start, length, column_type, implied_scale, sign, .. } = *self;
        let (offset, length) = (start?.checked_sub(1)?, length?);
        Some(FixedWidthField { name: name.to_owned(), offset, length, column_type, implied_scale, sign })
    }

    pub(crate) fn to_declared_column(&self, name: &str) -> DeclaredColumn {
        DeclaredColumn {
            name: column_names::normalize_name(name),
            from: if self.is_source_time() { Vec::new() } else { self.get_from().to_vec() },
            column_type: self.column_type,
            must_exist: self.required,
            not_null: self.required,
        }
    }
}
