//! The lists of LeRobot v2.0 and v2.1, in which each episode has a table and a video of its own.

use std::fs::File;
use std::io::BufReader;

use anyhow::Context;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::info::Info;
use super::source::{Listed, Source, Tasks, gather};
use super::table::rows;

#[derive(Deserialize)]
struct Task {
    task_index: u64,
    task: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    episode_index: u64,
    length: usize,
}

pub fn tasks(info: &Info) -> anyhow::Result<Tasks> {
    let pair = |Task { task_index, task }| (task_index, task.unwrap_or_default());
    json_lines(info, "meta/tasks.jsonl")?.map(|task| task.map(pair)).collect()
}

/// Reads one episode at a time.
pub fn episodes(info: &Info) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Listed>>> {
    let read = |Entry { episode_index, length }| {
        let chunk = episode_index / info.chunks_size;
        let numbers = [("episode_chunk", chunk), ("episode_index", episode_index)];
        let table = info.path(&info.data_path, numbers);
        let source = rows(&table).and_then(|rows| gather(rows, length, info)).map(|rows| {
            let clip = info.video_path.as_ref().map(|pattern| (info.path(pattern, numbers), 0.0));
            Source { rows, clip, credits: None }
        });
        Listed::new(episode_index, source)
    };
    Ok(json_lines(info, "meta/episodes.jsonl")?.map(move |entry| entry.map(read)))
}

fn json_lines<T: DeserializeOwned + 'static>(
    info: &Info,
    name: &'static str,
) -> anyhow::Result<impl Iterator<Item = anyhow::Result<T>> + use<T>> {
    let unreadable = move || format!("cannot read {name}; copy it again");
    let file = BufReader::new(File::open(info.root.join(name)).with_context(unreadable)?);
    let lines = serde_json::Deserializer::from_reader(file).into_iter();
    Ok(lines.map(move |line| line.with_context(unreadable)))
}
