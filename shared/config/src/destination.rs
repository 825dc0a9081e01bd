//! Resolves each pipeline's landing bucket, schema and table against the config's defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::config::Config;
use crate::location::Location;
use crate::pipeline::Pipeline;
use crate::scalars::Identifier;

/// A schema in Snowflake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchemaName<'a> {
    /// It is `None` for `snowflake.database`.
    pub database: Option<&'a Identifier>,
    pub name: &'a Identifier,
}

impl fmt::Display for SchemaName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.database.iter().try_for_each(|database| write!(f, "{database}."))?;
        self.name.fmt(f)
    }
}

impl Config {
    /// Returns the location that `files` selects from, as written in the config.
    pub fn get_landing<'a>(&'a self, pipeline: &'a Pipeline) -> &'a Location {
        pipeline.source.as_files().and_then(|files| files.landing.as_ref()).unwrap_or(&self.storage.landing)
    }

    /// Returns the schema of the pipeline's tables, or `None` for the embedded warehouse.
    pub fn resolve_schema<'a>(&'a self, pipeline: &'a Pipeline) -> Option<SchemaName<'a>> {
        let snowflake = self.snowflake.as_ref()?;
        Some(SchemaName {
            database: pipeline.snowflake_database.as_ref().filter(|database| **database != snowflake.database),
            name: pipeline.snowflake_schema.as_ref().unwrap_or(&snowflake.schema),
        })
    }

    /// Returns the schema and name of the pipeline's table, or `None` if it has no table or is not bound to one.
    pub fn resolve_table<'a>(&'a self, pipeline: &'a Pipeline) -> Option<(Option<SchemaName<'a>>, &'a Identifier)> {
        Some((self.resolve_schema(pipeline), pipeline.table.as_ref()?))
    }

    /// Returns the schemas of the tables in `snowflake.database`. The default schema is first, because every request
    /// uses it.
    pub fn list_schemas(&self) -> Vec<&Identifier> {
        let mut schemas = Vec::from_iter(self.snowflake.as_ref().map(|snowflake| &snowflake.schema));
        for SchemaName { name, .. } in self.iter_table_schemas().filter(|schema| schema.database.is_none()) {
            schemas.extend((!schemas.contains(&name)).then_some(name));
        }
        schemas
    }

    /// Returns the schemas of the tables in each other database.
    pub fn list_other_databases(&self) -> BTreeMap<&Identifier, BTreeSet<&Identifier>> {
        let mut databases = BTreeMap::<_, BTreeSet<_>>::new();
        for (database, name) in self.iter_table_schemas().filter_map(|schema| Some((schema.database?, schema.name))) {
            databases.entry(database).or_default().insert(name);
        }
        databases
    }

    fn iter_table_schemas(&self) -> impl Iterator<Item = SchemaName<'_>> {
        self.pipelines
            .values()
            .filter(|pipeline| pipeline.has_table())
            .filter_map(|pipeline| self.resolve_schema(pipeline))
    }

    /// Returns whether two pipelines load the same table. With placeholders, they share their tables only if they also
    /// read the same prefix, so that the uploaders of one prefix cannot write to the tables of another.
    pub fn has_same_table(&self, left: &Pipeline, right: &Pipeline) -> bool {
        let has_same_name = match (&left.routing, &right.routing) {
            (None, None) => left.table.is_some() && left.table == right.table,
            (Some(left_routing), Some(right_routing)) => {
                let get_prefix = |pipeline: &Pipeline| pipeline.reads_landing().then(|| pipeline.get_source_prefix());
                let has_same_input = get_prefix(left).is_some()
                    && (self.get_landing(left), get_prefix(left)) == (self.get_landing(right), get_prefix(right));
                left_routing.template == right_routing.template && (has_same_input || left.name == right.name)
            }
            _ => false,
        };
        has_same_name && self.resolve_schema(left) == self.resolve_schema(right)
    }

    /// Sets [`Routing::peers`](crate::Routing::peers) in each pipeline.
    pub(crate) fn assign_peers(&mut self) {
        let list_peers = |pipeline: &Pipeline| -> Vec<String> {
            let peers = self.pipelines.values().filter(|other| self.has_same_table(pipeline, other));
            peers.map(|peer| peer.name.clone()).collect()
        };
        let peer_lists: Vec<_> = self.pipelines.values().map(list_peers).collect();
        for (pipeline, peers) in self.pipelines.values_mut().zip(peer_lists) {
            if let Some(routing) = &mut pipeline.routing {
                routing.peers = peers;
            }
        }
    }
}
