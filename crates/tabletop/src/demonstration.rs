//! Recovery demonstrations, by a clumsy expert on an ideal arm.
//!
//! The expert is jostled, acts late and fumbles its grip, but each step's advice is what it should
//! have done. So a demonstration shows how to recover from the mistakes that a policy will make.

use nalgebra::Vector3;
use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use tendon_motion::arm::gripper::{CLOSED_OFFSET, OPEN_OFFSET};
use tendon_motion::kinematics::ToolPose;

use crate::ideal_arm::{IdealArm, gaussian};
use crate::layout::random_task;
use crate::{Advice, ArmState, Phase, Tabletop, stream};

const MAX_STEPS: usize = 70;
/// They teach that a finished task is left alone.
const STEPS_AFTER_FINISHING: usize = 6;
/// Within this of its waypoint, a few millimetres decide the outcome.
const NEAR: f64 = 0.035;
const TAKE_OVER_SHARE: f64 = 0.3;

/// One step of a demonstration.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Moment {
    pub table: Tabletop,
    pub arm: ArmState,
    pub advice: Advice,
}

impl Moment {
    /// The tool's pose.
    pub fn tool(&self) -> ToolPose {
        ToolPose::from_isometry(&self.arm.base_from_tool())
    }

    /// The Bridge state.
    pub fn state(&self) -> tendon_types::ToolState {
        self.tool().state(self.arm.half_gap() / (OPEN_OFFSET - CLOSED_OFFSET))
    }

    /// The next `steps` of an expert that nothing jostles from here on.
    pub fn steady_advice(&self, steps: usize) -> Vec<Advice> {
        let (mut table, mut arm) = (self.table.clone(), IdealArm::resting(self.arm));
        let mut rng = stream(table.seed, 0);
        let step = |_| {
            let advice = table.expert(&arm.state)?;
            arm.act(&mut table, (advice.step, Vector3::zeros()), advice.open.into(), &mut rng);
            Some(advice)
        };
        (0..steps).map_while(step).collect()
    }

    /// How much a picture of it teaches, beside others.
    pub fn weight(&self) -> f64 {
        match self.advice.phase {
            Phase::Reach | Phase::Carry if self.is_near() => 2.0,
            Phase::Carry if self.tool().position.z < 0.02 => 3.0,
            Phase::Release | Phase::Reopen => 5.0,
            Phase::Grasp => 3.0,
            Phase::Lift | Phase::Carry => 1.5,
            Phase::Reach => 0.8,
            Phase::Finish => 0.4,
        }
    }

    fn is_near(&self) -> bool {
        (self.advice.waypoint - self.tool().position).norm() < NEAR
    }
}

impl Tabletop {
    /// The expert's way through this table's task. `None` if it did not get there.
    ///
    /// If it `may_take_over`, the arm is sometimes found at work on that task and given another,
    /// as between the steps of a plan. Each moment's table has the task that is demonstrated.
    pub fn demonstrate(&self, may_take_over: bool) -> Option<Vec<Moment>> {
        let mut bench = Bench::new(self.clone(), stream(self.seed, 1));
        if may_take_over && bench.rng.random_bool(TAKE_OVER_SHARE) {
            bench.take_over()?;
        }
        let (mut moments, mut finished) = (Vec::new(), 0);
        while moments.len() < MAX_STEPS {
            let moment = bench.step()?;
            finished += usize::from(moment.advice.phase == Phase::Finish);
            moments.push(moment);
            if finished > STEPS_AFTER_FINISHING {
                return Some(moments);
            }
        }
        None
    }
}

struct Bench {
    table: Tabletop,
    arm: IdealArm,
    rng: ChaCha8Rng,
    /// The standard deviation of the push that each step gets, in metres.
    jostle: f64,
    acts_late: bool,
    last_advice: Option<Advice>,
}

impl Bench {
    fn new(mut table: Tabletop, mut rng: ChaCha8Rng) -> Self {
        let (mut arm, mut first_move) = (IdealArm::resting(ArmState::START), Vector3::zeros());
        if rng.random_bool(0.35) {
            let anywhere = Vector3::new(
                rng.random_range(0.16..0.43),
                rng.random_range(-0.19..0.23),
                rng.random_range(0.04..0.28),
            );
            first_move = anywhere - arm.target.position;
        }
        let tilt = gaussian(&mut rng, 0.02);
        arm.act(&mut table, (first_move, tilt), 1.0, &mut rng);
        let jostle = *[0.001, 0.003, 0.005, 0.007].choose(&mut rng).expect("it is not empty");
        Self { table, arm, jostle, acts_late: rng.random_bool(0.15), rng, last_advice: None }
    }

    fn take_over(&mut self) -> Option<()> {
        let block = self.table.task?.block;
        for _ in 0..self.rng.random_range(6..30) {
            self.step()?;
        }
        // A held block is seldom the wrong one.
        let keeps_block = self.table.held().is_some() && self.rng.random_bool(0.9);
        self.table.task = (0..20)
            .filter_map(|_| random_task(&self.table.world, &mut self.rng))
            .find(|task| !keeps_block || task.block == block);
        Some(())
    }

    /// Returns the moment before the step.
    fn step(&mut self) -> Option<Moment> {
        let Self { table, arm, rng, .. } = self;
        let advice = table.expert(&arm.state)?;
        let moment = Moment { table: table.clone(), arm: arm.state, advice };
        let followed =
            self.last_advice.replace(advice).filter(|_| self.acts_late).unwrap_or(advice);
        let fumbles = rng.random_bool(if moment.is_near() { 0.06 } else { 0.006 });
        let shove = if rng.random_bool(0.04) { 0.02 } else { self.jostle };
        let step = followed.step + gaussian(rng, shove);
        let opening = if followed.open != fumbles { rng.random_range(0.95..1.0) } else { 0.0 };
        arm.act(table, (step, Vector3::zeros()), opening, rng);
        Some(moment)
    }
}
