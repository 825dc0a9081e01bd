//! Infers the dialect of a CSV file from its first rows.
//!
//! Each candidate delimiter is scored together with the header that it produces. If the two best scores differ by no
//! more than `MIN_SCORE_MARGIN`, the file is refused as ambiguous.

use snowchute_model::{Diagnostic, FieldOrigin, Hint, ReadOptions, SourceField};

use super::tokenizer::{CsvSymbols, Field, RowSpan, TokenizedRows};
use super::unlisted_delimiter::find_unlisted_delimiter;
use crate::read::grid::{self, HeaderLocation, HeaderSearch, TableProfile, classify_cell};
use crate::read::header_names::KnownNames;
use crate::read::sample_row::{SAMPLE_ROWS, SampleRow, count_non_blank, find_modal_width, is_non_blank};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// The score weight of the fraction of rows that have the header's width.
const CONSISTENCY_WEIGHT: f32 = 10.0;
/// The score weight of the fraction of cells that contain no other delimiter and no unexpected quote.
const CLEAN_CELLS_WEIGHT: f32 = 4.0;
/// The score weight of the fraction of cells that are typed values, such as numbers or dates.
const VALUE_CELLS_WEIGHT: f32 = 2.0;
const MIN_SCORE_MARGIN: f32 = 0.3;
/// The number of data rows whose cells are classified.
const PROFILED_ROWS: usize = 20;

pub struct Dialect {
    pub symbols: CsvSymbols,
    pub keys: Vec<SourceField>,
    /// The field count of a data row. It differs from `header_width` if only one of the two has a trailing delimiter.
    pub width: usize,
    pub header_width: usize,
    pub is_ragged: bool,
    /// Whether whitespace around unquoted fields is removed.
    pub trims_whitespace: bool,
    /// Whether `""` is null. A writer that quotes every field has no other representation of null.
    pub is_quoted_empty_null: bool,
    /// Whether `quote` is set in the config.
    pub is_quote_configured: bool,
    /// Whether the sample has a single-line quoted field, whose value `quote = ""` would change.
    pub has_quoted_fields: bool,
    /// Whether the header or a data row starts with `#`, so that `comment = "#"` would drop it.
    pub has_hash_values: bool,
    /// The column profile of the first data rows.
    pub profile: TableProfile,
}

impl Dialect {
    #[inline]
    pub fn is_valid_width(&self, width: usize) -> bool {
        width == self.width || width == self.header_width || self.is_ragged
    }
}

/// The first rows of a file, with the context for dialect detection.
pub struct Sample<'a> {
    pub text: &'a [u8],
    pub is_eof: bool,
    /// The number of lines that precede `text`, counted as `skip_rows` counts them.
    pub line_offset: usize,
    pub options: &'a ReadOptions,
    pub known_names: &'a KnownNames,
}

/// The sample, parsed with one candidate delimiter and quote character.
struct Candidate<'a> {
    text: &'a [u8],
    symbols: CsvSymbols,
    tokens: TokenizedRows,
    rows: Vec<SampleRow>,
    header_location: HeaderLocation,
}

impl<'a> Candidate<'a> {
    fn new(sample: &Sample<'a>, symbols: CsvSymbols) -> Self {
        let (text, options) = (sample.text, &sample.options.grid);
        let mut tokens = TokenizedRows::new(text, &symbols, sample.is_eof);
        tokens.truncate_rows(SAMPLE_ROWS);
        let rows: Vec<_> = tokens.rows.iter().map(|&row| tokens.decode_row(text, row, &symbols)).collect();
        let row_offsets: Vec<_> = tokens.rows.iter().map(|row| sample.line_offset + row.line_offset as usize).collect();
        let search =
            HeaderSearch { sample: &rows, row_offsets: &row_offsets, options, known_names: sample.known_names };
        let header_location = search.locate_table();
        Self { text, symbols, tokens, rows, header_location }
    }

    fn list_body_rows(&self) -> impl Iterator<Item = (RowSpan, &SampleRow)> + Clone {
        let rows = self.tokens.rows.iter().copied().zip(&self.rows).skip(self.header_location.body_index);
        rows.filter(|(_, cells)| count_non_blank(cells) > 0)
    }

