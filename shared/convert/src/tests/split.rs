//! Checks that the same rows produce the same table however they are split over files, ordered and delimited, or else a
//! refusal whose hint loads them.

use std::collections::BTreeMap;

use fastrand::Rng;
use snowchute_model::{Column, ColumnType, DeclaredColumn, Error, Hint, Options};

use super::harness::{CSV, build_input, convert_in_memory};
use super::table::trim_zeros;
use crate::value::number;

const TABLE_COUNT: u64 = 400;

/// A value's text with decimal points and month first, its text with decimal commas and day first, and its canonical
/// form.
type Sample = [&'static str; 3];

const INTEGERS: &[Sample] = &[["7", "7", "7"], ["-38", "-38", "-38"], ["4006381333931"; 3]];
const DECIMALS: &[Sample] = &[
    ["0.25", "0,25", "0.25"],
    ["12.0", "12,0", "12"],
    ["1250000.50", "1250000,50", "1250000.5"],
    ["0.1234567890123", "0,1234567890123", "0.1234567890123"],
    ["0.00012345678901234567", "0,00012345678901234567", "0.00012345678901234567"],
];
const FLOATS: &[Sample] = &[
    ["5.551115123125783E-17", "5,551115123125783E-17", "0.00000000000000005551115123125783"],
    ["1e-05", "1e-05", "0.00001"],
    ["0.000000000000000000000000015", "0,000000000000000000000000015", "0.000000000000000000000000015"],
];
const LONG_NUMBERS: &[Sample] = &[
    ["9007199254740993"; 3],
    ["123456789012345678901234567"; 3],
    ["12345678901234567.89", "12345678901234567,89", "12345678901234567.89"],
    ["4.00638E+12", "4,00638E+12", "4006380000000"],
];
const AMBIGUOUS_NUMBERS: &[Sample] = &[
    ["1,500", "1.500", "1500"],
    ["1.125", "1,125", "1.125"],
    ["100,200", "100.200", "100200"],
    ["1,234,567", "1.234.567", "1234567"],
    ["1,019.99", "1.019,99", "1019.99"],
];
const ISO_DATES: &[Sample] =
    &[["2024-01-31"; 3], ["2024-01-31 10:00:00", "2024-01-31 10:00:00", "2024-01-31T10:00:00"]];
const LOCAL_DATES: &[Sample] =
    &[["09/30/2024", "30/09/2024", "2024-09-30"], ["05/05/2024", "05/05/2024", "2024-05-05"]];
const AMBIGUOUS_DATES: &[Sample] = &[["10/01/2024", "01/10/2024", "2024-10-01"]];
const STRINGS: &[Sample] = &[["00513"; 3], ["N/A"; 3], ["true"; 3]];

/// The samples that one column may mix. The first `UNAMBIGUOUS_KINDS` must load in any order.
const COLUMN_KINDS: [&[&[Sample]]; 9] = [
    &[INTEGERS, DECIMALS],
    &[INTEGERS, DECIMALS, FLOATS],
    &[ISO_DATES, LOCAL_DATES],
    &[INTEGERS, DECIMALS, FLOATS, LONG_NUMBERS],
    &[AMBIGUOUS_NUMBERS],
    &[INTEGERS, DECIMALS, AMBIGUOUS_NUMBERS],
    &[AMBIGUOUS_DATES],
    &[ISO_DATES, LOCAL_DATES, AMBIGUOUS_DATES],
    &[INTEGERS, LOCAL_DATES, STRINGS],
];
const UNAMBIGUOUS_KINDS: usize = 3;

struct Case {
    /// The index of the text in each `Sample`.
    locale: usize,
    delimiters: &'static [char],
    kinds: Vec<usize>,
    rows: Vec<Vec<Option<Sample>>>,
}

impl Case {
    fn generate_case(random: &mut Rng) -> Self {
        let locale = random.usize(..2);
        let delimiters: &[char] = if locale == 1 || random.u8(..4) == 0 { &[';'] } else { &[',', '\t', '|'] };
        let kinds: Vec<usize> = (0..random.usize(1..4)).map(|_| random.usize(..COLUMN_KINDS.len())).collect();
        let row_count = random.usize(2..7);
        let mut generate_cell = |&kind: &usize| {
            let samples = random.choice(COLUMN_KINDS[kind]).unwrap();
            random.choice(*samples).copied().filter(|_| random.u8(..8) > 0)
        };
        let rows = (0..row_count).map(|_| kinds.iter().map(&mut generate_cell).collect()).collect();
        Self { locale, delimiters, kinds, rows }
    }

    /// Returns the rows with `ids` as a file, in a random dialect and column order.
    fn write_file(&self, ids: &[usize], random: &mut Rng) -> Vec<u8> {
        let delimiter = *random.choice(self.delimiters).unwrap();
        let (line_end, quotes_all) = (if random.bool() { "\n" } else { "\r\n" }, random.bool());
        let mut order: Vec<usize> = (0..self.kinds.len()).collect();
        random.shuffle(&mut order);
        let mut text = order.iter().fold("id".to_owned(), |header, index| format!("{header}{delimiter}c{index}"));
        for &id in ids {
            text += &format!("{line_end}r{id}");
            for cell in order.iter().map(|&index| self.rows[id][index].map_or("", |sample| sample[self.locale])) {
                let quote = if !cell.is_empty() && (quotes_all || cell.contains(delimiter)) { "\"" } else { "" };
                text += &format!("{delimiter}{quote}{cell}{quote}");
            }
        }
        text.into_bytes()
    }

    /// Converts a file, checks every value against its sample, and returns the table's columns after it.
    fn load_file(&self, ids: &[usize], options: &Options, random: &mut Rng) -> Result<Vec<Column>, Error> {
        let (converted, output) = convert_in_memory(&[build_input(&CSV, self.write_file(ids, random))], options)?;
        let mut columns: Vec<Column> = converted.columns.into_iter().map(|staged| staged.column).collect();
        columns.sort_by(|left, right| left.name.cmp(&right.name));
        let rows = output.rows;
        for (index, column) in columns.iter().enumerate().take(self.kinds.len()) {
            let is_text = column.column_type == Some(ColumnType::TEXT);
            let to_comparable = |text: &str| if is_text { text.to_owned() } else { normalize_value(text) };
            let expected = ids.iter().map(|&id| Some(self.rows[id][index]?[if is_text { self.locale } else { 2 }]));
            let actual = rows.get_column(&column.name);
            assert_eq!(
                Vec::from_iter(actual.iter().map(|text| text.as_deref().map(to_comparable))),
                Vec::from_iter(expected.map(|text| text.map(to_comparable))),
                "{:?}",
                self.rows
            );
        }
        Ok(columns)
    }

    /// Checks that `error` is about an ambiguous column, and that declaring the type which it names loads `ids`.
    fn check_refusal(&self, error: &Error, ids: &[usize], mut options: Options, random: &mut Rng) {
        let declared = error.get_hints().iter().find_map(|hint| match hint {
            Hint::DeclareType { column, column_type } => Some((column.clone(), *column_type)),
            _ => None,
        });
        let (name, column_type) = declared.unwrap_or_else(|| panic!("no type is named: {error}"));
        let index: usize = name[1..].parse().unwrap();
        assert!(self.kinds[index] >= UNAMBIGUOUS_KINDS, "{error}: {:?}", self.rows);
        assert!(options.declared.iter().all(|column| column.name != name), "{error}: {:?}", self.rows);
        options.declared.push(DeclaredColumn { name, column_type: Some(column_type), ..DeclaredColumn::default() });
        // A refusal that names a date or a decimal also names the notation.
        options.values.decimal_comma = Some(self.locale == 1);
        options.values.date_format = Some(["%m/%d/%Y", "%d/%m/%Y"][self.locale].to_owned());
        if let Err(next_error) = self.load_file(ids, &options, random) {
            self.check_refusal(&next_error, ids, options, random);
        }
    }
}

/// Removes what depends on the column's type and not on the value: trailing zeros, exponents and midnight.
fn normalize_value(text: &str) -> String {
    match number::parse_number(text.as_bytes(), b'.', true) {
        Some((number, _)) => trim_zeros(&crate::value::Value::Number(number).to_string()),
        None => text.trim_end_matches("T00:00:00").to_owned(),
    }
}

fn get_types(columns: &[Column]) -> BTreeMap<&str, Option<ColumnType>> {
    columns.iter().map(|column| (column.name.as_str(), column.column_type)).collect()
}

#[test]
fn loads_split_rows_equally_or_suggests_type() {
    let (mut loaded_count, mut refused_count) = (0, 0);
    'tables: for seed in 0..TABLE_COUNT {
        let random = &mut Rng::with_seed(seed);
        let case = Case::generate_case(random);
        let mut ids: Vec<usize> = (0..case.rows.len()).collect();
        let expected = case.load_file(&ids, &Options::default(), random).unwrap();
        random.shuffle(&mut ids);
        let mut options = Options::default();
        for file_ids in ids.chunks(random.usize(1..ids.len())) {
            match case.load_file(file_ids, &options, random) {
                Ok(columns) => options.table = columns,
                Err(error) => {
                    case.check_refusal(&error, file_ids, options, random);
                    refused_count += 1;
                    continue 'tables;
                }
            }
        }
        assert_eq!(get_types(&options.table), get_types(&expected), "seed {seed}: {:?}, {ids:?}", case.rows);
        loaded_count += 1;
    }
    assert!(loaded_count > TABLE_COUNT / 2 && refused_count > TABLE_COUNT / 10, "{loaded_count}, {refused_count}");
}

