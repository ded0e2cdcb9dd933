//! What goes into the control loop and what comes out. All are `Copy`, to cross a ring buffer.

use std::ops::RangeInclusive;
use std::time::Duration;

use tendon_types::{Action, ToolState};

use super::grip::SQUEEZING_PWM;
use crate::arm::gripper::HOLDING_OPENING;
use crate::arm::{Joints, Readings, Ticks};
use crate::kinematics::{RotationRule, ToolPose, forward};
use crate::safety::{Cause, Limit};

/// An action is the displacement over this long, so it is a velocity.
pub const ACTION_SECONDS: f64 = 0.2;
/// What a chunk may set in its place. At most one action ends in a tick.
pub const STEP_SECONDS: RangeInclusive<f64> = 0.02..=1.0;
/// The most actions in one chunk.
pub const MAX_CHUNK: usize = 64;
pub(super) const MAX_ROUTE: usize = 8;

/// Actions to run one after another without stopping.
#[derive(Clone, Copy, Debug)]
pub struct Chunk {
    actions: [Action; MAX_CHUNK],
    len: usize,
    step_seconds: f64,
    /// How the actions' angles turn the tool.
    pub rule: RotationRule,
    observed_at: Duration,
    piece: u32,
}

impl Chunk {
    /// `None` if there are more than [`MAX_CHUNK`] actions. `observed_at` is the loop's time when the
    /// frame behind them was taken: the chunk is dropped if a reset or a newer chunk came since.
    pub fn new(actions: &[Action], rule: RotationRule, observed_at: Duration) -> Option<Self> {
        let mut chunk = Self {
            actions: [Action::default(); MAX_CHUNK],
            len: actions.len(),
            step_seconds: ACTION_SECONDS,
            rule,
            observed_at,
            piece: 0,
        };
        chunk.actions.get_mut(..actions.len())?.copy_from_slice(actions);
        Some(chunk)
    }

    /// The same with each action taking `seconds`, or `None` if that is outside [`STEP_SECONDS`].
    pub fn with_step(self, seconds: f64) -> Option<Self> {
        STEP_SECONDS.contains(&seconds).then_some(Self { step_seconds: seconds, ..self })
    }

    /// The same as piece `number` of an answer that is sent a little at a time, counting from 0.
    pub fn as_piece(self, number: u32) -> Self {
        Self { piece: number, ..self }
    }

    /// A chunk that does not come after the last one in this order is stale.
    pub(super) fn place(&self) -> (Duration, u32) {
        (self.observed_at, self.piece)
    }

    /// How long each action takes, unless a limit slows it.
    pub fn step_seconds(&self) -> f64 {
        self.step_seconds
    }

    /// In order.
    pub fn actions(&self) -> &[Action] {
        &self.actions[..self.len]
    }
}

/// Joint positions to pass through in straight lines.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    points: [Joints; MAX_ROUTE],
    len: usize,
}

impl Route {
    /// `None` if there are more than eight points.
    pub fn new(points: &[Joints]) -> Option<Self> {
        let mut route = Self { points: [[0.0; 6]; MAX_ROUTE], len: points.len() };
        route.points.get_mut(..points.len())?.copy_from_slice(points);
        Some(route)
    }

    /// In order.
    pub fn points(&self) -> &[Joints] {
        &self.points[..self.len]
    }
}

/// A velocity that the operator asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Jog {
    /// Along the base's x, y and z in m/s, then about them in rad/s.
    Tool([f64; 6]),
    /// rad/s.
    Joints(Joints),
}

/// Tells a loop's commands apart. They count from 1, in the order in which they are sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommandId(pub u64);

/// An order to the control loop. One that cannot be obeyed in the present state is discarded.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::large_enum_variant, reason = "a box would be freed in the tick")]
pub enum Command {
    /// Queues actions. Needs a clear latch.
    Act(Chunk),
    /// Follows a route. Needs a clear latch and a resting arm.
    Travel(Route),
    /// Follows a route even if latched. Needs a resting arm.
    Recover(Route),
    /// Moves for 0.15 s, and brakes unless another has come by then. Allowed even if latched.
    Jog(Jog),
    /// Sets the gripper's opening, even if latched.
    Grip(f64),
    /// Clears the latch, if its cause is gone. It starts no motion.
    Reset,
    /// Turns torque off for good. Needs the arm at rest in the sleep pose.
    Release,
}

/// An action that has been carried out as far as it could be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Finished {
    /// The command that held it.
    pub command: CommandId,
    /// What was asked for.
    pub action: Action,
    /// The target, after any limit. The next action starts from here.
    pub target: ToolPose,
    /// What kept the target from being the one asked for.
    pub limit: Option<Limit>,
}

impl Finished {
    /// The target, with the gripper's.
    pub fn state(&self) -> ToolState {
        self.target.state(self.action.opening().clamp(0.0, 1.0))
    }
}

/// The state after one tick.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Report {
    /// When the tick began.
    pub time: Duration,
    /// What the servos said.
    pub readings: Readings,
    /// Where the joints should be.
    pub intended: Joints,
    /// What was sent to them.
    pub goals: [Ticks; 6],
    /// The PWM sent to the gripper.
    pub gripper_pwm: i32,
    /// The latched cause of a stop.
    pub cause: Option<Cause>,
    /// What is wrong now. A reset is refused until this is gone.
    pub fault: Option<Cause>,
    /// The action that ended in this tick.
    pub finished: Option<Finished>,
    /// The limit that cut a move short in this tick. The arm trails its path, so a touch may come
    /// after the action that led to it has been reported finished.
    pub refused: Option<Limit>,
    /// How many moves wait behind the present one.
    pub queued: usize,
    /// Nothing is left to do, and the arm and fingers have come to rest.
    pub settled: bool,
    /// Torque is off, by command.
    pub released: bool,
    /// The last command that was taken, obeyed or not.
    pub last_taken: CommandId,
    /// How many commands have been discarded.
    pub commands_discarded: u64,
    /// How late the thread woke.
    pub woke_late_by: Duration,
    /// How long the monitors, planner and gate took.
    pub computed_in: Duration,
}

impl Report {
    /// The tool's measured pose.
    pub fn measured_pose(&self) -> ToolPose {
        ToolPose::from_isometry(&forward(&self.readings.joints()))
    }

    /// What kept an action from its target, if this tick tells of one.
    pub fn limited(&self) -> Option<Limit> {
        let touch = self.refused.filter(|limit| *limit == Limit::Contact);
        self.finished.and_then(|finished| finished.limit).or(touch)
    }

    /// Whether the fingers press inwards.
    pub fn is_squeezing(&self) -> bool {
        self.gripper_pwm <= SQUEEZING_PWM
    }

    /// Whether they are closed on something.
    pub fn is_holding(&self) -> bool {
        self.is_squeezing() && self.readings.opening() >= HOLDING_OPENING
    }

    /// The measured Bridge state.
    pub fn measured_state(&self) -> ToolState {
        self.measured_pose().state(self.readings.opening())
    }
}
