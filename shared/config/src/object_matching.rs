//! Decides which objects a pipeline reads, and which source and table each of them belongs to.

use chrono::{DateTime, Utc};
use snowchute_model::{ColumnType, Pattern, Route, SHEET_CAPTURE, SheetPattern};

use crate::object_keys::{
    ESCAPE_CHAR, get_directory_name, get_feed_prefix, is_directory_name, is_escaped_key, is_marker_key, parse_key_slot,
    split_key,
};
use crate::pipeline::Pipeline;
use crate::routing::TableOwner;
use crate::scalars::Identifier;
use crate::source::{FileGrouping, FileSource, SourceConfig};
use crate::table_template::TableTemplate;

impl Pipeline {
    /// Returns the prefix that all of the pipeline's sources have in their bucket.
    pub fn get_source_prefix(&self) -> String {
        match &self.source {
            SourceConfig::Files(files) => files.glob.as_ref().map_or("", Pattern::get_directory_prefix).to_owned(),
            SourceConfig::Fetch(fetch) => get_feed_prefix(&fetch.feed_id),
        }
    }

    /// Returns whether the pipeline reads the object or directory at `key` in its bucket.
    pub fn matches_key(&self, key: &str) -> bool {
        match &self.source {
            SourceConfig::Files(_) if is_directory_name(key) => self.is_multipart() && self.matches_directory(key),
            SourceConfig::Files(FileSource { glob, .. }) => {
                glob.as_ref().is_some_and(|glob| matches_object(glob, key))
                    && !is_marker_key(key)
                    && self.is_on_route(key)
            }
            SourceConfig::Fetch(_) => key.starts_with(&self.get_source_prefix()) && parse_key_slot(key).is_some(),
        }
    }

    /// Returns whether `time` is at or after `since`.
    pub fn is_recent(&self, time: DateTime<Utc>) -> bool {
        self.since.is_none_or(|since| time >= since.0)
    }

    /// Returns whether each directory is one source.
    pub fn is_multipart(&self) -> bool {
        self.source.as_files().is_some_and(|files| matches!(files.grouping, FileGrouping::PerDirectory { .. }))
    }

    pub fn get_completion_marker(&self) -> Option<&str> {
        match &self.source.as_files()?.grouping {
            FileGrouping::Unspecified | FileGrouping::PerFile => None,
            FileGrouping::PerDirectory { completion_marker } => completion_marker.as_deref(),
        }
    }

    pub fn is_completion_marker(&self, key: &str) -> bool {
        self.get_completion_marker().is_some_and(|marker| key.rsplit('/').next() == Some(marker))
    }

    /// Returns whether the pipeline reads the object at `key`, or it is the completion marker of a directory that the
    /// pipeline reads.
    pub fn is_part_or_marker(&self, key: &str) -> bool {
        match self.is_completion_marker(key) {
            true => self.matches_directory(get_directory_name(key)),
            false => !key.ends_with('/') && self.matches_key(key),
        }
    }

    /// Returns the name of the source that `path` identifies or belongs to. A directory's trailing slash is optional.
    pub fn resolve_source_name(&self, path: &str) -> String {
        let as_directory = format!("{path}/");
        match self.is_multipart() && !is_directory_name(path) {
            true if self.is_part_or_marker(path) => get_directory_name(path).to_owned(),
            true if self.matches_directory(&as_directory) => as_directory,
            _ => path.to_owned(),
        }
    }

    /// Returns whether `source_name`, a load of this pipeline's table, can originate from its current or an earlier
    /// request.
    pub fn may_have_fetched(&self, source_name: &str) -> bool {
        let (Some(fetch), Some((feed_id, _))) = (self.source.as_fetch(), split_key(source_name)) else { return false };
        fetch.other_feeds.same_table.iter().all(|other| other != feed_id)
    }

    fn matches_directory(&self, name: &str) -> bool {
        self.source.as_files().is_some_and(|files| files.matches_directory(name)) && self.is_on_route(name)
    }

    /// Returns the names and values of the columns that are constant within the source at `key`: the captures in its
    /// path, and its modification `time`.
    pub fn get_captures(&self, key: &str, time: DateTime<Utc>) -> Vec<(String, String)> {
        let mut captures = self.get_glob().and_then(|glob| glob.extract_captures(key)).unwrap_or_default();
        for (name, options) in self.columns.iter().filter(|(_, options)| options.is_source_time()) {
            let format = match options.column_type {
                Some(ColumnType::Date) => "%F",
                Some(ColumnType::Timestamp(_)) => "%FT%T%.f",
                _ => "%FT%T%.fZ",
            };
            captures.push((name.clone(), time.format(format).to_string()));
        }
        captures
    }

