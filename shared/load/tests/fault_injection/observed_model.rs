//! Generates change files and snapshots, and replays them in order to compute the table that they must produce. The
//! model shares no code with the loader.

use std::collections::BTreeMap;

use chrono::DateTime;
use fastrand::Rng;

use crate::file::{Change, File, Row};

/// The options of a pipeline that has deletes or history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    pub retention: Retention,
    pub order: Order,
    /// Whether the sources are snapshots instead of change files.
    pub is_snapshot: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    LiveRows,
    DeletedRows,
    History,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    SourceTime,
    /// The date in a snapshot's name, or the date and step of a change.
    Date,
}

/// A row of the table, with each value as text. A null is an empty string.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableRow {
    pub key: String,
    pub source: String,
    pub step: String,
    pub amount: String,
    pub detail: String,
    pub is_deleted: bool,
    pub valid_from: String,
    pub valid_to: String,
}

/// A row of a file, or the absence of a key from a snapshot.
struct Event<'a> {
    /// Of several events at one position, history has only the last.
    position: (i64, u8),
    time: String,
    /// `None` if the event deletes the key.
    row: Option<(&'a File, &'a Row)>,
}

impl Rules {
    pub fn build_config_text(self) -> String {
        let mode = match self.retention {
            Retention::LiveRows => "mode = 'merge'",
            Retention::DeletedRows => "mode = 'merge'\nsoft_delete = true",
            Retention::History => "mode = 'scd2'",
        };
        let options = match (self.is_snapshot, self.order) {
            (false, Order::SourceTime) => "delete_when = { column = 'op', equals = 'D' }",
            (false, Order::Date) => "delete_when = { column = 'op', equals = 'D' }\norder_by = ['at', 'step']",
            (true, Order::SourceTime) => "snapshot = true\nallow_empty = true",
            (true, Order::Date) => "snapshot = true\norder_by = 'at'",
        };
        format!("{mode}\nkey = ['k']\n{options}")
    }

    pub fn has_date_in_name(self) -> bool {
        self.is_snapshot && self.order == Order::Date
    }

    /// Turns `row` into a change. Its values have few choices, so that they often repeat and tie.
    pub fn assign_change(self, random: &mut Rng, row: &mut Row) {
        let is_ordered = !self.is_snapshot && self.order == Order::Date;
        let position = is_ordered.then(|| (random.u8(1..5), random.u8(..2)));
        row.change = Some(Change { position, is_delete: !self.is_snapshot && random.u8(..4) == 0 });
        let fraction = row.amount.find('.').filter(|_| random.bool()).map_or("", |index| &row.amount[index..]);
        row.amount = format!("{}{fraction}", random.u8(1..3));
        row.detail = row.detail.take().filter(|_| random.bool()).map(|_| r#"{"n":[1]}"#.to_owned());
    }

    /// Returns the sorted rows that `sources` imply. They must be in the order in which they were written.
    pub fn compute_rows(self, sources: &[&File]) -> Vec<TableRow> {
        let mut sources = sources.to_vec();
        sources.sort_by_key(|file| (self.get_position(file), file.time, &file.name));
        let mut rows = Vec::new();
        for key in 0..4 {
            let events =
                if self.is_snapshot { self.list_states(&sources, key) } else { self.list_changes(&sources, key) };
            rows.extend(match self.retention {
                Retention::History => replay_history(&events),
                Retention::LiveRows => Vec::from_iter(events.last().and_then(|event| event.row).map(build_row)),
                Retention::DeletedRows => {
                    let is_deleted = events.last().is_some_and(|event| event.row.is_none());
                    let last_row = events.iter().rev().find_map(|event| event.row);
                    Vec::from_iter(last_row.map(|row| TableRow { is_deleted, ..build_row(row) }))
                }
            });
        }
        rows.sort();
        rows
    }

    fn get_position(self, file: &File) -> i64 {
        if self.has_date_in_name() { file.name[8..10].parse().unwrap() } else { file.time }
    }

    fn format_time(self, file: &File) -> String {
        match self.has_date_in_name() {
            true => file.name[..10].to_owned(),
            false => DateTime::from_timestamp(file.get_unix_time(), 0).unwrap().to_rfc3339(),
        }
    }

    fn list_changes<'a>(self, sources: &[&'a File], key: u8) -> Vec<Event<'a>> {
        let mut events = Vec::new();
        for &file in sources {
            for row in file.rows.iter().filter(|row| row.key == Some(key)) {
                let Change { position, is_delete } = row.change.unwrap();
                let (position, time) = match position {
                    Some((day, step)) => ((day.into(), step), format!("2024-01-0{day}")),
                    None => ((file.time, 0), self.format_time(file)),
                };
                events.push(Event { position, time, row: (!is_delete).then_some((file, row)) });
            }
        }
        events.sort_by_key(|event| event.position);
        events
    }

    fn list_states<'a>(self, sources: &[&'a File], key: u8) -> Vec<Event<'a>> {
        let is_complete = |file: &File| !file.has_invalid_row && file.rows.iter().all(|row| row.key.is_some());
        let mut events = Vec::new();
        for (index, &file) in sources.iter().enumerate() {
            let is_correction =
                |later: &&File| self.get_position(later) == self.get_position(file) && is_complete(later);
            let row = file.rows.iter().rfind(|row| row.key == Some(key)).map(|row| (file, row));
            if (row.is_some() || is_complete(file)) && !sources[index + 1..].iter().any(is_correction) {
                events.push(Event { position: (index as i64, 0), time: self.format_time(file), row });
            }
        }
        events
    }
}

fn replay_history(events: &[Event]) -> Vec<TableRow> {
    let last_by_position: BTreeMap<_, _> = events.iter().map(|event| (event.position, event)).collect();
    let (mut ended_rows, mut current) = (Vec::new(), None::<TableRow>);
    for event in last_by_position.into_values() {
        let next = event.row.map(|row| TableRow { valid_from: event.time.clone(), ..build_row(row) });
        let get_values = |row: &Option<TableRow>| row.as_ref().map(|row| (row.amount.clone(), row.detail.clone()));
        if get_values(&next) != get_values(&current) {
            let ended = std::mem::replace(&mut current, next);
            ended_rows.extend(ended.map(|row| TableRow { valid_to: event.time.clone(), ..row }));
        }
    }
    ended_rows.into_iter().chain(current).collect()
}

fn build_row((file, row): (&File, &Row)) -> TableRow {
    TableRow {
        key: row.key.unwrap().to_string(),
        source: file.name.clone(),
        step: row.change.unwrap().position.map(|(_, step)| step.to_string()).unwrap_or_default(),
        amount: row.amount.clone(),
        detail: row.detail.clone().unwrap_or_default(),
        ..TableRow::default()
    }
}