    fn list_fields(&self, row: RowSpan) -> impl Iterator<Item = Field<'a>> {
        (0..row.width as usize).map(move |index| self.tokens.get_field(self.text, row, index))
    }

    fn list_header_fields(&self) -> impl Iterator<Item = Field<'a>> {
        self.header_location.header_index.into_iter().flat_map(|index| self.list_fields(self.tokens.rows[index]))
    }

    /// Detects the output of R's `write.table`, which omits the header cell of the row names. It quotes names and
    /// strings, but not numbers.
    fn has_row_names(&self) -> bool {
        let mut body = self.list_body_rows();
        let starts_quoted = |row| matches!(self.list_fields(row).next(), Some(Field::Quoted([_, ..])));
        let has_unquoted_value = |row| self.list_fields(row).any(|field| matches!(field, Field::Unquoted([_, ..])));
        self.header_location.header_index.is_some()
            && self.list_header_fields().all(|field| matches!(field, Field::Quoted([_, ..])))
            && body.clone().all(|(row, cells)| cells.len() == self.header_location.keys.len() + 1 && starts_quoted(row))
            && body.clone().any(|(_, cells)| cells.last().is_some_and(|cell| is_non_blank(cell)))
            && body.any(|(row, _)| has_unquoted_value(row))
    }

    /// Scores how well the delimiter fits the sample. Returns `None` if it does not split the header.
    fn compute_score(&self) -> Option<f32> {
        let header_width = self.header_location.keys.len() + usize::from(self.has_row_names());
        let named_width =
            self.header_location.keys.iter().rposition(|key| key.origin != FieldOrigin::Position).map(|last| last + 1);
        let has_header_width = |cells: &SampleRow| {
            cells.len() >= named_width.unwrap_or(header_width)
                && !cells.iter().skip(header_width).any(|cell| is_non_blank(cell))
        };
        let consistency = compute_fraction(self.list_body_rows().map(|(_, cells)| has_header_width(cells)));
        // A few values in a single column may contain the delimiter.
        let is_incidental = self.rows.first()?.len() == 1 && self.header_location.score <= 0.0 && consistency < 0.8;
        if header_width < 2 || is_incidental {
            return None;
        }
        let body = self.list_body_rows().take(PROFILED_ROWS);
        let header = self.header_location.header_index.map(|index| (self.tokens.rows[index], &self.rows[index]));
        let fields = header.into_iter().chain(body.clone()).flat_map(|(row, cells)| self.list_fields(row).zip(cells));
        let clean_fraction = compute_fraction(fields.map(|(field, cell)| is_clean_cell(&field, cell)));
        let cells = body.flat_map(|(_, cells)| cells).filter(|cell| is_non_blank(cell));
        let value_fraction = compute_fraction(cells.map(|cell| is_typed_value(cell)));
        Some(
            self.header_location.score
                + CONSISTENCY_WEIGHT * consistency
                + CLEAN_CELLS_WEIGHT * clean_fraction
                + VALUE_CELLS_WEIGHT * value_fraction,
        )
    }

    /// Returns `true` if every header name is in single quotes and none matches a known name.
    fn has_single_quoted_header(&self, known_names: &KnownNames) -> bool {
        let is_quoted = |field| matches!(field, Field::Unquoted([b'\'', .., b'\'']));
        self.header_location
            .header_index
            .is_some_and(|index| known_names.compute_match_fraction(&self.rows[index]) == 0.0)
            && self.list_header_fields().all(is_quoted)
    }

    fn into_dialect(mut self, options: &ReadOptions) -> (Dialect, HeaderLocation) {
        let has_row_names = self.has_row_names();
        let mut keys = std::mem::take(&mut self.header_location.keys);
        if has_row_names {
            let shift_position = |(index, key): (usize, SourceField)| match key.origin {
                FieldOrigin::Position => SourceField::from_position(index + 1),
                _ => key,
            };
            keys = std::iter::once(SourceField::from_position(0))
                .chain(keys.into_iter().enumerate().map(shift_position))
                .collect();
        }
        let (header_width, body) = (keys.len(), &self.rows[self.header_location.body_index..]);
        let modal_width = find_modal_width(body);
        let ends_blank = |row: &SampleRow| !row.iter().skip(header_width).any(|cell| is_non_blank(cell));
        let width = match keys.get(modal_width..) {
            Some(trailing_keys)
                if modal_width > 0 && trailing_keys.iter().all(|key| key.origin == FieldOrigin::Position) =>
            {
                modal_width
            }
            None if body.iter().all(ends_blank) => modal_width,
            _ => header_width,
        };
        keys.extend((header_width..width).map(SourceField::from_position));

        let is_padded = |field: Field| matches!(field, Field::Unquoted([b' ', ..]) | Field::Escaped([b' ', ..]));
        let later_names = self.list_header_fields().skip(1).filter(|field| !matches!(field, Field::Unquoted([])));
        let is_padded = later_names.map(is_padded).reduce(|left, right| left && right);
        let is_quoted_within_line =
            |field| matches!(field, Field::Quoted(text) if !text.contains(&b'\n') && !text.contains(&b'\r'));
        let profiled_rows = self.list_body_rows().map(|(_, cells)| cells).filter(|cells| cells.len() == width);
        let dialect = Dialect {
            keys,
            width,
            header_width,
            is_ragged: options.grid.ragged_rows,
            trims_whitespace: options.csv.trim.or(is_padded).unwrap_or(false),
            is_quoted_empty_null: header_width == 1
                || self.list_header_fields().all(|field| !matches!(field, Field::Unquoted([_, ..]))),
            is_quote_configured: options.csv.quote.is_some(),
            has_quoted_fields: self.tokens.rows.iter().any(|&row| self.list_fields(row).any(is_quoted_within_line)),
            has_hash_values: self.rows.iter().any(|row| row.len() >= header_width.max(1) && row[0].starts_with('#')),
            profile: TableProfile::from_rows(profiled_rows.take(PROFILED_ROWS)),
            symbols: self.symbols,
        };
        (dialect, self.header_location)
    }
}

