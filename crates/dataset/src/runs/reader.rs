//! Cuts a recording into episodes, with a step for every 0.2 s of motion that was asked for.

use std::path::Path;

use anyhow::{bail, ensure};
use tendon_motion::arm::{JOINTS, Joint, Joints, Ticks, angle_of};
use tendon_motion::control::ACTION_SECONDS;
use tendon_record::recording::{self, Done, Entry, NoteKind, Order, Picture, Plan, Setup};
use tendon_types::{Action, ToolState};

use crate::episode::{MAX_STEPS, SIMULATOR, rounded};
use crate::folder::name;
use crate::{Dataset, Episode, Note, Notes, narrate, pictures};

const LABELLED_BY: &str = "model-labelled (the policy's own reasoning, as it ran)";

/// An episode with its pictures, as JPEG. One is empty where no frame was taken.
pub struct Recorded {
    pub episode: Episode,
    pictures: Vec<Vec<u8>>,
    wrist_pictures: Vec<Vec<u8>>,
}

/// One state, and what was done in it.
#[derive(Clone, Default)]
struct Row {
    state: ToolState,
    joints: Joints,
    picture: Vec<u8>,
    wrist_picture: Vec<u8>,
    /// The last answer's.
    plan: Option<Plan>,
    action: Option<Action>,
    /// How much of its 0.2 s the action has filled.
    seconds: f64,
    is_by_hand: bool,
}

#[derive(Default)]
struct Reader {
    setup: Setup,
    instruction: String,
    is_success: bool,
    /// An earlier part of the task is another episode, so this one alone is no success.
    is_cut: bool,
    /// The last is still open.
    rows: Vec<Row>,
    /// Where the arm is, with the last plan.
    now: Row,
    step_seconds: f64,
    opening: f64,
}

/// Gives `add` each episode in which the arm moved, so that only one is in memory at a time.
pub fn read(
    path: &Path,
    mut add: impl FnMut(Recorded) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut reader = Reader { step_seconds: ACTION_SECONDS, opening: 1.0, ..Reader::default() };
    let (mut failure, mut episodes) = (None, 0);
    let mut add = |run: Recorded| add(run).inspect(|()| episodes += 1);
    let is_closed = recording::read(path, |_, entry| {
        let taken = reader.take(entry).and_then(|ended| ended.map_or(Ok(()), &mut add));
        taken.map_err(|cause| failure.insert(cause).to_string().into())
    });
    failure.map_or(Ok(()), Err)?;
    ensure!(is_closed?, "it ends before its run did, so its last episode is left out");
    reader.finish().map_or(Ok(()), &mut add)?;
    ensure!(episodes > 0, "the arm did nothing in it that a frame shows; give a run with a camera");
    Ok(())
}

impl Reader {
    /// Returns the episode that this entry ends, if it ends one.
    fn take(&mut self, entry: Entry) -> anyhow::Result<Option<Recorded>> {
        match entry {
            Entry::Setup(setup) => self.setup = *setup,
            Entry::Episode(begun) => {
                let ended = self.finish();
                (self.instruction, self.now.plan, self.is_cut) = (begun.instruction, None, false);
                return Ok(ended);
            }
            Entry::Outcome(outcome) => {
                self.is_success = outcome.ended_by == "judge" && !self.is_cut
            }
            Entry::Tick(tick) => {
                self.now.state = ToolState(rounded(tick.state.0));
                let angle = |joint: &Joint| angle_of(Ticks(tick.positions[joint.servos[0]]));
                self.now.joints = rounded(JOINTS.each_ref().map(angle));
            }
            Entry::Frame(picture) => self.see(&picture)?,
            Entry::WristFrame(picture) => self.open_row().wrist_picture = jpeg(&picture)?,
            Entry::Answer(answer) => {
                self.now.plan = answer.plan.clone();
                self.open_row().plan = answer.plan;
            }
            Entry::Done(done) => self.act(&done),
            Entry::Command(command) if command.obeyed => match command.order {
                Order::Act { step_s, .. } => self.step_seconds = step_s.unwrap_or(ACTION_SECONDS),
                Order::Grip { opening } => self.opening = opening,
                // Nobody demonstrated that way, so the episode cannot go on across it.
                Order::Travel { .. } | Order::Recover { .. } => return Ok(self.cut()),
                Order::Jog { .. } if !self.now.is_by_hand => return Ok(self.cut()),
                _ => {}
            },
            Entry::Note(note) => match note.kind {
                NoteKind::Gap => bail!("{}, so its steps cannot be trusted", note.message),
                NoteKind::Takeover => self.now.is_by_hand = true,
                NoteKind::HandBack => {
                    self.close_by_hand();
                    self.now.is_by_hand = false;
                }
                _ => {}
            },
            _ => {}
        }
        Ok((self.rows.len() > MAX_STEPS).then(|| self.cut()).flatten())
    }

