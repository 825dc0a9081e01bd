//! Globs that select objects and archive members, and capture parts of their paths.

mod class;
mod hidden;
mod pattern;
mod sheet_pattern;

pub use class::CharacterClass;
pub use hidden::{HIDDEN_MARKER, is_hidden_path, mark_hidden_segments};
pub use pattern::{Pattern, Token};
pub use sheet_pattern::SheetPattern;
