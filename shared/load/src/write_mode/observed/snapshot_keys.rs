//! Finds the keys whose rows new snapshots can change, without reading the earlier snapshots unless one is late.

use snowchute_config::Mode;
use snowchute_warehouse::Ident;

use super::layout::Layout;

/// Returns a query for the distinct affected keys. `sources` is the temporary table of ranked snapshots.
pub(super) fn select_affected_keys(layout: &Layout, sources: &Ident) -> String {
    let (table, observations, join) =
        (&layout.table.name, &layout.table.observations, layout.dialect.get_join_keywords());
    let observed = format!(
        "SELECT {} FROM {sources} AS s {join} {observations} AS o ON o._load_id = s.load_id",
        layout.select_key("o")
    );
    let stored = format!(
        "SELECT {} FROM {table} AS t {join} {sources} AS p ON p.load_id = t._load_id AND p.is_affected = 1",
        layout.select_key("t")
    );
    if layout.settings.mode != Mode::Scd2 {
        return format!("{observed} WHERE s.is_read = 1 UNION {stored}");
    }
    // The history of a key is unchanged if every new snapshot has its current version.
    let same_key = layout.format_same_key("o", "t");
    let changed = format!(
        "{observed} LEFT JOIN {table} AS t ON {same_key} AND t._valid_to IS NULL AND {} \
         WHERE s.is_read = 1 AND (s.is_late = 1 OR t._load_id IS NULL OR {} = 1)",
        layout.format_same_values("o", "t"),
        layout.format_is_delete("o"),
    );
    let absent = format!(
        "{stored} {join} (SELECT load_id, scope FROM {sources} WHERE is_read = 1 AND is_late = 0) AS s \
         ON s.scope = p.scope LEFT JOIN {observations} AS o ON {same_key} AND o._load_id = s.load_id \
         WHERE t._valid_to IS NULL AND o._load_id IS NULL"
    );
    format!("{changed} UNION {absent}")
}
