//! A run's events, in words.

use tendon::runner::events::Event;
use tendon::runner::rig::Rig;
use tendon_motion::arm::SERVOS;
use tendon_policy::{Answer, Reply};
use tracing::{info, warn};

/// A longer chunk is shown as its sum.
const MOST_MOVES_SHOWN: usize = 7;

/// Prints what a user should know of `event`.
pub fn print(event: Event, rig: &Rig) {
    match event {
        Event::Answered { step, reply, .. } => print_answer(step, reply),
        Event::GripperUnseen { frames, why } => {
            warn!("     Holding ({frames} of 3): {why}.")
        }
        Event::Limited(limit) => warn!("     Held at {}.", rig.describe(limit)),
        Event::Warm { .. } | Event::Tick(_) => warn_of_heat(event),
    }
}

pub fn warn_of_heat(event: Event) {
    if let Event::Warm { servo, celsius } = event {
        warn!(
            "Warning: {} is at {celsius} °C. The arm stops at 5 °C more; park it soon.",
            SERVOS[servo]
        );
    }
}

fn print_answer(step: usize, reply: &Reply) {
    let mut timing = format!("{:.0} ms", reply.timings.total_s() * 1e3);
    // A remote policy's are not known.
    if reply.forward_passes > 0 {
        timing += &format!(", {} tokens in {} passes", reply.tokens.len(), reply.forward_passes);
    }
    let Answer { actions, plan } = match &reply.answer {
        Ok(answer) => answer,
        Err(failure) => {
            return warn!(
                "{step:>3}  Broken answer ({}): {failure}\n     {:?}",
                failure.name(),
                reply.text
            );
        }
    };
    match plan {
        Some(plan) => info!(
            "{step:>3}  {}  ({timing})\n     plan: {}",
            plan.subtask.replace('\n', " "),
            plan.movement
        ),
        None => info!("{step:>3}  ({timing})"),
    }
    let is_long = actions.len() > MOST_MOVES_SHOWN;
    let add = |sum: [f64; 7], next: &[f64; 7]| {
        std::array::from_fn(|axis| next[axis] + if axis < 6 { sum[axis] } else { 0.0 })
    };
    let total = [actions.iter().fold([0.0; 7], add)];
    let label = if is_long { format!("{} moves, in all", actions.len()) } else { "move".into() };
    for [dx, dy, dz, roll, pitch, yaw, gripper] in if is_long { &total[..] } else { actions } {
        let ([dx, dy, dz], [roll, pitch, yaw]) = (
            [dx, dy, dz].map(|metres| whole(metres * 1e3)),
            [roll, pitch, yaw].map(|radians| whole(radians.to_degrees())),
        );
        let gripper = if *gripper >= 0.5 { "open" } else { "closed" };
        info!(
            "     {label}: x {dx:+.0} y {dy:+.0} z {dz:+.0} mm, roll {roll:+.0} pitch {pitch:+.0} yaw {yaw:+.0}°, gripper {gripper}"
        );
    }
}

/// Rounds, and keeps a tiny negative value from showing as -0.
fn whole(value: f64) -> f64 {
    value.round() + 0.0
}
