//! The selection of ledger entries that a load decision depends on.

use std::collections::BTreeSet;

use snowchute_warehouse::{Dialect, join_with};

/// Selects entries of a ledger.
pub enum LedgerFilter<'a> {
    All,
    /// Every version of `names`, and of the names that start with one of `prefixes`, and every entry that has one of
    /// `content_hashes`.
    Names {
        names: BTreeSet<&'a str>,
        prefixes: BTreeSet<&'a str>,
        content_hashes: BTreeSet<&'a str>,
    },
    SourceIds(Vec<&'a str>),
}

impl<'a> LedgerFilter<'a> {
    pub fn from_name(name: &'a str) -> Self {
        Self::Names { names: [name].into(), prefixes: BTreeSet::new(), content_hashes: BTreeSet::new() }
    }

    /// Returns the `WHERE` condition, which never matches the lock row.
    pub(super) fn format_condition(&self, dialect: &'static dyn Dialect) -> String {
        match self {
            Self::All => "(kind IS NULL OR kind <> 'lock')".to_owned(),
            Self::Names { names, prefixes, content_hashes } => {
                // Unlike LIKE, a range is case-sensitive, has no wildcards, and uses the index.
                let format_range = |prefix: &&str| {
                    let end = dialect.quote_literal(&format!("{prefix}{}", char::MAX));
                    format!("source_name BETWEEN {} AND {end}", dialect.quote_literal(prefix))
                };
                let by_name = format!("source_name IN ({})", dialect.quote_literal_list(names));
                let by_content = (!content_hashes.is_empty())
                    .then(|| format!("content_hash IN ({})", dialect.quote_literal_list(content_hashes)));
                let conditions = [by_name].into_iter().chain(prefixes.iter().map(format_range)).chain(by_content);
                format!("({})", join_with(" OR ", conditions))
            }
            Self::SourceIds(source_ids) => format!("source_id IN ({})", dialect.quote_literal_list(source_ids)),
        }
    }
}