    /// Returns whether the pipeline sets `table`, with or without placeholders.
    pub fn has_table(&self) -> bool {
        self.table.is_some() || self.routing.is_some()
    }

    /// Returns a pipeline that loads only the table whose placeholders have `values`. Fails with the reason if they do
    /// not produce valid names.
    pub fn bind_route(&self, values: &[String]) -> Result<Self, String> {
        let routing = self.routing.as_ref().filter(|routing| routing.placeholders.len() == values.len());
        let routing = routing.ok_or("the values do not match the placeholders of `table`")?;
        let mut bound = self.clone();
        let values = routing.placeholders.iter().cloned().zip(values.iter().cloned()).collect();
        bound.reader.route = Route { values, aliases: routing.aliases.clone() };
        bound.table = Some(bound.render_table_name(&routing.template)?);
        for (index, child) in self.child_tables.iter().enumerate() {
            bound.child_tables[index].pipeline.table = Some(bound.render_table_name(&child.template)?);
        }
        Ok(bound)
    }

    /// Returns the name for `template`. If it has placeholders, the pipeline must be bound.
    pub fn render_table_name(&self, template: &TableTemplate) -> Result<Identifier, String> {
        template.render_name(|name| self.reader.route.find_value(name).unwrap_or_default())
    }

    /// Iterates over the names of all tables that a load writes, starting with `table`.
    pub fn iter_table_templates(&self) -> impl Iterator<Item = &TableTemplate> {
        self.raw.table.iter().chain(self.raw.child_tables.keys())
    }

    /// Lists the tables that a load writes. The list is empty if they have placeholders and the pipeline is not bound.
    pub fn list_table_names(&self) -> Vec<Identifier> {
        self.iter_table_templates().filter_map(|template| self.render_table_name(template).ok()).collect()
    }

    /// Returns the owner to record for the tables of a bound pipeline, or `None` for any other pipeline.
    pub fn get_table_owner(&self) -> Option<TableOwner> {
        let values: Vec<String> = self.reader.route.values.iter().map(|(_, value)| value.clone()).collect();
        (!values.is_empty()).then(|| TableOwner { pipeline: self.name.clone(), values })
    }

    /// Returns whether `owner` is this bound pipeline, or a peer with the same values.
    pub fn is_table_owner(&self, owner: &TableOwner) -> bool {
        self.routing.as_ref().is_some_and(|routing| routing.peers.contains(&owner.pipeline))
            && self.reader.route.values.iter().map(|(_, value)| value).eq(&owner.values)
    }

    /// Returns whether a source's name determines its only table. Otherwise the source must be read to find its tables.
    pub fn is_routed_by_path(&self) -> bool {
        self.iter_placeholders().all(|name| self.get_path_capture_names().contains(name))
    }

    /// Returns whether the name of a sheet is part of the name of its table.
    pub fn is_routed_by_sheet(&self) -> bool {
        let sheet_captures = self.list_sheet_capture_names();
        self.iter_placeholders().any(|name| name == SHEET_CAPTURE || sheet_captures.contains(name))
    }

    /// Returns the names of the captures of `files` that are constant within one source.
    pub fn get_path_capture_names(&self) -> &[String] {
        self.source.as_files().and_then(|files| files.get_source_glob()).map_or(&[], Pattern::get_capture_names)
    }

    /// Returns the captures of `files` that are constant within the source `name`, or `None` if it does not match.
    pub fn extract_path_captures(&self, name: &str) -> Option<Vec<(String, String)>> {
        self.source.as_files()?.extract_source_captures(name)
    }

    pub(crate) fn list_sheet_capture_names(&self) -> Vec<String> {
        let pattern = self.reader.sheet.as_deref().and_then(|text| SheetPattern::parse_option(text).ok()?);
        pattern.map(|pattern| pattern.get_capture_names().to_vec()).unwrap_or_default()
    }

    /// Returns whether the path of `key` has no capture that selects another table.
    pub(crate) fn is_on_route(&self, key: &str) -> bool {
        let route = &self.reader.route;
        route.values.is_empty()
            || self.extract_path_captures(key).is_none_or(|captures| route.matches_captures(&captures))
    }

    fn iter_placeholders(&self) -> impl Iterator<Item = &String> {
        self.routing.iter().flat_map(|routing| &routing.placeholders)
    }
}

/// An escaped key is also matched without its escape characters, so that a glob such as `orders_*.csv` selects it.
fn matches_object(glob: &Pattern, key: &str) -> bool {
    glob.matches_path(key) || (is_escaped_key(key) && glob.matches_path(&key.replace(ESCAPE_CHAR, "")))
}
