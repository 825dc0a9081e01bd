//! Property tests of fixed-width files and their trailers.

use fastrand::Rng;
use snowchute_model::{ColumnType, DeclaredColumn, Error, FixedWidthField, Format, Options};

use super::harness::{CSV, build_input, convert_in_memory};

const NAME_CHARS: usize = 11;
const SEED_COUNT: u64 = 60;

type Row = (String, i64);

fn build_options(thread_count: usize) -> Options {
    let mut options = Options { threads: thread_count, ..Options::default() };
    options.read.format = Some(Format::FixedWidth);
    options.read.grid.skip_rows = Some(1);
    options.read.trailer = Some(r"T(?<row_count>\d+) (?<sum_amount>-?\d+)".to_owned().try_into().unwrap());
    let fields = [("amount", 0, 9, ColumnType::Integer), ("name", 9, NAME_CHARS, ColumnType::TEXT)];
    for (name, offset, length, column_type) in fields {
        let (name, column_type) = (name.to_owned(), Some(column_type));
        options.declared.push(DeclaredColumn { name: name.clone(), column_type, ..DeclaredColumn::default() });
        options.read.fixed_width.push(FixedWidthField { name, offset, length, column_type, ..Default::default() });
    }
    options
}

fn generate_file(random: &mut Rng) -> (Vec<Row>, String) {
    let terminator = random.choice(["\n", "\r\n", "\r", "\r\n\r\n"]).unwrap();
    let (mut rows, mut text) = (Vec::new(), format!("header{terminator}"));
    for _ in 0..random.usize(1..200) {
        let name: String =
            (0..random.usize(..=NAME_CHARS)).filter_map(|_| random.choice(['a', 'é', '価', '🦀'])).collect();
        let amount = random.i64(-99_999_999..=99_999_999);
        let line = format!("{amount:+09}{name:NAME_CHARS$}");
        text += &format!("{}{terminator}", if random.bool() { line.trim_end() } else { &line });
        rows.push((name, amount));
    }
    text += &format!("T{} {}", rows.len(), rows.iter().map(|(_, amount)| amount).sum::<i64>());
    (rows, text + &terminator.repeat(random.usize(..3)))
}

#[test]
fn round_trips_rows_across_chunk_boundaries() {
    for seed in 0..SEED_COUNT {
        let random = &mut Rng::with_seed(seed);
        let (rows, text) = generate_file(random);
        let inputs = [build_input(&CSV, text.into_bytes())];
        let (summary, output) = convert_in_memory(&inputs, &build_options(random.usize(..3))).unwrap();
        let to_cells = |(name, amount): Row| (Some(name).filter(|name| !name.is_empty()), Some(amount.to_string()));
        let expected: (Vec<_>, Vec<_>) = rows.into_iter().map(to_cells).unzip();
        assert_eq!((output.rows.get_column("name"), output.rows.get_column("amount")), expected, "seed {seed}");
        assert_eq!(summary.rows_skipped, 1, "seed {seed}");
    }
}

#[test]
fn refuses_every_truncation() {
    for seed in 0..SEED_COUNT {
        let random = &mut Rng::with_seed(seed);
        let text = generate_file(random).1;
        let inputs = [build_input(&CSV, text.as_bytes()[..random.usize(..text.trim_end().len())].to_vec())];
        let result = convert_in_memory(&inputs, &Options { max_rejected: 10, ..build_options(1) });
        assert!(matches!(result, Err(Error::Invalid(_))), "seed {seed}");
    }
}

#[test]
fn never_panics_on_corrupt_text() {
    for seed in 0..4 * SEED_COUNT {
        let random = &mut Rng::with_seed(seed);
        let mut characters: Vec<char> = generate_file(random).1.chars().take(random.usize(1..600)).collect();
        for _ in 0..random.usize(..40) {
            let index = random.usize(..characters.len());
            characters[index] = random.choice([' ', '\n', '\r', '\t', '-', '.', ',', '0', 'R', '(', 'é']).unwrap();
        }
        let mut options = Options { max_rejected: 100, ..build_options(1) };
        match seed % 4 {
            0 => options.read.fixed_width.clear(),
            1 => (options.read.trailer, options.read.grid.skip_footer) = (None, Some(2)),
            2 => (options.read.trailer, options.read.grid.skip_rows) = (None, None),
            _ => options.read.fixed_width[0].implied_scale = Some(2),
        }
        let result = convert_in_memory(&[build_input(&CSV, String::from_iter(characters).into_bytes())], &options);
        assert!(!matches!(result, Err(Error::Internal(_) | Error::Output(_))), "seed {seed}");
    }
}
