//! Names a served arm's recordings, of which each reset begins one.

use std::path::PathBuf;

use crate::journal::Recording;

/// The default keeps none.
#[derive(Default)]
pub struct Recordings {
    first: Option<PathBuf>,
    /// The user chose the name, so the file must be made.
    is_named: bool,
    count: usize,
}

impl Recordings {
    /// Later ones have their number before the extension. Without a name, they go to the usual place.
    pub fn starting_with(name: Option<PathBuf>) -> Self {
        let is_named = name.is_some();
        Self { first: Some(name.unwrap_or_else(Recording::usual_path)), is_named, count: 0 }
    }

    /// The last one, which has been closed, makes way unless it `is_kept`.
    pub(super) fn next(&mut self, is_kept: bool) -> anyhow::Result<Recording> {
        let Some(first) = &self.first else { return Ok(Recording::default()) };
        let stem = first.file_stem().unwrap_or_default().to_string_lossy();
        let path_of = |number: usize| match number {
            1 => first.clone(),
            _ => first.with_file_name(format!("{stem}-{number}.mcap")),
        };
        if self.count == 0 {
            self.count = 1;
            if self.is_named {
                return Recording::create(first);
            }
        } else if is_kept {
            self.count += 1;
            while path_of(self.count).exists() {
                self.count += 1;
            }
        } else {
            let _ = std::fs::remove_file(path_of(self.count));
        }
        Ok(Recording::create_or_warn(&path_of(self.count)))
    }
}
