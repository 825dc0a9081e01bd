//! Type widening between loads. It applies [`ValueType::join_type`], which also infers the types within one load, to
//! the value type that a table's column represents. The converter and schema evolution both use it.

use crate::column::Column;
use crate::column_type::ColumnType;
use crate::profile::{Ambiguity, Notation, NumberForm, Profile};
use crate::value_type::{NumberStats, PREFERRED_SCALES, ValueType};

/// The number of integer digits that fit at each of `PREFERRED_SCALES`. A [`Profile`] records only larger counts.
const COMMON_INTEGER_DIGITS: u16 = 14;

impl ValueType {
    /// Returns a type that covers every value of a column. Without a `profile`, its numbers may exceed a double's
    /// precision.
    pub fn from_column(column_type: ColumnType, profile: Option<Profile>) -> Self {
        let digits = NumberStats {
            integer_digits: profile.and_then(|profile| profile.integer_digits).unwrap_or(COMMON_INTEGER_DIGITS),
            exceeds_f64_precision: profile.is_none_or(|profile| profile.exceeds_float),
            has_long_integer: profile.is_some_and(|profile| profile.has_long_integers),
            is_truncated: profile.is_some_and(|profile| profile.has_truncated_integers),
            ..NumberStats::default()
        };
        match column_type {
            ColumnType::Text(_) => Self::Text,
            ColumnType::Json => Self::Json,
            ColumnType::Boolean => Self::Boolean,
            ColumnType::Integer => Self::Number(digits),
            ColumnType::Decimal { scale: 0, .. } => Self::Number(NumberStats { exceeds_i64: true, ..digits }),
            ColumnType::Decimal { scale, .. } if PREFERRED_SCALES.contains(&scale.into()) => {
                Self::Number(NumberStats { scale: scale.into(), ..digits })
            }
            // Inference chooses another scale only for values that need all of its digits.
            ColumnType::Decimal { precision, scale } => Self::Number(NumberStats {
                integer_digits: (precision - scale).into(),
                scale: scale.into(),
                exceeds_f64_precision: true,
                ..digits
            }),
            ColumnType::Float => Self::Number(NumberStats {
                integer_digits: u16::MAX,
                is_floating: true,
                exceeds_i64: true,
                exceeds_f64_precision: false,
                ..digits
            }),
            ColumnType::Date => Self::Date { exceeds_nanos_range: false },
            ColumnType::Time(fraction_digits) => Self::Time { fraction_digits },
            ColumnType::Timestamp(fraction_digits) | ColumnType::TimestampTz(fraction_digits) => {
                let zoned = matches!(column_type, ColumnType::TimestampTz(_));
                Self::Timestamp { zoned, fraction_digits, exceeds_nanos_range: false, has_offset: false }
            }
        }
    }

    /// Returns the profile of a column of `column_type` whose values have this type.
    pub fn to_profile(self, column_type: ColumnType) -> Profile {
        match (self, column_type) {
            (Self::Number(digits), ColumnType::Integer | ColumnType::Decimal { .. } | ColumnType::Float) => Profile {
                integer_digits: Some(digits.integer_digits).filter(|&integer_digits| {
                    integer_digits > COMMON_INTEGER_DIGITS && column_type != ColumnType::Float
                }),
                exceeds_float: digits.exceeds_f64_precision,
                has_long_integers: digits.has_long_integer,
                has_truncated_integers: digits.is_truncated,
                ambiguity: None,
            },
            _ => Profile::default(),
        }
    }
}

impl ColumnType {
    /// Returns whether every value of `narrow` is a value of this type, of the same kind.
    pub fn contains_type(self, narrow: Self) -> bool {
        use ColumnType::*;
        let count_digits = |number| match number {
            Decimal { precision, scale } => Some((precision - scale, scale)),
            Integer => Some((19, 0)),
            _ => None,
        };
        match (self, narrow) {
            _ if self == narrow => true,
            (Text(None), Text(_)) => true,
            (Text(Some(wide)), Text(Some(narrow))) => wide >= narrow,
            (Time(wide), Time(narrow))
            | (Timestamp(wide), Timestamp(narrow))
            | (TimestampTz(wide), TimestampTz(narrow)) => wide >= narrow,
            (Integer, Decimal { precision, scale }) => scale == 0 && precision < 19,
            _ => (count_digits(self).zip(count_digits(narrow)))
                .is_some_and(|(wide, narrow)| wide.0 >= narrow.0 && wide.1 >= narrow.1),
        }
    }

    /// Returns whether a column of this type, with `profile`, converts to `target` with no value changed.
    ///
    /// A `profile` does not record up to `COMMON_INTEGER_DIGITS` integer digits. If a declared `target` has too few
    /// for some value, the warehouse fails the conversion and the table stays as it was.
    pub fn can_widen_to(self, target: Self, profile: Option<Profile>) -> bool {
        use ColumnType::*;
        let integer_digits = profile.and_then(|profile| profile.integer_digits).unwrap_or(0);
        let has_capacity = |precision: u8, scale: u8| integer_digits <= (precision - scale).into();
        match (self, target) {
            (_, Text(None) | Json) | (Date, Timestamp(_)) => true,
            (Integer, Decimal { precision, scale }) => has_capacity(precision, scale),
            (Decimal { scale: old_scale, .. }, Decimal { precision, scale }) => {
                scale >= old_scale && has_capacity(precision, scale)
            }
            (Integer | Decimal { .. }, Float) => profile.is_some_and(|profile| !profile.exceeds_float),
            _ => target.contains_type(self),
        }
    }
}

