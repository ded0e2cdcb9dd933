//! Reads a LeRobot dataset whose states are tool poses.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use tendon_motion::kinematics::action_between;

use super::table::{Row, rows};
use super::*;
use crate::dataset::episode::{MAX_STEPS, rounded};
use crate::dataset::folder::read_json;
use crate::dataset::{Dataset, Episode, Note, Notes, RATE_HZ, Tally, pictures, video};

#[derive(Deserialize)]
struct Info {
    codebase_version: String,
    fps: f64,
    data_path: String,
    video_path: Option<String>,
    features: BTreeMap<String, Feature>,
}

#[derive(Deserialize)]
struct Feature {
    dtype: String,
    shape: Vec<usize>,
    #[serde(default)]
    names: Value,
}

/// What the table of episodes says of one.
struct Entry {
    length: usize,
    source: Option<String>,
    labelled_by: String,
    /// Its video, and when in that it starts.
    clip: Option<(PathBuf, f64)>,
}

struct Source<'a> {
    root: &'a Path,
    info: Info,
    camera: Option<String>,
    tasks: BTreeMap<i64, String>,
}

/// Adds every episode, seen from `camera`, or from the only one.
pub fn import(root: &Path, camera: Option<&str>, into: &Path) -> anyhow::Result<Tally> {
    let source = Source::open(root, camera)
        .with_context(|| format!("in the LeRobot dataset {}", root.display()))?;
    let (mut entries, files) = source.entries()?;
    let (dataset, mut tally) = (Dataset::open_or_create(into)?, Tally::default());
    for file in files {
        let mut add = |index: i64, rows: Vec<Row>| {
            let Some(entry) = entries.remove(&index) else { return Ok(()) };
            let name = format!("episode-{index:06}");
            tally.count(&name, source.add(&name, &entry, &rows, &dataset))
        };
        if let Err(error) = each_episode(&file, &mut add) {
            tally.count(file.display(), Err(error))?;
        }
    }
    for index in entries.keys() {
        let missing = anyhow::anyhow!("its rows could not be read; copy the dataset again");
        tally.count(format_args!("episode-{index:06}"), Err(missing))?;
    }
    Ok(tally)
}

