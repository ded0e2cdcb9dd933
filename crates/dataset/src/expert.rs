//! Demonstrations by the simulator's expert.

use anyhow::Context;
use nalgebra::Vector3;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tendon_camera::prompt_pixel;
use tendon_model::CHUNK_LENGTH;
use tendon_tabletop::{Advice, Challenge, FRAME_HEIGHT, FRAME_WIDTH, Moment, Shot, Tabletop};
use tendon_types::{Action, ToolState};

use super::episode::{Landmark, SIMULATOR, Truth, rounded};
use super::{Dataset, Episode, Note, Notes, pictures};

/// Seeds below this are left for evaluation.
pub const FIRST_SEED: u64 = 1 << 32;
const REWORDED_SHARE: f64 = 0.75;
const LABELLED_BY: &str = "script-labelled (the simulator's expert)";

/// Which demonstrations to record.
pub struct Lesson {
    /// `None` is each seed's own task.
    pub task: Option<Challenge>,
    /// Vary the light, colours and camera pose of every other episode.
    pub vary: bool,
    /// Word most instructions loosely. Only for each seed's own task.
    pub reword: bool,
    /// Draw only this many states of each episode.
    pub pictures: Option<usize>,
}

impl Lesson {
    /// Adds this seed's episode, unless the dataset has it.
    pub fn record(&self, seed: u64, dataset: &Dataset) -> anyhow::Result<bool> {
        let is_varied = self.vary && seed % 2 == 1;
        let own = if self.reword { "reworded" } else { "sim" };
        let task = self.task.map_or(own.into(), |task| task.to_string());
        let mut name = format!("{task}-{seed}{}", if is_varied { "-varied" } else { "" });
        name.extend(self.pictures.map(|count| format!("-{count}-pictures")));
        if dataset.has(&name) {
            return Ok(false);
        }
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (mut scene_seed, mut tries) = (seed, 0..20);
        // The expert is clumsy, and now and then runs out of time.
        let (moments, words) = loop {
            tries.next().context("the expert cannot do this task")?;
            if let Some(demonstrated) = self.demonstrate(scene_seed, is_varied) {
                break demonstrated;
            }
            scene_seed = rng.random_range(FIRST_SEED..u64::MAX);
        };

        let mut episode = describe(&moments);
        let table = &moments[0].table;
        let loose = table.task().filter(|_| self.reword && rng.random_bool(REWORDED_SHARE));
        let words = loose.map_or(words, |task| task.loosely_worded(table.objects(), &mut rng));
        episode.instruction = as_typed(words, &mut rng);
        episode.source = format!("{SIMULATOR}, seed {scene_seed}");
        let is_on_plate = !self.vary || seed % 4 < 2;
        let mut drawn = vec![Vec::new(); moments.len()];
        for state in self.states_to_draw(&moments, &mut rng)? {
            let (moment, frame_number) = (&moments[state], state as u64);
            // Both stands are shown, or a model would judge the hand's height by the arm's posture.
            let arm = if is_on_plate { moment.arm } else { moment.arm.without_base_plate() };
            let frame = moment.table.render(&arm, &Shot { frame_number, ..Shot::default() });
            drawn[state] = pictures::encode(&frame)?;
            episode.truth.extend(truth(moment).map(|truth| (state, truth)));
        }
        dataset.add(&name, episode, &drawn, &[])
    }

    fn demonstrate(&self, seed: u64, is_varied: bool) -> Option<(Vec<Moment>, String)> {
        let (table, words) = self.task.map(|task| task.stage(seed)).unzip();
        let table = table.unwrap_or_else(|| Tabletop::new(seed));
        let table = if is_varied { table.varied() } else { table };
        let moments = table.demonstrate(words.is_none())?;
        let words = words.unwrap_or_else(|| moments[0].table.instruction());
        Some((moments, words))
    }

    fn states_to_draw(&self, moments: &[Moment], rng: &mut impl Rng) -> anyhow::Result<Vec<usize>> {
        let states: Vec<usize> = (0..moments.len()).collect();
        let Some(count) = self.pictures else { return Ok(states) };
        let steps = &states[..states.len() - 1];
        let chosen = steps.choose_multiple_weighted(rng, count, |&step| moments[step].weight())?;
        Ok(chosen.copied().collect())
    }
}

fn describe(moments: &[Moment]) -> Episode {
    let steps = &moments[..moments.len() - 1];
    let note = |(start, Moment { table, advice, .. }): (usize, &Moment)| {
        let (reasoning, subtask) = advice.phase.describe(&table.task()?, table.objects());
        Some(Note { start, subtask, reasoning })
    };
    let mut segments: Vec<Note> = steps.iter().enumerate().filter_map(note).collect();
    segments.dedup_by(|note, before| note.subtask == before.subtask);
    let marker = |moment: &Moment| {
        let pixel = moment.table.marker_pixel(&moment.tool().isometry());
        prompt_pixel(pixel, FRAME_WIDTH, FRAME_HEIGHT)
    };
    Episode {
        states: moments.iter().map(|moment| ToolState(rounded(moment.state().0))).collect(),
        actions: steps.iter().map(|moment| action(&moment.advice)).collect(),
        gripper_pixels: moments.iter().map(marker).collect(),
        notes: Some(Notes { labelled_by: LABELLED_BY.into(), segments }),
        ..Episode::default()
    }
}

fn action(advice: &Advice) -> Action {
    let [dx, dy, dz] = advice.step.into();
    Action(rounded([dx, dy, dz, 0.0, 0.0, 0.0, advice.open.into()]))
}

/// People type some instructions with a capital or a full stop.
fn as_typed(mut words: String, rng: &mut impl Rng) -> String {
    if let Some(first) = words.get_mut(..1).filter(|_| rng.random_bool(0.25)) {
        first.make_ascii_uppercase();
    }
    words + if rng.random_bool(0.25) { "." } else { "" }
}

fn truth(moment: &Moment) -> Option<Truth> {
    let (table, tool) = (&moment.table, moment.tool().position);
    let landmark = |point: &Vector3<f64>| -> Landmark {
        let [across, down] = table.pixel_of(point);
        let scaled = |pixel: f64, side: u32| (pixel * 22_400.0 / f64::from(side)).round() / 100.0;
        rounded([scaled(across, FRAME_WIDTH), scaled(down, FRAME_HEIGHT), point.z])
    };
    let (task, objects) = (table.task()?, table.objects());
    let block = objects[task.block].position;
    Some(Truth {
        objects: objects.iter().map(|object| (object.name(), landmark(&object.position))).collect(),
        tool: landmark(&tool),
        block: landmark(&block),
        destination: landmark(&task.goal.destination(objects).unwrap_or(block)),
        to_go: rounded((moment.advice.waypoint - tool).into()),
        opening: rounded(moment.state().0)[6],
        holding: table.held().is_some(),
        chunk: moment.steady_advice(CHUNK_LENGTH).iter().map(action).collect(),
    })
}
