//! Splits and validates the SQL statements of `before_sql` and `after_sql`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use snowchute_model::placeholder::parse_placeholder;

use crate::scalars::Identifier;

/// The allowed statement types. DDL would commit the load's transaction, and a stored procedure can contain DDL.
const ALLOWED_KEYWORDS: [&str; 6] = ["INSERT", "UPDATE", "DELETE", "MERGE", "WITH", "SELECT"];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "HookText")]
#[schemars(with = "HookText")]
pub struct Hook {
    pub statements: Vec<Vec<Fragment>>,
}

/// SQL statements separated by `;`, or a list of statements.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a SQL string, or a list of statements")]
enum HookText {
    One(String),
    Many(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Fragment {
    Sql(String),
    /// A `{name}` outside quotes.
    Placeholder(String),
}

impl Hook {
    pub fn iter_placeholders(&self) -> impl Iterator<Item = &str> {
        self.statements.iter().flatten().filter_map(|fragment| match fragment {
            Fragment::Placeholder(name) => Some(name.as_str()),
            Fragment::Sql(_) => None,
        })
    }
}

impl TryFrom<HookText> for Hook {
    type Error = String;

    fn try_from(text: HookText) -> Result<Self, String> {
        let scripts = match text {
            HookText::One(text) => vec![text],
            HookText::Many(scripts) => scripts,
        };
        let mut statements = Vec::new();
        for text in scripts {
            statements.extend(split_statements(&text)?);
        }
        statements.retain(|fragments| !matches!(fragments.as_slice(), [Fragment::Sql(sql)] if sql.trim().is_empty()));
        statements.iter().try_for_each(|statement| validate_statement(statement))?;
        Ok(Self { statements })
    }
}

fn validate_statement(statement: &[Fragment]) -> Result<(), String> {
    let sql = match statement.first() {
        Some(Fragment::Sql(sql)) => sql.to_ascii_uppercase(),
        _ => String::new(),
    };
    let mut words = sql.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    match (words.next().unwrap_or_default(), words.next()) {
        ("TRUNCATE", _) | ("INSERT", Some("OVERWRITE")) => Err(
            "a hook cannot TRUNCATE or INSERT OVERWRITE; use `mode = \"replace\"`, which is safe when files arrive \
                 late or empty"
                .to_owned(),
        ),
        (keyword, _) if ALLOWED_KEYWORDS.contains(&keyword) => Ok(()),
        (keyword, _) => {
            Err(format!("a hook runs inside the load's transaction, so it must be DML, which `{keyword}` is not"))
        }
    }
}

/// Splits SQL into statements at each `;`, and into fragments at each `{name}`. Skips quoted strings and removes
/// comments.
fn split_statements(mut rest: &str) -> Result<Vec<Vec<Fragment>>, String> {
    let (mut statements, mut fragments, mut sql) = (Vec::new(), Vec::new(), String::new());
    while let Some(next) = rest.chars().next() {
        let build_unclosed_error = || format!("a quote or comment is never closed: {rest}");
        let find_end = |open: usize, close: &str| rest[open..].find(close).map(|offset| open + offset + close.len());
        let placeholder = parse_placeholder(rest).filter(|placeholder| !placeholder.has_modifiers());
        let placeholder =
            placeholder.map(|placeholder| placeholder.name).filter(|name| name.parse::<Identifier>().is_ok());
        let length = match next {
            '-' | '/' if rest.starts_with("--") || rest.starts_with("//") => find_end(2, "\n").unwrap_or(rest.len()),
            '/' if rest.starts_with("/*") => find_end(2, "*/").ok_or_else(build_unclosed_error)?,
            '$' if rest.starts_with("$$") => find_end(2, "$$").ok_or_else(build_unclosed_error)?,
            '"' => find_end(1, "\"").ok_or_else(build_unclosed_error)?,
            '\'' => measure_string_literal(rest).ok_or_else(build_unclosed_error)?,
            _ => placeholder.map_or(next.len_utf8(), |name| name.len() + 2),
        };
        let (token, remainder) = rest.split_at(length);
        if token == ";" || placeholder.is_some() {
            fragments.push(Fragment::Sql(std::mem::take(&mut sql)));
        }
        match (next, placeholder) {
            (_, Some(name)) => fragments.push(Fragment::Placeholder(name.to_owned())),
            (';', _) => statements.push(std::mem::take(&mut fragments)),
            ('-' | '/', _) if length > 1 => sql.push(' '),
            _ => sql += token,
        }
        rest = remainder;
    }
    fragments.push(Fragment::Sql(sql));
    statements.push(fragments);
    Ok(statements)
}

/// Returns the byte length of the string literal at the start of `sql`. A doubled quote is scanned as two adjacent
/// literals, which is equivalent.
fn measure_string_literal(sql: &str) -> Option<usize> {
    let mut characters = sql.char_indices().skip(1);
    while let Some((offset, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '\'' => return Some(offset + 1),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_hook(text: &str) -> Result<Hook, String> {
        HookText::One(text.to_owned()).try_into()
    }

    #[test]
    fn ignores_semicolons_and_braces_in_quotes_and_comments() {
        let hook = parse_hook("-- a; b\nUPDATE t SET a = 'x;''{y}' WHERE id = {load_id}; /* ; */ DELETE FROM \"a;b\";")
            .unwrap();
        assert_eq!(hook.statements.len(), 2);
        assert_eq!(hook.iter_placeholders().collect::<Vec<_>>(), ["load_id"]);
    }

    #[test]
    fn rejects_statements_that_end_the_transaction() {
        assert!(parse_hook("DELETE FROM t; /* */ truncate table t").unwrap_err().contains("replace"));
        for text in ["COMMIT", "SELECT 1; DROP TABLE t", "CALL p()", "{table}", "SELECT 'open"] {
            assert!(parse_hook(text).is_err(), "{text}");
        }
    }
}
