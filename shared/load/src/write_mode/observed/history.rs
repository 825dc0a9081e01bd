//! `scd2`: computes the versions of each key from its observations.
//!
//! The observations of a key are sorted into a sequence of *events*. Of several observations at one position, such as
//! a repeated row, only that of the newest source is an event. An event is a *boundary* if it deletes the key, or if
//! its values differ from those of the previous event. A version lasts from its boundary to the next one.

use snowchute_model::ColumnType::{self, Integer};
use snowchute_warehouse::{Ident, Statement, join_with_commas};

use super::layout::{Layout, assign_aliases, format_ascending, format_descending};

pub(super) struct History<'a> {
    layout: &'a Layout<'a>,
    /// The temporary table of the keys to compute.
    keys: &'a Ident,
    /// The temporary table of ranked snapshots, if the sources are snapshots.
    sources: Option<&'a Ident>,
    /// The temporary table of events. `_valid_from` is an event's time, and `_valid_to` is the time of the snapshot
    /// that lacks the key, if one precedes the next event.
    events: Ident,
}

impl<'a> History<'a> {
    pub fn new(layout: &'a Layout<'a>, keys: &'a Ident, sources: Option<&'a Ident>) -> Self {
        Self { layout, keys, sources, events: layout.table.generate_temporary_name("events") }
    }

    pub fn create_events_table(&self) -> Statement {
        let (text, time) = (ColumnType::TEXT, self.layout.validity_type);
        let event = [("load_id", text), ("source_row", Integer), ("is_delete", Integer), ("event_number", Integer)];
        let context = [("previous_id", text), ("previous_row", Integer), ("_valid_from", time), ("_valid_to", time)];
        self.layout.create_keyed_table(&self.events, &[event, context].concat())
    }

    /// Numbers the events of each key, and links each to the previous one unless the key was absent in between.
    pub fn insert_events(&self) -> Statement {
        let (key, (observations, sequence)) = (self.layout.format_key_aliases(), self.select_observations());
        let window = format!("OVER (PARTITION BY {key} ORDER BY {sequence})");
        let (mut previous_id, mut times) = (format!("LAG(load_id) {window}"), "event_time, NULL".to_owned());
        if self.sources.is_some() {
            let was_absent = format!("LAG(next_ordinal) {window} < position_0");
            previous_id = format!("CASE WHEN {was_absent} THEN NULL ELSE {previous_id} END");
            // A key that reappears with its old `order_by` value is valid only from the snapshot that restores it.
            times = format!(
                "CASE WHEN {was_absent} AND event_time < LAG(next_time) {window} THEN snapshot_time \
                 ELSE event_time END, CASE WHEN LEAD(position_0) {window} <= next_ordinal THEN NULL ELSE next_time END"
            );
        }
        Statement::Sql(format!(
            "INSERT INTO {} SELECT {key}, load_id, source_row, is_delete, ROW_NUMBER() {window}, {previous_id}, \
             LAG(source_row) {window}, {times} FROM ({observations}) AS observed WHERE tie_rank = 1",
            self.events
        ))
    }

    /// Returns the query for the observations of the `keys` that have several, and the `ORDER BY` list that sorts a key's events.
    fn select_observations(&self) -> (String, String) {
        let layout = self.layout;
        let (order_values, recency) = (layout.list_order_values("o"), layout.list_recency_values("o"));
        // The first two values of `recency` are the source's effective time and its stated time.
        let (position, mut tie_breakers) = match (self.sources, order_values.is_empty()) {
            (Some(_), _) => (vec!["s.ordinal".to_owned()], order_values),
            (None, true) => (recency[..2].to_vec(), recency[2..].to_vec()),
            (None, false) => (order_values, recency),
        };
        tie_breakers.push("o._source_row".to_owned());
        let partition = join_with_commas(layout.list_key_values("o.").iter().chain(&position));
        let (position_columns, position_aliases) = assign_aliases("position", &position);
        let snapshot_columns = self.sources.map_or("", |_| ", s.snapshot_time, s.next_ordinal, s.next_time");
        let query = format!(
            "SELECT {}, {position_columns}, o._load_id AS load_id, o._source_row AS source_row, {} AS is_delete, \
             {} AS event_time{snapshot_columns}, ROW_NUMBER() OVER (PARTITION BY {partition} ORDER BY {}) AS tie_rank \
             FROM {}",
            layout.select_key("o"),
            layout.format_is_delete("o"),
            self.format_event_time(),
            format_descending(&tie_breakers),
            self.join_observations("> 1"),
        );
        (query, format_ascending(&position_aliases))
    }

