//! `tendon dataset`

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use tendon_dataset::expert::{FIRST_SEED, Lesson};
use tendon_dataset::narrate::Narrator;
use tendon_dataset::runs::Choice;
use tendon_dataset::segment::{self, Distance};
use tendon_dataset::{
    BatchReport, Dataset, Stored, bridge, features, in_parallel, labelling, lerobot, questions,
    scale, survey,
};
use tendon_host::{Kind, OutputFile};
use tendon_model::ActionStatistics;
use tendon_tabletop::Challenge;

use crate::args::{DetectorArgs, PlannerArgs, challenge};
use crate::terminal::{Exit, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Record the simulator's expert. To record yourself, use `jog --demonstrate`
    Record(RecordArgs),
    /// Add recordings, evaluations, Bridge episodes or a LeRobot dataset
    Import {
        /// Recordings and evaluations' folders, Bridge episodes as JSON files or folders of them, or one LeRobot dataset's folder
        #[arg(required = true)]
        sources: Vec<PathBuf>,
        /// The dataset to add to, new or not
        #[arg(long, value_name = "DATASET")]
        out: PathBuf,
        /// One Bridge episode's pictures [default: the folder or video with the episode's name]
        #[arg(long, value_name = "FOLDER|VIDEO")]
        frames: Option<PathBuf>,
        /// Which of a LeRobot dataset's cameras to take
        #[arg(long, value_name = "NAME", conflicts_with = "frames")]
        camera: Option<String>,
        /// Take only runs that scored at least this [default: 1 from an evaluation; any from a recording]
        #[arg(long, value_name = "SCORE", value_parser = PossibleValuesParser::new(["0", "0.5", "1"]).try_map(|score| score.parse::<f64>()))]
        min_score: Option<f64>,
        /// Take only what the operator did by hand, each takeover as an episode
        #[arg(long)]
        only_takeovers: bool,
    },
    /// Show where an episode's segments start
    Segment {
        /// An episode's JSON file, or a dataset
        #[arg(value_name = "EPISODE|DATASET")]
        source: PathBuf,
        /// How far apart two steps are
        #[arg(long, value_enum, ignore_case = true, default_value_t)]
        distance: Distance,
    },
    /// Find idle steps, dropped frames and actions out of range, and plot the segments
    Check {
        dataset: PathBuf,
        /// Draw up to 100 episodes with their segments, those with findings first
        #[arg(long, value_name = "FILE.svg")]
        plot: Option<PathBuf>,
        #[command(flatten)]
        scale: ScaleArgs,
    },
    /// Make training samples, with subtasks, reasoning and look-ahead targets
    Label {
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
    },
    /// Make questions and answers about the frames
    Vqa {
        /// A labelled dataset
        dataset: PathBuf,
        /// The most questions of each kind for each episode
        #[arg(long, value_name = "N", default_value = "2")]
        per_kind: NonZeroUsize,
    },
    /// Compute what a model's query head will be trained on
    Features {
        /// A labelled dataset
        dataset: PathBuf,
        /// The converted checkpoint that is to get the head [default: the demo model]
        #[arg(long, value_name = "FILE")]
        model: Option<PathBuf>,
    },
    /// Write a LeRobot v3.0 dataset
    Export {
        dataset: PathBuf,
        /// A new folder
        #[arg(long, value_name = "FOLDER")]
        out: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct RecordArgs {
    /// A dataset's folder, new or not
    dataset: PathBuf,
    /// Use the simulator
    #[arg(long, required = true)]
    sim: bool,
    /// How many. Those that the dataset has already are not made again
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    episodes: u64,
    /// The first episode's scene. The default is far from those that `eval` uses
    #[arg(long, value_name = "N", default_value_t = FIRST_SEED)]
    seed: u64,
    /// One task of the simulated suite [default: each seed's own]
    #[arg(long, value_name = "NAME", value_parser = challenge)]
    task: Option<Challenge>,
    /// Vary the light, colours and camera pose of every other episode
    #[arg(long)]
    vary: bool,
    /// Word three instructions in four loosely, with synonyms and stray words
    #[arg(long, conflicts_with = "task")]
    reword: bool,
    /// Draw only the most telling steps of each episode, to get more scenes for the time and space
    #[arg(long, value_name = "N")]
    pictures: Option<NonZeroUsize>,
}

#[derive(clap::Args)]
pub struct ScaleArgs {
    /// Use this model's range of actions, as for fine-tuning it [default: the dataset's own]
    #[arg(long, value_name = "GGUF")]
    scale_of: Option<PathBuf>,
}

impl ScaleArgs {
    fn statistics(&self, episodes: &[Stored]) -> anyhow::Result<ActionStatistics> {
        match &self.scale_of {
            Some(model) => Ok(tendon_policy::local::open_model(Some(model))?.card.statistics),
            None => scale::statistics(episodes),
        }
    }
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    output.show(&match command {
        Command::Record(args) => record(args)?,
        Command::Import { sources, out, frames, camera, min_score, only_takeovers } => {
            let choice = Choice { min_score, only_takeovers };
            tendon_dataset::import(&sources, frames.as_deref(), camera.as_deref(), choice, &out)?
        }
        Command::Segment { source, distance } if source.is_dir() => {
            survey::segments(&episodes(&source)?, distance)?
        }
        Command::Segment { source, distance } => {
            let starts = segment::starts(&bridge::read(&source)?, distance);
            let words = format!("Segments start at {starts:?}.");
            return output.report(&json!({ "starts": starts }), words);
        }
        Command::Check { dataset, plot, scale } => {
            let out = plot.map(|path| OutputFile::check(&path, Kind::PLOT)).transpose()?;
            let episodes = episodes(&dataset)?;
            survey::flaws(&episodes, &scale.statistics(&episodes)?, out)?
        }
        Command::Label { dataset, distance, scale, detector, planner } => {
            let episodes = episodes(&dataset)?;
            let statistics = scale.statistics(&episodes)?;
            let narrator = planner.open()?.map(Narrator::new);
            labelling::label(&episodes, statistics, distance, &detector.choice(), narrator)?
        }
        Command::Vqa { dataset, per_kind } => {
            write_questions(&episodes(&dataset)?, per_kind.get())?
        }
        Command::Features { dataset, model } => {
            features::compute(&episodes(&dataset)?, model.as_deref())?
        }
        Command::Export { dataset, out } => {
            lerobot::export(&episodes(&dataset)?, &out)?.conclude("Exported", json!({}), "")?
        }
    })
}

fn episodes(dataset: &Path) -> anyhow::Result<Vec<Stored>> {
    Dataset::open(dataset)?.episodes()
}

fn record(args: RecordArgs) -> anyhow::Result<BatchReport> {
    let dataset = Dataset::open_or_create(&args.dataset)?;
    let RecordArgs { task, vary, reword, .. } = args;
    let lesson = Lesson { task, vary, reword, pictures: args.pictures.map(Into::into) };
    let seeds: Vec<u64> = (0..args.episodes).map(|index| args.seed.wrapping_add(index)).collect();
    let tally = in_parallel(&seeds, |&seed| lesson.record(seed, &dataset))?;
    tally.conclude("Recorded", json!({}), "")
}

fn write_questions(episodes: &[Stored], per_kind: usize) -> anyhow::Result<BatchReport> {
    let (tally, kinds) = questions::write_all(episodes, per_kind)?;
    let words: String = kinds.iter().map(|(kind, count)| format!("{count:>7} {kind}\n")).collect();
    let fields = json!({ "questions": kinds.values().sum::<usize>(), "kinds": kinds });
    tally.conclude("Made questions for", fields, &words)
}
