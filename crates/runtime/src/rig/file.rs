//! Reading and editing the rig file.

use std::path::{Path, PathBuf};

use anyhow::Context;
use toml_edit::{DocumentMut, Item, Table, Value as Toml};

use super::Rig;

const MAX_RIG_BYTES: u64 = 256 * 1024;
const NEW_FILE: &str =
    "# A Tendon rig file. Metres in the base frame: x forward, y left, z up.\nversion = 1\n";

impl Rig {
    /// Where a real arm's rig file is looked for when none is named.
    pub fn default_path() -> PathBuf {
        tendon_host::config_folder().join("rig.toml")
    }

    /// Reads and checks a rig file.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let rig = Self::parse(&tendon_host::read_text(path, MAX_RIG_BYTES)?)
            .with_context(|| format!("in the rig file {}", path.display()))?;
        Ok(Self { path: Some(path.into()), ..rig })
    }

    /// The same, or the built-in limits if there is no file.
    pub fn load_or_default(path: Option<&Path>) -> anyhow::Result<Self> {
        path.map_or_else(|| Ok(Self::default()), Self::load)
    }

    pub(super) fn read_for_update(path: &Path) -> anyhow::Result<String> {
        tendon_host::read_text_exactly(path, MAX_RIG_BYTES)
    }

    /// Edits the rig file at `path`, or starts one. Comments are kept, and so is the old file if the
    /// new one would not load.
    pub fn update(path: &Path, edit: impl FnOnce(&mut DocumentMut)) -> anyhow::Result<()> {
        // Through a link, so that it is not replaced by a copy.
        let path = &std::fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let text = if path.exists() { Self::read_for_update(path)? } else { NEW_FILE.to_owned() };
        let mut document: DocumentMut =
            text.parse().with_context(|| format!("in the rig file {}", path.display()))?;
        edit(&mut document);
        let text = document.to_string();
        Self::parse(&text).with_context(|| {
            format!("{} is unchanged, because the result would be refused", path.display())
        })?;
        Ok(tendon_host::write(path, text.as_bytes())?)
    }
}

/// Sets `key` in `table`, in whatever letter case the user wrote them, with `comment` after it.
pub(crate) fn set_value(
    document: &mut DocumentMut,
    table: &str,
    key: &str,
    value: impl Into<Toml>,
    comment: &str,
) {
    let spelling = |item: &Item, name: &str| {
        let written = item
            .as_table_like()
            .and_then(|table| table.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)));
        written.map_or(name, |(key, _)| key).to_owned()
    };
    let table = spelling(document.as_item(), table);
    let table = document.entry(&table).or_insert(Item::Table(Table::new()));
    // An inline table has no room for a comment.
    let suffix = if table.is_table() { format!("  # {comment}") } else { String::new() };
    let key = spelling(table, key);
    table[key] = Item::Value(value.into().decorated(" ", suffix));
}
