//! The constraints that the config and the table put on a column's cells.

use snowchute_model::{ColumnType, LocaleFormat, Notation, PREFERRED_SCALES, Profile, ValueType, widen_type};

use crate::value::fast_decimal::{self, SmallDecimal};
use crate::value::number::NumberFormat;
use crate::value::{Cell, Number, Value, ValueParser};

/// The types that the config and the table allow for a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeConstraint {
    Infer,
    /// The table has this inferred type, which may widen within its kind.
    Widen(ColumnType),
    /// The config declares this type, so `007` is the number 7.
    Exact(ColumnType),
    /// The table has this type, which must not change. `007` may be a code, so it is not parsed as a number.
    Fixed(ColumnType),
}

impl TypeConstraint {
    pub fn get_column_type(self) -> Option<ColumnType> {
        match self {
            Self::Infer => None,
            Self::Widen(column_type) | Self::Exact(column_type) | Self::Fixed(column_type) => Some(column_type),
        }
    }

    pub fn get_fixed_type(self) -> Option<ColumnType> {
        self.get_column_type().filter(|_| matches!(self, Self::Exact(_) | Self::Fixed(_)))
    }

    /// Returns whether the constraint requires a type other than text or JSON.
    pub(super) fn is_typed(self) -> bool {
        self.get_column_type().is_some_and(|column_type| !column_type.is_text_or_json())
    }

    pub(super) fn is_number(self) -> bool {
        self.get_column_type().is_some_and(ColumnType::is_number)
    }

