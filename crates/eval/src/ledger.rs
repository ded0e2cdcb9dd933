//! An evaluation's folder. It is saved at every change, so a crash loses no score.

use std::collections::{BTreeSet, HashSet};
use std::fs::{DirEntry, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use image::RgbImage;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use tendon_motion::safety::Cause;
use tendon_record::evaluation::{Cost, Plan, RESULTS_FILE, Results, Slot, Trial, VERSION};
use tendon_runtime::camera::PictureFile;

/// About 100,000 trials.
const MAX_BYTES: u64 = 32 << 20;

/// An open evaluation. Only one program has it at a time.
pub struct Ledger {
    pub folder: PathBuf,
    /// The plan and the trials so far.
    pub results: Results,
    _lock: File,
}

/// Reads an evaluation's `results.json`.
pub fn read_results(path: &Path) -> anyhow::Result<Results> {
    Results::parse(&tendon_host::read_text(path, MAX_BYTES)?)
        .map_err(|cause| anyhow!("cannot use {}: {cause}", path.display()))
}

impl Ledger {
    /// Resumes the evaluation in `folder`, or begins one there. With no folder, it resumes the
    /// unfinished one with this plan in the user's data folder, or begins the next.
    pub fn open(folder: Option<&Path>, plan: Plan) -> anyhow::Result<Self> {
        let parent = tendon_host::data_folder().join("evaluations");
        let folder = folder.map_or_else(|| usual_folder(&parent, &plan), Path::to_owned);
        let shown = folder.display();
        let lock = std::fs::create_dir_all(&folder)
            .and_then(|()| File::open(&folder))
            .with_context(|| format!("cannot use the folder {shown}; choose another with --out"))?;
        lock.try_lock().with_context(|| {
            format!("another evaluation is running in {shown}; choose another folder with --out")
        })?;
        let path = folder.join(RESULTS_FILE);
        let results = if path.exists() {
            let results = read_results(&path)?;
            if let Some(difference) = results.plan.difference(&plan) {
                bail!(
                    "{shown} holds an evaluation with other {difference}; repeat its command to resume it, or choose another folder with --out"
                );
            }
            // Conditions that the results lack are held to from now on.
            Results { plan, ..results }
        } else {
            // This also clears what a first save that was killed has left.
            tendon_host::check_writable(&path)?;
            ensure!(
                folder.read_dir()?.next().is_none(),
                "{shown} holds other files; choose a new or empty folder with --out"
            );
            let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            Results { version: VERSION, plan, shuffle: now.subsec_nanos(), trials: Vec::new() }
        };
        let ledger = Self { folder, results, _lock: lock };
        ledger.save().map(|()| ledger)
    }

    /// Refuses a model that is not the file that the evaluation began with.
    pub fn check_model(&self, model: usize, fingerprint: &str) -> anyhow::Result<()> {
        ensure!(
            self.results.plan.models[model].fingerprint == fingerprint,
            "a model's file has changed since the evaluation began, so its trials would be scored as another's; put the file back, and run the same command to go on"
        );
        Ok(())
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
            reason: None,
            cause: None,
            steps: 0,
            recording: is_recorded.then(|| name.clone()),
            cost: Cost::default(),
        });
        self.save().map(|()| self.folder.join(name))
    }

    /// Enters how the last trial's run ended.
    pub fn conclude(
        &mut self,
        cause: Option<Cause>,
        steps: usize,
        cost: Cost,
    ) -> anyhow::Result<()> {
        let trial = self.results.trials.last_mut().context("no trial has begun")?;
        trial.cause = cause.map(|cause| cause.name().into());
        (trial.steps, trial.cost) = (steps, cost);
        self.save()
    }

    /// Gives the last trial its score, or its reason for being void, in place of any that it had.
    pub fn settle(
        &mut self,
        verdict: Result<f64, String>,
        reason: Option<&str>,
    ) -> anyhow::Result<()> {
        let trial = self.results.trials.last_mut().context("no trial has begun")?;
        (trial.score, trial.void_reason) = (verdict.clone().ok(), verdict.err());
        trial.reason = reason.map(Into::into);
        self.save()
    }

    /// Makes the last scored trial void, so that it is run again.
    pub fn undo(&mut self) -> anyhow::Result<()> {
        let last = self.results.trials.iter_mut().rfind(|trial| trial.score.is_some());
        let trial = last.context("no trial has a score to undo; leave out --undo")?;
        trial.void_reason =
            trial.score.take().map(|score| format!("its score of {score} was undone"));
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
        if path.exists() { Ok(()) } else { PictureFile::check(&path)?.save(frame) }
    }

    /// Replaces one of the folder's files.
    pub fn write(&self, name: &str, text: &str) -> anyhow::Result<()> {
        Ok(tendon_host::write(&self.folder.join(name), text.as_bytes())?)
    }

    fn ghost_path(&self, task: usize) -> PathBuf {
        self.folder.join(format!("ghost-{:02}.png", task + 1))
    }

    fn save(&self) -> anyhow::Result<()> {
        self.write(RESULTS_FILE, &serde_json::to_string_pretty(&self.results)?)
    }
}

