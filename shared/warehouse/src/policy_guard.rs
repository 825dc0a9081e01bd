//! Blocks statements that would read a table through a masking or row access policy.
//!
//! Policies apply to the table's owner too. A statement that matches keys or deletes a load would miss the hidden
//! rows and masked values, and so duplicate rows. Statements that only insert are not affected.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Result, WarehouseError};
use crate::quote::Ident;
use crate::snowflake::{Token, assert_no_protection_marker, tokenize_sql};
use crate::statement::Statement;
use crate::warehouse::Warehouse;

pub const EXEMPTION_HINT: &str = "If the table's policies show the loading role every row and every unmasked value, \
    set `policy_exempt = true` in `[snowflake]`";

/// Checks the plans and queries of one table. Allows everything if the warehouse is exempt from policies.
pub struct PolicyGuard {
    warehouse: Arc<dyn Warehouse>,
    table: Ident,
    label: String,
    /// Whether the table had no policy or tag when its definition was last read.
    is_unprotected: AtomicBool,
}

impl PolicyGuard {
    /// `label` is the name of `table` in messages and query tags.
    pub fn new(warehouse: Arc<dyn Warehouse>, table: Ident, label: String) -> Self {
        Self { warehouse, table, label, is_unprotected: AtomicBool::new(false) }
    }

    /// Returns `plan` with a leading [`Policy`](crate::AssertionKind::Policy) assertion, if it reads a table that was
    /// unprotected when last checked. That saves a request. If the result is `None`, or the assertion fails, the
    /// caller must call [`Self::check_plan`] before it runs `plan`.
    pub fn prepend_assertion(&self, plan: &[Statement]) -> Option<Vec<Statement>> {
        (self.is_unprotected.load(Relaxed) && !self.find_table_reads(plan).is_empty())
            .then(|| [&[assert_no_protection_marker(&self.table)], plan].concat())
    }

    /// Fails if `plan` would read a protected table or column.
    pub async fn check_plan(&self, plan: &[Statement]) -> Result<()> {
        if self.warehouse.is_policy_exempt() {
            return Ok(());
        }
        self.check_reads(&self.find_table_reads(plan)).await
    }

    /// Fails if the query `sql` would read a protected table or column.
    pub async fn check_query(&self, sql: &str) -> Result<()> {
        if self.warehouse.is_policy_exempt() || !self.is_read_by(sql) { Ok(()) } else { self.check_reads(&[sql]).await }
    }

    fn find_table_reads<'a>(&self, plan: &'a [Statement]) -> Vec<&'a str> {
        let get_read = |statement: &'a Statement| match statement {
            Statement::Sql(sql) if self.is_read_by(sql) => Some(sql.as_str()),
            Statement::Assert { row_source, .. } if row_source.contains(self.table.as_sql()) => {
                Some(row_source.as_str())
            }
            _ => None,
        };
        plan.iter().filter_map(get_read).collect()
    }

    /// Returns whether `sql` references the table other than as the target of an insert, a copy or DDL. The subquery
    /// with which a commit records whether the table is empty is ignored, because it does not affect the loaded rows.
    fn is_read_by(&self, sql: &str) -> bool {
        let write_prefixes = ["INSERT INTO ", "COPY INTO ", "TABLE ", "TABLE IF NOT EXISTS "];
        sql.match_indices(self.table.as_sql()).any(|(index, name)| {
            let (before, after) = (&sql[..index], &sql[index + name.len()..]);
            !write_prefixes.iter().any(|prefix| before.ends_with(prefix)) && !after.starts_with(" LIMIT 1)")
        })
    }

    async fn check_reads(&self, reads: &[&str]) -> Result<()> {
        if reads.is_empty() {
            return Ok(());
        }
        let definition = self.warehouse.fetch_table_definition(&self.table, &self.label).await?;
        let has_protection = definition.is_table_protected || !definition.protected_columns.is_empty();
        self.is_unprotected.store(!has_protection && !definition.has_protection_marker, Relaxed);
        if !has_protection {
            return Ok(());
        }
        let tokens: Vec<Token> = reads.iter().flat_map(|sql| tokenize_sql(sql)).collect();
        let selects_all = tokens.windows(2).any(|pair| pair[1] == Token::Symbol('*') && pair[0] != Token::Symbol('('));
        let is_read =
            |column: &&String| selects_all || tokens.iter().any(|token| token.as_identifier() == Some(column));
        let subject = match definition.protected_columns.iter().find(is_read) {
            _ if definition.is_table_protected => format!("the table {}", self.label),
            Some(column) => format!("the column {column} of {}", self.label),
            None => return Ok(()),
        };
        let message = format!(
            "nothing was changed, because {subject} has a policy, or a tag that can carry one, and this operation must \
             read it to find existing rows. {EXEMPTION_HINT}"
        );
        // No source causes this error, so it must not refuse one.
        Err(WarehouseError::Unavailable(message.into()))
    }
}
