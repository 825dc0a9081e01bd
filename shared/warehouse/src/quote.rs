//! Quoted identifiers and literals. External strings, such as file names and headers, enter SQL only as these types.

use std::fmt;

/// A quoted SQL identifier, optionally qualified, as in `"DB"."PUBLIC"."ORDERS"`.
///
/// [`Dialect::quote_identifier`](crate::Dialect::quote_identifier) creates one from a name in the config or a source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ident(String);

impl Ident {
    /// Quotes `name` without changing its case, as a name from the warehouse's catalog requires.
    pub fn from_exact(name: &str) -> Self {
        Self(format!("\"{}\"", name.replace('"', "\"\"")))
    }

    /// Joins `parts`, outermost first, into a qualified identifier.
    pub fn from_parts(parts: impl IntoIterator<Item = Self>) -> Self {
        Self(join_with(".", parts))
    }

    /// Returns the SQL text, including the quotes.
    pub fn as_sql(&self) -> &str {
        &self.0
    }
}

/// A constant SQL expression. [`Dialect::quote_literal`](crate::Dialect::quote_literal) creates one from a string.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Literal(String);

impl Literal {
    /// Wraps `sql`, which a dialect has already escaped.
    pub(crate) fn from_escaped(sql: String) -> Self {
        Self(sql)
    }

    pub fn new_null() -> Self {
        Self("NULL".to_owned())
    }
}

impl From<u64> for Literal {
    fn from(number: u64) -> Self {
        Self(number.to_string())
    }
}

/// Converts `None` to `NULL`.
impl<T: Into<Literal>> From<Option<T>> for Literal {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(Self::new_null, Into::into)
    }
}

/// Comma-separated literals, for an `IN` list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiteralList(String);

impl LiteralList {
    /// Returns whether the list has no literals. Snowflake rejects an empty `IN` list.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<Literal> for LiteralList {
    fn from_iter<I: IntoIterator<Item = Literal>>(literals: I) -> Self {
        Self(join_with_commas(literals))
    }
}

/// Implements the traits with which a quoted type is formatted into a statement or joined into a list.
macro_rules! impl_sql_text {
    ($($quoted_type:ty),+) => {$(
        impl fmt::Display for $quoted_type {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str(&self.0)
            }
        }

        impl AsRef<str> for $quoted_type {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }
    )+};
}

impl_sql_text!(Ident, Literal, LiteralList);

pub fn join_with_commas(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    join_with(", ", items)
}

pub fn join_with(separator: &str, items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut list = String::new();
    for (index, item) in items.into_iter().enumerate() {
        list.extend([if index > 0 { separator } else { "" }, item.as_ref()]);
    }
    list
}
