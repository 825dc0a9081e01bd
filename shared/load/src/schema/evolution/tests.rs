use snowchute_model::{FieldOrigin, SourceField};
use snowchute_warehouse::snowflake;

use super::*;

const INTEGER: ColumnType = ColumnType::Integer;
const DECIMAL: ColumnType = ColumnType::Decimal { precision: 38, scale: 9 };

fn build_column(name: &str, column_type: impl Into<Option<ColumnType>>) -> Column {
    let source_field = Some(SourceField::new(FieldOrigin::Record, name));
    Column { name: name.to_owned(), source_field, column_type: column_type.into(), inferred: true, ..Column::default() }
}

fn build_declared_column(name: &str, column_type: ColumnType) -> Column {
    Column { inferred: false, ..build_column(name, column_type) }
}

/// Builds the summary of a load of one row.
fn build_load(columns: &[Column]) -> ConversionSummary {
    let stage_column = |column: &Column| ConvertedColumn {
        column: column.clone(),
        has_values: column.column_type.is_some(),
        text_reason: None,
    };
    ConversionSummary { columns: columns.iter().map(stage_column).collect(), rows_read: 1, ..Default::default() }
}

/// A pipeline, and the state of a table that it has loaded before.
struct Fixture {
    pipeline: Pipeline,
    state: TableState,
}

impl Fixture {
    fn new(pipeline_toml: &str, columns: &[Column]) -> Self {
        let pipeline = Pipeline::from_toml("test", pipeline_toml).unwrap();
        let schema = TableSchema {
            delivery: pipeline.delivery,
            columns: columns.to_vec(),
            metadata: column_names::METADATA.map(str::to_owned).into(),
            write_settings: Some(WriteSettings::from_pipeline(&pipeline)),
            ..TableSchema::default()
        };
        Self { pipeline, state: TableState { epoch: 1, schema, exists: true, is_recorded: true } }
    }

    fn create_evolver(&self) -> Result<SchemaEvolver<'_>, String> {
        let pipeline = &self.pipeline;
        let policy = EvolutionPolicy { pipeline, delivery: pipeline.delivery, dialect: snowflake::DIALECT };
        SchemaEvolver::new(&self.state, policy)
    }

    /// Adds a load of `staged_columns` that was converted against `base_columns`. Returns the result and the columns.
    fn add_load(&self, staged_columns: &[Column], base_columns: &[Column]) -> (Compatibility, Vec<Column>) {
        let mut evolver = self.create_evolver().unwrap();
        let compatibility = evolver.add_load(&build_load(staged_columns), base_columns);
        assert_eq!(evolver.has_changed(), evolver.schema.columns != self.state.schema.columns);
        (compatibility, evolver.schema.columns)
    }

    /// Adds a load that was converted against the table's current columns.
    fn add_current_load(&self, staged_columns: &[Column]) -> (Compatibility, Vec<Column>) {
        self.add_load(staged_columns, &self.state.schema.columns)
    }

    #[track_caller]
    fn assert_refused(&self, staged_columns: &[Column], expected_phrase: &str) {
        let (compatibility, columns) = self.add_current_load(staged_columns);
        let is_expected = matches!(&compatibility, Compatibility::Refused(reason) if reason.contains(expected_phrase));
        assert!(is_expected, "{compatibility:?}");
        assert_eq!(columns, self.state.schema.columns);
    }
}

fn build_drift(messages: &[&str]) -> Compatibility {
    Compatibility::Compatible(messages.iter().map(|message| message.to_string()).collect())
}

#[test]
fn keeps_schema_for_identical_columns() {
    let columns = [build_column("id", INTEGER)];
    assert_eq!(Fixture::new("", &columns).add_current_load(&columns), (build_drift(&[]), columns.to_vec()));
}

#[test]
fn reports_new_and_missing_columns() {
    let [id, old, new] = ["id", "old", "new"].map(|name| build_column(name, INTEGER));
    let result = Fixture::new("", &[id.clone(), old.clone()]).add_current_load(&[new.clone(), id.clone()]);
    let drift = build_drift(&["the column old is missing, so it is null", "the column new is new"]);
    assert_eq!(result, (drift, vec![id, old, new]));
}

#[test]
fn widens_inferred_column() {
    let staged_columns = [build_column("n", DECIMAL)];
    let result = Fixture::new("", &[build_column("n", INTEGER)]).add_current_load(&staged_columns);
    let drift = build_drift(&[&format!("the column n widened from {INTEGER} to {DECIMAL}")]);
    assert_eq!(result, (drift, staged_columns.to_vec()));
}

#[test]
fn assigns_first_type_to_untyped_column() {
    let staged_columns = [build_column("n", ColumnType::Date)];
    let result = Fixture::new("", &[build_column("n", None)]).add_current_load(&staged_columns);
    assert_eq!(result, (build_drift(&[]), staged_columns.to_vec()));
}

#[test]
fn keeps_type_if_staged_column_has_only_nulls() {
    let columns = [build_column("n", INTEGER)];
    let result = Fixture::new("", &columns).add_current_load(&[build_column("n", None)]);
    assert_eq!(result, (build_drift(&[]), columns.to_vec()));
}

