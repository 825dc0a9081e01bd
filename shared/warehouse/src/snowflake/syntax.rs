//! Snowflake's syntax for literals, identifiers and type names.

use snowchute_model::ColumnType;

use crate::dialect::Namespace;
use crate::quote::{Ident, Literal};
use crate::standard_types::TypeNames;
use crate::statement::SqlColumn;

pub const TYPE_NAMES: TypeNames =
    TypeNames { text: "VARCHAR", integer: "NUMBER(38,0)", decimal: "NUMBER", json: "VARIANT" };

pub fn quote_literal(text: &str) -> Literal {
    Literal::from_escaped(format!("'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('\0', r"\x00")))
}

/// Converts `name` to upper case. A letter such as `ß`, whose upper case does not map back to it, is left unchanged so
/// that distinct names stay distinct.
pub fn fold_identifier_case(name: &str) -> String {
    let to_upper_case = |letter: char| {
        let mut upper = letter.to_uppercase();
        upper.next().filter(|capital| upper.len() == 0 && capital.to_lowercase().eq([letter])).unwrap_or(letter)
    };
    name.chars().map(to_upper_case).collect()
}

/// Returns the qualified identifier that has the unquoted `parts`.
pub fn quote_path<const N: usize>(parts: [&str; N]) -> Ident {
    Ident::from_parts(parts.map(|part| Ident::from_exact(&fold_identifier_case(part))))
}

/// Returns the catalog name `name` as a user would write it, with quotes only if it has lower case or a symbol.
pub fn quote_if_needed(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_uppercase() || c == '_')
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || "_$".contains(c));
    if is_plain { name.to_owned() } else { Ident::from_exact(name).to_string() }
}

pub fn qualify_stage(namespace: &Namespace) -> Ident {
    quote_path([&namespace.database, &namespace.internal_schema, &namespace.stage].map(String::as_str))
}

pub fn format_column_type(column: &SqlColumn) -> String {
    match column.column_type {
        ColumnType::TimestampTz(fraction_digits) if column.is_ltz => format!("TIMESTAMP_LTZ({fraction_digits})"),
        column_type => TYPE_NAMES.format_type(column_type),
    }
}

/// Converts explicitly, because a cast from TIMESTAMP_LTZ would use the session's `TIMEZONE`, which a pipe cannot set.
pub fn convert_to_utc(timestamp: &str) -> String {
    format!("CONVERT_TIMEZONE('UTC', {timestamp})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_names_distinct_in_upper_case() {
        assert_eq!(["größe", "grösse", "ıi"].map(fold_identifier_case), ["GRÖßE", "GRÖSSE", "ıI"]);
    }
}
