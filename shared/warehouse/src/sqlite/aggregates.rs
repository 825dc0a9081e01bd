//! `sum`, `total` and `avg` in decimal arithmetic. The built-in functions add doubles, where 0.1 + 0.2 is not 0.3.

use std::cell::RefCell;
use std::collections::HashMap;

use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Result};
use snowchute_convert::value::{Number, number};

/// A double represents every decimal of up to 15 digits.
const MIN_LONG_MANTISSA: u128 = 10_u128.pow(15);

thread_local! {
    /// The running query's sums of more than 15 digits, keyed by the bits of the double that represents each in SQLite.
    /// Returning their digits as strings would break `ORDER BY` and `HAVING`.
    static LONG_SUMS: RefCell<Option<HashMap<u64, Number>>> = const { RefCell::new(None) };
}

/// Runs `query`, during which [`find_long_sum`] can be called.
pub fn track_long_sums<T>(query: impl FnOnce() -> T) -> T {
    LONG_SUMS.set(Some(HashMap::new()));
    let result = query();
    LONG_SUMS.set(None);
    result
}

/// Returns the exact value of a sum that SQLite has as `float`, if it has more than 15 digits.
pub fn find_long_sum(float: f64) -> Option<Number> {
    LONG_SUMS.with_borrow(|sums| sums.as_ref()?.get(&float.to_bits()).copied())
}

pub fn register_aggregates(connection: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    [("sum", AggregateFunction::Sum), ("total", AggregateFunction::Total), ("avg", AggregateFunction::Average)]
        .into_iter()
        .try_for_each(|(name, function)| connection.create_window_function(name, 1, flags, function))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum AggregateFunction {
    Sum,
    Total,
    Average,
}

struct Accumulator {
    value_count: i64,
    /// `None` after a value that is not a decimal, or an overflow.
    exact_sum: Option<Number>,
    float_sum: f64,
    has_only_integers: bool,
}

impl Accumulator {
    /// Adds `value` if `sign` is 1, and removes it if `sign` is -1.
    fn add_value(&mut self, value: ValueRef, sign: i8) {
        let (exact, float) = match value {
            ValueRef::Null => return,
            ValueRef::Integer(integer) => (Some(Number { mantissa: integer.into(), scale: 0 }), integer as f64),
            ValueRef::Real(float) => (convert_to_decimal(float), float),
            ValueRef::Text(text) | ValueRef::Blob(text) => (
                number::parse_number(text.trim_ascii(), b'.', true).map(|(number, _)| number),
                String::from_utf8_lossy(text).trim().parse().unwrap_or_default(),
            ),
        };
        self.value_count += i64::from(sign);
        self.float_sum += float * f64::from(sign);
        self.has_only_integers &= !matches!(value, ValueRef::Real(_)) && exact.is_some_and(|exact| exact.scale == 0);
        self.exact_sum = self.exact_sum.zip(exact).and_then(|(sum, term)| {
            let scale = u8::try_from(sum.scale.max(term.scale)).ok()?;
            let mantissa =
                sum.rescale_mantissa(scale)?.checked_add(term.rescale_mantissa(scale)? * i128::from(sign))?;
            Some(Number { mantissa, scale: scale.into() })
        });
    }
}

/// Returns the decimal that `float` prints as. A product such as `19.99 * 3` that is within 2 ULPs of a short decimal
/// is rounded to that decimal.
fn convert_to_decimal(float: f64) -> Option<Number> {
    let number = Number::from_float(float)?;
    if number.scale < 9 || number.mantissa.unsigned_abs() < MIN_LONG_MANTISSA {
        return Some(number);
    }
    let rounded: f64 = format!("{float:.11e}").parse().ok()?;
    if rounded.to_bits().abs_diff(float.to_bits()) <= 2 { Number::from_float(rounded) } else { Some(number) }
}

fn round_to_float(Number { mantissa, scale }: Number) -> f64 {
    format!("{mantissa}e{}", -scale).parse().unwrap_or(f64::NAN)
}

fn compute_average(mut sum: Number, value_count: i64) -> f64 {
    while sum.mantissa != 0 && sum.mantissa.unsigned_abs() < 10_u128.pow(37) {
        sum = Number { mantissa: sum.mantissa * 10, scale: sum.scale + 1 };
    }
    round_to_float(Number { mantissa: sum.mantissa / i128::from(value_count), ..sum })
}

/// Returns the double for `sum`. Distinct long sums that round to the same double are mapped to adjacent doubles.
fn encode_sum(sum: Number) -> f64 {
    let mut float = round_to_float(sum);
    LONG_SUMS.with_borrow_mut(|sums| {
        let Some(sums) = sums.as_mut().filter(|_| sum.mantissa.unsigned_abs() >= MIN_LONG_MANTISSA) else { return };
        while *sums.entry(float.to_bits()).or_insert(sum) != sum {
            float = float.next_up();
        }
    });
    float
}

impl Aggregate<Accumulator, Value> for AggregateFunction {
    fn init(&self, _: &mut Context) -> Result<Accumulator> {
        let exact_sum = Some(Number { mantissa: 0, scale: 0 });
        Ok(Accumulator { value_count: 0, exact_sum, float_sum: 0.0, has_only_integers: true })
    }

    fn step(&self, context: &mut Context, accumulator: &mut Accumulator) -> Result<()> {
        accumulator.add_value(context.get_raw(0), 1);
        Ok(())
    }

    fn finalize(&self, _: &mut Context, mut accumulator: Option<Accumulator>) -> Result<Value> {
        self.value(accumulator.as_mut())
    }
}

impl WindowAggregate<Accumulator, Value> for AggregateFunction {
    fn value(&self, accumulator: Option<&mut Accumulator>) -> Result<Value> {
        let Some(accumulator) = accumulator.filter(|accumulator| accumulator.value_count > 0) else {
            return Ok(if *self == Self::Total { Value::Real(0.0) } else { Value::Null });
        };
        Ok(match (self, accumulator.exact_sum) {
            (Self::Average, Some(sum)) => Value::Real(compute_average(sum, accumulator.value_count)),
            (Self::Average, None) => Value::Real(accumulator.float_sum / accumulator.value_count as f64),
            (Self::Sum, Some(sum))
                if accumulator.has_only_integers
                    && let Ok(integer) = sum.mantissa.try_into() =>
            {
                Value::Integer(integer)
            }
            (_, Some(sum)) => Value::Real(encode_sum(sum.trim_fraction_zeros())),
            (_, None) => Value::Real(accumulator.float_sum),
        })
    }

    fn inverse(&self, context: &mut Context, accumulator: &mut Accumulator) -> Result<()> {
        accumulator.add_value(context.get_raw(0), -1);
        Ok(())
    }
}
