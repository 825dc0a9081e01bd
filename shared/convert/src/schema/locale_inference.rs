//! Infers the locale of a load from all of its columns, and finds columns that contradict the table.

use snowchute_model::{FieldOrigin, LocaleFormat, Notation, Options, SourceField};

use super::field::Field;
use super::locale::Locale;

/// Returns the locale that the config, the values of `fields` and the table determine.
pub fn infer_locale(fields: &[Field], options: &Options) -> Locale {
    let stored = list_stored_notations(options).filter(|stored| stored.is_proven());
    let proven: Vec<Notation> = list_proven_notations(fields).chain(stored).collect();
    let find_shared = |is_number: bool| {
        let mut relevant = proven.iter().filter(|notation| notation.is_number() == is_number);
        relevant
            .next()
            .filter(|&first| relevant.all(|notation| notation == first))
            .map(|notation| notation.to_locale_format())
    };
    let configured_separator = options.values.decimal_comma.map(|is_comma| LocaleFormat::BOTH[usize::from(is_comma)]);
    let mut formats = options.values.date_format.iter().chain(&options.values.timestamp_format);
    let configured_order = formats.find_map(|format| LocaleFormat::from_date_format(format));
    Locale {
        decimal_separators: [configured_separator, find_shared(true)],
        date_orders: [configured_order, find_shared(false)],
        has_comma_numbers: proven.contains(&Notation::DecimalComma)
            || fields.iter().any(|field| field.inference.has_comma_numbers),
    }
}

fn list_proven_notations(fields: &[Field]) -> impl Iterator<Item = Notation> {
    fields
        .iter()
        .filter(|field| is_in_file(&field.source_field))
        .filter_map(|field| field.inference.get_proven_notation(&field.binding.constraints))
}

fn list_stored_notations(options: &Options) -> impl Iterator<Item = Notation> {
    let in_file = options.table.iter().filter(|column| column.source_field.as_ref().is_none_or(is_in_file));
    in_file.filter_map(|column| column.notation)
}

/// Returns `false` for a capture, which comes from the source's path and need not follow the notation of its content.
pub fn is_in_file(source_field: &SourceField) -> bool {
    source_field.origin != FieldOrigin::Capture
}

/// Returns a field whose values are valid only in the notation opposite to the table's, and that notation.
///
/// A column may differ from the table's other columns if the load itself has both notations, as it could in a first
/// load.
pub fn find_contradiction<'a>(fields: &'a [Field], options: &Options) -> Option<(&'a Field, Notation)> {
    let stored: Vec<Notation> = list_stored_notations(options).collect();
    let proven: Vec<Notation> = list_proven_notations(fields).collect();
    fields.iter().find_map(|field| {
        let (constraints, inference) = (&field.binding.constraints, &field.inference);
        let notation = inference.get_notation(constraints, field.infer_type(options))?;
        let [configured, _] = inference.locale.get_locale_formats(notation.is_number());
        let has_opposite = |notations: &[Notation]| notations.iter().any(|other| other.is_opposite_of(notation));
        let is_contradiction = match constraints.notation {
            _ if configured == Some(notation.to_locale_format()) => false,
            Some(column_notation) => column_notation.is_opposite_of(notation),
            None => {
                is_in_file(&field.source_field)
                    && has_opposite(&stored)
                    && !stored.contains(&notation)
                    && !has_opposite(&proven)
            }
        };
        is_contradiction.then_some((field, notation))
    })
}
