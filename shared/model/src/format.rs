//! The file formats that can be loaded.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Csv,
    FixedWidth,
    Json,
    Jsonl,
    Xml,
    Excel,
    Parquet,
    Avro,
}

impl Format {
    /// Returns the value of the `format` option that selects this format.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::FixedWidth => "fixed_width",
            Self::Json => "json",
            Self::Jsonl => "jsonl",
            Self::Xml => "xml",
            Self::Excel => "excel",
            Self::Parquet => "parquet",
            Self::Avro => "avro",
        }
    }

    /// Returns the format that `extension` denotes. `extension` must be in lower case.
    pub fn from_extension(extension: &str) -> Option<Self> {
        Some(match extension {
            "csv" | "tsv" | "psv" => Self::Csv,
            "json" | "geojson" => Self::Json,
            "jsonl" | "ndjson" => Self::Jsonl,
            "xml" => Self::Xml,
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Self::Excel,
            "parquet" => Self::Parquet,
            "avro" => Self::Avro,
            _ => return None,
        })
    }
}