    fn open_row(&mut self) -> &mut Row {
        if self.rows.is_empty() {
            self.rows.push(self.now.clone());
        }
        let last = self.rows.len() - 1;
        &mut self.rows[last]
    }

    /// A later frame of the same state takes the earlier one's place.
    fn see(&mut self, picture: &Picture) -> anyhow::Result<()> {
        self.close_by_hand();
        self.rows.pop_if(|open| open.action.is_none());
        self.rows.push(Row { picture: jpeg(picture)?, ..self.now.clone() });
        Ok(())
    }

    /// A jog has no actions of its own, so the way that the arm went stands for them.
    fn close_by_hand(&mut self) {
        let (state, opening) = (self.now.state, self.opening);
        let row = self.open_row();
        let was_moved = !row.state.is_near(&state, 0.0005, 0.005, 0.02);
        if row.is_by_hand && row.action.is_none() && was_moved {
            row.action = Some(Action::between(&row.state, &state, opening));
            self.rows.push(self.now.clone());
        }
    }

    /// What a limit left of each action counts, and short ones are added up.
    fn act(&mut self, Done { origin, target, action, .. }: &Done) {
        let (step, seconds) = (Action::between(origin, target, action.gripper), self.step_seconds);
        self.opening = action.gripper;
        let row = self.open_row();
        let sum = row.action.get_or_insert_default();
        (0..6).for_each(|axis| sum[axis] += step[axis]);
        sum[6] = step.opening();
        row.seconds += seconds;
        if row.seconds > ACTION_SECONDS - seconds / 2.0 {
            self.rows.push(self.now.clone());
        }
    }

    fn cut(&mut self) -> Option<Recorded> {
        let part = self.finish();
        self.is_cut |= part.is_some();
        part
    }

    fn finish(&mut self) -> Option<Recorded> {
        if self.open_row().action.is_some() {
            self.rows.push(self.now.clone());
        }
        let rows = std::mem::take(&mut self.rows);
        let is_marked = self.setup.model.as_ref().is_some_and(|it| it.detector.contains("marker"));
        let place = if self.setup.scene.is_some() || is_marked { SIMULATOR } else { "An arm" };
        let episode = Episode {
            instruction: self.instruction.clone(),
            source: format!("{place}, recorded"),
            score: std::mem::take(&mut self.is_success).then_some(1.0),
            ..Episode::default()
        };
        let shows_steps = rows[..rows.len() - 1].iter().any(|row| !row.picture.is_empty());
        shows_steps.then(|| Recorded::of(rows, episode))
    }
}

fn jpeg(picture: &Picture) -> anyhow::Result<Vec<u8>> {
    pictures::encode(&*picture.pixels()?)
}