/// Returns the type of an inferred column after values of `value_type` are added: the type that they and the stored
/// values would get in one load. Returns `None` if that needs the original text of the stored values, which is lost.
pub fn widen_type(stored_type: ColumnType, profile: Option<Profile>, value_type: ValueType) -> Option<ColumnType> {
    let joined_type = ValueType::from_column(stored_type, profile).join_type(value_type).to_column_type()?;
    (joined_type.is_text_or_json() == stored_type.is_text_or_json() && stored_type.can_widen_to(joined_type, profile))
        .then_some(joined_type)
}

impl Column {
    /// Returns the column that holds the values of both, with the type that would be inferred in one load.
    pub fn join_column(&self, other: &Self) -> Self {
        let (Some(left_type), Some(right_type)) = (self.column_type, other.column_type) else {
            let typed = if self.column_type.is_some() { self } else { other };
            return Self { source_field: self.source_field.clone(), ..typed.clone() };
        };
        let value_type = ValueType::from_column(left_type, self.profile)
            .join_type(ValueType::from_column(right_type, other.profile));
        let column_type =
            if left_type == right_type { left_type } else { value_type.to_column_type().unwrap_or(left_type) };
        let ambiguity =
            self.get_ambiguity().zip(other.get_ambiguity()).and_then(|(left, right)| left.intersect_ambiguity(right));
        let profile =
            self.profile.and(other.profile).map(|_| Profile { ambiguity, ..value_type.to_profile(column_type) });
        let notation = Notation::merge_notations(self.notation, other.notation).filter(|_| !value_type.is_text());
        Self { column_type: Some(column_type), profile, notation, ..self.clone() }
    }

    /// Returns the column to create for loads that were converted independently, each with one of `columns`. Every load
    /// can be converted again for it. Returns `None` if `columns` is empty.
    pub fn join_columns(columns: &[&Self]) -> Option<Self> {
        let fold_columns = |is_ambiguous: bool| {
            let selected = columns.iter().filter(|column| column.get_ambiguity().is_some() == is_ambiguous);
            selected.map(|&column| column.clone()).reduce(|joined, column| joined.join_column(&column))
        };
        let (decided, ambiguous) = (fold_columns(false), fold_columns(true));
        let Some(decided) = decided.filter(|decided| decided.column_type.is_some() || ambiguous.is_none()) else {
            return ambiguous;
        };
        let mut notations = columns.iter().filter_map(|column| column.notation);
        let is_mixed = decided.notation.is_some_and(|first| notations.any(|notation| notation.is_opposite_of(first)));
        if is_mixed
            || decided.profile.is_some_and(|profile| profile.has_long_integers && profile.has_truncated_integers)
        {
            let profile = Some(Profile::default());
            return Some(Self { column_type: Some(ColumnType::TEXT), profile, notation: None, ..decided });
        }
        let is_text = decided.column_type.is_some_and(ColumnType::is_text_or_json);
        let is_resolved =
            |column: &Self| column.get_ambiguity().is_some_and(|ambiguity| is_ambiguity_resolved(ambiguity, &decided));
        Some(ambiguous.filter(|ambiguous| !is_text && !is_resolved(ambiguous)).unwrap_or(decided))
    }

    pub fn get_ambiguity(&self) -> Option<Ambiguity> {
        self.profile?.ambiguity.filter(|_| self.column_type == Some(ColumnType::TEXT))
    }
}

/// Returns whether `column`, whose type another load inferred, determines the interpretation of `ambiguity`.
fn is_ambiguity_resolved(ambiguity: Ambiguity, column: &Column) -> bool {
    match (ambiguity, column.notation) {
        (Ambiguity::QuotedNumbers, _) => column.column_type.is_some_and(ColumnType::is_number),
        (Ambiguity::DateOrder, Some(notation)) => !notation.is_number(),
        (Ambiguity::DecimalMark { point: form, .. }, Some(Notation::DecimalPoint))
        | (Ambiguity::DecimalMark { comma: form, .. }, Some(Notation::DecimalComma)) => form > Some(NumberForm::List),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widens_stored_type_only_if_no_value_changes() {
        let fraction = NumberStats { integer_digits: 1, scale: 2, ..NumberStats::default() };
        let float = ValueType::Number(NumberStats { is_floating: true, ..fraction });
        let timestamp = ValueType::from_column(ColumnType::Timestamp(3), None);
        let (profile, decimal) = (Some(Profile::default()), ColumnType::from_decimal_scale(9));
        for (stored_type, profile, value_type, expected) in [
            (ColumnType::Integer, profile, ValueType::Number(fraction), Some(decimal)),
            (ColumnType::Integer, profile, float, Some(ColumnType::Float)),
            // Without a profile, a stored integer may exceed the precision of a double.
            (ColumnType::Integer, None, float, Some(decimal)),
            (ColumnType::Date, profile, timestamp, Some(ColumnType::Timestamp(ColumnType::NANOS))),
            (ColumnType::Integer, profile, ValueType::Text, None),
            (ColumnType::TEXT, profile, float, Some(ColumnType::TEXT)),
        ] {
            assert_eq!(widen_type(stored_type, profile, value_type), expected, "{stored_type} with {value_type:?}");
        }
    }
}
