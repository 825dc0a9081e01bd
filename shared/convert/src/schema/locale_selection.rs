//! Selects the decimal separator and date order in which one column is parsed.

use snowchute_model::{LocaleFormat, Notation, NumberForm, NumberStats, ValueOptions, ValueType};

use super::constraints::ColumnConstraints;
use super::inference::{COMMA, InferenceState, InferredType, POINT};
use super::physical_type::PhysicalType;

impl InferenceState {
    fn is_viable(&self, locale_format: LocaleFormat, constraints: &ColumnConstraints) -> bool {
        let value_type = self.get_value_type(locale_format);
        !value_type.is_text() && (value_type == ValueType::Empty || constraints.resolve_type(value_type).is_some())
    }

    /// Returns the notation in which every value parses, if there is exactly one.
    pub(super) fn get_sole_notation(&self, constraints: &ColumnConstraints) -> Option<Notation> {
        match LocaleFormat::BOTH.map(|locale_format| self.is_viable(locale_format, constraints)) {
            [true, false] => Some(Notation::new(POINT, self.is_number(constraints))),
            [false, true] => Some(Notation::new(COMMA, self.is_number(constraints))),
            _ => None,
        }
    }

    /// Returns the notation that this column proves for the load. `38,40` may be a list, and `1.100.200` a code.
    pub(super) fn get_proven_notation(&self, constraints: &ColumnConstraints) -> Option<Notation> {
        self.get_sole_notation(constraints).filter(|notation| {
            match (notation, self.get_value_type(notation.to_locale_format())) {
                (
                    Notation::DecimalPoint,
                    ValueType::Number(NumberStats { is_grouped: true, scale: 0, is_amount, .. }),
                ) => is_amount,
                (Notation::DecimalComma, ValueType::Number(NumberStats { is_grouped: true, scale, .. })) => scale > 0,
                (Notation::DecimalComma, _) => self.has_semicolons || !constraints.is_inferred(),
                _ => true,
            }
        })
    }

    /// Returns the locale format of the config, the table's column or the other columns, in that order of precedence.
    pub(super) fn get_expected_locale_format(
        &self,
        constraints: &ColumnConstraints,
        is_number: bool,
    ) -> Option<LocaleFormat> {
        let stored = constraints.notation.filter(|stored| stored.is_proven() && stored.is_number() == is_number);
        let [configured, shared] = self.locale.get_locale_formats(is_number);
        configured.or(stored.map(Notation::to_locale_format)).or(shared)
    }

    /// Returns the locale format to parse the column in, or `None` if its values are ambiguous.
    pub(super) fn select_locale_format(
        &self,
        constraints: &ColumnConstraints,
        options: &ValueOptions,
    ) -> Option<LocaleFormat> {
        let is_number = self.is_number(constraints);
        let expected = self.get_expected_locale_format(constraints, is_number);
        let locale_format = match self.get_sole_notation(constraints) {
            Some(notation) if self.get_proven_notation(constraints).is_some() => {
                return Some(notation.to_locale_format());
            }
            Some(notation) if constraints.is_inferred() => {
                expected.filter(|&expected| expected == notation.to_locale_format())?
            }
            Some(notation) => {
                Some(notation.to_locale_format()).filter(|&sole| expected.is_none_or(|other| other == sole))?
            }
            None if !self.is_locale_dependent || !self.is_viable(POINT, constraints) => return Some(POINT),
            None => {
                let suggests_commas = self.has_semicolons || self.has_comma_numbers || self.locale.has_comma_numbers;
                expected.or((is_number && !suggests_commas).then_some(POINT))?
            }
        };
        let may_be_list = NumberForm::from_value_type(self.get_value_type(locale_format)) == Some(NumberForm::List)
            && constraints.is_inferred()
            && options.decimal_comma.is_none()
            && !constraints.notation.is_some_and(Notation::is_proven);
        (!may_be_list).then_some(locale_format)
    }

    /// Returns the locale format that the encoded values depend on, or `None` if they do not depend on one.
    pub fn get_effective_locale_format(&self, inferred: InferredType) -> Option<LocaleFormat> {
        Some(inferred.locale_format).filter(|_| {
            self.is_locale_dependent && !matches!(inferred.physical_type, PhysicalType::Text | PhysicalType::Json)
        })
    }

    /// Returns the notation in which the load's values were parsed, or `None` if they do not depend on one.
    pub fn get_notation(&self, constraints: &ColumnConstraints, inferred: InferredType) -> Option<Notation> {
        if matches!(inferred.physical_type, PhysicalType::Text | PhysicalType::Json) {
            return None;
        }
        let is_number = self.is_number(constraints);
        self.get_sole_notation(constraints).or_else(|| match self.get_expected_locale_format(constraints, is_number) {
            Some(locale_format) => self.has_notation.then(|| Notation::new(locale_format, is_number)),
            None => self.is_locale_dependent.then_some(Notation::AssumedDecimalPoint),
        })
    }
}