#[test]
fn joins_types_of_concurrent_files() {
    for seed in 0..TABLE_COUNT {
        let random = &mut Rng::with_seed(seed);
        let case = Case::generate_case(random);
        let ids: Vec<usize> = (0..case.rows.len()).collect();
        let files: Vec<&[usize]> = ids.chunks(random.usize(1..ids.len())).collect();
        let loads: Vec<_> = files.iter().map(|ids| case.load_file(ids, &Options::default(), random).unwrap()).collect();
        let join_column = |index| Column::join_columns(&Vec::from_iter(loads.iter().map(|load| &load[index]))).unwrap();
        let options = Options { table: (0..loads[0].len()).map(join_column).collect(), ..Options::default() };
        for file_ids in files {
            match case.load_file(file_ids, &options, random) {
                Ok(_) => {}
                // Only another column's values can resolve a column that was ambiguous in every file.
                Err(error) => {
                    assert!(
                        options.table.iter().any(|column| column.get_ambiguity().is_some()),
                        "seed {seed}: {error}"
                    );
                    case.check_refusal(&error, file_ids, options.clone(), random);
                }
            }
        }
    }
}

#[test]
fn applies_later_locale_to_every_column() {
    for seed in 0..TABLE_COUNT / 4 {
        let random = &mut Rng::with_seed(seed);
        let case = Case::generate_case(random);
        let ids: Vec<usize> = (0..case.rows.len()).collect();
        let expected = case.load_file(&ids, &Options::default(), random).unwrap();
        let repeated_ids: Vec<usize> = ids.iter().flat_map(|&id| vec![id; random.usize(1..60)]).collect();
        let options = Options { threads: random.usize(1..4), ..Options::default() };
        assert_eq!(case.load_file(&repeated_ids, &options, random).unwrap(), expected, "seed {seed}");
    }
}
