//! The type inference state of one column, and the type that follows from it.

use snowchute_model::{Ambiguity, ColumnType, LocaleFormat, NumberForm, NumberStats, Profile, ValueOptions, ValueType};

use super::classify::join_value;
use super::constraints::{ColumnConstraints, TypeConstraint};
use super::locale::Locale;
use super::physical_type::PhysicalType;
use crate::value::number::{self, NumberFormat};
use crate::value::{Cell, Value, ValueParser, temporal};

pub(super) const POINT: LocaleFormat = LocaleFormat::PointAndMonthFirst;
pub(super) const COMMA: LocaleFormat = LocaleFormat::CommaAndDayFirst;

/// The reason why a column whose values all parse is inferred as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextFallback {
    DecimalSeparator,
    DateOrder,
    /// The column has both long integers and values like `4.00638E+12`.
    TruncatedDigits,
    MixedCurrencies,
    /// Every number is stored as a string.
    QuotedNumbers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InferredType {
    /// `None` for a new column with no values.
    pub column_type: Option<ColumnType>,
    pub physical_type: PhysicalType,
    pub locale_format: LocaleFormat,
    pub text_fallback: Option<TextFallback>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InferenceState {
    /// The type of the values under each [`LocaleFormat`]. It is text for a format in which some value does not parse.
    value_types: [ValueType; 2],
    /// Whether some cell parses to different values under the two locale formats.
    pub is_locale_dependent: bool,
    pub(super) has_semicolons: bool,
    /// Some cell is not a string of a format with a number type.
    has_unquoted_cell: bool,
    /// Some value was written with a decimal separator, a thousands separator or a numeric day and month.
    pub(super) has_notation: bool,
    /// Some cell looks like `19,99`, whatever the column's type.
    pub(super) has_comma_numbers: bool,
    /// The union of [`NumberFormat::symbols`].
    pub symbols: u8,
    /// The locale of the load's other columns and of the table. [`Schema`](super::Schema) sets it.
    pub(super) locale: Locale,
}

impl InferenceState {
    /// Returns the state before a load's first cell. A column that is text because of an [`Ambiguity`] resumes from it.
    pub(super) fn from_constraints(constraints: &ColumnConstraints) -> Self {
        let ambiguity = constraints
            .profile
            .and_then(|profile| profile.ambiguity)
            .filter(|_| constraints.type_constraint == TypeConstraint::Infer);
        let Some(value_types) = ambiguity.map(Ambiguity::to_value_types) else { return Self::default() };
        // `1.500` is ambiguous only between semicolons or beside `19,99`, and must remain ambiguous.
        let [has_semicolons, has_comma_numbers] =
            value_types.map(|value_type| NumberForm::from_value_type(value_type) == Some(NumberForm::Fraction));
        let has_unquoted_cell = ambiguity != Some(Ambiguity::QuotedNumbers);
        let is_locale_dependent = has_unquoted_cell && !value_types.iter().any(|value_type| value_type.is_text());
        Self {
            value_types,
            is_locale_dependent,
            has_unquoted_cell,
            has_semicolons,
            has_comma_numbers,
            ..Self::default()
        }
    }

    /// Adds a non-null `cell`, and returns its value under each locale format that is still valid for the column.
    /// Returns `None`, and leaves the state unchanged, if `cell` violates `constraints`.
    pub fn observe_cell(
        &mut self,
        cell: Cell,
        constraints: &ColumnConstraints,
        parser: ValueParser,
    ) -> Option<[Option<Value>; 2]> {
        let (mut value_types, mut values, mut symbols) = (self.value_types, [None; 2], 0);
        let has_typed_constraint = constraints.type_constraint.is_typed();
        for (index, locale_format) in LocaleFormat::BOTH.into_iter().enumerate() {
            let can_parse = !value_types[index].is_text()
                && (has_typed_constraint || constraints.type_constraint == TypeConstraint::Infer);
            let mut parsed = if can_parse { constraints.parse_cell(cell, locale_format, parser) } else { None };
            // A `1.234` that does not fit the type is invalid, and not 1234, unless decimal commas are expected.
            if has_typed_constraint
                && value_types[0].is_text()
                && !self.value_types[0].is_text()
                && !parser.has_semicolons
            {
                let expects_commas = self.get_expected_locale_format(constraints, true) == Some(COMMA);
                parsed = parsed.filter(|&parsed| expects_commas || !is_grouped_integer(parsed));
            }
            values[index] = parsed.map(|(value, _)| value);
            symbols |= parsed.map_or(0, |(_, number_format)| number_format.symbols);
            let joined = match parsed {
                Some((value, number_format)) => join_value(value_types[index], value, number_format),
                None => value_types[index].join_type(if matches!(cell, Cell::Json(_)) {
                    ValueType::Json
                } else {
                    ValueType::Text
                }),
            };
            let is_ruled_out =
                has_typed_constraint && joined != value_types[index] && constraints.resolve_type(joined).is_none();
            value_types[index] = if is_ruled_out { ValueType::Text } else { joined };
        }
        if has_typed_constraint && value_types.iter().all(|value_type| value_type.is_text()) {
            return None;
        }
        self.value_types = value_types;
        self.symbols |= symbols;
        self.is_locale_dependent |=
            matches!(values, [Some(left), Some(right)] if left != right && !matches!(left, Value::Float(_)));
        self.has_semicolons |= parser.has_semicolons;
        self.has_unquoted_cell |= !matches!(cell, Cell::String(_));
        self.has_notation = self.has_notation || values[0].or(values[1]).is_some_and(|value| has_notation(cell, value));
        if constraints.is_inferred() || has_typed_constraint {
            self.detect_comma_number(cell);
        }
        Some(values)
    }

    /// Records whether `cell` looks like a number with a decimal comma, with or without a unit.
    pub fn detect_comma_number(&mut self, cell: Cell) {
        if let Cell::Untyped(text) = cell {
            self.has_comma_numbers = self.has_comma_numbers || number::is_comma_number(text);
        }
    }

    /// Parses `cell` under `locale_format`. Returns `None` if its number format may change the state. The caller must
    /// check the value's range.
    #[inline(always)]
    pub fn parse_without_inference(
        &self,
        cell: Cell,
        locale_format: LocaleFormat,
        constraints: &ColumnConstraints,
        parser: ValueParser,
    ) -> Option<Value> {
        let (value, number_format) = constraints.parse_cell(cell, locale_format, parser)?;
        let changes_inference = match self.get_value_type(locale_format) {
            _ if number_format.is_locale_dependent && self.is_locale_undecided() => true,
            ValueType::Number(digits) => {
                (number_format.has_exponent & !digits.is_floating)
                    | (number_format.is_grouped & !digits.is_grouped)
                    | (number_format.is_amount & !digits.is_amount)
                    | (number_format.is_spreadsheet_form & !digits.is_truncated)
                    | (number_format.symbols & !self.symbols != 0)
            }
            _ => false,
        };
        (!changes_inference).then_some(value)
    }

    pub fn merge_state(&mut self, other: &Self) {
        self.value_types = [0, 1].map(|index| self.value_types[index].join_type(other.value_types[index]));
        self.is_locale_dependent |= other.is_locale_dependent;
        self.has_semicolons |= other.has_semicolons;
        self.has_unquoted_cell |= other.has_unquoted_cell;
        self.has_notation |= other.has_notation;
        self.has_comma_numbers |= other.has_comma_numbers;
        self.symbols |= other.symbols;
    }

    pub fn get_value_type(&self, locale_format: LocaleFormat) -> ValueType {
        self.value_types[locale_format as usize]
    }

    /// Returns whether every value so far parses under both locale formats.
    pub fn is_locale_undecided(&self) -> bool {
        !self.value_types.iter().any(|value_type| value_type.is_text())
    }

    pub(super) fn is_number(&self, constraints: &ColumnConstraints) -> bool {
        constraints.type_constraint.is_number()
            || self.value_types.iter().any(|value_type| matches!(value_type, ValueType::Number(_)))
    }

    pub fn infer_type(&self, constraints: &ColumnConstraints, options: &ValueOptions) -> InferredType {
        let chosen = self.select_locale_format(constraints, options);
        let locale_format = chosen.unwrap_or(POINT);
        let value_type = self.get_value_type(locale_format);
        let text_fallback = match constraints.join_stored_type(value_type) {
            // Separate batches may each satisfy `constraints` under different locale formats.
            _ if chosen.is_none()
                || (value_type != ValueType::Empty && constraints.resolve_type(value_type).is_none()) =>
            {
                Some(if self.is_number(constraints) { TextFallback::DecimalSeparator } else { TextFallback::DateOrder })
            }
            ValueType::Number(NumberStats { is_truncated: true, has_long_integer: true, .. })
                if constraints.is_inferred() =>
            {
                Some(TextFallback::TruncatedDigits)
            }
            ValueType::Number(_) if constraints.type_constraint == TypeConstraint::Infer && !self.has_unquoted_cell => {
                Some(TextFallback::QuotedNumbers)
            }
            _ => (number::list_currencies(self.symbols).count() > 1).then_some(TextFallback::MixedCurrencies),
        };
        let column_type =
            if text_fallback.is_some() { Some(ColumnType::TEXT) } else { constraints.resolve_type(value_type) };
        let physical_type = match column_type {
            Some(column_type) if value_type != ValueType::Empty => {
                PhysicalType::from_value_type(value_type, column_type)
            }
            _ => PhysicalType::Null,
        };
        InferredType { column_type, physical_type, locale_format, text_fallback }
    }

    /// Returns the profile of the table's column after the load. A declared type has none, and a column never gains
    /// one.
    pub fn get_profile(&self, constraints: &ColumnConstraints, inferred: InferredType) -> Option<Profile> {
        let column_type = inferred.column_type?;
        match constraints.type_constraint {
            TypeConstraint::Exact(_) => return None,
            TypeConstraint::Fixed(_) => return constraints.profile,
            TypeConstraint::Widen(_) if constraints.profile.is_none() => return None,
            TypeConstraint::Widen(_) | TypeConstraint::Infer => {}
        }
        let [point, comma] = self.value_types.map(NumberForm::from_value_type);
        let ambiguity = match inferred.text_fallback {
            Some(TextFallback::DateOrder) => Some(Ambiguity::DateOrder),
            Some(TextFallback::QuotedNumbers) => Some(Ambiguity::QuotedNumbers),
            Some(TextFallback::DecimalSeparator) => Some(Ambiguity::DecimalMark { point, comma }),
            _ => None,
        };
        Some(Profile {
            ambiguity,
            ..constraints.join_stored_type(self.get_value_type(inferred.locale_format)).to_profile(column_type)
        })
    }
}

fn is_grouped_integer((value, number_format): (Value, NumberFormat)) -> bool {
    number_format.is_grouped && matches!(value, Value::Number(number) if number.scale == 0)
}

fn has_notation(cell: Cell, value: Value) -> bool {
    match (cell, value) {
        (Cell::Untyped(text) | Cell::String(text) | Cell::Text(text), Value::Number(_)) => {
            text.contains(&b'.') || text.contains(&b',')
        }
        (Cell::Untyped(text) | Cell::String(text) | Cell::Text(text), _) => temporal::has_date_order(text.trim_ascii()),
        _ => false,
    }
}
