//! Tests whether two globs match a common path, by searching the product of their automata.

use std::collections::{HashSet, VecDeque};

use snowchute_model::{CharacterClass, HIDDEN_MARKER, Token, mark_hidden_segments};

/// The set of paths that a concatenation of globs matches. Hidden names are prefixed with [`HIDDEN_MARKER`].
#[derive(Clone, Default)]
pub struct PathSet(Vec<Step>);

#[derive(Clone)]
enum Step {
    Once(Class),
    Repeated(Class),
    /// The given number of following steps can be skipped as a group.
    Optional(usize),
}

#[derive(Clone)]
enum Class {
    Exactly(char),
    AnyCase(char),
    Listed(CharacterClass),
    AnyExcept(&'static [char]),
}

impl Class {
    fn contains_char(&self, character: char) -> bool {
        match self {
            Self::Exactly(literal) => *literal == character,
            Self::AnyCase(literal) => literal.eq_ignore_ascii_case(&character),
            Self::Listed(class) => class.contains_char(character),
            Self::AnyExcept(excluded) => !excluded.contains(&character),
        }
    }

    /// Returns representative characters. If two classes intersect, a sample of one of them is in both.
    fn list_samples(&self) -> Vec<char> {
        match self {
            Self::Exactly(literal) => vec![*literal],
            Self::AnyCase(literal) => vec![*literal, literal.to_ascii_lowercase(), literal.to_ascii_uppercase()],
            Self::Listed(class) => {
                let bounds = class.ranges.iter().flat_map(|range| [*range.start(), *range.end()]).map(u32::from);
                let neighbors = bounds.flat_map(|bound| [bound, bound + 1, bound.saturating_sub(1)]);
                ['x', '0'].into_iter().chain(neighbors.filter_map(char::from_u32)).collect()
            }
            Self::AnyExcept(_) => vec!['x', '/', HIDDEN_MARKER],
        }
    }
}

/// The state of the last segment of a partial path.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SegmentState {
    Empty,
    MarkerOnly,
    Named,
}

impl SegmentState {
    /// Returns `None` if `character` would produce an empty segment, or a dot file without a marker.
    fn append_character(self, character: char) -> Option<Self> {
        match (self, character) {
            (Self::Empty, HIDDEN_MARKER) => Some(Self::MarkerOnly),
            (Self::Named, '/') => Some(Self::Empty),
            (_, '/') | (Self::Empty, '.') | (Self::MarkerOnly, HIDDEN_MARKER) => None,
            _ => Some(Self::Named),
        }
    }
}

impl PathSet {
    pub fn append_literal(mut self, text: &str) -> Self {
        self.0.extend(mark_hidden_segments(text).chars().map(|character| Step::Once(Class::Exactly(character))));
        self
    }

    /// Appends a glob. Wildcards in `tokens` match hidden names unless [`Token::SkipHidden`] precedes them.
    pub fn append_glob(mut self, tokens: &[Token]) -> Self {
        use Class::{AnyCase, AnyExcept, Exactly, Listed};
        use Step::{Once, Optional, Repeated};
        let (mut in_segment, mut in_path) = (AnyExcept(&['/']), AnyExcept(&[]));
        for token in tokens {
            match token {
                Token::SkipHidden => {
                    (in_segment, in_path) = (AnyExcept(&['/', HIDDEN_MARKER]), AnyExcept(&[HIDDEN_MARKER]));
                }
                Token::Marker { is_certain: true } => self.0.push(Once(Exactly(HIDDEN_MARKER))),
                Token::Marker { is_certain: false } => self.0.extend([Optional(1), Once(Exactly(HIDDEN_MARKER))]),
                Token::Literal(character) => self.0.push(Once(Exactly(*character))),
                Token::CaseInsensitiveLiteral(character) => self.0.push(Once(AnyCase(*character))),
                Token::Class(class) => self.0.push(Once(Listed(class.clone()))),
                Token::AnyChar => self.0.push(Once(in_segment.clone())),
                Token::Star => self.0.push(Repeated(in_segment.clone())),
                Token::Capture => self.0.extend([Once(in_segment.clone()), Repeated(in_segment.clone())]),
                Token::DoubleStar => self.0.push(Repeated(in_path.clone())),
                Token::Directories => self.0.extend([Optional(2), Repeated(in_path.clone()), Once(Exactly('/'))]),
            }
        }
        self
    }

