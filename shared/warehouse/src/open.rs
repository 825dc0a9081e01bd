//! Selects the driver that the config specifies.

use std::sync::Arc;

use snowchute_core::{Project, Result};

use crate::snowflake::Snowflake;
use crate::sqlite::Sqlite;
use crate::warehouse::Warehouse;

/// The path of the embedded warehouse, relative to the project directory.
const DATABASE_PATH: &str = ".snowchute/warehouse.db";

/// Opens Snowflake if the config has `[snowflake]`, and the embedded warehouse otherwise. Sends no request.
pub fn open_warehouse(project: &Arc<Project>) -> Result<Arc<dyn Warehouse>> {
    Ok(match &project.config.snowflake {
        Some(config) => Arc::new(Snowflake::new(config, project)?),
        None => Arc::new(Sqlite::open_database(&project.config.root.join(DATABASE_PATH), &project.work_bucket)?),
    })
}
