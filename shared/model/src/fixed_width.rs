//! The layout of a fixed-width file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::column_type::ColumnType;

/// One field of each line. The fields of a layout are in ascending order, and do not overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FixedWidthField {
    pub name: String,
    /// The number of characters before the field.
    pub offset: usize,
    pub length: usize,
    pub column_type: Option<ColumnType>,
    /// The number of digits that are a fraction in a number with no decimal point.
    pub implied_scale: Option<u8>,
    pub sign: Option<SignNotation>,
}

/// A notation for negative numbers that the data does not identify by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SignNotation {
    /// The last digit is a letter that includes the sign, as in COBOL: `12C` is 123, and `12L` is -123.
    Overpunch,
    /// The suffix `DR`, `DB` or `D` is negative, and `CR` or `C` is positive.
    DebitNegative,
    /// The suffix `CR` or `C` is negative, and `DR`, `DB` or `D` is positive.
    CreditNegative,
}

/// The options that a sample of a file suggests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProposedLayout {
    pub fields: Vec<FixedWidthField>,
    pub has_header: bool,
    pub has_trailer: bool,
    /// Whether there are several fields and most lines reach the last, which suggests that the file is fixed-width.
    pub is_plausible: bool,
}
