//! One labelled frame from one episode of a clumsy expert.
//!
//! The expert is jostled, acts late and fumbles its grip, but each label is what it should have
//! done. So the samples show how to recover from the mistakes that a policy will make.

use image::RgbImage;
use nalgebra::Vector3;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;
use tendon_camera::{detect_marker, prompt_pixel};
use tendon_motion::kinematics::ToolPose;
use tendon_tabletop::{
    Advice, FRAME_HEIGHT, FRAME_WIDTH, Phase, Shot, Tabletop, Task, marker_pixel, pixel_of,
};

use crate::ideal_arm::{IdealArm, gaussian, start_pose};

const MAX_STEPS: usize = 45;
const STEPS_AFTER_FINISHING: usize = 6;
/// Drawing a frame costs far more than labelling it. Several instructions for one picture also
/// teach that the instruction matters.
const TASKS_PER_FRAME: usize = 3;
/// The expert keeps the roll, pitch and yaw that episodes start with.
const PLANNED_ANGLES: [f64; 3] = [0.0, -0.27, 0.0];

#[derive(Serialize)]
pub struct Sample {
    gripper: [i32; 2],
    tool: [f64; 3],
    finger_offset: f64,
    holding: bool,
    objects: Vec<Sighting>,
    labels: Vec<Label>,
}

#[derive(Serialize)]
struct Sighting {
    colour: usize,
    position: [f64; 3],
    pixel: [f64; 2],
}

#[derive(Serialize)]
struct Label {
    instruction: String,
    /// Reasoning and subtask.
    thought: (String, String),
    /// The same as they stood a few steps earlier.
    stale_thought: (String, String),
    next_gripper: [i32; 2],
    waypoint: [f64; 3],
    angles: [f64; 3],
    block: [f64; 3],
    destination: [f64; 3],
    step: [f64; 3],
    open: bool,
}

struct Moment {
    table: Tabletop,
    arm: IdealArm,
    advice: Advice,
}

impl Moment {
    /// How often to train on this moment: most where a few millimetres decide the outcome.
    fn weight(&self) -> f64 {
        let distance = (self.advice.waypoint - self.arm.pose().position).norm();
        match self.advice.phase {
            Phase::Reach | Phase::Carry if distance < 0.035 => 2.0,
            Phase::Carry if self.arm.pose().position.z < 0.02 => 3.0,
            Phase::Release | Phase::Reopen => 5.0,
            Phase::Grasp => 3.0,
            Phase::Lift | Phase::Carry => 1.5,
            Phase::Reach => 0.7,
            Phase::Finish => 0.6,
        }
    }
}

/// `None` in the rare frame where the marker is not found, which no policy is ever shown.
pub fn draw(seed: u64) -> Option<(Sample, RgbImage)> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(1);
    let moments = stumble_through(Tabletop::new(seed), &mut rng)?;
    let steps: Vec<usize> = (0..moments.len()).collect();
    let step = *steps.choose_weighted(&mut rng, |&step| moments[step].weight()).ok()?;
    let now = &moments[step];
    let earlier = &moments[step.saturating_sub(rng.random_range(1..=5))];

    let frame = now.table.render(&now.arm.state, &Shot::default());
    let gripper = detect_marker(&frame)?.prompt_pixel(FRAME_WIDTH, FRAME_HEIGHT);
    let own_task = now.table.task()?;
    let mut labels = vec![label(now, earlier, own_task)?];
    while labels.len() < TASKS_PER_FRAME {
        let task = now.table.random_task(&mut rng)?;
        // Mostly keep to the block at hand: a policy is seldom found at the wrong one.
        let chance_of_another_block = if now.table.held().is_some() { 0.03 } else { 0.4 };
        if task.block == own_task.block || rng.random_bool(chance_of_another_block) {
            labels.push(label(now, earlier, task)?);
        }
    }
    let objects = now.table.objects().iter().map(|object| Sighting {
        colour: object.colour as usize,
        position: object.position.into(),
        pixel: pixel_of(&object.position),
    });
    let sample = Sample {
        gripper,
        tool: now.arm.pose().position.into(),
        finger_offset: now.arm.state.finger_offset,
        holding: now.table.held().is_some(),
        objects: objects.collect(),
        labels,
    };
    Some((sample, frame))
}

fn label(now: &Moment, earlier: &Moment, task: Task) -> Option<Label> {
    let with_task = |moment: &Moment| {
        let mut table = moment.table.clone();
        table.set_task(task);
        table
    };
    let table = with_task(now);
    let advice = table.expert(&now.arm.state)?;
    let stale = with_task(earlier).expert(&earlier.arm.state)?;
    let objects = table.objects();
    let block = objects[task.block].position;
    let planned = ToolPose { position: advice.waypoint, angles: PLANNED_ANGLES };
    Some(Label {
        instruction: table.instruction(),
        thought: advice.phase.describe(&task, objects),
        stale_thought: stale.phase.describe(&task, objects),
        next_gripper: prompt_pixel(marker_pixel(&planned.isometry()), FRAME_WIDTH, FRAME_HEIGHT),
        waypoint: advice.waypoint.into(),
        angles: planned.angles,
        block: block.into(),
        destination: task.goal.destination(objects).unwrap_or(block).into(),
        step: advice.step.into(),
        open: advice.open,
    })
}

fn stumble_through(mut table: Tabletop, rng: &mut ChaCha8Rng) -> Option<Vec<Moment>> {
    let mut arm = IdealArm::at_start();
    let mut first_move = Vector3::zeros();
    if rng.random_bool(0.4) {
        let anywhere = Vector3::new(
            rng.random_range(0.16..0.43),
            rng.random_range(-0.19..0.23),
            rng.random_range(0.04..0.28),
        );
        first_move = anywhere - start_pose().position;
    }
    let tilt = gaussian(rng, 0.025);
    arm.act(&mut table, (first_move, tilt), 1.0, rng);

    let jostle = *[0.001, 0.003, 0.005, 0.008].choose(rng)?;
    let acts_late = rng.random_bool(0.15);
    let mut moments: Vec<Moment> = Vec::new();
    let mut finished_steps = 0;
    while moments.len() < MAX_STEPS && finished_steps < STEPS_AFTER_FINISHING {
        let advice = table.expert(&arm.state)?;
        let followed = moments.last().filter(|_| acts_late).map_or(advice, |last| last.advice);
        moments.push(Moment { table: table.clone(), arm: arm.clone(), advice });
        finished_steps += usize::from(advice.phase == Phase::Finish);

        let is_near = (advice.waypoint - arm.pose().position).norm() < 0.035;
        let fumbles = rng.random_bool(if is_near { 0.06 } else { 0.006 });
        let shove = if rng.random_bool(0.04) { 0.02 } else { jostle };
        let step = followed.step + gaussian(rng, shove);
        let opening = if followed.open != fumbles { rng.random_range(0.95..1.0) } else { 0.0 };
        arm.act(&mut table, (step, Vector3::zeros()), opening, rng);
    }
    Some(moments)
}