    /// Returns a short path without empty segments that is in both sets, or `None` if there is no such path.
    pub fn find_common_path(&self, other: &Self) -> Option<String> {
        let mut queue = VecDeque::from([(0, 0, SegmentState::Empty, String::new())]);
        let mut visited = HashSet::new();
        while let Some((left, right, state, path)) = queue.pop_front() {
            if !visited.insert((left, right, state)) {
                continue;
            }
            if (left, right, state) == (self.0.len(), other.0.len(), SegmentState::Named) {
                return Some(path.replace(HIDDEN_MARKER, ""));
            }
            self.list_skips(left).for_each(|left| queue.push_front((left, right, state, path.clone())));
            other.list_skips(right).for_each(|right| queue.push_front((left, right, state, path.clone())));
            let Some(((left_class, left), (right_class, right))) = self.read_step(left).zip(other.read_step(right))
            else {
                continue;
            };
            let samples = left_class.list_samples().into_iter().chain(right_class.list_samples());
            for character in
                samples.filter(|&sample| left_class.contains_char(sample) && right_class.contains_char(sample))
            {
                let next_state = state.append_character(character);
                queue.extend(next_state.map(|state| (left, right, state, format!("{path}{character}"))));
            }
        }
        None
    }

    /// Returns the indexes of the steps that are reachable from `index` without consuming a character.
    fn list_skips(&self, index: usize) -> impl Iterator<Item = usize> {
        let next_indexes = match self.0.get(index) {
            Some(Step::Repeated(_)) => [Some(index + 1), None],
            Some(Step::Optional(step_count)) => [Some(index + 1), Some(index + 1 + step_count)],
            _ => [None, None],
        };
        next_indexes.into_iter().flatten()
    }

    /// Returns the class that the step at `index` consumes, and the index of the next step.
    fn read_step(&self, index: usize) -> Option<(&Class, usize)> {
        match self.0.get(index)? {
            Step::Once(class) => Some((class, index + 1)),
            Step::Repeated(class) => Some((class, index)),
            Step::Optional(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use snowchute_model::Pattern;

    use super::*;

    #[test]
    fn finds_common_path_exactly_when_globs_intersect() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut generate_string = |fragments: &[&str], max_count| -> String {
            (0..random.usize(1..=max_count)).map(|_| fragments[random.usize(..fragments.len())]).collect()
        };
        let paths = (0..500).map(|_| generate_string(&["a", "b", "/", ".c", ".C", ".tmp"], 5));
        let paths: Vec<String> = paths.filter(|path| !path.split('/').any(str::is_empty)).collect();
        let fragments = ["a", "b", "/", ".c", ".C", "*", "?", "**", "**/", "{n}", "[a-b]", "[!a]", ".tmp"];
        let patterns: Vec<Pattern> = (0..120).filter_map(|_| generate_string(&fragments, 4).parse().ok()).collect();
        let matched: Vec<HashSet<_>> =
            patterns.iter().map(|p| paths.iter().filter(|x| p.matches_path(x)).collect()).collect();
        for (a, left_matches) in patterns.iter().zip(&matched) {
            for (b, right_matches) in patterns.iter().zip(&matched) {
                match PathSet::default()
                    .append_glob(a.get_tokens())
                    .find_common_path(&PathSet::default().append_glob(b.get_tokens()))
                {
                    // A wildcard that matches nothing can leave a hidden suffix at the end of the example's segment.
                    Some(path) if path.split('/').any(|segment| segment.to_lowercase().ends_with(".tmp")) => {
                        assert!(a.matches_including_hidden(&path) && b.matches_including_hidden(&path), "{a} and {b}");
                    }
                    Some(path) => assert!(a.matches_path(&path) && b.matches_path(&path), "{a} and {b} at {path}"),
                    None => assert!(left_matches.is_disjoint(right_matches), "{a} and {b}"),
                }
            }
        }
    }
}
