//! A simulated table in front of the arm: blocks and dishes, a task, a judge, a camera and a
//! scripted expert. Lengths are metres in the base frame, and a seed fixes everything.
//!
//! Blocks are grasped, carried, dropped and stacked by geometric rules, not by contact forces:
//! they stay upright, and only one that is between the fingers resists the arm.

#![forbid(unsafe_code)]

mod arm_state;
mod challenge;
mod demonstration;
mod expert;
mod ideal_arm;
mod layout;
mod multi_step;
mod object;
mod physics;
mod render;
mod task;
mod wording;

use image::RgbImage;
use nalgebra::{Isometry3, Vector3};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tendon_motion::arm::gripper::CLOSED_OFFSET;

pub use arm_state::ArmState;
pub use challenge::Challenge;
pub use demonstration::Moment;
pub use expert::{Advice, Phase};
pub use multi_step::MultiStepTask;
pub use object::{Colour, Object, Shape, TABLE_HEIGHT};
pub use render::{FRAME_HEIGHT, FRAME_WIDTH, Shot};
pub use task::{Goal, Side, Task, Verdict};

use physics::World;
use render::Look;

/// Apart from the streams of scenes, demonstrations, challenges and sensor noise.
const LOOK_STREAM: u64 = 1 << 32;

/// One of a seed's independent runs of random numbers.
fn stream(seed: u64, number: u64) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(number);
    rng
}

/// The table, what is on it, and what the arm is asked to do.
#[derive(Clone, Debug)]
pub struct Tabletop {
    seed: u64,
    world: World,
    task: Option<Task>,
    look: Look,
}

impl Tabletop {
    /// Three blocks, two dishes and a task that is possible and not yet done.
    pub fn new(seed: u64) -> Self {
        let mut rng = stream(seed, 0);
        let look = Look::usual(&mut rng);
        let (objects, task) = layout::random_scene(&mut rng);
        Self { seed, world: World::new(objects), task: Some(task), look }
    }

    /// A bare table with no task.
    pub fn empty() -> Self {
        Self { seed: 0, world: World::new(Vec::new()), task: None, look: Look::neutral() }
    }

    /// The same scene in other light and colours, from a camera that stands somewhere else.
    pub fn varied(self) -> Self {
        Self { look: Look::varied(&mut stream(self.seed, LOOK_STREAM)), ..self }
    }

    /// Everything on the table. A [`Task`] refers to objects by their place in this list.
    pub fn objects(&self) -> &[Object] {
        &self.world.objects
    }

    /// The block that the fingers grip.
    pub fn held(&self) -> Option<&Object> {
        self.world.held().map(|block| &self.objects()[block])
    }

    /// What the judge and the expert work to.
    pub fn task(&self) -> Option<Task> {
        self.task
    }

    /// Replaces the task and leaves the objects where they are.
    ///
    /// # Panics
    /// If the task names an object that is not on this table.
    pub fn set_task(&mut self, task: Task) {
        let count = self.objects().len();
        assert!(task.block < count && task.goal.reference().is_none_or(|other| other < count));
        self.task = Some(task);
    }

    /// Makes the task the one that `words` ask for. If none is worded so, the table is left with no
    /// task, and this returns false.
    pub fn set_task_by_words(&mut self, words: &str) -> bool {
        // "Cube" is kept out of the grammar, and so of training, for the evaluation's sake.
        let words = words.to_lowercase().replace("cube", "block").replace(',', " ");
        let words: Vec<_> =
            words.trim().trim_end_matches(['.', '!', '?']).split_whitespace().collect();
        let objects = self.objects();
        let beside = |other| [Side::Left, Side::Right].map(|side| Goal::Beside(other, side));
        let goals = (0..objects.len()).flat_map(|other| {
            [Goal::PickUp, Goal::In(other), Goal::On(other)].into_iter().chain(beside(other))
        });
        let blocks = || (0..objects.len()).filter(|&block| objects[block].shape == Shape::Block);
        let tasks =
            goals.flat_map(|goal| blocks().map(move |block| Task { block, goal, phrasing: 0 }));
        self.task = tasks
            .filter(|task| task.goal.reference() != Some(task.block))
            .find(|task| task.is_worded(&words, objects));
        self.task.is_some()
    }

    /// The task in words. Empty for a bare table.
    pub fn instruction(&self) -> String {
        self.task.map_or_else(String::new, |task| task.instruction(self.objects()))
    }

    /// Lets `dt_seconds` pass with the arm as given.
    pub fn advance(&mut self, arm: &ArmState, dt_seconds: f64) {
        self.world.advance(&arm.base_from_tool(), arm.half_gap(), dt_seconds);
    }

    /// The finger offset below which a block between the fingers stops them.
    pub fn finger_stop(&self) -> Option<f64> {
        self.world.blocks_fingers().then_some(CLOSED_OFFSET + Shape::Block.radius())
    }

    /// The mass that the gripper carries.
    pub fn payload_kg(&self) -> f64 {
        self.held().map_or(0.0, |_| object::BLOCK_MASS_KG)
    }

    /// How the task stands now.
    pub fn verdict(&self) -> Verdict {
        self.task.map_or(Verdict::Failure, |task| task.judge(&self.world))
    }

    /// What the scripted expert would do next. `None` for a bare table.
    pub fn expert(&self, arm: &ArmState) -> Option<Advice> {
        self.task.map(|task| expert::advise(&self.world, &task, arm))
    }

    /// The camera's picture, [`FRAME_WIDTH`] by [`FRAME_HEIGHT`].
    pub fn render(&self, arm: &ArmState, shot: &Shot) -> RgbImage {
        render::render(self.objects(), arm, &self.look, shot, self.seed)
    }

    /// Where the camera sees a point.
    pub fn pixel_of(&self, point: &Vector3<f64>) -> [f64; 2] {
        self.look.pixel_of(point)
    }

    /// Where the camera sees the marker's centre with the tool at this pose.
    pub fn marker_pixel(&self, base_from_tool: &Isometry3<f64>) -> [f64; 2] {
        self.look.marker_pixel(base_from_tool)
    }
}
