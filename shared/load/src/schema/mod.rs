//! A table's schema, and the rules by which loads may change it. This module performs no I/O.

mod catalog_merge;
mod delete_condition;
mod drift;
mod evolution;
mod hierarchy;
mod migration_record;
mod source_checks;
mod staleness;
mod table_schema;
mod write_settings;

pub use catalog_merge::merge_with_catalog;
pub use delete_condition::list_delete_literals;
pub use evolution::{Compatibility, EvolutionPolicy, SchemaEvolver, needs_refill};
pub use hierarchy::{HierarchyEvolver, find_parent_column};
pub use migration_record::{AbortedMigration, MigrationRecord, generate_scratch_prefix, parse_scratch_epoch};
pub use table_schema::{METADATA_COLUMNS, TIMESTAMP_TYPE, TableSchema, TableState};
pub use write_settings::WriteSettings;
