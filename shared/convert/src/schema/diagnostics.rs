//! Builds the messages and hints for cells that do not fit a type, and for columns whose type cannot be inferred.

use snowchute_model::{
    Ambiguity, ColumnType, Diagnostic, Hint, LocaleFormat, Notation, Options, ValueType, format_excerpt,
};

use super::classify::join_value;
use super::constraints::{ColumnConstraints, TypeConstraint};
use super::field::Field;
use super::inference::{InferenceState, InferredType, TextFallback};
use super::load_schema::Schema;
use super::locale_inference::find_contradiction;
use super::physical_type::PhysicalType;
use super::text_diagnostics::{TextDiagnostics, suggest_null_value};
use crate::value::short_date::ShortDateFormats;
use crate::value::{Cell, Value, ValueParser, number};

/// Returns the option that makes a load use `notation`, as TOML and as a hint.
fn get_notation_option(notation: Notation) -> (&'static str, Hint) {
    match notation {
        Notation::AssumedDecimalPoint | Notation::DecimalPoint => {
            ("decimal_comma = false", Hint::set_option("decimal_comma", false))
        }
        Notation::DecimalComma => ("decimal_comma = true", Hint::set_option("decimal_comma", true)),
        Notation::MonthFirst => ("date_format = \"%m/%d/%Y\"", Hint::set_option("date_format", "%m/%d/%Y")),
        Notation::DayFirst => ("date_format = \"%d/%m/%Y\"", Hint::set_option("date_format", "%d/%m/%Y")),
    }
}

fn describe_notation(notation: Notation) -> &'static str {
    match notation {
        Notation::AssumedDecimalPoint | Notation::DecimalPoint => "decimal points",
        Notation::DecimalComma => "decimal commas",
        Notation::MonthFirst => "month-first dates",
        Notation::DayFirst => "day-first dates",
    }
}

impl TextFallback {
    pub fn build_diagnostic(self) -> Diagnostic {
        let to_hints = |notations: [Notation; 2]| notations.map(|notation| get_notation_option(notation).1);
        let as_text = [Hint::declare_type(ColumnType::TEXT)];
        match self {
            Self::DecimalSeparator => Diagnostic::new(
                "its numbers do not show what their commas and dots mean; set `decimal_comma`",
                to_hints([Notation::DecimalComma, Notation::DecimalPoint]),
            ),
            Self::DateOrder => Diagnostic::new(
                "its dates do not show whether day or month comes first; set `date_format`",
                to_hints([Notation::DayFirst, Notation::MonthFirst]),
            ),
            Self::TruncatedDigits => Diagnostic::new(
                "it has long integers, and others in scientific notation whose digits a spreadsheet has truncated; \
                 export the file again, or declare the column as text or float in `columns`",
                as_text,
            ),
            Self::QuotedNumbers => Diagnostic::new(
                "its numbers are stored as text; to read them, give it a type in `columns`",
                [Hint::declare_type(ColumnType::from_decimal_scale(9))],
            ),
            Self::MixedCurrencies => Diagnostic::new(
                "it has several currency symbols, which a number would lose; declare the column as text in `columns`",
                as_text,
            ),
        }
    }
}

impl InferenceState {
    /// Returns the reason why `cell` is invalid in a column with this state.
    #[cold]
    pub fn explain_mismatch(&self, cell: Cell, constraints: &ColumnConstraints, parser: ValueParser) -> Diagnostic {
        let mut text = Vec::new();
        cell.write_text(&mut text);
        let (value, column_type) =
            (format_excerpt(&text), constraints.type_constraint.get_column_type().unwrap_or(ColumnType::TEXT));
        let locale_format = LocaleFormat::BOTH[usize::from(self.get_value_type(LocaleFormat::BOTH[0]).is_text())];
        let parsed = parser.parse_cell(cell, locale_format, None);
        let as_text = Hint::declare_type(ColumnType::TEXT);
        if let Some((Value::Number(number), number_format)) = parsed.filter(|_| constraints.type_constraint.is_number())
        {
            if number_format.is_truncated && constraints.type_constraint.is_integer() {
                let message = format!(
                    "{value} is in scientific notation in an integer column, so a spreadsheet has truncated its digits \
                     (export the file again, or declare the column as text or float in `columns`)"
                );
                return Diagnostic::new(message, [as_text]);
            } else if constraints.loses_key_format(cell, number, number_format) {
                let message = format!(
                    "{value} would lose its formatting in a key of type {column_type} (in `columns`, declare the \
                     column as text to compare strings, or as decimal to compare numbers)"
                );
                return Diagnostic::new(message, [as_text]);
            }
        }
        let value_type = parsed.map_or(ValueType::Text, |(value, number_format)| {
            join_value(self.get_value_type(locale_format), value, number_format)
        });
        let value_type =
            if matches!(cell, Cell::Json(_)) { ValueType::Json } else { constraints.join_stored_type(value_type) };
        let is_wider =
            |&wider: &ColumnType| wider != column_type && column_type.can_widen_to(wider, constraints.profile);
        let mut wider_type = value_type.to_column_type().filter(is_wider).unwrap_or(ColumnType::TEXT);
        let mut hints: Vec<Hint> = suggest_null_value(&text).into_iter().collect();
        let options = match column_type {
            ColumnType::Integer | ColumnType::Decimal { .. } | ColumnType::Float => {
                if !matches!(constraints.type_constraint, TypeConstraint::Exact(_))
                    && number::is_accounting_number(&text)
                {
                    wider_type = if constraints.type_constraint.is_integer() {
                        ColumnType::from_decimal_scale(9)
                    } else {
                        column_type
                    };
                }
                "`null_values` or `decimal_comma`"
            }
            ColumnType::Date | ColumnType::Timestamp(_) | ColumnType::TimestampTz(_) => {
                let mut formats = ShortDateFormats::default();
                formats.observe_text(&text);
                hints.extend(formats.build_diagnostic(&value).into_iter().flat_map(|diagnostic| diagnostic.hints));
                match column_type {
                    ColumnType::Date => "`null_values` or `date_format`",
                    _ => "`null_values` or `timestamp_format`",
                }
            }
            _ => "`null_values`",
        };
        hints.push(Hint::declare_type(wider_type));
        let declaration = match constraints.type_constraint {
            // A pipe's column cannot change its type.
            TypeConstraint::Fixed(_) if constraints.is_inferred() => format!("a new {wider_type} column with `from`"),
            _ => format!("the column as {wider_type}"),
        };
        let message = format!(
            "{value} does not fit the type {column_type} unchanged (declare {declaration} in `columns`, \
             or set {options})"
        );
        Diagnostic::new(message, hints)
    }
}

