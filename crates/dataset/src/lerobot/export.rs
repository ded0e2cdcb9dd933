//! Writes a LeRobot dataset, with a row for each state and its pictures inside the rows.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tendon_host::OutputFolder;
use tendon_types::ToolState;

use super::statistics::Statistics;
use super::table::{Column, Table};
use super::*;
use crate::label::Labels;
use crate::pictures::{Pictures, decoded};
use crate::{AXES, Episode, Fatal, Note, RATE_HZ, Stored, Tally};

const CAMERA: &str = "observation.images.image";
const FILES_PER_CHUNK: usize = 1000;
const FILE_MEGABYTES: usize = 100;
/// A file's footer is kept in memory, and grows with each episode in it.
const EPISODES_PER_FILE: usize = 500;
/// Bridge's own layout, which a policy server is sent too.
const STATE_AXES: [&str; 8] = ["x", "y", "z", "roll", "pitch", "yaw", "pad", "gripper"];
/// Without this pandas does not take the text for the index, and LeRobot reads each task as a number.
const TASK_INDEX: &str = r#"{"index_columns":["task"],"columns":[{"name":"task","field_name":"task","pandas_type":"unicode","numpy_type":"object","metadata":null}]}"#;

/// Writes a new folder, whole or not at all.
pub fn export(episodes: &[Stored], out: &Path) -> anyhow::Result<Tally> {
    let folder = OutputFolder::begin(out)?;
    let has_pictures = |stored: &Stored| {
        stored.episode().is_ok_and(|episode| episode.picture_bytes.iter().any(|&bytes| bytes > 0))
    };
    let has_camera = episodes.iter().any(has_pictures);
    let mut writer =
        Writer { root: folder.partial().into(), out: out.into(), has_camera, ..Writer::default() };
    let mut tally = Tally::default();
    for stored in episodes {
        tally.count(stored, writer.add(stored).map(|()| true))?;
    }
    if tally.done > 0 {
        writer.finish().with_context(|| cannot_write(out))?;
        folder.commit()?;
    }
    Ok(tally)
}

fn cannot_write(folder: &Path) -> String {
    format!("cannot write {}; check the free space", folder.display())
}

fn padded(&ToolState([x, y, z, roll, pitch, yaw, opening]): &ToolState) -> [f64; 8] {
    [x, y, z, roll, pitch, yaw, 0.0, opening]
}

#[derive(Default)]
struct Writer {
    root: PathBuf,
    /// What `root` will be called.
    out: PathBuf,
    has_camera: bool,
    /// Of every picture.
    size: Option<(u32, u32)>,
    data: Option<Table>,
    /// The episodes that are in `data`.
    index: Option<Table>,
    /// Those that are finished.
    files: usize,
    episodes_in_file: usize,
    episodes: i64,
    rows: i64,
    /// Each instruction's index.
    tasks: HashMap<String, usize>,
    statistics: Statistics,
}

impl Writer {
    fn add(&mut self, stored: &Stored) -> anyhow::Result<()> {
        let mut episode = stored.episode()?;
        if let Some(labels) = Labels::read(stored, &episode)? {
            (episode.notes, episode.gripper_pixels) = (Some(labels.notes), labels.gripper_pixels);
        }
        let pictures = self.pictures(stored, &episode)?;
        self.write(&episode, pictures).with_context(|| cannot_write(&self.out)).context(Fatal)
    }

    /// Checked before anything of the episode is written or counted.
    fn pictures(&mut self, stored: &Stored, episode: &Episode) -> anyhow::Result<Vec<Vec<u8>>> {
        let (source, mut size) = (Pictures::open(stored, episode)?, self.size);
        let read = |state| {
            ensure!(
                episode.has_picture(state),
                "state {state} has no picture, and LeRobot needs all; record it without --pictures, or import it with its frames"
            );
            let bytes = source.bytes(state)?;
            let own = decoded(&bytes, state)?.dimensions();
            ensure!(
                *size.get_or_insert(own) == own,
                "its pictures are of another size; export it apart"
            );
            Ok(bytes)
        };
        let states = 0..if self.has_camera { episode.states.len() } else { 0 };
        let pictures = states.map(read).collect::<anyhow::Result<_>>()?;
        self.size = size;
        Ok(pictures)
    }

    fn write(&mut self, episode: &Episode, pictures: Vec<Vec<u8>>) -> anyhow::Result<()> {
        // LeRobot has an action for every state, so the last one is to stay.
        let stay = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, episode.actions[episode.actions.len() - 1][6]];
        let actions: Vec<_> = episode.actions.iter().map(|action| action.0).chain([stay]).collect();
        let mut own = Statistics::default();
        for (row, (state, action)) in episode.states.iter().zip(&actions).enumerate() {
            let frame = pictures.get(row).map(|bytes| decoded(bytes, row)).transpose()?;
            for statistics in [&mut own, &mut self.statistics] {
                statistics.add(STATE, &padded(state));
                statistics.add(ACTION, action);
                frame.iter().for_each(|frame| statistics.add_picture(CAMERA, frame));
            }
        }
        let mut columns = self.row_columns(episode, &actions);
        columns.extend(self.has_camera.then(|| Column::new(CAMERA, &[], pictures)));
        let mut entry = self.episode_columns(episode);
        entry.extend(own.columns());

