//! Prints query results as a table, CSV or JSON.

use std::io::{self, Write};

use snowchute_warehouse::{Datum, ResultPage};

use crate::console::{escape_control_chars, escape_json_controls};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputFormat {
    /// Aligned columns
    Table,
    /// Comma-separated values with a header row
    Csv,
    /// An array of objects, with numbers at full precision
    Json,
}

/// The escaping that is applied to strings in CSV output.
#[derive(Clone, Copy, Default)]
pub struct CsvEscaping {
    /// Prefixes `'` to a string that a spreadsheet would evaluate as a formula.
    pub escapes_formulas: bool,
    /// Escapes terminal control characters.
    pub escapes_controls: bool,
}

impl CsvEscaping {
    fn format_cell(self, datum: &Datum) -> String {
        let text = match datum {
            Datum::Json(json) => minify_json(json),
            Datum::Text(text) if self.escapes_formulas && is_formula(text) => format!("'{text}"),
            _ => datum.as_str().to_owned(),
        };
        if self.escapes_controls { escape_control_chars(&text, &['\n', '\t']) } else { text }
    }
}

fn is_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Streams a query result, one page at a time.
pub struct Renderer<W> {
    out: W,
    format: OutputFormat,
    csv_escaping: CsvEscaping,
    has_started: bool,
    row_count: u64,
    widths: Vec<usize>,
}

impl<W: Write> Renderer<W> {
    pub fn new(out: W, format: OutputFormat) -> Self {
        Self { out, format, csv_escaping: CsvEscaping::default(), has_started: false, row_count: 0, widths: Vec::new() }
    }

    pub fn with_csv_escaping(self, csv_escaping: CsvEscaping) -> Self {
        Self { csv_escaping, ..self }
    }

    pub fn write_page(&mut self, page: &ResultPage) -> io::Result<()> {
        let is_first = !std::mem::replace(&mut self.has_started, true) && !page.columns.is_empty();
        let build_header = || page.columns.iter().cloned().map(Datum::Text).collect::<Vec<_>>();
        match self.format {
            OutputFormat::Table if is_first => {
                self.widths = (0..page.columns.len()).map(|index| measure_column(page, index)).collect();
                let separators: Vec<_> = self.widths.iter().map(|&width| Datum::Text("-".repeat(width))).collect();
                self.write_table_row(&build_header())?;
                self.write_table_row(&separators)?;
            }
            OutputFormat::Csv if is_first => self.write_csv_row(&build_header())?,
            _ => {}
        }
        for row in &page.rows {
            match self.format {
                OutputFormat::Table => self.write_table_row(row)?,
                OutputFormat::Csv => self.write_csv_row(row)?,
                OutputFormat::Json => self.write_json_row(&page.columns, row)?,
            }
            self.row_count += 1;
        }
        Ok(())
    }

    pub fn finish_output(mut self) -> io::Result<()> {
        if self.format == OutputFormat::Json {
            self.out.write_all(if self.row_count == 0 { b"[]\n" } else { b"\n]\n" })?;
        }
        self.out.flush()
    }

    fn write_table_row(&mut self, row: &[Datum]) -> io::Result<()> {
        let pad_cell = |(datum, &width): (&Datum, &usize)| {
            let text = format_table_cell(datum);
            let padding = " ".repeat(width.saturating_sub(text.chars().count()));
            if matches!(datum, Datum::Number(_)) { padding + &text } else { text + &padding }
        };
        writeln!(self.out, "{}", row.iter().zip(&self.widths).map(pad_cell).collect::<Vec<_>>().join("  ").trim_end())
    }

    /// Writes null as an empty field, and an empty string as `""`.
    fn write_csv_row(&mut self, row: &[Datum]) -> io::Result<()> {
        let format_field = |datum: &Datum| {
            let text = self.csv_escaping.format_cell(datum);
            // In some locales a spreadsheet splits fields at these characters, and a formula could follow one.
            let has_other_delimiter = self.csv_escaping.escapes_formulas && text.contains([';', '\t']);
            let is_unquoted = !has_other_delimiter
                && !text.contains([',', '"', '\n', '\r'])
                && (!text.is_empty() || (*datum == Datum::Null && row.len() > 1));
            if is_unquoted { text } else { format!("\"{}\"", text.replace('"', "\"\"")) }
        };
        writeln!(self.out, "{}", row.iter().map(format_field).collect::<Vec<_>>().join(","))
    }

    fn write_json(&mut self, json: &str) -> io::Result<()> {
        self.out.write_all(escape_json_controls(json).as_bytes())
    }

    fn write_json_row(&mut self, columns: &[String], row: &[Datum]) -> io::Result<()> {
        self.out.write_all(if self.row_count == 0 { b"[\n{" } else { b",\n{" })?;
        for (index, (name, datum)) in columns.iter().zip(row).enumerate() {
            self.out.write_all(if index > 0 { b"," } else { b"" })?;
            self.write_json(&serde_json::to_string(name)?)?;
            self.out.write_all(b":")?;
            match datum {
                Datum::Null => self.out.write_all(b"null")?,
                Datum::Text(text) => self.write_json(&serde_json::to_string(text)?)?,
                Datum::Json(json) => self.write_json(&minify_json(json))?,
                Datum::Boolean(_) | Datum::Number(_) => self.out.write_all(datum.as_str().as_bytes())?,
            }
        }
        self.out.write_all(b"}")
    }
}

/// Prints a small result as a table.
pub fn print_table(page: &ResultPage) {
    let mut text = Vec::new();
    if Renderer::new(&mut text, OutputFormat::Table).write_page(page).is_ok() {
        String::from_utf8_lossy(&text).lines().for_each(|line| print_line!("  {line}"));
    }
}

pub fn format_table_cell(datum: &Datum) -> String {
    match datum {
        Datum::Null => "NULL".to_owned(),
        Datum::Json(json) => escape_control_chars(&minify_json(json), &[]),
        other => escape_control_chars(other.as_str(), &[]),
    }
}

/// Returns the width of the widest cell in the column at `index`, including its header, in characters.
fn measure_column(page: &ResultPage, index: usize) -> usize {
    let cell_widths = page.rows.iter().map(|row| format_table_cell(&row[index]).chars().count());
    cell_widths.fold(page.columns[index].chars().count(), usize::max)
}

/// Removes insignificant whitespace from valid JSON. It does not parse the JSON, which would round its numbers.
fn minify_json(json: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_significant = |&character: &char| {
        in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        in_string || !character.is_ascii_whitespace()
    };
    json.chars().filter(is_significant).collect()
}
