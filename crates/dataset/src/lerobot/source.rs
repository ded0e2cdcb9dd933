//! One episode as a LeRobot dataset of any version holds it, and as Tendon does.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use tendon_types::{Action, ToolState};

use super::info::Info;
use super::layout::Layout;
use super::table::Row;
use super::*;
use crate::episode::{MAX_STEPS, rounded};
use crate::{Episode, Note, Notes, RATE_HZ, meaning, pictures, video};

/// Timestamps may differ from the stated rate by this share.
const RATE_TOLERANCE: f64 = 0.2;

/// Each task's text, by its index.
pub type Tasks = HashMap<u64, String>;

/// An item of a dataset's list of episodes.
#[derive(derive_more::Display)]
#[display("{name}")]
pub struct Listed {
    pub name: String,
    pub source: anyhow::Result<Source>,
}

/// An episode's rows, and what the list says of it.
pub struct Source {
    pub rows: Vec<Row>,
    /// Its video, and when in that it starts.
    pub clip: Option<(PathBuf, f64)>,
    /// Only in Tendon's own exports.
    pub credits: Option<Credits>,
}

pub struct Credits {
    pub source: String,
    pub labelled_by: String,
}

impl Listed {
    pub fn new(index: u64, source: anyhow::Result<Source>) -> Self {
        Self { name: format!("episode-{index:06}"), source }
    }
}

/// An episode's `length` rows. No more is read of one that is too long.
pub fn gather(
    rows: impl Iterator<Item = anyhow::Result<Row>>,
    length: usize,
    info: &Info,
) -> anyhow::Result<Vec<Row>> {
    let steps = length.saturating_sub(1) as f64 / stride(info);
    ensure!(steps < (MAX_STEPS + 1) as f64, "it is over {MAX_STEPS} steps long; split it");
    let rows = rows.take(length + 1).collect::<anyhow::Result<Vec<_>>>()?;
    ensure!(rows.len() == length, "it does not have the {length} rows listed; copy it again");
    Ok(rows)
}

/// Rows to a step.
fn stride(info: &Info) -> f64 {
    info.fps / f64::from(RATE_HZ)
}

impl Source {
    /// Its states and actions, if they mean what Bridge's do.
    pub fn motion(&self, info: &Info) -> anyhow::Result<Episode> {
        let column = |name: &str, layout: &Layout| -> anyhow::Result<Vec<_>> {
            let pick = |row: &Row| layout.pick(&row.numbers(name)?);
            let values = self.kept(info).map(|at| pick(&self.rows[at]));
            values.collect::<Result<_, _>>().with_context(|| format!("in `{name}`"))
        };
        let states = column(STATE, &info.state)?.into_iter().map(ToolState).collect();
        let mut actions: Vec<_> = column(ACTION, &info.action)?.into_iter().map(Action).collect();
        actions.pop();
        // Bridge's conversions begin with an action of zeros, which is no order to close.
        if let ([first, second, ..], None) = (&mut actions[..], &self.credits)
            && *first == Action::default()
        {
            first[6] = second[6];
        }
        let folder = info.root.file_name().unwrap_or_default().display();
        let credited = self.credits.as_ref().map(|credits| credits.source.clone());
        let source = credited.unwrap_or_else(|| format!("the LeRobot dataset {folder}"));
        let mut episode = Episode { source, states, actions, ..Episode::default() };
        episode.check_motion()?;
        self.check_rate(info)?;
        meaning::check_states(&episode)?;
        if self.credits.is_some() && stride(info) == 1.0 {
            meaning::check_steps(&episode)?;
        } else {
            // Others' actions may be poses, speeds or normalised values.
            meaning::check_directions(&episode.actions, &episode)?;
            episode.actions =
                meaning::reached(&episode).iter().map(|step| Action(rounded(step.0))).collect();
        }
        Ok(episode)
    }

    /// All of it but its pictures.
    pub fn episode(&self, info: &Info, tasks: &Tasks) -> anyhow::Result<Episode> {
        let motion = self.motion(info)?;
        let kept: Vec<&Row> = self.kept(info).map(|at| &self.rows[at]).collect();
        let known = |name| {
            let values: Option<Vec<_>> = kept.iter().map(|row| row.numbers(name).ok()).collect();
            values.filter(|values| values.iter().flatten().all(|&value| value >= 0.0))
        };
        let pixel = |at: Vec<f64>| Some(<[f64; 2]>::try_from(at).ok()?.map(|value| value as i32));
        let labelled_by =
            self.credits.as_ref().map_or("the dataset's makers", |credits| &credits.labelled_by);
        let episode = Episode {
            instruction: tasks.get(&kept[0].index("task_index")?).cloned().unwrap_or_default(),
            times: known(TIME).unwrap_or_default().concat(),
            gripper_pixels: known(GRIPPER_PIXEL).into_iter().flatten().filter_map(pixel).collect(),
            notes: notes(&kept[..motion.actions.len()], labelled_by),
            ..motion
        };
        episode.check()?;
        Ok(episode)
    }

    /// One for each state, or none if the dataset has no camera.
    pub fn pictures(&self, info: &Info) -> anyhow::Result<Vec<Vec<u8>>> {
        let Some(camera) = &info.camera else { return Ok(Vec::new()) };
        if let Some((file, start)) = &self.clip {
            ensure!(file.is_file(), "its video {} is missing; copy it again", file.display());
            // Half a frame early, so that rounding cannot lose the first.
            let start = (start - 0.5 / info.fps).max(0.0);
            let mut frames = video::frames(file, start, self.rows.len())?;
            let is_whole = frames.len() == self.rows.len();
            ensure!(is_whole, "{} ends early; copy it again", file.display());
            return Ok(self.kept(info).map(|at| std::mem::take(&mut frames[at])).collect());
        }
        let picture = |(state, at): (usize, usize)| {
            let bytes = self.rows[at].picture(camera).unwrap_or_default();
            pictures::decoded(bytes, state).and_then(|_| pictures::upright(bytes.to_vec()))
        };
        self.kept(info).enumerate().map(picture).collect()
    }

    /// The rows that are left at 5 steps a second.
    fn kept(&self, info: &Info) -> impl Iterator<Item = usize> {
        let stride = stride(info);
        let rows = (0..).map(move |step| (f64::from(step) * stride).round() as usize);
        rows.take_while(|&row| row < self.rows.len())
    }

    fn check_rate(&self, info: &Info) -> anyhow::Result<()> {
        let last = self.rows.len() - 1;
        let [Ok(start), Ok(end)] = [0, last].map(|at| self.rows[at].number("timestamp")) else {
            return Ok(());
        };
        let rate = last as f64 / (end - start);
        ensure!(
            end == start || (rate / info.fps - 1.0).abs() <= RATE_TOLERANCE,
            "its timestamps give {rate:.1} frames a second, and {INFO} says {}; mend one of them",
            info.fps
        );
        Ok(())
    }
}

fn notes(steps: &[&Row], labelled_by: &str) -> Option<Notes> {
    let mut segments = Vec::new();
    for (start, row) in steps.iter().enumerate() {
        let text = |name| row.text(name).filter(|text| !text.is_empty()).map(String::from);
        let note = Note { start, subtask: text(SUBTASK)?, reasoning: text(REASONING)? };
        segments.push((row.number(SEGMENT).ok()? as i64, note));
    }
    segments.dedup_by_key(|(segment, _)| *segment);
    let segments = segments.into_iter().map(|(_, note)| note).collect();
    Some(Notes { labelled_by: labelled_by.into(), segments })
}
