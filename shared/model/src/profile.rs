//! What a table stores about the values of a column besides their type. The serialized forms are part of the ledger.

use serde::{Deserialize, Serialize};

use crate::locale_format::LocaleFormat;
use crate::value_type::{NumberStats, ValueType};

/// The decimal separator or date order in which a column's values were written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notation {
    /// Values like `1.500` were parsed with a decimal point by default. No value proved it.
    AssumedDecimalPoint,
    DecimalPoint,
    DecimalComma,
    MonthFirst,
    DayFirst,
}

impl Notation {
    pub fn new(locale_format: LocaleFormat, is_number: bool) -> Self {
        match (locale_format, is_number) {
            (LocaleFormat::PointAndMonthFirst, true) => Self::DecimalPoint,
            (LocaleFormat::CommaAndDayFirst, true) => Self::DecimalComma,
            (LocaleFormat::PointAndMonthFirst, false) => Self::MonthFirst,
            (LocaleFormat::CommaAndDayFirst, false) => Self::DayFirst,
        }
    }

    pub fn to_locale_format(self) -> LocaleFormat {
        LocaleFormat::BOTH[usize::from(matches!(self, Self::DecimalComma | Self::DayFirst))]
    }

    /// Returns `true` for a decimal separator, and `false` for a date order.
    pub fn is_number(self) -> bool {
        !matches!(self, Self::MonthFirst | Self::DayFirst)
    }

    pub fn is_proven(self) -> bool {
        self != Self::AssumedDecimalPoint
    }

    pub fn is_opposite_of(self, other: Self) -> bool {
        self.is_number() == other.is_number() && self.to_locale_format() != other.to_locale_format()
    }

    /// Returns the notation to store after a load in `loaded`. A proven `stored` never changes.
    pub fn merge_notations(stored: Option<Self>, loaded: Option<Self>) -> Option<Self> {
        stored.filter(|stored| stored.is_proven()).or(loaded).or(stored)
    }
}

/// The facts about an inferred column's values that its type omits and that type widening needs.
///
/// They are coarse, because each change is a schema change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// The maximum number of integer digits, if that exceeds `COMMON_INTEGER_DIGITS`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub integer_digits: Option<u16>,
    /// Some value would change in a double.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exceeds_float: bool,
    /// Some value is written like `4006381333931`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_long_integers: bool,
    /// Some value is written like `4.00638E+12`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_truncated_integers: bool,
    /// Set if the column is text only because its values have two interpretations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ambiguity: Option<Ambiguity>,
}

/// The interpretations that the values of a text column allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ambiguity {
    DateOrder,
    /// Numbers that a format with a number type stores as strings, so that they may be codes.
    QuotedNumbers,
    /// The form of the values under each decimal separator, or `None` if they do not parse with it.
    DecimalMark {
        point: Option<NumberForm>,
        comma: Option<NumberForm>,
    },
}

/// Ordered so that the maximum describes the union of two sets of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NumberForm {
    /// Integers with thousands separators that could also be lists or IP addresses, like `100,200`.
    List,
    /// Other integers with thousands separators, like `1,500`.
    Grouped,
    Fraction,
}

impl NumberForm {
    /// Returns `None` unless `value_type` has numbers with a decimal separator or thousands separators.
    pub fn from_value_type(value_type: ValueType) -> Option<Self> {
        match value_type {
            ValueType::Number(NumberStats { scale: 1.., .. }) => Some(Self::Fraction),
            ValueType::Number(NumberStats { is_amount: true, .. }) => Some(Self::Grouped),
            ValueType::Number(NumberStats { is_grouped: true, .. }) => Some(Self::List),
            _ => None,
        }
    }

    fn to_value_type(self) -> ValueType {
        let (is_grouped, is_amount) = (self != Self::Fraction, self == Self::Grouped);
        ValueType::Number(NumberStats {
            integer_digits: 1,
            scale: (!is_grouped).into(),
            is_grouped,
            is_amount,
            ..NumberStats::default()
        })
    }
}

impl Ambiguity {
    /// Returns the type of the values under each of `LocaleFormat::BOTH`.
    pub fn to_value_types(self) -> [ValueType; 2] {
        match self {
            Self::DateOrder => [ValueType::Date { exceeds_nanos_range: false }; 2],
            Self::QuotedNumbers => [ValueType::Number(NumberStats::default()); 2],
            Self::DecimalMark { point, comma } => {
                [point, comma].map(|form| form.map_or(ValueType::Text, NumberForm::to_value_type))
            }
        }
    }

    /// Returns the interpretations that both allow, or `None` if there is none.
    pub(crate) fn intersect_ambiguity(self, other: Self) -> Option<Self> {
        let merge_forms = |left: Option<NumberForm>, right: Option<NumberForm>| Some(left?.max(right?));
        match (self, other) {
            _ if self == other => Some(self),
            (Self::DecimalMark { point, comma }, Self::DecimalMark { point: other_point, comma: other_comma }) => {
                let (point, comma) = (merge_forms(point, other_point), merge_forms(comma, other_comma));
                point.or(comma).map(|_| Self::DecimalMark { point, comma })
            }
            _ => None,
        }
    }
}
