//! Matches the names in a file's header to the sink's fields.

use std::sync::Arc;

use parking_lot::Mutex;

use super::field::is_named;
use crate::fault::Reason;

/// The header of an event that is a whole CSV record: its file's separator.
pub const SEPARATOR_HEADER: &str = "csv.separator";
/// The header of a record whose file has a header row: that row's names, as a JSON array.
pub const COLUMNS_HEADER: &str = "csv.columns";

/// For each column of a file, the place of its field, if it has one.
pub(super) type Layout = Arc<[Option<usize>]>;

/// Keeps the layout of the last file, because records come in runs.
#[derive(Debug, Default)]
pub(super) struct LastLayout(Mutex<Option<(String, Result<Layout, Reason>)>>);

impl LastLayout {
    /// `columns` is the value of [`COLUMNS_HEADER`].
    pub fn of(&self, columns: &str, names: &[String]) -> Result<Layout, Reason> {
        match &mut *self.0.lock() {
            Some((known, layout)) if known == columns => layout.clone(),
            last => last.insert((columns.to_owned(), lay_out(columns, names))).1.clone(),
        }
    }
}

fn lay_out(written: &str, names: &[String]) -> Result<Layout, Reason> {
    let columns: Vec<String> = serde_json::from_str(written)
        .map_err(|_| format!("the header {COLUMNS_HEADER} is not a JSON array of strings"))?;
    let columns = Vec::from_iter(columns.iter().map(|name| name.trim_start_matches('\u{feff}').trim()));
    let refuse = |cause: String| Reason::quoting(format!("the file's header {cause}"), &columns.join(", "));
    let mut layout = vec![None; columns.len()];
    let mut missing = Vec::new();
    for (place, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        let mut found = Vec::from_iter((0..columns.len()).filter(|&column| is_named(columns[column], name)));
        if found.iter().any(|&column| columns[column] == name) {
            found.retain(|&column| columns[column] == name);
        }
        match found[..] {
            [] => missing.push(place),
            [column] => layout[column] = Some(place),
            _ => return Err(refuse(format!("has the column `{name}` more than once"))),
        }
    }
    if layout.iter().all(Option::is_none) {
        return Err(refuse("has none of the names in serializer.fieldnames".into()));
    }
    // Its values are most likely there under another name, and null would be wrong.
    let is_renamed = |place: &usize| columns.len() == names.len() && layout[*place].is_none();
    if let Some(place) = missing.into_iter().find(is_renamed) {
        let name = &names[place];
        return Err(refuse(format!("has another name where serializer.fieldnames has `{name}`")));
    }
    Ok(layout.into())
}