impl Recorded {
    fn of(rows: Vec<Row>, mut episode: Episode) -> Self {
        let steps = &rows[..rows.len() - 1];
        episode.states = rows.iter().map(|row| row.state).collect();
        episode.joints = rows.iter().map(|row| row.joints).collect();
        let action = |row: &Row| Action(rounded(row.action.unwrap_or_default().0));
        episode.actions = steps.iter().map(action).collect();
        let mut start = 0;
        for run in steps.chunk_by(|a, b| a.is_by_hand == b.is_by_hand) {
            episode.takeovers.extend(run[0].is_by_hand.then_some([start, start + run.len()]));
            start += run.len();
        }
        episode.notes = notes(steps, &episode);
        let has_wrist = rows.iter().any(|row| !row.wrist_picture.is_empty());
        let (pictures, mut wrist_pictures): (_, Vec<_>) =
            rows.into_iter().map(|row| (row.picture, row.wrist_picture)).unzip();
        wrist_pictures.retain(|_| has_wrist);
        Self { episode, pictures, wrist_pictures }
    }

    /// Each takeover as an episode of its own.
    pub fn takeovers(&self) -> Vec<Self> {
        self.episode.takeovers.iter().map(|&takeover| self.part(takeover)).collect()
    }

    fn part(&self, [first, end]: [usize; 2]) -> Self {
        let whole = &self.episode;
        let episode = Episode {
            states: whole.states[first..=end].into(),
            joints: whole.joints[first..=end].into(),
            takeovers: vec![[0, end - first]],
            actions: whole.actions[first..end].into(),
            notes: None,
            ..whole.clone()
        };
        Self {
            episode,
            pictures: self.pictures[first..=end].into(),
            wrist_pictures: self.wrist_pictures.get(first..=end).unwrap_or_default().into(),
        }
    }

    /// False if the dataset has it already.
    pub fn add_to(self, dataset: &Dataset, stem: &str) -> anyhow::Result<bool> {
        let name = name(stem, &self.episode, &[])?;
        dataset.add(&name, self.episode, &self.pictures, &self.wrist_pictures)
    }
}

/// The policy's own words, and where it had none or the operator moved, words from the motion.
fn notes(steps: &[Row], episode: &Episode) -> Option<Notes> {
    let words = |row: &Row| {
        let plan = row.plan.as_ref().filter(|_| !row.is_by_hand)?;
        let is_whole = !plan.subtask.trim().is_empty() && !plan.reasoning.trim().is_empty();
        is_whole.then(|| (plan.subtask.clone(), plan.reasoning.clone()))
    };
    steps.iter().find_map(words)?;
    let changes = |&at: &usize| at == 0 || words(&steps[at]) != words(&steps[at - 1]);
    let starts: Vec<_> = (0..steps.len()).filter(changes).collect();
    let worded = |from_motion: Note| match words(&steps[from_motion.start]) {
        Some((subtask, reasoning)) => Note { subtask, reasoning, ..from_motion },
        None => from_motion,
    };
    let segments = narrate::from_motion(episode, &starts).segments.into_iter().map(worded);
    Some(Notes { labelled_by: LABELLED_BY.into(), segments: segments.collect() })
}

#[cfg(test)]
mod tests {
    use tendon_record::recording::Outcome;

    use super::*;

    #[test]
    fn the_tail_of_an_overlong_success_is_no_success() {
        let score_after = |steps: usize| {
            let mut reader = Reader { step_seconds: ACTION_SECONDS, ..Reader::default() };
            for step in 0..steps {
                let (action, origin, target) = Default::default();
                reader.open_row().picture = vec![0];
                reader
                    .take(Entry::Done(Done { step, action, origin, target, limit: None }))
                    .unwrap();
            }
            let outcome = Outcome { ended_by: "judge".into(), words: String::new(), steps };
            reader.take(Entry::Outcome(outcome)).unwrap();
            reader.finish().unwrap().episode.score
        };
        assert_eq!(score_after(MAX_STEPS - 1), Some(1.0));
        assert_eq!(score_after(MAX_STEPS + 1), None);
    }
}