impl Field {
    /// Returns the note for the load's summary, and the reason why the column is text if the user might expect another
    /// type.
    pub fn explain_type(
        &self,
        inferred: InferredType,
        text_diagnostics: &TextDiagnostics,
    ) -> (Option<Diagnostic>, Option<String>) {
        let name = &self.binding.name;
        if inferred.physical_type != PhysicalType::Text {
            let currency = number::list_currencies(self.inference.symbols).next();
            let clause = currency.map(|symbol| format!(", and its currency symbol {symbol} is not stored"));
            let note = format!("column {name} is read in accounting notation{}", clause.unwrap_or_default());
            return ((self.inference.symbols != 0).then(|| note.into()), None);
        }
        if self.binding.constraints.is_key && text_diagnostics.has_only_typed_cells() {
            return (None, Some("it is a key, so each value keeps its formatting".to_owned()));
        }
        let cause =
            inferred.text_fallback.map(TextFallback::build_diagnostic).or_else(|| text_diagnostics.build_diagnostic());
        let text_reason =
            cause.as_ref().map(|cause| cause.message.clone()).or_else(|| text_diagnostics.explain_codes());
        (cause.map(|cause| cause.add_prefix(format!("column {name} stays text")).bind_column(name)), text_reason)
    }
}

impl Schema {
    /// Fails if the load's values are ambiguous in a typed column, or contradict what earlier loads established.
    pub fn check_types(&self, options: &Options) -> Result<(), Diagnostic> {
        for field in &self.fields {
            let name = &field.binding.name;
            if let Some(text_fallback) = field
                .infer_type(options)
                .text_fallback
                .filter(|_| field.binding.constraints.type_constraint != TypeConstraint::Infer)
            {
                let mut diagnostic = text_fallback.build_diagnostic();
                if matches!(text_fallback, TextFallback::DecimalSeparator | TextFallback::DateOrder) {
                    diagnostic.message.push_str(", or declare the column as text in `columns`");
                    diagnostic.hints.push(Hint::declare_type(ColumnType::TEXT));
                }
                return Err(diagnostic.add_prefix(format!("column {name} cannot be read")).bind_column(name));
            }
        }
        if let Some((field, notation)) = find_contradiction(&self.fields, options) {
            let (name, (option, hint)) = (&field.binding.name, get_notation_option(notation));
            let opposite = LocaleFormat::BOTH[usize::from(notation.to_locale_format() == LocaleFormat::BOTH[0])];
            let message = format!(
                "column {name} has {}, but the table's earlier files were read with {}; if this file is right, set \
                 `{option}` to load it",
                describe_notation(notation),
                describe_notation(Notation::new(opposite, notation.is_number())),
            );
            return Err(Diagnostic::new(message, [hint]));
        }
        self.fields.iter().try_for_each(|field| check_ambiguity(field, options))
    }
}

/// Fails if the load infers a type for a column that the table has as text only because its values were ambiguous. In
/// the other order of arrival, the column would have had that type.
fn check_ambiguity(field: &Field, options: &Options) -> Result<(), Diagnostic> {
    let (name, constraints, inferred) = (&field.binding.name, &field.binding.constraints, field.infer_type(options));
    let ambiguity = constraints.profile.and_then(|profile| profile.ambiguity);
    let (Some(ambiguity), TypeConstraint::Infer, true) =
        (ambiguity, constraints.type_constraint, constraints.is_selected)
    else {
        return Ok(());
    };
    let column_type = match inferred.column_type {
        None | Some(ColumnType::Text(_) | ColumnType::Json) => return Ok(()),
        // The earlier files may have fractions that this one lacks.
        Some(ColumnType::Integer) => ColumnType::from_decimal_scale(9),
        Some(column_type) => column_type,
    };
    let notation = Notation::new(inferred.locale_format, ambiguity != Ambiguity::DateOrder);
    let (description, option) = match ambiguity {
        Ambiguity::QuotedNumbers => ("unquoted numbers", String::new()),
        _ => (describe_notation(notation), format!(" and `{}`", get_notation_option(notation).0)),
    };
    let message = format!(
        "column {name} is text in the table because its earlier values were ambiguous, and this load has \
         {description}; set `columns.{name} = \"{column_type}\"`{option} to convert the column, or \
         `columns.{name} = \"text\"` to keep it"
    );
    let hints = [Hint::declare_type(column_type), Hint::declare_type(ColumnType::TEXT)];
    Err(Diagnostic::new(message, hints).bind_column(name))
}
