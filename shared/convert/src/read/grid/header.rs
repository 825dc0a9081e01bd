//! Locates the header among the first rows.
//!
//! Each row that could start the table is a candidate. Its score is the evidence that it is a header, minus the cost of
//! treating the rows above it as titles. The best score must exceed the next by more than `MIN_SCORE_MARGIN`.

use snowchute_model::{Diagnostic, GridOptions, Header, Hint, SourceField};

use super::header_evidence::CellEvidence;
use super::profile::TableProfile;
use super::repetition::is_repetition;
use super::subheader::is_subheader;
use super::titles::{compute_title_cost, is_comment, is_title_phrase};
use crate::read::header_names::{KnownNames, build_header_keys};
use crate::read::sample_row::{SampleRow, count_non_blank, find_modal_width, format_row, is_non_blank};

const MIN_SCORE_MARGIN: f32 = 2.0;
/// The score weight of the fraction of cells that are known names.
const KNOWN_NAMES_WEIGHT: f32 = 12.0;
/// The score for a name above a column of typed values.
const TYPE_CONTRAST_WEIGHT: f32 = 4.0;
const COMMON_NAME_WEIGHT: f32 = 2.0;
/// The cost weight of the fraction of columns that have no name.
const BLANK_NAMES_COST: f32 = 5.0;
/// The cost of a date or number among the names, other than a year.
const VALUE_AS_NAME_COST: f32 = 2.0;
/// The cost of names that follow `, ` below a title, which suggest a single column of unquoted prose.
const PROSE_COST: f32 = 3.0;

const EXTRA_TITLE_COST: f32 = 0.5;
const MAX_TITLE_ROWS: usize = 40;
const PROFILED_ROWS: usize = 20;

/// The position of a table's header and first data row, and its column keys.
#[derive(Debug, Default)]
pub struct HeaderLocation {
    /// The header's index in the sample, if there is one.
    pub header_index: Option<usize>,
    /// The index of the first row that may be data.
    pub body_index: usize,
    pub keys: Vec<SourceField>,
    /// The header and title rows. A data row that equals one of them is skipped as a repetition.
    pub repeatable_rows: Vec<SampleRow>,
    /// Whether some name is above a column of values.
    pub has_type_contrast: bool,
    /// The header's score, which is used to compare dialects.
    pub score: f32,
    pub note: Option<Diagnostic>,
    /// The reason to refuse the file if this layout is selected.
    pub refusal: Option<Diagnostic>,
}

#[derive(Clone, Copy)]
struct HeaderCandidate {
    /// The index of the table's first row.
    index: usize,
    score: f32,
    /// Whether the first row is data, in which case the table has no header.
    is_data: bool,
    has_type_contrast: bool,
    /// Whether a skipped title matches the table's column types, or is the header of another table.
    skips_data: bool,
}

pub struct HeaderSearch<'a> {
    /// The first rows of the table. The caller has already applied `skip_rows`.
    pub sample: &'a [SampleRow],
    /// For each row of `sample`, the value of `skip_rows` that would make it the first row.
    pub row_offsets: &'a [usize],
    pub options: &'a GridOptions,
    pub known_names: &'a KnownNames,
}

