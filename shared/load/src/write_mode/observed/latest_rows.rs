//! `merge`: computes the row of each key from its observations.
//!
//! A key is deleted if its newest observation is a delete, or if a later snapshot lacks it. With `soft_delete`, such a
//! key keeps the values of its newest other observation, because a delete may have only the key.

use snowchute_warehouse::Ident;

use super::layout::{Layout, assign_aliases, format_descending};

/// Returns the query for the versions of `keys`, as `TableUpdate` defines them. `sources` is the ranked snapshots.
pub(super) fn select_latest_rows(layout: &Layout, keys: &Ident, sources: Option<&Ident>) -> String {
    let (key, (candidates, sort_aliases)) = (layout.format_key_aliases(), select_candidates(layout, keys, sources));
    let rank_within = |partition: &str| {
        format!("ROW_NUMBER() OVER (PARTITION BY {partition} ORDER BY {})", format_descending(&sort_aliases))
    };
    let columns = format!("{key}, load_id, source_row, is_delete");
    let ranked_columns = format!("{columns}, is_absent, {} AS row_rank", rank_within(&key));
    match layout.settings.soft_delete {
        false => format!(
            "SELECT {columns} FROM (SELECT {ranked_columns} FROM ({candidates}) AS candidates) AS ranked \
             WHERE row_rank = 1 AND is_absent = 0"
        ),
        true => format!(
            "SELECT {columns}, (row_rank > 1 OR is_absent = 1) AS _deleted FROM (SELECT {ranked_columns}, \
             {} AS kind_rank FROM ({candidates}) AS candidates) AS ranked \
             WHERE row_rank = 1 OR (kind_rank = 1 AND is_delete = 0)",
            rank_within(&format!("{key}, is_delete")),
        ),
    }
}

/// Returns the query for the observations that can determine a row, and the aliases that sort them.
fn select_candidates(layout: &Layout, keys: &Ident, sources: Option<&Ident>) -> (String, Vec<String>) {
    let (table, join, order_values) = (layout.table, layout.dialect.get_join_keywords(), layout.list_order_values("o"));
    let (sort_values, is_absent) = match sources {
        None => ([order_values, layout.list_recency_values("o")], "0"),
        Some(_) => ([vec!["s.ordinal".to_owned()], order_values], "CASE WHEN s.next_ordinal IS NULL THEN 0 ELSE 1 END"),
    };
    let (sort_columns, mut sort_aliases) = assign_aliases("sort", &sort_values.concat());
    sort_aliases.push("source_row".to_owned());
    let select = format!(
        "SELECT {}, {sort_columns}, o._load_id AS load_id, o._source_row AS source_row, {} AS is_delete, \
         {is_absent} AS is_absent",
        layout.select_key("o"),
        layout.format_is_delete("o"),
    );
    let observations = &table.observations;
    let Some(sources) = sources else {
        let condition = layout.format_key_match("o", "w");
        return (format!("{select} FROM {keys} AS w {join} {observations} AS o ON {condition}"), sort_aliases);
    };
    let is_candidate = format!("s.is_affected = 1 AND s.is_hidden = 0 AND {}", layout.format_has_key("o"));
    let mut query = format!(
        "{select} FROM {sources} AS s {join} {observations} AS o ON o._load_id = s.load_id \
         WHERE s.is_read = 1 AND {is_candidate}"
    );
    // Of the snapshots that are not read again, only the rows that are in the table can remain as deleted rows.
    if layout.settings.soft_delete {
        query += &format!(
            " UNION ALL {select} FROM {} AS o {join} {sources} AS s ON s.load_id = o._load_id \
             WHERE s.is_read = 0 AND {is_candidate}",
            table.name
        );
    }
    (query, sort_aliases)
}
