//! The files that a scenario writes.

#[derive(Clone, Debug)]
pub struct Row {
    /// Unique in the scenario.
    pub id: u32,
    pub key: Option<u8>,
    pub version: u8,
    /// An integer at first, so that later files widen the column.
    pub amount: String,
    /// A JSON value for a column that only some files have.
    pub detail: Option<String>,
    /// If set, the row has these fields instead of `id` and `version`, so that two rows can have equal values.
    pub change: Option<Change>,
    /// Whether the row has the array `items`, which [`count_items`] describes.
    pub has_items: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// The day of the month and the step within it, if the pipeline orders by them.
    pub position: Option<(u8, u8)>,
    /// A delete has only the key and the position.
    pub is_delete: bool,
}

/// Returns the length of `items` in a row that has `amount`. The `cost` of each item is that amount, so it widens too.
pub fn count_items(amount: &str) -> usize {
    amount.split('.').next().and_then(|digits| digits.parse().ok()).unwrap_or(0) % 3
}

impl Row {
    fn to_json_line(&self) -> String {
        let key = self.key.map_or("null".to_owned(), |key| key.to_string());
        let detail = self.detail.as_ref().map(|json| format!(r#","detail":{json}"#)).unwrap_or_default();
        let mut values = format!(r#""amount":{}{detail}"#, self.amount);
        if self.has_items {
            let items = vec![format!(r#"{{"cost":{}}}"#, self.amount); count_items(&self.amount)];
            values += &format!(r#","items":[{}]"#, items.join(","));
        }
        let Some(Change { position, is_delete }) = self.change else {
            return format!("{{\"id\":{},\"k\":{key},\"version\":{},{values}}}\n", self.id, self.version);
        };
        let position = position.map(|(day, step)| format!(r#""at":"2024-01-0{day}","step":{step},"#));
        format!("{{\"k\":{key},{}{}}}\n", position.unwrap_or_default(), if is_delete { r#""op":"D""# } else { &values })
    }
}

#[derive(Clone, Debug)]
pub struct File {
    pub name: String,
    /// The last-modified time, in seconds. Files are not written in this order.
    pub time: i64,
    pub rows: Vec<Row>,
    pub has_invalid_row: bool,
    /// Whether all earlier files must be loaded first, so that the model knows which content the loader has read.
    pub waits_for_sweep: bool,
    /// The state that is deleted, and then reconciled, after this file is written.
    pub loss: Option<Loss>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Ledger,
    WorkBucket,
    LedgerAndWorkBucket,
}

impl File {
    pub fn new(name: String, time: i64, rows: Vec<Row>, has_invalid_row: bool) -> Self {
        Self { name, time, rows, has_invalid_row, waits_for_sweep: false, loss: None }
    }

    pub fn get_unix_time(&self) -> i64 {
        1_700_000_000 + self.time
    }

    /// Returns the `_source` value of the file's rows.
    pub fn get_source_name(&self) -> &str {
        self.name.split_inclusive('/').next().unwrap()
    }

    pub fn to_json_lines(&self) -> String {
        let invalid_line = self.has_invalid_row.then(|| "{\"id\": oops}\n".to_owned());
        self.rows.iter().map(Row::to_json_line).chain(invalid_line).collect()
    }
}
