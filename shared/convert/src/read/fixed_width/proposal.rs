//! Proposes the fields of a fixed-width file from the characters that its lines have at each position.

use snowchute_model::column_names::normalize_name;
use snowchute_model::{FixedWidthField, ProposedLayout};

/// The kinds of characters at one position of the sampled lines.
#[derive(Clone, Copy, Default)]
struct Position {
    has_blank: bool,
    has_digit: bool,
    has_letter: bool,
    has_symbol: bool,
}

impl Position {
    fn add_character(&mut self, character: char) {
        *match character {
            ' ' => &mut self.has_blank,
            '0'..='9' => &mut self.has_digit,
            _ if character.is_alphabetic() => &mut self.has_letter,
            _ => &mut self.has_symbol,
        } = true;
    }

    fn is_blank(self) -> bool {
        !(self.has_digit || self.has_letter || self.has_symbol)
    }

    fn is_always_digit(self) -> bool {
        !(self.has_blank || self.has_letter || self.has_symbol)
    }

    fn is_always_letter(self) -> bool {
        !(self.has_blank || self.has_digit || self.has_symbol)
    }

    /// Returns whether a field starts at this position although no blank position precedes it.
    fn starts_field_after(self, previous: Self) -> bool {
        let follows_text = !previous.has_digit && !previous.has_symbol;
        (self.is_always_digit() && follows_text) || (self.is_always_letter() && previous.is_always_digit())
    }
}

/// `lines` are the first lines of a file, followed by its last line. None is blank.
pub fn propose_layout(lines: &[Vec<char>]) -> ProposedLayout {
    let body = if lines.len() > 3 { &lines[1..lines.len() - 1] } else { lines };
    let body_positions = profile_positions(body);
    let is_unlike_body = |line: &Vec<char>| {
        let lacks_digit = |offset: usize| !line.get(offset).is_some_and(char::is_ascii_digit);
        let digit_offsets = || (0..body_positions.len()).filter(|&offset| body_positions[offset].is_always_digit());
        let has_other_type = body.iter().all(|other| other[0] == body[0][0]) && line[0] != body[0][0];
        let missing_count = digit_offsets().filter(|&offset| lacks_digit(offset)).count();
        missing_count * 3 > digit_offsets().count() || (has_other_type && missing_count > 0)
    };
    let [has_header, has_trailer] = [lines.first(), lines.last()].map(|line| line.is_some_and(is_unlike_body));
    let positions = profile_positions(&lines[usize::from(has_header)..lines.len() - usize::from(has_trailer)]);
    let mut boundaries = find_field_starts(&positions);
    boundaries.push(positions.len());
    let ranges: Vec<_> = boundaries.windows(2).map(|pair| pair[0]..pair[1]).filter(|range| !range.is_empty()).collect();

    let reaches_last_field = |line: &&Vec<char>| ranges.last().is_some_and(|range| line.len() > range.start);
    let is_plausible = ranges.len() > 1 && body.iter().filter(reaches_last_field).count() > (body.len() / 2).max(1);

    let header = lines.first().filter(|_| has_header).map(String::from_iter).unwrap_or_default();
    let mut names: Vec<String> = header.split_whitespace().map(normalize_name).collect();
    let is_name =
        |index: usize| names[index].starts_with(char::is_alphabetic) && !names[..index].contains(&names[index]);
    if names.len() != ranges.len() || names.len() < 2 || !(0..names.len()).all(is_name) {
        names = (1..=ranges.len()).map(|number| format!("column_{number}")).collect();
    }
    let build_field = |(name, range): (String, std::ops::Range<usize>)| FixedWidthField {
        name,
        offset: range.start,
        length: range.len(),
        ..FixedWidthField::default()
    };
    ProposedLayout {
        fields: names.into_iter().zip(ranges).map(build_field).collect(),
        has_header,
        has_trailer,
        is_plausible,
    }
}

fn profile_positions(lines: &[Vec<char>]) -> Vec<Position> {
    let mut positions = vec![Position::default(); lines.iter().map(Vec::len).max().unwrap_or(0)];
    for line in lines {
        let characters = line.iter().copied().chain(std::iter::repeat(' '));
        positions.iter_mut().zip(characters).for_each(|(position, character)| position.add_character(character));
    }
    positions
}

/// Blank positions belong to the field that grows into them: the previous one if it is left-aligned, and the next one
/// if that is a right-aligned number. If both apply, they are divided.
fn find_field_starts(positions: &[Position]) -> Vec<usize> {
    let (mut starts, mut previous_end) = (vec![0], None);
    for (offset, position) in positions.iter().enumerate().filter(|(_, position)| !position.is_blank()) {
        match previous_end.replace(offset + 1) {
            None => {}
            Some(end) if end == offset => {
                starts.extend(position.starts_field_after(positions[end - 1]).then_some(offset))
            }
            Some(_) if position.has_letter || !position.has_blank => starts.push(offset),
            Some(end) if positions[end - 1].has_blank => starts.push(end.midpoint(offset)),
            Some(end) => starts.push(end),
        }
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe_layout(text: &str) -> (Vec<String>, bool, bool) {
        let layout = propose_layout(&text.lines().map(|line| line.chars().collect()).collect::<Vec<_>>());
        let describe_field = |field: &FixedWidthField| format!("{} {}+{}", field.name, field.offset + 1, field.length);
        (layout.fields.iter().map(describe_field).collect(), layout.has_header, layout.has_trailer)
    }

    #[test]
    fn splits_at_blank_positions_and_reads_names() {
        let text =
            "ID   Name        Amount\n0001 Zoë           1.50\n0002 Marianne    120.00\n0003 Al           -3.25\n";
        assert_eq!(
            describe_layout(text),
            (["id 1+5", "name 6+10", "amount 16+8"].map(String::from).into(), true, false)
        );
    }

    #[test]
    fn splits_between_digits_and_letters() {
        let text = "H20240321\nD00001Ann  00150\nD00002Marie12000\nD00003Al   00325\nT3\n";
        let fields = ["column_1 1+1", "column_2 2+5", "column_3 7+5", "column_4 12+5"];
        assert_eq!(describe_layout(text), (fields.map(String::from).into(), true, true));
    }
}
