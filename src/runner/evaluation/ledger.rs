//! An evaluation's folder. It is saved at every change, so a crash loses no score.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use image::RgbImage;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use tendon_record::evaluation::{
    Plan, RESULTS_FILE, Results, Slot, Trial, VERSION, markdown_table, summary_csv, trials_csv,
};

use crate::runner::{camera, files};

/// About 100,000 trials.
const MAX_BYTES: u64 = 32 << 20;

/// An open evaluation. Only one program has it at a time.
pub struct Ledger {
    folder: PathBuf,
    results: Results,
    _lock: File,
}

/// Reads an evaluation's `results.json`.
pub fn read_results(path: &Path) -> anyhow::Result<Results> {
    Results::parse(&files::read_text(path, MAX_BYTES)?)
        .map_err(|cause| anyhow!("cannot use {}: {cause}", path.display()))
}

impl Ledger {
    /// Resumes the evaluation in `folder`, or begins one there. With no folder, it resumes the
    /// unfinished one with this plan in the user's data folder, or begins the next.
    pub fn open(folder: Option<&Path>, plan: Plan) -> anyhow::Result<Self> {
        let folder = folder.map_or_else(|| usual_folder(&plan), Path::to_owned);
        let lock =
            std::fs::create_dir_all(&folder).and_then(|()| File::open(&folder)).with_context(
                || format!("cannot use the folder {}; choose another with --out", folder.display()),
            )?;
        lock.try_lock().with_context(|| {
            format!(
                "another evaluation is running in {}; choose another folder with --out",
                folder.display()
            )
        })?;
        let path = folder.join(RESULTS_FILE);
        let results = if path.exists() {
            let results = read_results(&path)?;
            ensure!(
                results.plan == plan,
                "{} holds an evaluation with other {}; repeat its command to resume it, or choose another folder with --out",
                folder.display(),
                difference(&results.plan, &plan)
            );
            results
        } else {
            ensure!(
                folder.read_dir()?.next().is_none(),
                "{} holds other files; choose a new or empty folder with --out",
                folder.display()
            );
            let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            Results { version: VERSION, plan, shuffle: now.subsec_nanos(), trials: Vec::new() }
        };
        let ledger = Self { folder, results, _lock: lock };
        ledger.save().map(|()| ledger)
    }

    /// Where it is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The plan and the trials so far.
    pub fn results(&self) -> &Results {
        &self.results
    }

    /// The slots with no score yet. Each round gives every model a turn, in a shuffled order.
    pub fn remaining(&self) -> Vec<Slot> {
        let Results { plan, shuffle, trials, .. } = &self.results;
        let scored: HashSet<_> =
            trials.iter().filter(|trial| trial.score.is_some()).map(|trial| trial.slot).collect();
        let mut random = ChaCha8Rng::seed_from_u64((*shuffle).into());
        let mut slots = Vec::new();
        for task in 0..plan.tasks.len() {
            for round in 0..plan.trials_per_task {
                let mut models: Vec<_> = (0..plan.models.len()).collect();
                models.shuffle(&mut random);
                slots.extend(models.into_iter().map(|model| Slot { task, round, model }));
            }
        }
        slots.retain(|slot| !scored.contains(slot));
        slots
    }

    /// Enters a trial as void until it is scored, so that a crash leaves its trace. Returns where
    /// its recording belongs.
    pub fn begin(
        &mut self,
        slot: Slot,
        instruction: &str,
        is_recorded: bool,
    ) -> anyhow::Result<PathBuf> {
        let name = format!("trial-{:03}.mcap", self.results.trials.len() + 1);
        self.results.trials.push(Trial {
            slot,
            instruction: instruction.into(),
            score: None,
            void_reason: Some("the program ended before it was scored".into()),
            cause: None,
            steps: 0,
            recording: is_recorded.then(|| name.clone()),
        });
        self.save().map(|()| self.folder.join(name))
    }

    /// Gives the last trial its score, or its reason for being void.
    pub fn settle(
        &mut self,
        verdict: Result<f64, String>,
        cause: Option<&str>,
        steps: usize,
    ) -> anyhow::Result<()> {
        let trial = self.results.trials.last_mut().context("no trial has begun")?;
        (trial.score, trial.void_reason) = (verdict.clone().ok(), verdict.err());
        (trial.cause, trial.steps) = (cause.map(Into::into), steps);
        self.save()
    }

    /// The scene at the start of a task's first scored trial, if there has been one.
    pub fn ghost(&self, task: usize) -> anyhow::Result<Option<RgbImage>> {
        let path = self.ghost_path(task);
        Ok(path.exists().then(|| tendon_camera::read_image(path)).transpose()?)
    }

    /// Keeps `frame` as the task's ghost, unless it has one.
    pub fn keep_ghost(&self, task: usize, frame: &RgbImage) -> anyhow::Result<()> {
        let path = self.ghost_path(task);
        if path.exists() { Ok(()) } else { camera::save(frame, &path) }
    }

    /// Writes `table.md`, `table.csv` and `trials.csv`.
    pub fn write_tables(&self) -> anyhow::Result<()> {
        let write =
            |name, text: String| files::write_atomically(&self.folder.join(name), text.as_bytes());
        write("table.md", markdown_table(&self.results))?;
        write("table.csv", summary_csv(&self.results))?;
        write("trials.csv", trials_csv(&self.results))
    }

    fn ghost_path(&self, task: usize) -> PathBuf {
        self.folder.join(format!("ghost-{:02}.png", task + 1))
    }

    fn save(&self) -> anyhow::Result<()> {
        files::write_atomically(
            &self.folder.join(RESULTS_FILE),
            &serde_json::to_vec_pretty(&self.results)?,
        )
    }
}

fn usual_folder(plan: &Plan) -> PathBuf {
    let parent = files::user_folder("XDG_DATA_HOME", ".local/share").join("evaluations");
    let name: String = plan.suite.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
    let numbered = |number: usize| parent.join(format!("{name}-{number}"));
    let count = (1..).take_while(|&number| numbered(number).exists()).count();
    let is_unfinished = |folder: &PathBuf| {
        read_results(&folder.join(RESULTS_FILE))
            .is_ok_and(|results| results.plan == *plan && results.scored() < results.planned())
    };
    (1..=count).rev().map(numbered).find(is_unfinished).unwrap_or_else(|| numbered(count + 1))
}

fn difference(stored: &Plan, wanted: &Plan) -> String {
    if stored.models != wanted.models {
        "models".into()
    } else if (&stored.suite, &stored.tasks) != (&wanted.suite, &wanted.tasks) {
        "tasks".into()
    } else if stored.settings != wanted.settings {
        format!("settings ({})", stored.settings)
    } else {
        format!("trials ({} of each task) or seeds", stored.trials_per_task)
    }
}