    pub(super) fn is_integer(self) -> bool {
        matches!(self.get_column_type(), Some(ColumnType::Integer | ColumnType::Decimal { scale: 0, .. }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnConstraints {
    pub type_constraint: TypeConstraint,
    pub is_selected: bool,
    pub must_exist: bool,
    pub not_null: bool,
    /// The column is in `key`.
    pub is_key: bool,
    /// The pipeline has `schema = "frozen"`.
    pub is_frozen: bool,
    /// The profile and notation of the table's column.
    pub profile: Option<Profile>,
    pub notation: Option<Notation>,
}

impl Default for ColumnConstraints {
    fn default() -> Self {
        Self {
            type_constraint: TypeConstraint::Infer,
            is_selected: true,
            must_exist: false,
            not_null: false,
            is_key: false,
            is_frozen: false,
            profile: None,
            notation: None,
        }
    }
}

impl ColumnConstraints {
    /// Returns whether the type comes from the data. A pipe's columns are `Fixed`, and have a profile if they were
    /// inferred.
    #[inline]
    pub fn is_inferred(&self) -> bool {
        match self.type_constraint {
            TypeConstraint::Infer | TypeConstraint::Widen(_) => true,
            TypeConstraint::Fixed(_) => self.profile.is_some(),
            TypeConstraint::Exact(_) => false,
        }
    }

    /// Returns whether the table's type is retained for values that fit it, even if inference would select another:
    /// `12.0` in an integer column, or `1e-5` in a decimal column.
    #[inline]
    pub fn is_type_preferred(&self) -> bool {
        match self.type_constraint {
            TypeConstraint::Infer => false,
            TypeConstraint::Widen(_) => self.is_frozen || self.profile.is_none(),
            TypeConstraint::Exact(_) | TypeConstraint::Fixed(_) => true,
        }
    }

    /// Returns the join of `value_type` and the type of the table's values.
    pub(super) fn join_stored_type(&self, value_type: ValueType) -> ValueType {
        // Values are not profiled under a declared type.
        let profile = self.profile.filter(|_| self.is_inferred());
        self.type_constraint
            .get_column_type()
            .map_or(value_type, |column_type| ValueType::from_column(column_type, profile).join_type(value_type))
    }

    /// Returns the column's type once it holds values of `value_type`, or `None` if it cannot hold them.
    pub(super) fn resolve_type(&self, value_type: ValueType) -> Option<ColumnType> {
        match self.type_constraint.get_column_type() {
            None => value_type.to_column_type(),
            Some(column_type) if value_type == ValueType::Empty => Some(column_type),
            Some(column_type) if self.is_type_preferred() && value_type.fits_type(column_type) => Some(column_type),
            Some(column_type) if self.type_constraint.get_fixed_type().is_none() => {
                widen_type(column_type, self.profile, value_type)
            }
            Some(_) => None,
        }
    }

    /// Returns the value of `cell` in this column, or `None` if it is text or is not allowed.
    #[inline(always)]
    pub(super) fn parse_cell(
        &self,
        cell: Cell,
        locale_format: LocaleFormat,
        parser: ValueParser,
    ) -> Option<(Value, NumberFormat)> {
        let parsed = parser.parse_cell(cell, locale_format, self.type_constraint.get_fixed_type());
        let (number, mut number_format) = match parsed.or_else(|| self.parse_quoted_number(cell))? {
            (Value::Number(number), number_format) => (number, number_format),
            other => return Some(other),
        };
        if let (TypeConstraint::Fixed(_), Cell::Untyped(text) | Cell::String(text) | Cell::Text(text)) =
            (self.type_constraint, cell)
        {
            parser.parse_cell(Cell::Untyped(text), locale_format, None)?;
        }
        // A format with a number type stores all the digits that the writer had.
        if matches!(cell, Cell::Number(_)) {
            (number_format.is_truncated, number_format.is_spreadsheet_form) = (false, false);
        }
        number_format.requires_decimal = matches!(cell, Cell::Value(_)) && number.scale > PREFERRED_SCALES[2] as i16;
        if (number_format.is_truncated && self.type_constraint.is_integer())
            || self.loses_key_format(cell, number, number_format)
        {
            return None;
        }
        let number = match self.type_constraint.get_column_type().filter(|_| self.is_type_preferred()) {
            Some(ColumnType::Integer) => number.trim_fraction_zeros(),
            Some(ColumnType::Decimal { scale, .. }) if number.scale > scale.into() => number.trim_fraction_zeros(),
            _ => number,
        };
        Some((Value::Number(number), number_format))
    }

    /// Parses the string `"2"` as a number, since APIs quote a number in some records and not in others.
    #[inline]
    fn parse_quoted_number(&self, cell: Cell) -> Option<(Value, NumberFormat)> {
        let number = match (self.type_constraint, cell) {
            (TypeConstraint::Infer, Cell::String(text)) => parse_canonical_number(text)?,
            (TypeConstraint::Widen(_), Cell::String(text)) if self.type_constraint.is_number() => {
                fast_decimal::parse_small_decimal(text, b'.')?
            }
            _ => return None,
        };
        Some((Value::Number(number.into()), NumberFormat::default()))
    }

    /// Returns whether storing `cell` as `number` could make two keys equal, as with `1.1` and `1.10`.
    ///
    /// A new key column accepts no fraction, since the other representation may arrive in a later file.
    #[inline(always)]
    pub(super) fn loses_key_format(&self, cell: Cell, number: Number, number_format: NumberFormat) -> bool {
        let (Cell::Untyped(text) | Cell::String(text) | Cell::Text(text) | Cell::Number(text)) = cell else {
            return false;
        };
        let is_canonical = || {
            let has_canonical_start = match text.trim_ascii() {
                [b'-', first, ..] => first.is_ascii_digit() && number.mantissa != 0,
                text => text.first().is_some_and(u8::is_ascii_digit),
            };
            let allows_fraction = self.type_constraint.is_number() && !self.type_constraint.is_integer();
            let has_canonical_end = number.scale == 0 || (allows_fraction && number.mantissa % 10 != 0);
            has_canonical_start && has_canonical_end && !number_format.is_grouped && !number_format.has_exponent
        };
        self.is_key && self.is_inferred() && !is_canonical()
    }
}

/// Parses `text` only if the number prints as `text` again. A string like `1.10` is more likely a code.
#[inline(always)]
pub fn parse_canonical_number(text: &[u8]) -> Option<SmallDecimal> {
    let is_canonical = |number: &SmallDecimal| match number.fraction_digits {
        0 => number.magnitude != 0 || !number.is_negative,
        _ => !text.ends_with(b"0"),
    };
    fast_decimal::parse_small_decimal(text, b'.').filter(is_canonical)
}
