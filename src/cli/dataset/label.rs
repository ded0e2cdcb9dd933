//! `tendon dataset label`

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Context;
use serde_json::json;
use tendon::dataset::label::Labeller;
use tendon::dataset::narrate::Narrator;
use tendon::dataset::pictures::Pictures;
use tendon::dataset::segment::Distance;
use tendon::dataset::{Dataset, Episode, Fatal, scale};
use tendon::runner::rig::Rig;
use tendon::runner::sight::Detector;
use tendon_camera::prompt_pixel;
use tendon_record::text::count;

use super::{Exit, Output, ScaleArgs, conclude};
use crate::cli::detector::DetectorArgs;
use crate::cli::planner::PlannerArgs;

#[derive(clap::Args)]
pub struct Args {
    dataset: PathBuf,
    /// How far apart two steps are, for segmenting
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    distance: Distance,
    #[command(flatten)]
    scale: ScaleArgs,
    #[command(flatten)]
    detector: DetectorArgs,
    #[command(flatten)]
    planner: PlannerArgs,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let episodes = Dataset::open(&args.dataset)?.episodes()?;
    let statistics = args.scale.statistics(&episodes)?;
    let scale::Clipping { actions, clipped, .. } = scale::clipping(&episodes, &statistics)?;
    let narrator = args.planner.open()?.map(Narrator::new);
    // The network is started, and perhaps downloaded, only if an episode needs it.
    let network = Mutex::new(None);
    let detect = |episode: &Episode, pictures: &Pictures| {
        if args.detector.chosen().map_or(episode.is_simulated(), |name| name == "marker") {
            return follow(&mut Detector::Marker, episode, pictures);
        }
        match &mut *network.lock().expect("detecting does not panic") {
            Some(detector) => follow(detector, episode, pictures),
            none => {
                let detector = args.detector.detector(&Rig::default(), false).context(Fatal)?;
                follow(none.insert(detector), episode, pictures)
            }
        }
    };
    let labeller = Labeller {
        distance: args.distance,
        statistics: statistics.clone(),
        narrator: narrator.as_ref(),
        detect: &detect,
        chosen_detector: args.detector.chosen(),
    };
    let (tally, total) = labeller.label_all(&episodes)?;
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
    conclude("Labelled", &tally, fields, &words, output)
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
