//! The rules that decide whether a route may load its tables. Each error is the reason for a refusal.

use std::collections::BTreeSet;

use snowchute_config::{Config, Identifier, Pipeline, REJECTS_SUFFIX, TableOwner};
use snowchute_model::quote_prefix;
use snowchute_warehouse::join_with;

use crate::claim_log::Claims;

/// SQLite reserves the table names with this prefix.
const SQLITE_PREFIX: &str = "sqlite_";
const RENAME_HINT: &str = "Rename the source, or give the value another name in `table_aliases`";

/// Binds `pipeline` to `values`. Fails if a name is invalid, or is reserved regardless of any claim.
pub fn bind_route(config: &Config, pipeline: &Pipeline, values: &[String]) -> Result<Pipeline, String> {
    let add_context =
        |reason| format!("{} cannot name a table, because {reason}. {RENAME_HINT}", format_values(values));
    let bound = pipeline.bind_route(values).map_err(add_context)?;
    bound
        .list_table_names()
        .iter()
        .try_for_each(|table| check_reserved_name(config, &bound, table))
        .map_err(add_context)?;
    Ok(bound)
}

fn check_reserved_name(config: &Config, bound: &Pipeline, table: &Identifier) -> Result<(), String> {
    if table.as_str().ends_with(REJECTS_SUFFIX) {
        return Err(format!("{table} is the name for the rejected rows of another table"));
    }
    if config.snowflake.is_none() && table.as_str().starts_with(SQLITE_PREFIX) {
        return Err(format!("SQLite reserves the name {table}"));
    }
    let is_conflict = |other: &Identifier| other.as_str().trim_end_matches(REJECTS_SUFFIX) == table.as_str();
    let mut neighbors =
        config.pipelines.values().filter(|other| config.resolve_schema(other) == config.resolve_schema(bound));
    match neighbors.find(|other| other.list_table_names().iter().any(is_conflict)) {
        Some(other) => Err(format!("{table} belongs to the pipeline `{}`", other.name)),
        None => Ok(()),
    }
}

/// Returns `pipeline` bound to each route that has claimed its table, in the order of their names.
pub fn list_claimed_pipelines(config: &Config, pipeline: &Pipeline, claims: &Claims) -> Vec<Pipeline> {
    let bind_claim = |(name, owner): (&String, &TableOwner)| {
        let bound = bind_route(config, pipeline, &owner.values).ok()?;
        (format_claim_name(config, &bound, bound.table.as_ref()?) == *name).then_some(bound)
    };
    claims.iter().filter(|(_, owner)| is_peer(pipeline, owner)).filter_map(bind_claim).collect()
}

/// Returns whether `bound` has claimed all of its tables.
pub fn has_claimed_tables(config: &Config, bound: &Pipeline, claims: &Claims) -> bool {
    let is_claimed =
        |table| claims.get(&format_claim_name(config, bound, table)).is_some_and(|owner| bound.is_table_owner(owner));
    bound.list_table_names().iter().all(is_claimed)
}

/// The claims of the log, and those that are about to be added to it.
pub struct ClaimPlan<'a> {
    config: &'a Config,
    claims: &'a Claims,
    pub new_claims: Claims,
    /// The routes that count against `max_tables`.
    routes: BTreeSet<Vec<String>>,
}

impl<'a> ClaimPlan<'a> {
    pub fn new(config: &'a Config, pipeline: &Pipeline, claims: &'a Claims) -> Self {
        let routes = claims.values().filter(|owner| is_peer(pipeline, owner)).map(|owner| owner.values.clone());
        Self { config, claims, new_claims: Claims::new(), routes: routes.collect() }
    }

    /// Claims the tables of `bound`, unless another route has one of them or the pipeline has too many.
    pub fn add_route(&mut self, bound: &Pipeline) -> Result<(), String> {
        let (Some(routing), Some(owner)) = (&bound.routing, bound.get_table_owner()) else { return Ok(()) };
        let mut unclaimed_names = Vec::new();
        for table in bound.list_table_names() {
            let name = format_claim_name(self.config, bound, &table);
            match self.new_claims.get(&name).or(self.claims.get(&name)) {
                Some(current_owner) if bound.is_table_owner(current_owner) => continue,
                Some(current_owner) => check_other_owner(self.config, bound, &table, current_owner)?,
                None => {}
            }
            unclaimed_names.push(name);
        }
        if !self.routes.contains(&owner.values) && self.routes.len() >= routing.max_tables {
            return Err(format!(
                "{} needs a new table, and the pipeline has reached its limit of {}. Raise `max_tables`",
                format_values(&owner.values),
                routing.max_tables
            ));
        }
        self.new_claims.extend(unclaimed_names.into_iter().map(|name| (name, owner.clone())));
        self.routes.insert(owner.values);
        Ok(())
    }
}

/// Decides whether `bound` may claim `table`, which exists in the warehouse. Its ledger records `owner`.
pub fn check_existing_table(
    config: &Config,
    bound: &Pipeline,
    table: &Identifier,
    owner: Option<&TableOwner>,
) -> Result<(), String> {
    owner.map_or(Ok(()), |owner| check_other_owner(config, bound, table, owner))?;
    let mut adoptable = bound.routing.iter().flat_map(|routing| &routing.adopt_tables);
    if adoptable.any(|glob| glob.matches_including_hidden(table.as_str())) {
        return Ok(());
    }
    Err(format!(
        "the table {table} exists, and this pipeline did not create it. To load into it, set `adopt_tables = \
         [\"{table}\"]`; to load into another, set `table_aliases`"
    ))
}

/// Fails if `owner`, which is not `bound`, still loads `table` under the current config.
fn check_other_owner(config: &Config, bound: &Pipeline, table: &Identifier, owner: &TableOwner) -> Result<(), String> {
    let other = config.pipelines.get(&owner.pipeline).and_then(|pipeline| pipeline.bind_route(&owner.values).ok());
    let is_current = other.is_some_and(|other| {
        config.resolve_schema(&other) == config.resolve_schema(bound) && other.list_table_names().contains(table)
    });
    let values = format_values(&bound.get_table_owner().map(|owner| owner.values).unwrap_or_default());
    match (is_current, is_peer(bound, owner)) {
        (false, _) => Ok(()),
        (true, false) => Err(format!(
            "{values} names the table {table}, which belongs to the pipeline `{}`. {RENAME_HINT}",
            owner.pipeline
        )),
        (true, true) => Err(format!(
            "{values} and {} both name the table {table}. In `table_aliases`, map the first to the second if they are \
             the same data, or else to another name",
            format_values(&owner.values)
        )),
    }
}

fn is_peer(pipeline: &Pipeline, owner: &TableOwner) -> bool {
    pipeline.routing.as_ref().is_some_and(|routing| routing.peers.contains(&owner.pipeline))
}

fn format_claim_name(config: &Config, pipeline: &Pipeline, table: &Identifier) -> String {
    config.resolve_schema(pipeline).map_or(table.to_string(), |schema| format!("{schema}.{table}"))
}

fn format_values(values: &[String]) -> String {
    join_with(" with ", values.iter().map(|value| quote_prefix(value.as_bytes())))
}