impl HeaderSearch<'_> {
    pub fn locate_table(&self) -> HeaderLocation {
        let non_blank_rows: Vec<usize> = (0..self.sample.len()).filter(|&index| !self.is_blank(index)).collect();
        match (&self.options.header, non_blank_rows.is_empty()) {
            (Some(Header::Names(names)), _) => {
                let header_index =
                    non_blank_rows.iter().copied().find(|&index| is_repetition(&self.sample[index], names));
                let refusal = header_index.and_then(|index| self.describe_subheader(index));
                return HeaderLocation {
                    keys: build_header_keys(names),
                    repeatable_rows: vec![names.clone()],
                    refusal,
                    ..HeaderLocation::default()
                };
            }
            (Some(Header::Present(false)), _) | (_, true) => {
                return HeaderLocation {
                    keys: (0..find_modal_width(self.sample)).map(SourceField::from_position).collect(),
                    ..HeaderLocation::default()
                };
            }
            _ => {}
        }
        let (best, alternative) = self.choose_candidate(&non_blank_rows);
        let header = &self.sample[best.index];
        let titles =
            || non_blank_rows.iter().take_while(|&&index| index < best.index).map(|&index| &self.sample[index]);
        let note = titles().next().map(|title| {
            let (title_count, title) = (titles().count(), format_row(title));
            format!("skipped {title_count} title row(s) above the header, from {title}; `skip_rows` overrides this")
        });
        let refusal = match alternative {
            _ if best.is_data => Some(self.describe_missing_header(best.index, titles().collect())),
            _ if self
                .is_comment_header(alternative.map_or(best.index, |alternative| alternative.index.min(best.index))) =>
            {
                let message =
                    "the first row looks like a comment; set `comment = \"#\"`, or `header = true` if it is the header";
                Some(Diagnostic::new(message, [Hint::set_option("comment", "#")]))
            }
            Some(alternative) => Some(self.describe_ambiguous_header([best.index, alternative.index])),
            None => self.describe_subheader(best.index),
        };
        HeaderLocation {
            header_index: Some(best.index),
            body_index: best.index + 1,
            keys: build_header_keys(header),
            repeatable_rows: std::iter::once(header).chain(titles().take(3)).cloned().collect(),
            has_type_contrast: best.has_type_contrast,
            score: best.score,
            note: note.map(Diagnostic::from),
            refusal,
        }
    }

    /// Returns `true` if there is positive evidence that the first row is a header, for formats that rarely have one.
    pub fn has_header_evidence(&self) -> bool {
        self.evaluate_row(0, &[], 0).is_some_and(|first| !first.is_data && first.score > 0.0)
    }

    /// Returns `true` if the row at `index` is a comment such as `#Version: 1.0`. A name such as `# of items` is not a
    /// comment.
    fn is_comment_header(&self, index: usize) -> bool {
        let row = &self.sample[index];
        self.options.header.is_none()
            && is_comment(row)
            && matches!(&row[..], [only_cell] if only_cell.contains(' ') && !only_cell.starts_with("# of"))
            && self.sample.len() > index + 1
            && self.known_names.compute_match_fraction(row) == 0.0
    }

    fn is_blank(&self, index: usize) -> bool {
        !self.sample[index].iter().any(|cell| is_non_blank(cell))
    }

    /// Returns the best candidate, and an alternative if the choice is ambiguous.
    fn choose_candidate(&self, non_blank_rows: &[usize]) -> (HeaderCandidate, Option<HeaderCandidate>) {
        let cell_counts: Vec<usize> =
            non_blank_rows.iter().map(|&index| count_non_blank(&self.sample[index])).collect();
        let table_width = cell_counts.iter().copied().max().unwrap_or(1);
        let max_title_count = if self.options.skip_rows.is_some() { 0 } else { MAX_TITLE_ROWS };
        let mut candidates: Vec<HeaderCandidate> = Vec::new();
        for (title_count, &index) in non_blank_rows.iter().enumerate().take(max_title_count + 1) {
            let titles = &non_blank_rows[..title_count];
            let full_title_count = cell_counts[..title_count].iter().filter(|&&count| count == table_width).count();
            let follows_gap = index > 0 && self.is_blank(index - 1);
            if full_title_count > 1
                && !follows_gap
                && self.known_names.compute_match_fraction(&self.sample[index]) == 0.0
            {
                continue;
            }
            if let Some(mut candidate) = self.evaluate_row(index, titles, table_width) {
                // An earlier header candidate indicates a separate table, unless it is a label and value above a wide
                // table.
                let is_table = |previous: &HeaderCandidate| {
                    let is_detail = count_non_blank(&self.sample[previous.index]) == 2 && cell_counts[title_count] >= 4;
                    previous.has_type_contrast && !previous.is_data && !is_detail
                };
                candidate.skips_data |= candidates.iter().any(is_table);
                candidates.push(candidate);
            }
        }
        let first = candidates[0];
        candidates.sort_by(|left, right| right.score.total_cmp(&left.score));
        let best = candidates[0];
        let alternative = candidates.get(1).copied().filter(|second| best.score - second.score <= MIN_SCORE_MARGIN);
        (best, if best.skips_data { Some(first) } else { alternative })
    }

    /// Returns the data rows below `index`, up to a blank row, excluding repetitions of the row at `index`.
    fn list_body_rows(&self, index: usize) -> Vec<&SampleRow> {
        let mut rows = Vec::new();
        for row_index in index + 1..self.sample.len() {
            if rows.len() == PROFILED_ROWS || (self.is_blank(row_index) && rows.len() >= 2) {
                break;
            }
            if !self.is_blank(row_index) && !is_repetition(&self.sample[row_index], &self.sample[index]) {
                rows.push(&self.sample[row_index]);
            }
        }
        rows
    }

    /// Scores the row at `index` as the start of the table. Returns `None` if it cannot be, which never applies to the
    /// first row.
    fn evaluate_row(&self, index: usize, titles: &[usize], table_width: usize) -> Option<HeaderCandidate> {
        let (row, body) = (&self.sample[index], self.list_body_rows(index));
        let (cell_count, known_fraction) = (count_non_blank(row), self.known_names.compute_match_fraction(row));
        let title_rows = || titles.iter().map(|&title| &self.sample[title]);
        if title_rows().any(|title| is_repetition(row, title)) || (cell_count < 2 && !titles.is_empty()) {
            return None;
        }
        let profile = TableProfile::from_rows(body.iter().copied());
        let cells = CellEvidence::from_row(row, &body, &profile);
        let is_data = self.options.header.is_none() && known_fraction < 0.5 && cells.is_data(row, body.is_empty());
        let is_too_narrow = cell_count == 1 && body.first().is_some_and(|first| first.len() > row.len());
        let has_type_contrast = cells.has_name_above_values && !is_too_narrow && (cell_count > 1 || table_width <= 2);

        let mut score = 0.0;
        if !is_data {
            let is_prose = !titles.is_empty() && !has_type_contrast && row.iter().any(|cell| cell.starts_with(' '));
            score = KNOWN_NAMES_WEIGHT * known_fraction
                + TYPE_CONTRAST_WEIGHT * f32::from(has_type_contrast)
                + COMMON_NAME_WEIGHT * f32::from(cells.has_common_name)
                - BLANK_NAMES_COST * (1.0 - cell_count as f32 / table_width.max(cell_count).max(1) as f32)
                - VALUE_AS_NAME_COST * f32::from(cells.value_count > cells.year_count)
                - PROSE_COST * f32::from(is_prose);
        }
        let (mut max_cost, mut skips_data) = (0f32, false);
        for (&title_index, title) in titles.iter().zip(title_rows()) {
            let is_separated = (title_index..index).any(|between| self.is_blank(between));
            let is_full = count_non_blank(title) >= cell_count;
            let is_phrase = count_non_blank(title) == 1 && title.iter().any(|cell| is_title_phrase(cell));
            let is_allowed = match is_data {
                true => is_phrase || is_comment(title),
                // A wider row with no rows below it could equally be the footer of a narrow table.
                false if body.is_empty() && known_fraction == 0.0 => count_non_blank(title) == 1,
                false => !is_full || has_type_contrast || known_fraction > 0.0,
            };
            if !is_allowed {
                return None;
            }
            let has_row_types = !is_separated && CellEvidence::from_row(title, &[], &profile).matching_value_count > 0;
            skips_data |= has_row_types && count_non_blank(title) > 1;
            max_cost = max_cost.max(compute_title_cost(title, cell_count, is_separated, &profile));
        }
        score -= max_cost + EXTRA_TITLE_COST * f32::from(titles.len() > 1);
        Some(HeaderCandidate { index, score, is_data, has_type_contrast, skips_data })
    }

    fn describe_missing_header(&self, index: usize, titles: Vec<&SampleRow>) -> Diagnostic {
        let (hint, titles_fix) = match titles.is_empty() {
            true => (Hint::set_option("header", false), String::new()),
            false if titles.iter().all(|title| is_comment(title)) => {
                (Hint::set_option("comment", "#"), "set `comment = \"#\"` for the lines above it, and ".to_owned())
            }
            false => {
                let offset = self.row_offsets[index];
                (
                    Hint::set_option("skip_rows", offset),
                    format!("set `skip_rows = {offset}` for the lines above it, and "),
                )
            }
        };
        let message = format!(
            "the first row, {}, looks like data; {titles_fix}set `header` to false or to the column names, or to \
             true if it is one",
            format_row(&self.sample[index])
        );
        Diagnostic::new(message, [hint])
    }

    /// Returns a refusal if a second header row follows the row at `header_index`, unless `header` is true.
    fn describe_subheader(&self, header_index: usize) -> Option<Diagnostic> {
        let (index, body) = (header_index + 1, self.list_body_rows(header_index));
        let (row, rows_below) = body.split_first()?;
        if self.options.header == Some(Header::Present(true)) || self.is_blank(index) || !is_subheader(row, rows_below)
        {
            return None;
        }
        let data_offset = *self.row_offsets.get(index + 1)?;
        let names: Vec<String> = self.sample[header_index].iter().map(|name| name.trim().to_owned()).collect();
        let message = format!(
            "the row under the header, {}, looks like a second header row, such as units; to skip it, set `header` to \
             the column names and `skip_rows = {data_offset}`. If it is data, set `header = true`",
            format_row(row)
        );
        let hint = match self.options.header {
            Some(_) => Hint::set_option("skip_rows", data_offset),
            None => Hint::set_option("header", names),
        };
        Some(Diagnostic::new(message, [hint]))
    }

    fn describe_ambiguous_header(&self, mut indices: [usize; 2]) -> Diagnostic {
        // The earlier row is suggested first, because it skips no row that could be data.
        indices.sort_unstable();
        let [first, second] = indices
            .map(|index| format!("{} (`skip_rows = {}`)", format_row(&self.sample[index]), self.row_offsets[index]));
        let hints = indices.map(|index| Hint::set_option("skip_rows", self.row_offsets[index]));
        Diagnostic::new(format!("the header could be {first} or {second}; set `skip_rows`"), hints)
    }
}
