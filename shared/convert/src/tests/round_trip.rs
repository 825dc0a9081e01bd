//! Checks that random tables round-trip through each format and dialect, and that corrupt files cause no panic.

use fastrand::Rng;
use snowchute_model::{ColumnType, DeclaredColumn, Error, Input, Options};

use super::harness::{AVRO, CSV, FormatWriter, JSON, PARQUET, XLSX, XML, build_input, convert_in_memory};
use super::staged::StagedOutput;
use super::table::{Datum, Table};
use super::{table, text};
use crate::panics;
use crate::summary::ConversionSummary;

const ROUND_TRIPS: u64 = 120;

const CORRUPT_FILE_COUNT: u64 = 500;

fn check_round_trips(writer: &FormatWriter) {
    let mut second_pass_count = 0;
    for seed in 0..ROUND_TRIPS {
        let mut random = Rng::with_seed(seed);
        let mut table = Table::generate_table(&mut random);
        let id = DeclaredColumn { name: "id".to_owned(), column_type: Some(ColumnType::Integer), ..Default::default() };
        let mut options = Options { declared: vec![id], max_rejected: u64::MAX, ..Options::default() };
        let write_file =
            |file: &Table| build_input(writer, (writer.write_file)(file, &mut Rng::with_seed(seed), &mut options));
        let inputs: Vec<Input> = table.split_into_files(writer.is_typed, &mut random).iter().map(write_file).collect();
        // In the last run, the table has the columns that the previous run inferred.
        for (threads, has_table) in [(1, false), (3, false), (2, true)] {
            let case = format!("seed {seed}, {threads} thread(s)");
            options.threads = threads;
            let previous_columns = std::mem::take(&mut options.table);
            options.table = if has_table { previous_columns } else { Vec::new() };
            let (converted, output) =
                convert_in_memory(&inputs, &options).unwrap_or_else(|error| panic!("{case}: {error}"));
            check_output(&table, &converted, &output, writer, &case);
            second_pass_count += u64::from(output.discard_count > 0);
            options.table = converted.columns.into_iter().map(|converted| converted.column).collect();
        }
    }
    assert!(second_pass_count > ROUND_TRIPS / 4, "too few loads had late contradictions or columns");
}

fn check_output(
    table: &Table,
    converted: &ConversionSummary,
    output: &StagedOutput,
    writer: &FormatWriter,
    case: &str,
) {
    let (valid, invalid): (Vec<_>, Vec<_>) =
        (1..).zip(&table.rows).partition(|(_, row)| matches!(row[0], Datum::Number(_)));
    let numbers = |rows: &[(u64, _)]| rows.iter().map(|(number, _)| Some(number.to_string())).collect::<Vec<_>>();
    assert!(converted.pass_count <= 2, "{case}: {} passes", converted.pass_count);
    assert_eq!(
        (converted.rows_read, converted.rows_rejected),
        (table.rows.len() as u64, invalid.len() as u64),
        "{case}"
    );
    let (rows, rejects) = (&output.rows, &output.rejected_rows);
    assert_eq!(rows.get_column("_source_row"), numbers(&valid), "{case}");
    assert_eq!(rejects.get_column("_source_row"), numbers(&invalid), "{case}");
    assert!(rejects.get_column("raw").iter().flatten().all(|raw| raw.contains(table::INVALID_ID)), "{case}");

    for (index, name) in table.names.iter().enumerate() {
        let data = || valid.iter().map(|(_, row)| &row[index]);
        // A typed file stores all numbers of a column at one scale, which affects the type or the text.
        let column = converted.columns.iter().find(|converted| converted.column.name == *name);
        let column_type = column.filter(|column| column.has_values).and_then(|column| column.column.column_type);
        match (column_type, Datum::find_common_type(data())) {
            (Some(ColumnType::Decimal { .. }), Some(ColumnType::Integer)) if writer.is_typed => {}
            (actual, expected) => assert_eq!(actual, expected, "{case}, column {name}"),
        }
        let is_text = column_type == Some(ColumnType::TEXT);
        let expected: Vec<_> = data().map(|datum| datum.to_column_value(column_type).to_text()).collect();
        let mut actual = rows.get_column(name);
        for (actual, _) in actual.iter_mut().zip(data()).filter(|(_, datum)| matches!(datum, Datum::Number(_))) {
            *actual =
                actual.take().map(|text| if is_text && !writer.is_typed { text } else { table::trim_zeros(&text) });
        }
        assert_eq!(actual, expected, "{case}, column {name}");
    }
    if converted.columns.iter().any(|converted| converted.column.name == text::PARENT.0) {
        assert_eq!(rows.get_column(text::PARENT.0), vec![Some(text::PARENT.1.to_owned()); valid.len()], "{case}");
    }
}

fn corrupt_bytes(bytes: &mut Vec<u8>, random: &mut Rng) {
    const SPECIAL_BYTES: &[u8] = b"\"\\,;\n\r{}[]<>&/:'\x00\x01\x7F\xFF";
    for _ in 0..random.usize(1..4) {
        let index = random.usize(..=bytes.len());
        let end = bytes.len().min(index + random.usize(1..20));
        match random.u8(..8) {
            0 => bytes.truncate(index),
            1 => drop(bytes.drain(index..end)),
            2 => bytes.insert(index, SPECIAL_BYTES[random.usize(..SPECIAL_BYTES.len())]),
            3 => random.fill(&mut bytes[index..end]),
            4 | 5 => bytes[index..end]
                .iter_mut()
                .take(1)
                .for_each(|byte| *byte = SPECIAL_BYTES[random.usize(..SPECIAL_BYTES.len())]),
            _ => bytes[index..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
        }
    }
}

/// Some mutations leave a valid file, so not every file is refused. A file that loads must have all its reported rows.
fn check_corrupt_files(writer: &FormatWriter) {
    let mut error_count = 0;
    for seed in 0..CORRUPT_FILE_COUNT {
        let mut random = Rng::with_seed(seed);
        let mut table = Table::generate_table(&mut random);
        table.rows.truncate(12);
        let mut options = Options { threads: random.usize(1..3), max_rejected: seed % 2 * 9, ..Options::default() };
        let mut bytes = (writer.write_file)(&table, &mut random, &mut options);
        corrupt_bytes(&mut bytes, &mut random);
        match convert_in_memory(&[build_input(writer, bytes)], &options) {
            Ok((converted, output)) => {
                let staged = output.rows.get_column("_source_row").len() as u64;
                assert_eq!(staged, converted.rows_read - converted.rows_rejected, "seed {seed}");
            }
            Err(error) => {
                assert!(!error.to_string().contains(panics::DECODER_PANICKED), "seed {seed}");
                assert!(!matches!(error, Error::Internal(_)), "seed {seed}");
                error_count += 1;
            }
        }
    }
    assert!(error_count > CORRUPT_FILE_COUNT / 4);
}

macro_rules! define_format_tests {
    ($($format:ident: $writer:expr),*) => {$(
        mod $format {
            use super::*;

            #[test]
            fn round_trips_random_tables() {
                check_round_trips(&$writer);
            }

            #[test]
            fn rejects_corrupt_files_without_panic() {
                check_corrupt_files(&$writer);
            }
        }
    )*};
}

define_format_tests!(csv: CSV, json: JSON, xml: XML, xlsx: XLSX, parquet: PARQUET, avro: AVRO);