    /// Returns the `FROM` clause of the observations `o`, and their snapshots `s`, of the keys whose number of
    /// observations satisfies `count_test`.
    fn join_observations(&self, count_test: &str) -> String {
        let Self { layout, keys, .. } = self;
        let (join, observations) = (layout.dialect.get_join_keywords(), &layout.table.observations);
        let by_key = format!("{join} {observations} AS o ON {}", layout.format_key_match("o", "w"));
        let by_load = |sources| format!(" {join} {sources} AS s ON s.load_id = o._load_id AND s.is_hidden = 0");
        let key = self.qualify_key_aliases("w");
        format!(
            "(SELECT {key} FROM {keys} AS w {by_key} GROUP BY {key} HAVING COUNT(*) {count_test}) AS w {by_key}{}",
            self.sources.map(by_load).unwrap_or_default()
        )
    }

    fn qualify_key_aliases(&self, relation: &str) -> String {
        join_with_commas(self.layout.list_key_aliases().iter().map(|alias| format!("{relation}.{alias}")))
    }

    fn format_event_time(&self) -> String {
        let source_time = self.layout.format_source_time("o");
        let Some(column) = self.layout.find_time_column() else { return source_time };
        let time = self.layout.cast_to_validity(&format!("o.{}", column.quoted), column.column_type);
        format!("COALESCE({time}, {source_time})")
    }

    /// Returns the query for the versions, as `TableUpdate` defines them.
    ///
    /// If the sequence does not come from the times, a boundary can have a later time than a following one. It is then
    /// moved back to that time, so that periods never overlap or end before they start.
    pub fn select_versions(&self) -> String {
        let (layout, key) = (self.layout, self.layout.format_key_aliases());
        let columns = format!("{key}, load_id, source_row, is_delete");
        let periods = format!(
            "SELECT {columns}, start_time, MIN(start_time) OVER (PARTITION BY {key} ORDER BY boundary_number DESC \
             ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS end_time FROM ({}) AS boundaries",
            self.select_boundaries()
        );
        // A key with one observation, as in a first load, needs no events and no sorting.
        let single_periods = format!(
            "SELECT {}, o._load_id, o._source_row, {}, {}, {} FROM {}",
            self.qualify_key_aliases("w"),
            layout.format_is_delete("o"),
            self.format_event_time(),
            self.sources.map_or("NULL", |_| "s.next_time"),
            self.join_observations("= 1"),
        );
        format!(
            "SELECT {columns}, CASE WHEN end_time < start_time THEN end_time ELSE start_time END AS _valid_from, \
             end_time AS _valid_to FROM ({periods} UNION ALL {single_periods}) AS periods WHERE load_id IS NOT NULL"
        )
    }

    /// The boundary at which a key becomes absent has no `load_id`.
    fn select_boundaries(&self) -> String {
        let Self { layout, events, .. } = self;
        let observations = &layout.table.observations;
        let key = self.qualify_key_aliases("e");
        let changes = format!(
            "SELECT {key}, e.load_id, e.source_row, e.is_delete, e._valid_from AS start_time, \
             2 * e.event_number AS boundary_number FROM {events} AS e \
             LEFT JOIN {observations} AS p ON p._load_id = e.previous_id AND p._source_row = e.previous_row \
             LEFT JOIN {observations} AS o ON o._load_id = e.load_id AND o._source_row = e.source_row \
             AND e.previous_id IS NOT NULL \
             WHERE e.previous_id IS NULL OR e.is_delete = 1 OR {} = 1 OR NOT {}",
            layout.format_is_delete("p"),
            layout.format_same_values("o", "p"),
        );
        match self.sources {
            None => changes,
            Some(_) => format!(
                "{changes} UNION ALL SELECT {key}, NULL, NULL, 1, e._valid_to, 2 * e.event_number + 1 \
                 FROM {events} AS e WHERE e._valid_to IS NOT NULL"
            ),
        }
    }
}
