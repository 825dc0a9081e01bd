//! Edits assignments in `terraform.tfvars`, and preserves the rest of the file.

use std::ops::Range;

use serde_json::Value;

pub struct Tfvars {
    lines: Vec<String>,
}

impl Tfvars {
    pub fn from_text(text: &str) -> Self {
        Self { lines: text.lines().map(str::to_owned).collect() }
    }

    pub fn to_text(&self) -> String {
        self.lines.iter().map(|line| format!("{line}\n")).collect()
    }

    /// Returns whether the variable `name` is assigned `""` or `[]`.
    pub fn is_empty_value(&self, name: &str) -> bool {
        self.find_assignment(name).is_some_and(|range| {
            let code: String =
                self.lines[range].iter().flat_map(|line| strip_comment(line).split_whitespace()).collect();
            code.ends_with("=\"\"") || code.ends_with("=[]")
        })
    }

    /// Replaces the assignment of `name`, or appends one. `value` is a string, a boolean or a list of strings.
    pub fn set_value(&mut self, name: &str, value: &Value) {
        // JSON is valid HCL once the template sequences are escaped.
        let literal = value.to_string().replace("${", "$${").replace("%{", "%%{");
        let range = self.find_assignment(name).unwrap_or(self.lines.len()..self.lines.len());
        self.lines.splice(range, [format!("{name} = {literal}")]);
    }

    /// Returns the indexes of the lines that assign `name`. A list may span several lines.
    fn find_assignment(&self, name: &str) -> Option<Range<usize>> {
        let (start, value) = self.lines.iter().enumerate().find_map(|(index, line)| {
            let (key, value) = line.split_once('=')?;
            (key.trim() == name).then_some((index, value))
        })?;
        let is_last_line = |line: &String| !value.trim_start().starts_with('[') || strip_comment(line).contains(']');
        Some(start..start + self.lines[start..].iter().position(is_last_line)? + 1)
    }
}

fn strip_comment(line: &str) -> &str {
    let mut is_in_string = false;
    let comment_start = line.char_indices().find(|&(index, character)| {
        is_in_string ^= character == '"';
        !is_in_string && (character == '#' || line[index..].starts_with("//"))
    });
    comment_start.map_or(line, |(index, _)| &line[..index])
}
