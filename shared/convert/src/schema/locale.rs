//! The decimal separator and date order that the columns of a load and of its table share.

use snowchute_model::LocaleFormat;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Locale {
    /// The configured format, then the format that all proven notations in the load and the table agree on.
    pub decimal_separators: [Option<LocaleFormat>; 2],
    pub date_orders: [Option<LocaleFormat>; 2],
    /// Some column has cells like `19,99`, so `1.500` may be 1500.
    pub has_comma_numbers: bool,
}

impl Locale {
    /// Returns this locale with only its configured formats.
    pub fn to_configured(self) -> Self {
        let [decimal_separators, date_orders] =
            [self.decimal_separators, self.date_orders].map(|[configured, _]| [configured, None]);
        Self { decimal_separators, date_orders, has_comma_numbers: false }
    }

    /// Returns the configured and the shared format, for numbers if `is_number` and otherwise for dates.
    pub fn get_locale_formats(&self, is_number: bool) -> [Option<LocaleFormat>; 2] {
        if is_number { self.decimal_separators } else { self.date_orders }
    }
}
