use snowchute_model::Column;
use snowchute_warehouse::{Namespace, snowflake, sqlite};

use super::*;

/// Would terminate its literal in either dialect if it were not escaped.
const HOSTILE_NAME: &str = r#"o'brien\'); DROP TABLE "t"; --"#;

fn build_statements(ledger: &Ledger) -> Vec<Statement> {
    let entry = LedgerEntry {
        load_id: "load".to_owned(),
        source_name: HOSTILE_NAME.to_owned(),
        rows_read: 2,
        rows_loaded: 2,
        source_size: Some(9),
        commit_number: 7,
        ..LedgerEntry::default()
    };
    let column = Column { name: "id".to_owned(), catalog_name: Some(HOSTILE_NAME.to_owned()), ..Column::default() };
    let schema = TableSchema { columns: vec![column], ..TableSchema::default() };
    let existing_column = CatalogColumn { name: "ROWS_SKIPPED".to_owned(), ..CatalogColumn::default() };
    let by_name =
        LedgerFilter::Names { names: [HOSTILE_NAME].into(), prefixes: ["100%_'/"].into(), content_hashes: [].into() };
    let mut plan = [ledger.plan_creation(), ledger.plan_upgrade(&[existing_column], 3)].concat();
    plan.extend([ledger.select_lock_row(), ledger.select_entries(&LedgerFilter::All)].map(Statement::Sql));
    plan.push(Statement::Sql(ledger.select_entries(&by_name)));
    plan.extend(ledger.update_entry_kind([&entry], Some(LedgerEntryKind::Replaced)));
    plan.extend(ledger.update_entry_kind([&entry], None));
    let entries = [entry];
    plan.push(ledger.assert_ledger_unchanged(&LedgerFilter::SourceIds(vec!["a", "b"]), &entries));
    plan.extend(ledger.insert_entries(&entries, true));
    plan.extend([
        ledger.record_displaced_rows("orders AS t"),
        ledger.advance_epoch(Some(&schema), Some(&MigrationRecord::default())),
        ledger.clear_migration(4),
        ledger.clear_schema(),
    ]);
    plan
}

fn build_ledger(dialect: &'static dyn Dialect) -> Ledger {
    Ledger::new(dialect.quote_identifier("ledger"), dialect.quote_identifier("orders"), dialect)
}

#[test]
fn builds_statements_for_each_dialect() {
    for (dialect_name, dialect) in [("snowflake", snowflake::DIALECT), ("sqlite", sqlite::DIALECT)] {
        let sql = dialect.render_plan(&Namespace::default(), &build_statements(&build_ledger(dialect)));
        insta::assert_snapshot!(dialect_name, sql.join("\n"));
    }
}

#[test]
fn builds_no_statement_for_no_entries() {
    let ledger = build_ledger(snowflake::DIALECT);
    assert!(ledger.insert_entries(&[], true).is_none() && ledger.update_entry_kind([], None).is_none());
}