        let [chunk, file] = self.place();
        let name = format!("chunk-{chunk:03}/file-{file:03}.parquet");
        for (table, folder, columns) in
            [(&mut self.data, "data", columns), (&mut self.index, "meta/episodes", entry)]
        {
            let path = self.root.join(folder).join(&name);
            match table {
                Some(table) => table.append(columns)?,
                None => *table = Some(Table::create(&path, columns, None)?),
            }
        }
        self.rows += episode.states.len() as i64;
        self.episodes += 1;
        self.episodes_in_file += 1;
        let is_large = self.data.as_ref().is_some_and(|data| data.bytes() >> 20 >= FILE_MEGABYTES);
        if is_large || self.episodes_in_file == EPISODES_PER_FILE {
            self.end_files()?;
        }
        Ok(())
    }

    /// The open files' chunk, and their number in it.
    fn place(&self) -> [i64; 2] {
        [self.files / FILES_PER_CHUNK, self.files % FILES_PER_CHUNK].map(|index| index as i64)
    }

    fn end_files(&mut self) -> anyhow::Result<()> {
        self.files += 1;
        self.episodes_in_file = 0;
        [self.data.take(), self.index.take()].into_iter().flatten().try_for_each(Table::finish)
    }

    fn row_columns(&mut self, episode: &Episode, actions: &[[f64; 7]]) -> Vec<Column> {
        let next = self.tasks.len();
        let task = *self.tasks.entry(episode.instruction.clone()).or_insert(next);
        let rows = || 0..episode.states.len();
        let whole = |name, value: &dyn Fn(usize) -> i64| Column::new(name, &[], rows().map(value));
        let states = episode.states.iter().flat_map(padded);
        let single = |value: f64| value as f32;
        let notes = episode.notes.as_ref();
        let noted = |name, text: fn(&Note) -> &String| {
            let text = |row| notes.map_or(String::new(), |notes| text(notes.at(row)).clone());
            Column::new(name, &[], rows().map(text))
        };
        let segment = |row| notes.map_or(UNKNOWN.into(), |notes| notes.index_at(row) as i64);
        let time = |row: usize| episode.times.get(row).copied().unwrap_or(UNKNOWN.into());
        let pixel = |row| episode.gripper_pixels.get(row).copied().unwrap_or([UNKNOWN; 2]);
        vec![
            Column::new(STATE, &[STATE_AXES.len()], states.map(single)),
            Column::new(ACTION, &[AXES.len()], actions.concat().into_iter().map(single)),
            Column::new("timestamp", &[], rows().map(|row| row as f32 / RATE_HZ as f32)),
            whole("frame_index", &|row| row as i64),
            whole("episode_index", &|_| self.episodes),
            whole("index", &|row| self.rows + row as i64),
            whole("task_index", &|_| task as i64),
            Column::new(TIME, &[], rows().map(time)),
            Column::new(GRIPPER_PIXEL, &[2], rows().flat_map(pixel).map(i64::from)),
            whole(SEGMENT, &segment),
            noted(SUBTASK, |note| &note.subtask),
            noted(REASONING, |note| &note.reasoning),
        ]
    }

    fn episode_columns(&self, episode: &Episode) -> Vec<Column> {
        let whole = |name, value: i64| Column::new(name, &[], [value]);
        let text = |name, shape, text: &str| Column::new(name, shape, [text.to_owned()]);
        let [chunk, file] = self.place();
        let length = episode.states.len() as i64;
        vec![
            whole("episode_index", self.episodes),
            text("tasks", &[1], &episode.instruction),
            whole("length", length),
            whole("dataset_from_index", self.rows),
            whole("dataset_to_index", self.rows + length),
            whole("data/chunk_index", chunk),
            whole("data/file_index", file),
            whole("meta/episodes/chunk_index", chunk),
            whole("meta/episodes/file_index", file),
            text(SOURCE, &[], &episode.source),
            text(LABELLED_BY, &[], episode.notes.as_ref().map_or("", |notes| &notes.labelled_by)),
        ]
    }

    fn finish(mut self) -> anyhow::Result<()> {
        self.end_files()?;
        for (name, fields) in [(INFO, self.info()), ("meta/stats.json", self.statistics.json())] {
            std::fs::write(self.root.join(name), serde_json::to_vec_pretty(&fields)?)?;
        }
        let mut texts = vec![String::new(); self.tasks.len()];
        self.tasks.into_iter().for_each(|(text, index)| texts[index] = text);
        let columns = vec![
            Column::new("task_index", &[], 0..texts.len() as i64),
            Column::new("task", &[], texts),
        ];
        Table::create(&self.root.join(TASKS), columns, Some(TASK_INDEX))?.finish()
    }

    fn info(&self) -> Value {
        let single = |dtype: &str| json!({ "dtype": dtype, "shape": [1], "names": null });
        let vector =
            |names: &[&str]| json!({ "dtype": "float32", "shape": [names.len()], "names": names });
        let mut features = json!({
            STATE: vector(&STATE_AXES), ACTION: vector(&AXES),
            "timestamp": single("float32"), TIME: single("float64"),
            GRIPPER_PIXEL: { "dtype": "int64", "shape": [2], "names": ["x", "y"] },
            SUBTASK: single("string"), REASONING: single("string"),
        });
        for name in ["frame_index", "episode_index", "index", "task_index", SEGMENT] {
            features[name] = single("int64");
        }
        if let Some((width, height)) = self.size {
            let names = ["height", "width", "channels"];
            features[CAMERA] =
                json!({ "dtype": "image", "shape": [height, width, 3], "names": names });
        }
        json!({
            "codebase_version": CODEBASE_VERSION, "robot_type": "widowx", "fps": RATE_HZ,
            "total_episodes": self.episodes, "total_frames": self.rows, "total_tasks": self.tasks.len(),
            "chunks_size": FILES_PER_CHUNK, "data_files_size_in_mb": FILE_MEGABYTES, "video_files_size_in_mb": 200,
            "splits": { "train": format!("0:{}", self.episodes) },
            "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet", "video_path": null,
            "features": features,
        })
    }
}
