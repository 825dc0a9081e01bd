//! Renders `before_sql` and `after_sql`.

use snowchute_config::{Fragment, Hook};
use snowchute_model::column_names;
use snowchute_warehouse::{Dialect, Literal, Statement};

use crate::staged_load::StagedLoad;
use crate::write_mode::StagedBatch;

/// Returns the statements of `hook` for each load of `batch`, with placeholders substituted.
pub(super) fn render_hook(hook: &Hook, batch: &StagedBatch) -> Vec<Statement> {
    let render_fragment = |load: &StagedLoad, fragment: &Fragment| match fragment {
        Fragment::Sql(sql) => sql.clone(),
        Fragment::Placeholder(name) if name == "table" => batch.table.name.to_string(),
        Fragment::Placeholder(name) => {
            let value = match name.as_str() {
                "load_id" => &load.entry.load_id,
                "source" => &load.entry.source_name,
                capture => load.find_path_value(&column_names::normalize_name(capture)).unwrap_or_default(),
            };
            quote_path_value(batch.table.dialect, value).to_string()
        }
    };
    let mut statements = Vec::new();
    for load in batch.loads {
        for fragments in &hook.statements {
            statements.push(Statement::Sql(fragments.iter().map(|fragment| render_fragment(load, fragment)).collect()));
        }
    }
    statements
}

/// Returns the literal for a value from a path, in which an empty string is null.
pub(super) fn quote_path_value(dialect: &dyn Dialect, value: &str) -> Literal {
    if value.is_empty() { Literal::new_null() } else { dialect.quote_literal(value) }
}
