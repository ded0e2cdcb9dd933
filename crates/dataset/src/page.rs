//! What a dataset's page shows: each episode's segments, with a picture and the labels of each.

use serde_json::{Value, json};
use tendon_record::report::{dataset_page, thumbnail};

use crate::label::Labels;
use crate::pictures::Pictures;
use crate::{Note, Stored};

const MOST_EPISODES: usize = 200;
const MOST_SEGMENTS: usize = 24;

/// A page of up to 200 episodes, evenly spread.
pub fn page(name: &str, episodes: &[Stored]) -> String {
    let chosen = episodes.iter().step_by(episodes.len().div_ceil(MOST_EPISODES).max(1));
    let (mut shown, mut broken) = (Vec::new(), Vec::new());
    for stored in chosen {
        match show(stored) {
            Ok(episode) => shown.push(episode),
            Err(cause) => broken.push(format!("{stored}: {cause:#}")),
        }
    }
    dataset_page(
        &json!({ "name": name, "total": episodes.len(), "episodes": shown, "broken": broken }),
    )
}

fn show(stored: &Stored) -> anyhow::Result<Value> {
    let episode = stored.episode()?;
    let labels = Labels::read(stored, &episode)?;
    let (pictures, wrist) =
        (Pictures::open(stored, &episode)?, Pictures::of_wrist(stored, &episode)?);
    let notes = labels.as_ref().map(|labels| &labels.notes).or(episode.notes.as_ref());
    let steps = episode.actions.len();
    let bare = |start| Note { start, subtask: String::new(), reasoning: String::new() };
    let evenly = || (0..steps).step_by(steps.div_ceil(6)).map(bare).collect();
    let all: Vec<Note> = notes.map_or_else(evenly, |notes| notes.segments.clone());
    let ends = all.iter().skip(1).map(|note| note.start).chain([steps]);
    let segment = |(note, end): (&Note, usize)| {
        let step = (note.start..end).find(|&step| episode.has_picture(step));
        let small = |pictures: &Pictures, step: usize| thumbnail(&pictures.frame(step).ok()?);
        let labelled = labels.as_ref().zip(step).map(|(labels, step)| &labels.steps[step]);
        let pixel = |state: Option<usize>| labels.as_ref()?.gripper_pixels.get(state?).copied();
        json!({
            "start": note.start,
            "subtask": note.subtask,
            "reasoning": note.reasoning,
            "jpeg": step.and_then(|step| small(&pictures, step)),
            "wrist_jpeg": wrist.as_ref().zip(step).and_then(|(wrist, step)| small(wrist, step)),
            "gripper": pixel(step),
            "next_gripper": pixel(labelled.map(|step| step.look_ahead)),
            "movement": labelled.map(|step| &step.movement),
        })
    };
    Ok(json!({
        "name": stored.to_string(),
        "instruction": episode.instruction,
        "source": episode.source,
        "steps": steps,
        "score": episode.score,
        "takeovers": episode.takeovers,
        "labelled_by": notes.map(|notes| &notes.labelled_by),
        "segments": all.iter().zip(ends).take(MOST_SEGMENTS).map(segment).collect::<Value>(),
        "more_segments": all.len().saturating_sub(MOST_SEGMENTS),
    }))
}