/// Returns the fraction of `items` that are true, or 1 if there are none.
fn compute_fraction(items: impl Iterator<Item = bool>) -> f32 {
    let (true_count, count) =
        items.fold((0u32, 0u32), |(true_total, total), item| (true_total + u32::from(item), total + 1));
    if count == 0 { 1.0 } else { true_count as f32 / count as f32 }
}

/// Returns `true` for a boolean, number, date or time. Patterns are excluded, because a wrong delimiter produces cells
/// such as `50;2`.
fn is_typed_value(cell: &str) -> bool {
    let kind = classify_cell(cell);
    kind.is_value() && !matches!(kind, grid::CellKind::Pattern(_) | grid::CellKind::EmailOrUrl)
}

/// Returns `true` if `cell` has no sign of a wrong delimiter. A comma in a number or before a space is not such a sign.
fn is_clean_cell(field: &Field, cell: &str) -> bool {
    let has_delimiter =
        || cell.contains([';', '\t', '|', '"']) || cell.matches(',').count() > cell.matches(", ").count();
    match field {
        Field::Quoted(_) => true,
        Field::Escaped(text) if text.trim_ascii_end().ends_with(b"\"") => true,
        _ => !has_delimiter() || is_typed_value(cell),
    }
}

/// Infers the dialect and header of `sample`, or fails if they are ambiguous. `explicit_delimiter` comes from the
/// config or a `sep=` line.
pub fn detect_dialect(
    sample: &Sample,
    explicit_delimiter: Option<&[u8]>,
) -> Result<(Dialect, HeaderLocation), Diagnostic> {
    let options = sample.options;
    let parse_candidate = |delimiter: &[u8]| Candidate::new(sample, CsvSymbols::new(delimiter, &options.csv));
    let mut best = match explicit_delimiter {
        Some(delimiter) => parse_candidate(delimiter),
        None => choose_delimiter(sample.text, parse_candidate)?,
    };
    if options.csv.quote.is_none() && best.has_single_quoted_header(sample.known_names) {
        best = Candidate::new(sample, CsvSymbols { quote: b'\'', ..best.symbols });
    }
    if best.header_location.keys.iter().any(|key| key.text.contains('\0')) {
        let message = "this is not text, or it is UTF-16 with no byte-order mark and needs `encoding`";
        return Err(Diagnostic::new(message, ["utf-16le", "utf-16be"].map(|name| Hint::set_option("encoding", name))));
    }
    if explicit_delimiter.is_none() {
        let header = best.header_location.header_index.map(|index| best.tokens.rows[index]);
        let rows = header.into_iter().chain(best.list_body_rows().map(|(row, _)| row));
        let lines: Vec<_> =
            rows.map(|row| String::from_utf8_lossy(&best.text[best.tokens.get_byte_range(row)])).collect();
        let current = (best.header_location.keys.len() > 1).then(|| char::from(best.symbols.delimiter[0]));
        match find_unlisted_delimiter(&lines, current).as_deref() {
            // Splitting on a single `|` would only add empty columns, so `||` is unambiguous.
            Some("||") => best = Candidate::new(sample, CsvSymbols { delimiter: b"||".to_vec(), ..best.symbols }),
            Some(unlisted) => {
                return Err(describe_ambiguous_delimiters([unlisted, &current.unwrap_or(',').to_string()]));
            }
            None => {}
        }
    }
    best.header_location.refusal.take().map_or_else(|| Ok(best.into_dialect(options)), Err)
}

fn choose_delimiter<'a>(
    text: &[u8],
    parse_candidate: impl Fn(&[u8]) -> Candidate<'a>,
) -> Result<Candidate<'a>, Diagnostic> {
    let present_delimiters: Vec<u8> =
        DELIMITERS.into_iter().filter(|&byte| memchr::memchr(byte, text).is_some()).collect();
    if matches!(present_delimiters[..], [] | [b',']) {
        return Ok(parse_candidate(b","));
    }
    let candidates = present_delimiters.into_iter().map(|delimiter| parse_candidate(&[delimiter]));
    let mut scored_candidates: Vec<_> =
        candidates.filter_map(|candidate| Some((candidate.compute_score()?, candidate))).collect();
    scored_candidates.sort_by(|left, right| left.0.total_cmp(&right.0));
    match (scored_candidates.pop(), scored_candidates.pop()) {
        (Some((best_score, best)), Some((second_score, second))) if best_score - second_score <= MIN_SCORE_MARGIN => {
            let [best, second] = [best, second].map(|candidate| char::from(candidate.symbols.delimiter[0]).to_string());
            Err(describe_ambiguous_delimiters([&best, &second]))
        }
        (Some((_, best)), _) => Ok(best),
        (None, _) => Ok(parse_candidate(b",")),
    }
}

fn describe_ambiguous_delimiters(delimiters: [&str; 2]) -> Diagnostic {
    let [first, second] = delimiters.map(str::escape_debug);
    let message = format!("both `{first}` and `{second}` could separate its fields; set `delimiter`");
    Diagnostic::new(message, delimiters.map(|delimiter| Hint::set_option("delimiter", delimiter)))
}
