//! The lists of LeRobot v3.0, in which episodes follow one another in shared tables and videos.

use std::iter::{self, Peekable};
use std::path::PathBuf;

use super::info::Info;
use super::source::{Credits, Listed, Source, Tasks, gather};
use super::table::{Row, Rows, rows};
use super::{LABELLED_BY, SOURCE, TASKS};
use crate::folder::listed;

const EPISODE: &str = "episode_index";

pub fn tasks(info: &Info) -> anyhow::Result<Tasks> {
    let pair = |row: Row| {
        let text = row.text("task").or(row.text("__index_level_0__")).unwrap_or_default();
        Ok((row.index("task_index")?, text.to_owned()))
    };
    rows(&info.root.join(TASKS))?.map(|row| row.and_then(pair)).collect()
}

/// Reads one episode at a time.
pub fn episodes(info: &Info) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Listed>>> {
    let chunks = listed(&info.root.join("meta/episodes"))?;
    let files = chunks.iter().map(|chunk| listed(chunk)).collect::<anyhow::Result<Vec<_>>>()?;
    let entries = files.into_iter().flatten().flat_map(|file| match rows(&file) {
        Ok(rows) => rows,
        Err(error) => Box::new(iter::once(Err(error))),
    });
    let mut reader = Reader { info, open: None };
    Ok(entries.map(move |entry| {
        let entry = entry?;
        let index = entry.index(EPISODE)?;
        Ok(Listed::new(index, reader.source(index, &entry)))
    }))
}

struct Reader<'a> {
    info: &'a Info,
    /// The table that held the last episode, and the rows after that.
    open: Option<(PathBuf, Peekable<Rows>)>,
}

impl Reader<'_> {
    fn source(&mut self, index: u64, entry: &Row) -> anyhow::Result<Source> {
        let info = self.info;
        let path = |pattern: &str, prefix: &str| {
            let number = |key| anyhow::Ok((key, entry.index(&format!("{prefix}/{key}"))?));
            anyhow::Ok(info.path(pattern, [number("chunk_index")?, number("file_index")?]))
        };
        let clip = info.video_path.as_ref().zip(info.camera.as_ref()).map(|(pattern, key)| {
            let start = entry.number(&format!("videos/{key}/from_timestamp"))?;
            anyhow::Ok((path(pattern, &format!("videos/{key}"))?, start))
        });
        let credits = entry.text(SOURCE).zip(entry.text(LABELLED_BY));
        let own = self.rows_of(index, path(&info.data_path, "data")?)?;
        Ok(Source {
            rows: gather(own, entry.index("length")? as usize, info)?,
            clip: clip.transpose()?,
            credits: credits
                .map(|(source, by)| Credits { source: source.into(), labelled_by: by.into() }),
        })
    }

    fn rows_of(
        &mut self,
        index: u64,
        table: PathBuf,
    ) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Row>>> {
        let (_, rows) = match self.open.take().filter(|(open, _)| *open == table) {
            Some(open) => self.open.insert(open),
            None => self.open.insert((table.clone(), rows(&table)?.peekable())),
        };
        let episode = |row: &anyhow::Result<Row>| row.as_ref().ok()?.index(EPISODE).ok();
        while rows.next_if(|row| episode(row).is_some_and(|own| own < index)).is_some() {}
        // A row that cannot be read is this episode's error.
        Ok(iter::from_fn(move || rows.next_if(|row| episode(row).is_none_or(|own| own == index))))
    }
}
