//! The errors of the workbook readers.

use std::fmt::Display;

use calamine::{XlsError, XlsxError};
use snowchute_model::Diagnostic;

pub const ENCRYPTED_MESSAGE: &str = "the workbook is encrypted; save it with no password";

pub fn describe_corruption(reason: impl Display) -> Diagnostic {
    format!("it is not a workbook, or is corrupt or truncated: {reason}").into()
}

/// Reports `error` as corruption, and retains it as the source.
pub fn wrap_read_error(error: impl std::error::Error + Send + Sync + 'static) -> Diagnostic {
    Diagnostic::with_source(describe_corruption(&error).message, error)
}

pub fn wrap_calamine_error(error: impl Into<calamine::Error>) -> Diagnostic {
    use calamine::Error::{Xls, Xlsx};
    match error.into() {
        error @ (Xlsx(XlsxError::Password) | Xls(XlsError::Password)) => {
            Diagnostic::with_source(ENCRYPTED_MESSAGE, error)
        }
        error => wrap_read_error(error),
    }
}