/// The newest unfinished evaluation in `parent` that has this plan, or else a new folder.
fn usual_folder(parent: &Path, plan: &Plan) -> PathBuf {
    let name: String = plan.suite.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
    let prefix = format!("{name}-");
    let numbered = |number: u64| parent.join(format!("{prefix}{number}"));
    let number_of =
        |entry: DirEntry| entry.file_name().to_str()?.strip_prefix(&prefix)?.parse().ok();
    let numbers: BTreeSet<u32> =
        parent.read_dir().into_iter().flatten().flatten().filter_map(number_of).collect();
    let is_unfinished = |folder: &PathBuf| {
        read_results(&folder.join(RESULTS_FILE)).is_ok_and(|results| {
            results.plan.difference(plan).is_none() && results.scored() < results.planned()
        })
    };
    let mut newest_first = numbers.iter().rev().map(|&number| numbered(number.into()));
    let next = numbers.last().map_or(1, |&last| u64::from(last) + 1);
    newest_first.find(is_unfinished).unwrap_or_else(|| numbered(next))
}

#[cfg(test)]
mod tests {
    use tendon_record::evaluation::{Contender, Task};

    use super::*;

    fn plan(conditions: &[(&str, &str)]) -> Plan {
        let text = String::new;
        Plan {
            suite: "tabletop".into(),
            tasks: vec![Task {
                instruction: text(),
                category: text(),
                half_credit: text(),
                max_steps: None,
            }],
            trials_per_task: 1,
            models: vec![Contender { name: text(), fingerprint: text() }],
            first_seed: None,
            settings: text(),
            conditions: conditions
                .iter()
                .map(|&(name, value)| (name.into(), value.into()))
                .collect(),
        }
    }

    #[test]
    fn an_unfinished_evaluation_is_found_past_a_gap_in_the_numbers() {
        let parent = tempfile::tempdir().unwrap();
        let second = parent.path().join("tabletop-2");
        drop(Ledger::open(Some(&second), plan(&[("draft", "on")])).unwrap());
        assert_eq!(usual_folder(parent.path(), &plan(&[("draft", "on")])), second);
        let other = usual_folder(parent.path(), &plan(&[("draft", "off")]));
        assert_eq!(other, parent.path().join("tabletop-3"));
    }

    #[test]
    fn a_trial_that_is_never_scored_keeps_its_stop() {
        let folder = tempfile::tempdir().unwrap();
        let mut ledger = Ledger::open(Some(folder.path()), plan(&[])).unwrap();
        ledger.begin(ledger.remaining()[0], "wave", false).unwrap();
        ledger.conclude(Some(Cause::CameraFrozen), 7, Cost::default()).unwrap();
        let saved = &read_results(&folder.path().join(RESULTS_FILE)).unwrap().trials[0];
        assert_eq!((saved.cause.as_deref(), saved.steps), (Some("camera_frozen"), 7));
    }

    #[test]
    fn results_with_no_conditions_resume_and_keep_the_first_that_they_meet() {
        let folder = tempfile::tempdir().unwrap();
        let open = |conditions| Ledger::open(Some(folder.path()), plan(conditions)).map(drop);
        open(&[]).unwrap();
        open(&[("rig", "none")]).unwrap();
        let refusal = open(&[("rig", "0badf00d")]).unwrap_err().to_string();
        assert!(refusal.contains("other settings (rig none)"), "{refusal}");
    }
}
