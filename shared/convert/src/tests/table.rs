//! Generates random tables and their expected values.

use fastrand::Rng;
use snowchute_model::ColumnType;

use crate::value::{Number, Timestamp, Value};

/// Makes its row invalid, since `id` is declared as an integer.
pub const INVALID_ID: &str = "oops";
pub const MAX_SCALE: i16 = 4;
const SPECIAL_STRINGS: [&str; 18] =
    ["a", "Zoë", "価格", "🙂", " ", ",", ";", "\t", "|", "\"", "'", "\\", "\n", "\r\n", "<b>", "&amp;", "]}", "007"];
const UNPARSABLE_STRINGS: [&str; 5] = ["11.0.1", "00513", "0E8", "NA", "2023-02-29"];

#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    Null,
    Boolean(bool),
    /// Has no trailing zero in its fraction, which a spreadsheet would drop.
    Number(Number),
    Date(i32),
    /// In milliseconds, and never at midnight, which a spreadsheet does not distinguish from a date.
    Timestamp(i64),
    Text(String),
}

impl Datum {
    fn generate_datum(kind: u8, random: &mut Rng) -> Self {
        let digits = 10i128.pow(random.u32(1..10));
        let number = |mantissa, scale| Self::Number(Number { mantissa, scale }.trim_fraction_zeros());
        match kind {
            0 => Self::Boolean(random.bool()),
            1 => number(random.i128(-digits..digits), 0),
            2 => number(random.i128(-digits..digits), random.i16(1..=MAX_SCALE)),
            3 => Self::Date(random.i32(-20_000..40_000)),
            4 => Self::Timestamp(random.i64(-20_000..40_000) * 86_400_000 + random.i64(1..86_400_000)),
            5 => Self::Text(UNPARSABLE_STRINGS[random.usize(..UNPARSABLE_STRINGS.len())].to_owned()),
            _ => {
                let length = if random.u8(..30) == 0 { 150 } else { 4 };
                let mut generate_string = || -> String {
                    (0..random.usize(..length))
                        .map(|_| SPECIAL_STRINGS[random.usize(..SPECIAL_STRINGS.len())])
                        .collect()
                };
                Self::Text(format!("{}x{}", generate_string(), generate_string()))
            }
        }
    }

    /// Returns the datum as it is written in a text file, or `None` for a null.
    pub fn to_text(&self) -> Option<String> {
        let value = match self {
            Self::Null => return None,
            Self::Text(text) => return Some(text.clone()),
            Self::Boolean(boolean) => Value::Boolean(*boolean),
            Self::Number(number) => Value::Number(*number),
            Self::Date(days) => Value::Date(*days),
            Self::Timestamp(millis) => Value::Timestamp(Timestamp::from_ticks(*millis, 1_000, false)),
        };
        Some(value.to_string())
    }

    /// Returns the datum as a column of `column_type` stores it.
    pub fn to_column_value(&self, column_type: Option<ColumnType>) -> Self {
        match (self, column_type) {
            (Self::Date(days), Some(ColumnType::Timestamp(_))) => Self::Timestamp(i64::from(*days) * 86_400_000),
            (_, Some(ColumnType::Text(_))) => self.to_text().map_or(Self::Null, Self::Text),
            _ => self.clone(),
        }
    }

    /// Returns the type of a column of `data`, or `None` if all are null.
    pub fn find_common_type<'a>(data: impl Iterator<Item = &'a Self>) -> Option<ColumnType> {
        use ColumnType::*;
        let types = data.filter_map(|datum| match datum {
            Self::Null => None,
            Self::Boolean(_) => Some(Boolean),
            Self::Number(number) => Some(if number.scale == 0 { Integer } else { ColumnType::from_decimal_scale(9) }),
            Self::Date(_) => Some(Date),
            Self::Timestamp(_) => Some(Timestamp(9)),
            Self::Text(_) => Some(ColumnType::TEXT),
        });
        types.reduce(|left, right| match (left, right) {
            _ if left == right => left,
            (Integer, wider @ Decimal { .. }) | (wider @ Decimal { .. }, Integer) => wider,
            (Date, wider @ Timestamp(_)) | (wider @ Timestamp(_), Date) => wider,
            _ => ColumnType::TEXT,
        })
    }
}

pub fn trim_zeros(number: &str) -> String {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }.to_owned()
}

#[derive(Clone)]
pub struct Table {
    /// The first is `id`.
    pub names: Vec<String>,
    pub rows: Vec<Vec<Datum>>,
}

impl Table {
    pub fn generate_table(random: &mut Rng) -> Self {
        let (row_count, has_invalid_rows) = (random.usize(..70), random.u8(..3) == 0);
        let mut table = Self { names: vec!["id".to_owned()], rows: Vec::new() };
        for id in 0..row_count as i128 {
            let is_invalid = has_invalid_rows && random.u8(..8) == 0;
            let id = if is_invalid {
                Datum::Text(INVALID_ID.to_owned())
            } else {
                Datum::Number(Number { mantissa: id, scale: 0 })
            };
            table.rows.push(vec![id]);
        }
        for column in 0..random.usize(1..6) {
            table.names.push(format!("c{column}"));
            let (kind, null_percent) = (random.u8(..8), [0, 0, 10, 90][random.usize(..4)]);
            let first = if random.u8(..4) == 0 { random.usize(..=row_count) } else { 0 };
            for (index, row) in table.rows.iter_mut().enumerate() {
                let is_null = index < first || random.u8(..100) < null_percent;
                row.push(if is_null { Datum::Null } else { Datum::generate_datum(kind, random) });
            }
            // Late values widen the column or contradict its type. A value in an invalid row must do neither.
            for row in table.rows.iter_mut().rev().take(random.usize(..6).saturating_sub(2)) {
                row[column + 1] = Datum::generate_datum(if random.bool() { kind + 1 } else { 5 }, random);
            }
        }
        table
    }

    /// Splits the rows into up to three files. Each may reorder its columns, and omit those that have no values. If the
    /// format `is_typed`, the values of each column in a file are first converted to their common type.
    pub fn split_into_files(&mut self, is_typed: bool, random: &mut Rng) -> Vec<Self> {
        let mut boundaries: Vec<usize> = (0..random.usize(..3)).map(|_| random.usize(..=self.rows.len())).collect();
        boundaries.extend([0, self.rows.len()]);
        boundaries.sort_unstable();
        let file = |boundaries: &[usize]| {
            let rows = &mut self.rows[boundaries[0]..boundaries[1]];
            for index in (1..self.names.len()).filter(|_| is_typed) {
                let column_type = Datum::find_common_type(rows.iter().map(|row| &row[index]));
                rows.iter_mut().for_each(|row| row[index] = row[index].to_column_value(column_type));
            }
            let is_kept =
                |&index: &usize| index < 2 || random.bool() || rows.iter().any(|row| row[index] != Datum::Null);
            let mut order: Vec<usize> = (0..self.names.len()).filter(is_kept).collect();
            random.shuffle(&mut order[1..]);
            Self {
                names: order.iter().map(|&index| self.names[index].clone()).collect(),
                rows: rows.iter().map(|row| order.iter().map(|&index| row[index].clone()).collect()).collect(),
            }
        };
        boundaries.windows(2).map(file).collect()
    }

    pub fn iter_column(&self, index: usize) -> impl Iterator<Item = &Datum> {
        self.rows.iter().map(move |row| &row[index])
    }
}
