//! Reconciles a recorded schema with the warehouse's catalog, because users create and alter tables too.

use std::collections::{HashMap, HashSet};

use snowchute_model::{Column, column_names};
use snowchute_warehouse::{CatalogColumn, Dialect, Ident};

use super::migration_record::parse_scratch_epoch;
use super::table_schema::TableSchema;

/// Returns the schema that has the columns, order and types of `catalog_columns`, and everything else from `recorded`.
/// A column that a user added or retyped counts as declared, so it never widens automatically.
pub fn merge_with_catalog(
    recorded: &TableSchema,
    catalog_columns: &[CatalogColumn],
    dialect: &dyn Dialect,
) -> TableSchema {
    let get_catalog_name =
        |column: &Column| column.catalog_name.clone().unwrap_or_else(|| dialect.fold_identifier_case(&column.name));
    let recorded_columns: HashMap<String, &Column> =
        recorded.columns.iter().map(|column| (get_catalog_name(column), column)).collect();
    let mut used_names: HashSet<String> = recorded.columns.iter().map(|column| column.name.clone()).collect();
    let merge_column = |catalog_column: &CatalogColumn| {
        let catalog_type = dialect.parse_type(&catalog_column.type_name);
        let has_catalog_type = |column| {
            dialect.format_type(dialect.to_sql_column(column).column_type) == dialect.format_type(catalog_type)
        };
        let column = match recorded_columns.get(&catalog_column.name) {
            Some(&column) if has_catalog_type(column) => column.clone(),
            Some(&column) => Column { column_type: Some(catalog_type), inferred: false, ..column.clone() },
            None => {
                let name = reserve_name(&catalog_column.name, &mut used_names);
                let catalog_name =
                    Some(catalog_column.name.clone()).filter(|actual| *actual != dialect.fold_identifier_case(&name));
                Column { name, column_type: Some(catalog_type), catalog_name, ..Column::default() }
            }
        };
        Column { not_null: catalog_column.requires_value, ..column }
    };
    let is_in_catalog = |name: &&str| catalog_columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    let ltz_columns = catalog_columns.iter().filter(|column| column.is_ltz);
    let defaulted_columns = catalog_columns.iter().filter(|column| !column.default.is_empty());
    TableSchema {
        columns: catalog_columns
            .iter()
            .filter(|column| !is_internal_column(recorded, &column.name))
            .map(merge_column)
            .collect(),
        metadata: column_names::METADATA.into_iter().filter(is_in_catalog).map(str::to_owned).collect(),
        ltz_columns: ltz_columns.map(|column| Ident::from_exact(&column.name).to_string()).collect(),
        defaulted_columns: defaulted_columns.map(|column| Ident::from_exact(&column.name)).collect(),
        ..recorded.clone()
    }
}

fn is_internal_column(recorded: &TableSchema, catalog_name: &str) -> bool {
    let derived_names = recorded.write_settings.iter().flat_map(|settings| settings.list_derived_names());
    column_names::METADATA.iter().chain(derived_names).any(|name| catalog_name.eq_ignore_ascii_case(name))
        || parse_scratch_epoch(catalog_name).is_some()
}

/// Returns the normalised `catalog_name`, with underscores appended until it is not in `used_names`, and adds it there.
fn reserve_name(catalog_name: &str, used_names: &mut HashSet<String>) -> String {
    let mut name = column_names::normalize_name(catalog_name);
    while !used_names.insert(name.clone()) {
        name.push('_');
    }
    name
}

#[cfg(test)]
mod tests {
    use snowchute_model::ColumnType;
    use snowchute_warehouse::snowflake::DIALECT;

    use super::*;

    fn merge_columns(recorded: &[Column], catalog: &[(&str, &str)]) -> TableSchema {
        let build_column = |&(name, type_name): &(&str, &str)| CatalogColumn {
            name: name.to_owned(),
            type_name: type_name.to_owned(),
            ..CatalogColumn::default()
        };
        let recorded = TableSchema { columns: recorded.to_vec(), ..TableSchema::default() };
        merge_with_catalog(&recorded, &catalog.iter().map(build_column).collect::<Vec<_>>(), DIALECT)
    }

    fn build_inferred_integer(name: &str) -> Column {
        Column { name: name.to_owned(), column_type: Some(ColumnType::Integer), inferred: true, ..Column::default() }
    }

    #[test]
    fn treats_column_that_user_retyped_as_declared() {
        let recorded = ["same", "retyped", "dropped"].map(build_inferred_integer);
        let schema = merge_columns(&recorded, &[("SAME", "NUMBER(38,0)"), ("RETYPED", "FLOAT")]);
        let retyped = Column { column_type: Some(ColumnType::Float), inferred: false, ..recorded[1].clone() };
        assert_eq!(schema.columns, [recorded[0].clone(), retyped]);
    }

    #[test]
    fn assigns_unused_name_to_column_that_user_added() {
        let schema = merge_columns(&[build_inferred_integer("id")], &[("ID", "NUMBER(38,0)"), ("Id", "DATE")]);
        let added = &schema.columns[1];
        assert_eq!((added.name.as_str(), added.catalog_name.as_deref(), added.inferred), ("id_", Some("Id"), false));
    }

    #[test]
    fn omits_metadata_and_scratch_columns() {
        let schema = merge_columns(&[], &[("_LOAD_ID", "VARCHAR"), ("_SNOWCHUTE_3_0A1B2C3D_FENCE", "BOOLEAN")]);
        assert_eq!((schema.columns, schema.metadata), (Vec::new(), vec!["_load_id".to_owned()]));
    }
}
