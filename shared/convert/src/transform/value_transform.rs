//! Applies a column's transform to its values. To add a transform, add its file and an arm to `ValueTransform::new`.

use snowchute_model::{ColumnTransform, Error, Options, Result, ValueOptions};

use super::hash::KeyedHash;
use crate::value::Cell;

type WriteValue = dyn Fn(Cell, &mut Vec<u8>);

pub struct ValueTransform(Box<WriteValue>);

impl ValueTransform {
    /// Fails if `options` lacks a secret that `transform` needs.
    pub fn new(transform: &ColumnTransform, options: &Options) -> Result<Self> {
        let get_secret = |name: &String| {
            let secret = options.transforms.secrets.get(name).filter(|secret| !secret.is_empty());
            secret.ok_or_else(|| Error::Invalid(format!("the secret {name} is not set, or is empty").into()))
        };
        Ok(Self(match transform {
            ColumnTransform::Hash { secret } => {
                let hash = KeyedHash::new(get_secret(secret)?);
                Box::new(move |cell, output| hash.write_hash(cell, output))
            }
        }))
    }

    /// Returns the replacement of `cell`, which it writes to `buffer`. A null stays null.
    pub fn transform_cell<'a>(&self, cell: Cell, options: &ValueOptions, buffer: &'a mut Vec<u8>) -> Cell<'a> {
        if is_null(cell, options) {
            return Cell::Null;
        }
        buffer.clear();
        self.0(cell, buffer);
        Cell::Text(buffer)
    }
}

/// Returns whether `cell` is null, blank or one of `null_values`. Not every format can distinguish these.
pub fn is_null(cell: Cell, options: &ValueOptions) -> bool {
    let Some(text) = cell.get_text().map(<[u8]>::trim_ascii) else { return cell == Cell::Null };
    text.is_empty() || options.null_values.iter().any(|null| null.as_bytes() == text)
}
