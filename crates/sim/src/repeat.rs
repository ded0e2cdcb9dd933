//! A simulated run again, tick for tick.

use std::time::Duration;

use anyhow::Context;
use tendon_motion::control::{ACTION_SECONDS, Chunk, Command, Jog, Route};
use tendon_motion::safety::Cause;
use tendon_record::recording::{self, Order};
use tendon_runtime::playback::{Playback, rule};
use tendon_runtime::replay::Replay;
use tendon_runtime::{Robot, Stop};
use tendon_types::Action;

use crate::Simulator;
use crate::staging::inject;

impl Simulator {
    /// Gives `robot`, which is this simulator's, each command, stop and fault in the tick that it came in.
    pub fn repeat(&self, playback: &Playback, robot: &mut Robot) -> anyhow::Result<Replay> {
        let mut replay = Replay::default();
        let mut commands = playback.commands.iter().peekable();
        let mut tick = 1;
        let mut is_on_route = false;
        while tick <= playback.ticks
            || (replay.targets.len() < playback.actions_done && !robot.is_settled())
        {
            if let Some(cause) = robot.arm.stop_handle().pending() {
                replay.stop = Some(robot.stop(cause.into()));
                break;
            }
            // A recording from another release was made on an arm that took other times. Where a
            // command finds this one still busy, the rest of the recording waits.
            while let Some(command) = commands.next_if(|command| {
                let must_wait = command.obeyed && needs_rest(&command.order, is_on_route);
                command.tick <= tick && (!must_wait || robot.is_settled())
            }) {
                is_on_route = matches!(command.order, Order::Travel { .. } | Order::Recover { .. });
                self.give(command, robot).context("the recording holds an unknown command")?;
            }
            tick += u64::from(commands.peek().is_none_or(|command| command.tick > tick));
            replay.stop = robot.tick().err().map(Stop::from);
            let report = robot.arm.latest();
            if report.finished.is_some() {
                replay.reach(report);
            }
            replay.note(report);
            if report.settled {
                replay.reach(report);
            }
        }
        // A loop that died wrote no last tick, so what killed it comes after them all.
        if commands.filter_map(|command| self.give(command, robot)).count() > 0 {
            replay.stop = robot.tick().err().map(Stop::from);
        }
        replay.reach(robot.arm.latest());
        Ok(replay)
    }

    fn give(&self, recorded: &recording::Command, robot: &mut Robot) -> Option<()> {
        let route = |joints: &[f64]| Route::new(joints.as_chunks().0);
        let command = match &recorded.order {
            Order::Act { actions, compose, step_s } => {
                let actions: Vec<Action> = actions.iter().map(|&action| action.into()).collect();
                // Seen at time zero, a chunk is stale, and is discarded as it was then.
                let observed_at = if recorded.obeyed { robot.arm.now() } else { Duration::ZERO };
                let chunk = Chunk::new(&actions, rule(*compose), observed_at)?;
                Command::Act(chunk.with_step(step_s.unwrap_or(ACTION_SECONDS))?)
            }
            Order::Travel { joints } => Command::Travel(route(joints)?),
            Order::Recover { joints } => Command::Recover(route(joints)?),
            Order::Jog { velocity, of_joints: true } => Command::Jog(Jog::Joints(*velocity)),
            Order::Jog { velocity, .. } => Command::Jog(Jog::Tool(*velocity)),
            Order::Grip { opening } => Command::Grip(*opening),
            Order::Reset => Command::Reset,
            Order::Release => Command::Release,
            Order::Stop { name } => {
                let cause =
                    Cause::all().find(|cause| cause.can_be_called() && cause.name() == name)?;
                robot.arm.stop_handle().stop(cause);
                return Some(());
            }
            Order::Fault { name } => {
                inject(name.parse().ok()?, &self.simulation, &robot.events);
                return Some(());
            }
        };
        if recorded.obeyed {
            robot.arm.acknowledge_stop();
        }
        robot.arm.try_send(command);
        Some(())
    }
}

fn needs_rest(order: &Order, is_on_route: bool) -> bool {
    match order {
        Order::Travel { .. } | Order::Recover { .. } | Order::Release => true,
        Order::Act { .. } => is_on_route,
        _ => false,
    }
}
