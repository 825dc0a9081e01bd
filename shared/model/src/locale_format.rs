//! The decimal separator and date order in which text is parsed.

/// The two interpretations of `1,234` and `03/04/2024`. A column is parsed in both until its values exclude one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocaleFormat {
    PointAndMonthFirst,
    CommaAndDayFirst,
}

impl LocaleFormat {
    pub const BOTH: [Self; 2] = [Self::PointAndMonthFirst, Self::CommaAndDayFirst];

    /// Returns the date order of a `strftime` format that starts like `%d/%m` or `%m-%d`.
    #[inline]
    pub fn from_date_format(format: &str) -> Option<Self> {
        let mut symbols = format.bytes().filter(|byte| !matches!(byte, b'%' | b'-' | b'/'));
        match [symbols.next()?, symbols.next()?] {
            [b'm', b'd'] => Some(Self::PointAndMonthFirst),
            [b'd', b'm'] => Some(Self::CommaAndDayFirst),
            _ => None,
        }
    }
}
