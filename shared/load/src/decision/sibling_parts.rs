//! Detects files whose names indicate parts of one export. `replace` must not let such files supersede each other.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;
use snowchute_config::{FileGrouping, Pipeline};
use snowchute_core::directory;
use snowchute_model::column_names;

use crate::ledger::LedgerEntry;

/// The words that export tools put before a part number.
const PART_WORDS: [&str; 9] = ["part", "part-m", "part-r", "chunk", "shard", "split", "segment", "slice", "page"];

static NUMBER: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\d+"));
static PART_COUNT: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^[-_ ]?of[-_ ]?\d"));
/// Matches the text before the numbers in Snowflake's `data_0_1_0` and DuckDB's `data_0`.
static DATA_PREFIX: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(^|[^a-z])data_(\d{1,3}_)*$"));
/// Matches a month or a date with the year first, or a date with the year last.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let year_first = r"(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])(?:[-_.]?[0-3]\d)?";
    compile_regex(&format!(r"(?:^|[^0-9])({year_first}|[0-3]\d[-_.][0-3]\d[-_.](?:19|20)\d\d)(?:$|[^0-9]|\d{{4}})"))
});
static YEAR: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^(19|20)\d\d"));

fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a valid constant")
}

/// Identifies the set of files that could be parts of one export.
#[derive(Debug, PartialEq, Eq)]
pub struct PartGroup<'a> {
    /// The common prefix of the source names in the group.
    pub prefix: &'a str,
    /// A value that is equal for all files of one group.
    identity: String,
}

impl<'a> PartGroup<'a> {
    /// Returns `None` if `source_name` has no sign of being a part, or if the options of `pipeline` specify how
    /// its files are grouped. The caller checks that its write mode replaces scopes.
    pub fn from_name(pipeline: &Pipeline, source_name: &'a str) -> Option<Self> {
        let is_grouping_unspecified =
            pipeline.source.as_files().is_some_and(|files| matches!(files.grouping, FileGrouping::Unspecified));
        let key = pipeline.get_key_columns();
        if !is_grouping_unspecified
            || directory::is_directory_name(source_name)
            || key.iter().any(|name| name == column_names::SOURCE)
        {
            return None;
        }
        let (prefix, file_name) = source_name.split_at(source_name.rfind('/').map_or(0, |index| index + 1));
        let file_name = file_name.to_ascii_lowercase();
        if !pipeline.is_key_from_directory() {
            let (masked_name, first_index) = mask_part_numbers(&file_name)?;
            let identity = format!("{prefix}{masked_name}");
            return Some(Self { prefix: &source_name[..prefix.len() + first_index], identity });
        }
        // Files with different dates are snapshots, unless the directory's key is a period that contains those dates.
        let captures = pipeline.get_glob()?.extract_captures(source_name)?;
        let is_period = captures
            .iter()
            .any(|(name, value)| key.contains(&column_names::normalize_name(name)) && YEAR.is_match(value));
        let date = DATE.captures(&file_name).and_then(|groups| groups.get(1)).filter(|_| !is_period);
        Some(Self { prefix, identity: format!("{prefix}{}", date.map_or("", |date| date.as_str())) })
    }
}

/// Returns `file_name` with each part number replaced by `#`, and the offset of the first. Returns `None` if it has no
/// part number.
fn mask_part_numbers(file_name: &str) -> Option<(String, usize)> {
    let (mut masked_name, mut first_index, mut copied_length) = (String::new(), None, 0);
    for number in NUMBER.find_iter(file_name) {
        if is_part_number(&file_name[..number.start()], number.as_str(), &file_name[number.end()..]) {
            masked_name.extend([&file_name[copied_length..number.start()], "#"]);
            (first_index, copied_length) = (first_index.or(Some(number.start())), number.end());
        }
    }
    Some((masked_name + &file_name[copied_length..], first_index?))
}

