//! A table's name, which may have `{name}` placeholders.

use std::fmt;
use std::str::FromStr;

use snowchute_model::normalize_table_part;
use snowchute_model::placeholder::find_placeholders;

use crate::scalars::{Identifier, impl_string_serde};

/// Precedes a name that would otherwise start with a digit.
const DIGIT_PREFIX: &str = "t_";

/// A table's name, in which each `{name}` is replaced by a captured value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableTemplate(String);

impl_string_serde!(TableTemplate);

impl TableTemplate {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Iterates over the names of the placeholders, in order.
    pub fn iter_placeholders(&self) -> impl Iterator<Item = &str> {
        find_placeholders(&self.0).map(|placeholder| placeholder.name)
    }

    /// Returns the name, or `None` if it has placeholders.
    pub fn to_identifier(&self) -> Option<Identifier> {
        self.0.parse().ok()
    }

    /// Replaces each placeholder with the normalized result of `get_value`. Fails if that is not a valid name.
    pub(crate) fn render_name<'a>(&self, get_value: impl Fn(&str) -> &'a str) -> Result<Identifier, String> {
        let mut placeholders = self.iter_placeholders();
        if let Some(name) = placeholders.find(|name| normalize_table_part(get_value(name)).is_empty()) {
            return Err(format!("`{{{name}}}` has no letter or digit"));
        }
        let name = replace_placeholders(&self.0, |name| normalize_table_part(get_value(name)));
        let prefix = if name.starts_with(|first: char| first.is_ascii_digit()) { DIGIT_PREFIX } else { "" };
        format!("{prefix}{name}").parse().map_err(|reason| format!("the table name {reason}"))
    }
}

/// Returns `text` in lower case, with each placeholder replaced by the result of `get_replacement` for its name.
fn replace_placeholders(text: &str, get_replacement: impl Fn(&str) -> String) -> String {
    let (mut result, mut copied_length) = (String::new(), 0);
    for placeholder in find_placeholders(text).filter(|placeholder| !placeholder.has_modifiers()) {
        result += &text[copied_length..placeholder.span.start].to_ascii_lowercase();
        result += &get_replacement(placeholder.name);
        copied_length = placeholder.span.end;
    }
    result + &text[copied_length..].to_ascii_lowercase()
}

impl FromStr for TableTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains('{') {
            return text.parse().map(|name: Identifier| Self(name.to_string()));
        }
        let sample = replace_placeholders(text, |_| "x".to_owned());
        // The names of a table's ledger and other internal objects use `__` as a separator.
        if sample.parse::<Identifier>().is_err() || sample.contains("__") {
            return Err(format!(
                "`{text}` must start with a letter or a `{{name}}` placeholder, and contain only those, digits and \
                 single `_`"
            ));
        }
        Ok(Self(replace_placeholders(text, |name| format!("{{{name}}}"))))
    }
}

impl fmt::Display for TableTemplate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_name(template: &str, value: &str) -> Result<String, String> {
        template.parse::<TableTemplate>()?.render_name(|_| value).map(|name| name.to_string())
    }

    #[test]
    fn renders_normalized_values() {
        assert_eq!(render_name("Raw_{Name}", "_Order  Items_").unwrap(), "raw_order_items");
        assert_eq!(render_name("{year}", "2024").unwrap(), "t_2024");
        assert_eq!(render_name("Orders", "unused").unwrap(), "orders");
        assert!(render_name("raw_{name}", "--").is_err() && render_name("{name}", &"x".repeat(121)).is_err());
    }

    #[test]
    fn rejects_invalid_templates() {
        for text in ["", "_{a}", "1{a}", "{a}__{b}", "{a}.{b}", "{a:%F}", "{a", "{}"] {
            assert!(text.parse::<TableTemplate>().is_err(), "{text}");
        }
    }
}
