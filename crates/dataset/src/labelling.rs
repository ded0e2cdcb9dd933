//! Labels a whole dataset, with the detector that each episode needs.

use std::sync::Mutex;

use anyhow::Context;
use serde_json::json;
use tendon_camera::prompt_pixel;
use tendon_model::ActionStatistics;
use tendon_record::text::count;
use tendon_runtime::locator::{Detector, DetectorChoice};

use crate::label::Labeller;
use crate::narrate::Narrator;
use crate::pictures::Pictures;
use crate::segment::Distance;
use crate::{BatchReport, Episode, Fatal, Stored, scale};

/// Makes every episode's training samples, with actions on the scale of `statistics`.
pub fn label(
    episodes: &[Stored],
    statistics: ActionStatistics,
    distance: Distance,
    choice: &DetectorChoice,
    narrator: Option<Narrator>,
) -> anyhow::Result<BatchReport> {
    let scale::Clipping { actions, clipped, .. } = scale::clipping(episodes, &statistics)?;
    // The network is started, and perhaps downloaded, only if an episode needs it.
    let network = Mutex::new(None);
    let detect = |episode: &Episode, pictures: &Pictures| {
        if choice.name().map_or(episode.is_simulated(), |name| name == "marker") {
            return follow(&mut Detector::Marker, episode, pictures);
        }
        match &mut *network.lock().expect("detecting does not panic") {
            Some(detector) => follow(detector, episode, pictures),
            none => {
                let detector = choice.detector(None, false).context(Fatal)?;
                follow(none.insert(detector), episode, pictures)
            }
        }
    };
    let labeller = Labeller {
        distance,
        statistics: statistics.clone(),
        narrator: narrator.as_ref(),
        detect: &detect,
        chosen_detector: choice.name(),
    };
    let (tally, total) = labeller.label_all(episodes)?;
    let mut words =
        format!("{} in {}.", count(total.samples, "sample"), count(total.segments, "segment"));
    if total.samples == 0 {
        words += " A sample needs a picture; import the episodes with theirs.";
    }
    words += &format!("\nClipped to the tokens' range: {clipped} of {}.", count(actions, "action"));
    for (by, &episodes) in &total.labelled_by {
        words += &format!("\n{}: {by}.", count(episodes, "episode"));
    }
    let mut fields = json!(total);
    fields["statistics"] = json!(statistics);
    fields["actions"] = actions.into();
    fields["clipped"] = clipped.into();
    tally.conclude("Labelled", fields, &words)
}

fn follow(
    detector: &mut Detector,
    episode: &Episode,
    pictures: &Pictures,
) -> anyhow::Result<Vec<Option<[i32; 2]>>> {
    detector.restart();
    let pixel = |state| {
        if !episode.has_picture(state) {
            detector.restart();
            return Ok(None);
        }
        let frame = pictures.frame(state)?;
        let pixel = detector.follow(&frame).context(Fatal)?.pixel;
        Ok(pixel.map(|pixel| prompt_pixel(pixel, frame.width(), frame.height())))
    };
    (0..episode.states.len()).map(pixel).collect()
}