fn is_part_number(before: &str, digits: &str, after: &str) -> bool {
    if digits.len() >= 4 && YEAR.is_match(digits) {
        return false;
    }
    let preceding_text = before.trim_end_matches(['-', '_', '.', ' ']);
    let follows_word = PART_WORDS
        .iter()
        .any(|word| preceding_text.strip_suffix(word).is_some_and(|rest| !rest.ends_with(char::is_alphabetic)));
    let is_time_of_day = matches!(digits.len(), 4 | 6) && DATE.is_match(before);
    let min_padded_length = if before.is_empty() { 4 } else { 3 };
    let is_zero_padded = digits.starts_with("00") && digits.len() >= min_padded_length && !is_time_of_day;
    follows_word || is_zero_padded || PART_COUNT.is_match(after) || (digits.len() <= 3 && DATA_PREFIX.is_match(before))
}

/// Groups the `entries` that appear to be parts of one export and have the same `replace_scope`. Returns the groups
/// that have more than one source name.
pub fn find_sibling_groups<'a>(
    pipeline: &Pipeline,
    entries: impl Iterator<Item = &'a LedgerEntry>,
) -> Vec<Vec<&'a LedgerEntry>> {
    let mut groups = BTreeMap::<_, Vec<&LedgerEntry>>::new();
    for entry in entries {
        if let Some(group) = PartGroup::from_name(pipeline, &entry.source_name) {
            groups.entry((group.identity, &entry.replace_scope)).or_default().push(entry);
        }
    }
    groups.into_values().filter(|group| group.iter().any(|entry| entry.source_name != group[0].source_name)).collect()
}

/// Returns the refusal message for a file that shares its key with `sibling`.
pub fn format_sibling_refusal(sibling: &str) -> String {
    format!(
        "this file and {sibling} look like parts of one export, and the table would keep the rows of only one. Set \
         `multipart = true` to load the files of a directory together, or `multipart = false` if each file supersedes \
         the others"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_siblings(files: &str, key: &[&str], names: [&str; 2]) -> bool {
        let options = format!("files = {files:?}\nmode = 'replace'\nkey = {key:?}\ntable = 'orders'");
        let pipeline = Pipeline::from_toml("orders", &options).unwrap();
        let [left, right] = names.map(|name| PartGroup::from_name(&pipeline, name));
        left.is_some() && left == right
    }

    #[test]
    fn groups_names_that_differ_only_in_part_number() {
        for names in [
            ["part-00000-9f3a-c000.snappy.parquet", "part-00001-9f3a-c000.snappy.parquet"],
            ["run-17-part-r-00009", "run-17-part-r-00010"],
            ["data_0_0_0.csv.gz", "data_0_3_1.csv.gz"],
            ["export-000000000000.json", "export-000000000001.json"],
            ["000000_0", "000001_0"],
            ["0000_part_00", "0001_part_00"],
            ["Orders 2024-03-01 Part1.csv", "Orders 2024-03-01 Part12.csv"],
            ["orders_1_of_2.csv", "orders_2_of_2.csv"],
            ["orders_20240301_001.csv", "orders_20240301_002.csv"],
        ] {
            assert!(are_siblings("**", &[], names), "{names:?}");
        }
    }

    #[test]
    fn does_not_group_snapshots() {
        for names in [
            ["2024-03-01.csv", "2024-03-02.csv"],
            ["data_20240301.csv", "data_20240302.csv"],
            ["data_2023.csv", "data_2024.csv"],
            ["stock_20240301_0000.csv", "stock_20240301_0030.csv"],
            ["2024-03-01_part1.csv", "2024-03-02_part1.csv"],
            ["a/part-0.csv", "b/part-1.csv"],
            ["counterpart1.csv", "counterpart2.csv"],
            ["v1.csv", "v2.csv"],
        ] {
            assert!(!are_siblings("**", &[], names), "{names:?}");
        }
    }

    #[test]
    fn groups_files_under_directory_key_except_dated_snapshots() {
        assert!(are_siblings("{day}/*", &["day"], ["2024-03-01/a.csv", "2024-03-01/b.csv"]));
        assert!(are_siblings("{month}/*", &["month"], ["2024-03/2024-03-01.csv", "2024-03/2024-03-02.csv"]));
        assert!(are_siblings("{firm}/*", &["firm"], ["x/a_2024-03-01.csv", "x/b_2024-03-01.csv"]));
        assert!(!are_siblings("{firm}/*", &["firm"], ["x/2024-03-01.csv", "x/2024-03-02.csv"]));
        assert!(!are_siblings("{firm}/*", &["firm"], ["x/s_01.03.2024.csv", "x/s_02.03.2024.csv"]));
    }
}
