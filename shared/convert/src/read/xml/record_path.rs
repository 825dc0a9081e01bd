//! Detects the path of the records from a sample at the start of a document.

use foldhash::{HashMap, HashSet};
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use snowchute_model::{Diagnostic, Hint};

use super::tree;

pub const SAMPLE_BYTES: usize = 64 << 10;
const MAX_SUGGESTIONS: usize = 4;
/// Elements at this depth or deeper are not suggested.
const MAX_SAMPLE_DEPTH: usize = 20;

/// Statistics on the elements that share one path.
#[derive(Default)]
struct PathStats {
    path: Vec<String>,
    element_count: usize,
    /// Whether some parent contains more than one of these elements.
    is_repeated: bool,
    has_attributes: bool,
    has_children: bool,
}

impl PathStats {
    fn has_fields(&self) -> bool {
        self.has_attributes || self.has_children
    }
}

pub struct StructureSample<'a> {
    prefix: &'a [u8],
}

impl<'a> StructureSample<'a> {
    pub fn new(prefix: &'a [u8]) -> Self {
        Self { prefix }
    }

    /// Yields each element's start tag and depth. Stops at truncated or malformed XML, which the reader reports.
    fn iter_elements(&self) -> impl Iterator<Item = (BytesStart<'a>, usize)> {
        let (mut reader, mut depth) = (Reader::from_reader(self.prefix), 0usize);
        std::iter::from_fn(move || {
            loop {
                match reader.read_event().ok()? {
                    Event::Start(tag) => {
                        depth += 1;
                        return Some((tag, depth - 1));
                    }
                    Event::Empty(tag) => return Some((tag, depth)),
                    Event::End(_) => depth = depth.saturating_sub(1),
                    Event::Eof => return None,
                    _ => {}
                }
            }
        })
    }

    /// Returns the statistics of each distinct path, in order of first occurrence.
    fn collect_path_stats(&self) -> Vec<PathStats> {
        let mut path_stats: Vec<PathStats> = Vec::new();
        let mut indices_by_name: HashMap<(Option<usize>, String), usize> = HashMap::default();
        // For each open element, the index of its statistics and those of its children so far.
        let mut open_elements: Vec<(usize, HashSet<usize>)> = Vec::new();
        for (tag, depth) in self.iter_elements().filter(|(_, depth)| *depth < MAX_SAMPLE_DEPTH) {
            open_elements.truncate(depth);
            let (parent, name) = (open_elements.last().map(|(parent_index, _)| *parent_index), tag.name().0);
            let index = *indices_by_name.entry((parent, name.to_owned())).or_insert_with(|| {
                let parent_path = parent.map_or(&[][..], |parent| &path_stats[parent].path);
                let path = [parent_path, &[name.to_owned()]].concat();
                path_stats.push(PathStats { path, ..PathStats::default() });
                path_stats.len() - 1
            });
            path_stats[index].element_count += 1;
            path_stats[index].has_attributes |=
                tag.attributes().flatten().any(|attribute| tree::is_data_attribute(attribute.key));
            if let Some((parent, siblings)) = open_elements.last_mut() {
                path_stats[*parent].has_children = true;
                path_stats[index].is_repeated |= !siblings.insert(index);
            }
            open_elements.push((index, HashSet::default()));
        }
        path_stats
    }

    pub fn get_root_path(&self) -> Vec<String> {
        vec![self.iter_elements().next().map(|(tag, _)| tag.name().0.to_owned()).unwrap_or_default()]
    }

    /// Splits `records` into segments, and prepends the root if it is omitted. If names contain dots, the separator
    /// must be `/`.
    pub fn resolve_record_path(&self, records: &str) -> Vec<String> {
        let separator = if records.contains('/') { '/' } else { '.' };
        let segments: Vec<String> =
            records.split(separator).filter(|segment| !segment.is_empty()).map(str::to_owned).collect();
        let root_path = self.get_root_path();
        if segments.first().is_some_and(|first| matches_path_segment(&root_path[0], first)) {
            segments
        } else {
            [root_path, segments].concat()
        }
    }

    /// Returns the path of the root's children, if exactly one child name could be a record and it is not just a
    /// wrapper.
    pub fn detect_record_path(&self) -> Option<Vec<String>> {
        let path_stats = self.collect_path_stats();
        let filter_by_depth = |depth| path_stats.iter().filter(move |stats| stats.path.len() == depth);
        let candidates: Vec<&PathStats> =
            filter_by_depth(2).filter(|stats| stats.has_fields() || stats.is_repeated).collect();
        let has_own_fields = |stats: &PathStats| {
            let mut children = filter_by_depth(3).filter(|child| child.path.starts_with(&stats.path));
            stats.has_attributes || children.any(|child| !child.has_fields() && !child.is_repeated)
        };
        match candidates[..] {
            [candidate] if candidate.is_repeated || has_own_fields(candidate) => Some(candidate.path.clone()),
            // An empty root is an empty list of records.
            [] if path_stats.len() <= 1 && !path_stats.iter().any(PathStats::has_fields) && !self.has_text() => {
                Some([self.get_root_path(), vec![String::new()]].concat())
            }
            _ => None,
        }
    }

    pub fn has_text(&self) -> bool {
        let mut reader = Reader::from_reader(self.prefix);
        std::iter::from_fn(|| reader.read_event().ok().filter(|event| *event != Event::Eof)).any(|event| match event {
            Event::Text(text) => !text.trim_ascii().is_empty(),
            event => matches!(event, Event::CData(_) | Event::GeneralRef(_)),
        })
    }

    /// Returns a diagnostic that suggests values for `records`.
    pub fn suggest_record_paths(&self) -> Diagnostic {
        let mut path_stats = self.collect_path_stats();
        let has_lists = path_stats.iter().any(|stats| stats.is_repeated);
        path_stats
            .retain(|stats| if has_lists { stats.is_repeated } else { stats.has_fields() || stats.path.len() == 1 });
        path_stats.sort_by_key(|stats| std::cmp::Reverse((stats.has_fields(), stats.element_count, stats.path.len())));
        let format_path = |stats: &PathStats| {
            let segments: Vec<_> = stats.path.iter().filter_map(|name| name.rsplit(':').next()).collect();
            segments.join(if segments.iter().any(|segment| segment.contains('.')) { "/" } else { "." })
        };
        let paths: Vec<String> = path_stats.iter().take(MAX_SUGGESTIONS).map(format_path).collect();
        let examples = if paths.is_empty() { String::new() } else { format!(", such as `{}`", paths.join("` or `")) };
        let hints = paths.iter().map(|path| Hint::set_option("records", path.as_str()));
        Diagnostic::new(format!("set `records` to the path of the elements that are its rows{examples}"), hints)
    }
}

/// Returns `true` if `element` equals `segment`, with or without its namespace prefix.
pub fn matches_path_segment(element: &str, segment: &str) -> bool {
    element.strip_suffix(segment).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with(':'))
}