#[test]
fn detects_type_change_after_conversion() {
    let columns = [build_column("n", ColumnType::Float)];
    let result = Fixture::new("", &columns).add_load(&[build_column("n", DECIMAL)], &[build_column("n", INTEGER)]);
    assert_eq!(result, (Compatibility::Stale, columns.to_vec()));
}

#[test]
fn detects_name_assigned_to_other_field_after_conversion() {
    let other_field = Column { name: "n".to_owned(), ..build_column("N", INTEGER) };
    let (compatibility, _) = Fixture::new("", &[other_field]).add_load(&[build_column("n", INTEGER)], &[]);
    assert_eq!(compatibility, Compatibility::Stale);
}

#[test]
fn widens_column_to_declared_type() {
    let staged_columns = [build_declared_column("n", DECIMAL)];
    let fixture = Fixture::new("columns.n = 'decimal(38,9)'", &[build_column("n", INTEGER)]);
    assert_eq!(fixture.add_current_load(&staged_columns).1, staged_columns);
}

#[test]
fn refuses_declared_type_that_could_change_values() {
    let fixture = Fixture::new("columns.n = 'date'", &[build_column("n", INTEGER)]);
    fixture.assert_refused(&[build_declared_column("n", ColumnType::Date)], "could change stored values");
}

#[test]
fn defers_declared_text_to_refill() {
    let fixture = Fixture::new("columns.n = 'text'", &[build_column("n", INTEGER)]);
    assert_eq!(fixture.add_current_load(&[build_declared_column("n", ColumnType::TEXT)]).0, Compatibility::Stale);
}

#[test]
fn refuses_changes_to_frozen_table() {
    let fixture = Fixture::new("schema = 'frozen'", &[build_column("n", INTEGER)]);
    fixture.assert_refused(&[build_column("n", INTEGER), build_column("added", INTEGER)], "a new column, added");
    fixture.assert_refused(&[build_column("n", DECIMAL)], "`schema` is frozen");
}

#[test]
fn applies_no_change_of_refused_load() {
    let fixture = Fixture::new("delivery = 'snowpipe'", &[build_column("n", INTEGER)]);
    fixture.assert_refused(&[build_column("added", INTEGER), build_column("n", DECIMAL)], "a pipe may be loading");
}

#[test]
fn omits_untyped_column_from_pipe() {
    let columns = [build_column("n", INTEGER)];
    let fixture = Fixture::new("delivery = 'snowpipe'", &columns);
    assert_eq!(fixture.add_current_load(&[columns[0].clone(), build_column("empty", None)]).1, columns);
}

#[test]
fn refuses_source_that_shares_no_column() {
    let fixture = Fixture::new("", &[build_column("id", INTEGER)]);
    fixture.assert_refused(&[build_column("error", ColumnType::TEXT)], "shares no column");
}

#[test]
fn refuses_undeclared_text_order_column() {
    let columns = [build_column("id", INTEGER), build_column("version", ColumnType::TEXT)];
    let fixture = Fixture::new("mode = 'merge'\nkey = ['id']\norder_by = 'version'", &columns);
    fixture.assert_refused(&columns, "`order_by` column version is text");
}

#[test]
fn rejects_pipeline_with_other_delivery_or_write_mode() {
    for (pipeline_toml, expected_phrase) in
        [("delivery = 'snowpipe'", "`delivery = \"transaction\"`"), ("mode = 'replace'", "`mode = \"append\"`")]
    {
        let fixture = Fixture { state: Fixture::new("", &[]).state, ..Fixture::new(pipeline_toml, &[]) };
        assert!(fixture.create_evolver().is_err_and(|reason| reason.contains(expected_phrase)), "{pipeline_toml}");
    }
}

#[test]
fn requires_metadata_in_frozen_table_only_to_find_rows() {
    for (options, needs_metadata) in [
        ("", false),
        ("on_overwrite = 'replace'", true),
        ("mode = 'replace'", true),
        ("mode = 'merge'\nkey = ['id']", true),
        ("delivery = 'snowpipe'", true),
    ] {
        let mut fixture = Fixture::new(&format!("schema = 'frozen'\n{options}"), &[]);
        fixture.state.schema.metadata.clear();
        assert_eq!(
            fixture.create_evolver().is_err_and(|reason| reason.contains("_LOAD_ID")),
            needs_metadata,
            "{options}"
        );
    }
}

#[test]
fn unifies_types_of_new_column_in_either_order() {
    let fixture = Fixture { state: TableState::default(), ..Fixture::new("", &[]) };
    let timestamp = ColumnType::Timestamp(ColumnType::NANOS);
    for types in [[ColumnType::Date, timestamp], [timestamp, ColumnType::Date]] {
        let loads =
            types.map(|column_type| build_load(&[build_column("id", INTEGER), build_column("at", column_type)]));
        let mut evolver = fixture.create_evolver().unwrap();
        evolver.unify_new_columns(loads.iter());
        let columns: Vec<_> =
            evolver.schema.columns.iter().map(|column| (column.name.as_str(), column.column_type)).collect();
        assert_eq!(columns, [("id", Some(INTEGER)), ("at", Some(timestamp))]);
    }
}
