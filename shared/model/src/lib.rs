//! The types that the other crates share. This crate performs no I/O and links no codec or file format library.
//!
//! - [`Column`] and [`ColumnType`] describe a table. [`ValueType`] is the lattice that both type inference and schema
//!   evolution use to widen a type.
//! - [`Options`], [`Input`] and [`Output`] are the arguments of a conversion, and [`Error`] is its failure. A
//!   [`Diagnostic`] pairs a message with the [`Hint`]s that resolve it.
//! - [`Pattern`] is a glob with named captures, and [`placeholder`] parses the `{name}` syntax.
//! - [`sniff`] detects a format from the first bytes of a file or a response.

mod blob;
mod column;
pub mod column_names;
mod column_type;
mod error;
mod excerpt;
pub mod field_path;
mod fixed_width;
mod format;
mod glob;
mod hint;
mod locale_format;
mod options;
mod output;
pub mod placeholder;
mod profile;
mod route;
pub mod row_data;
pub mod sniff;
mod table_names;
mod trailer;
mod transform_options;
mod value_type;
mod widening;

pub use blob::{Blob, Input, iter_with_prefetch};
pub use column::{Column, FieldOrigin, SourceField, is_same_source_field, normalize_field_key};
pub use column_type::{ColumnType, MAX_DECIMAL_DIGITS, split_type_name};
pub use error::{Error, InvalidRow, Result};
pub use excerpt::{format_excerpt, quote_prefix};
pub use fixed_width::{FixedWidthField, ProposedLayout, SignNotation};
pub use format::Format;
pub use glob::{CharacterClass, HIDDEN_MARKER, Pattern, SheetPattern, Token, is_hidden_path, mark_hidden_segments};
pub use hint::{Diagnostic, Hint, HintValue};
pub use locale_format::LocaleFormat;
pub use options::{
    ArchiveOptions, ChildOptions, CsvOptions, DeclaredColumn, GridOptions, Header, Options, PgpKeys, ReadOptions,
    ValueOptions,
};
pub use output::{MemoryOutput, Output, OutputFile, OutputKind};
pub use profile::{Ambiguity, Notation, NumberForm, Profile};
pub use route::{Aliases, Route, SHEET_CAPTURE};
pub use table_names::normalize_table_part;
pub use trailer::{ControlTotal, Trailer};
pub use transform_options::{ColumnTransform, ProtectedField, Protection, SpellingCheck, TransformOptions};
pub use value_type::{NumberStats, PREFERRED_SCALES, ValueType};
pub use widening::widen_type;