fn each_episode(
    file: &Path,
    add: &mut impl FnMut(i64, Vec<Row>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (mut index, mut gathered) = (None, Vec::new());
    for row in rows(file)? {
        let row = row?;
        let own = row.number("episode_index")? as i64;
        if let Some(ended) = index.replace(own).filter(|&before| before != own) {
            add(ended, std::mem::take(&mut gathered))?;
        }
        gathered.push(row);
    }
    index.map_or(Ok(()), |last| add(last, gathered))
}

impl<'a> Source<'a> {
    fn open(root: &'a Path, camera: Option<&str>) -> anyhow::Result<Self> {
        let info: Info = read_json(&root.join(INFO))?;
        ensure!(
            info.codebase_version == CODEBASE_VERSION,
            "it is version {}; convert it to {CODEBASE_VERSION} with LeRobot's own script",
            info.codebase_version
        );
        ensure!(
            (f64::from(RATE_HZ)..=120.0).contains(&info.fps),
            "it has {} frames a second; resample it to between {RATE_HZ} and 120",
            info.fps
        );
        let fits = |name: &str, widths: &[usize]| {
            info.features.get(name).is_some_and(|feature| {
                let names = feature.names.to_string().to_lowercase();
                matches!(feature.shape[..], [width] if widths.contains(&width))
                    && !["joint", "shoulder", "elbow", "waist", "quat", "axis_angle"]
                        .iter()
                        .any(|word| names.contains(word))
            })
        };
        ensure!(
            fits(STATE, &[7, 8]) && fits(ACTION, &[7]),
            "`{STATE}` and `{ACTION}` must be x, y, z, roll, pitch, yaw and the gripper, as in Bridge; joint angles and quaternions must be converted first"
        );
        let is_camera = |name: &&String| matches!(&*info.features[*name].dtype, "image" | "video");
        let cameras: Vec<&String> = info.features.keys().filter(is_camera).collect();
        let is_named = |key: &str, name: &str| {
            [Some(key), key.rsplit('.').next()]
                .into_iter()
                .flatten()
                .any(|key| key.eq_ignore_ascii_case(name))
        };
        let named = cameras.iter().filter(|key| camera.is_none_or(|name| is_named(key, name)));
        let camera = match (&named.collect::<Vec<_>>()[..], camera) {
            ([only], _) => Some(only.to_string()),
            ([], None) => None,
            _ => bail!("choose one of its cameras with --camera: {cameras:?}"),
        };
        let mut tasks = BTreeMap::new();
        for row in rows(&root.join(TASKS))? {
            let row = row?;
            let text = row.text("task").or(row.text("__index_level_0__")).unwrap_or_default();
            tasks.insert(row.number("task_index")? as i64, text.to_owned());
        }
        Ok(Self { root, info, camera, tasks })
    }

    /// The episodes by number, and the files that hold their rows.
    fn entries(&self) -> anyhow::Result<(BTreeMap<i64, Entry>, BTreeSet<PathBuf>)> {
        let (mut entries, mut files) = (BTreeMap::new(), BTreeSet::new());
        let video = self.camera.as_ref().filter(|key| self.info.features[*key].dtype == "video");
        for chunk in pictures::listed(&self.root.join("meta/episodes"))? {
            for file in pictures::listed(&chunk)? {
                for row in rows(&file)? {
                    let row = row?;
                    files.insert(self.path(&self.info.data_path, &row, "data")?);
                    let clip = video.map(|key| {
                        let pattern = self.info.video_path.clone().unwrap_or_default();
                        let (pattern, prefix) =
                            (pattern.replace("{video_key}", key), format!("videos/{key}"));
                        let start = row.number(&format!("{prefix}/from_timestamp"))?;
                        anyhow::Ok((self.path(&pattern, &row, &prefix)?, start))
                    });
                    let entry = Entry {
                        length: row.number("length")? as usize,
                        source: row.text(SOURCE).map(Into::into),
                        labelled_by: row.text(LABELLED_BY).unwrap_or("the dataset's makers").into(),
                        clip: clip.transpose()?,
                    };
                    entries.insert(row.number("episode_index")? as i64, entry);
                }
            }
        }
        Ok((entries, files))
    }

    fn path(&self, pattern: &str, entry: &Row, prefix: &str) -> anyhow::Result<PathBuf> {
        let mut path = pattern.to_owned();
        for key in ["chunk_index", "file_index"] {
            let number = entry.number(&format!("{prefix}/{key}"))? as i64;
            path = path.replace(&format!("{{{key}:03d}}"), &format!("{number:03}"));
        }
        ensure!(
            Path::new(&path).components().all(|part| matches!(part, Component::Normal(_))),
            "the dataset names a file outside its folder, {path:?}; mend {INFO}"
        );
        Ok(self.root.join(path))
    }

    fn add(
        &self,
        name: &str,
        entry: &Entry,
        rows: &[Row],
        dataset: &Dataset,
    ) -> anyhow::Result<bool> {
        ensure!(
            rows.len() == entry.length,
            "it has {} of its {} rows; copy it again",
            rows.len(),
            entry.length
        );
        let stride = self.info.fps / f64::from(RATE_HZ);
        let kept = (0..).map(|step| (f64::from(step) * stride).round() as usize);
        let kept: Vec<usize> = kept.take_while(|&row| row < rows.len()).collect();
        ensure!(kept.len() <= MAX_STEPS + 1, "it is over {MAX_STEPS} steps long; split it");
        let column = |name| {
            kept.iter().map(|&row| pose(&rows[row], name)).collect::<anyhow::Result<Vec<_>>>()
        };
        let (states, mut actions) = (column(STATE)?, column(ACTION)?);
        actions.pop();
        ensure!(
            actions.iter().all(|action| (-0.1..=1.1).contains(&action[6])),
            "its gripper commands are not from 0 (closed) to 1 (open); convert them first"
        );
        // Others' actions may be poses, speeds or normalised values, and the numbers do not say.
        if entry.source.is_none() || stride != 1.0 {
            // Bridge's conversions begin with an action of zeros, which is no order to close.
            if let [first, second, ..] = &mut actions[..]
                && *first == [0.0; 7]
            {
                first[6] = second[6];
            }
            for (action, pair) in actions.iter_mut().zip(states.windows(2)) {
                *action = rounded(action_between(&pair[0], &pair[1], action[6]));
            }
        }

        let known = |name| {
            let values = kept.iter().map(|&row| rows[row].numbers(name).ok());
            let values: Vec<_> = values.collect::<Option<_>>().unwrap_or_default();
            if values.iter().flatten().all(|&value| value >= 0.0) { values } else { Vec::new() }
        };
        let pixel = |at: Vec<f64>| Some(<[f64; 2]>::try_from(at).ok()?.map(|value| value as i32));
        let task = rows[0].number("task_index")? as i64;
        let folder = self.root.file_name().unwrap_or_default().display();
        let episode = Episode {
            instruction: self.tasks.get(&task).cloned().unwrap_or_default(),
            source: entry.source.clone().unwrap_or_else(|| format!("the LeRobot dataset {folder}")),
            times: known(TIME).concat(),
            gripper_pixels: known(GRIPPER_PIXEL).into_iter().filter_map(pixel).collect(),
            notes: notes(kept[..actions.len()].iter().map(|&row| &rows[row]), &entry.labelled_by),
            states,
            actions,
            ..Episode::default()
        };
        episode.check()?;
        let view = self.camera.as_deref().unwrap_or_default().as_bytes();
        dataset.add_once(name, episode, view, || self.pictures(entry, rows, &kept))
    }

    fn pictures(
        &self,
        entry: &Entry,
        rows: &[Row],
        kept: &[usize],
    ) -> anyhow::Result<Vec<Vec<u8>>> {
        let Some(camera) = &self.camera else { return Ok(Vec::new()) };
        if let Some((file, start)) = &entry.clip {
            // Half a frame early, so that rounding cannot lose the first.
            let frames = video::frames(file, (start - 0.5 / self.info.fps).max(0.0), rows.len())?;
            ensure!(frames.len() == rows.len(), "{} ends early; copy it again", file.display());
            return Ok(kept.iter().map(|&row| frames[row].clone()).collect());
        }
        let picture = |(state, &row): (usize, &usize)| {
            let bytes = rows[row].picture(camera).unwrap_or_default();
            pictures::decoded(bytes, state).map(|_| bytes.to_vec())
        };
        kept.iter().enumerate().map(picture).collect()
    }
}

/// Some conversions of Bridge have a padding value before the gripper's.
fn pose(row: &Row, name: &str) -> anyhow::Result<[f64; 7]> {
    match row.numbers(name)?[..] {
        [x, y, z, roll, pitch, yaw, gripper] | [x, y, z, roll, pitch, yaw, 0.0, gripper] => {
            Ok([x, y, z, roll, pitch, yaw, gripper])
        }
        _ => bail!("`{name}` is not x, y, z, roll, pitch, yaw and the gripper; convert it first"),
    }
}

fn notes<'r>(steps: impl Iterator<Item = &'r Row>, labelled_by: &str) -> Option<Notes> {
    let mut segments = Vec::new();
    for (start, row) in steps.enumerate() {
        let text = |name| row.text(name).filter(|text| !text.is_empty()).map(String::from);
        let note = Note { start, subtask: text(SUBTASK)?, reasoning: text(REASONING)? };
        segments.push((row.number(SEGMENT).ok()? as i64, note));
    }
    segments.dedup_by_key(|(segment, _)| *segment);
    let segments = segments.into_iter().map(|(_, note)| note).collect();
    Some(Notes { labelled_by: labelled_by.into(), segments })
}
