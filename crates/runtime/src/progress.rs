//! A run's events, in words.

use nalgebra::{Vector3, Vector6};
use tendon_motion::control::{Command, CommandId};
use tendon_policy::{Answer, Reply};
use tendon_record::text::count;
use tendon_types::Action;
use tracing::{debug, info, warn};

use crate::{Event, Observer, Rig};

/// A longer chunk is shown as sums, one for each stretch with the same grip.
const MOST_MOVES_SHOWN: usize = 7;
/// In millimetres. A sum would hide a way out and back.
const LEAST_DETOUR_SHOWN: f64 = 5.0;

/// Logs what a user should know of each step.
pub struct ProgressLog {
    pub(crate) rig: Rig,
    /// Answers would give away which model is running, so only their numbers are shown.
    pub is_blind: bool,
}

impl Observer for ProgressLog {
    fn observe(&mut self, event: Event) {
        match event {
            Event::Answered { step, .. } if self.is_blind => info!("{step:>3}"),
            Event::Sent(..) | Event::Asked { .. } | Event::Found(_) if self.is_blind => {}
            // Five lines a second could not be read.
            Event::Answered { reply, .. } if reply.plan_use.is_some_and(|plan| !plan.is_new) => {}
            Event::Answered { step, reply, .. } => print_answer(step, reply),
            Event::NotLocated { frames, why } => warn!("     Holding ({frames} of 3): {why}."),
            Event::Limited(limit) => warn!("     Held at {}.", self.rig.describe(limit)),
            Event::Sent(CommandId(id), Command::Act(chunk)) => {
                debug!("Command {id}: {:?}", chunk.actions())
            }
            Event::Sent(CommandId(id), command) => debug!("Command {id}: {command:?}"),
            Event::Found(finding) => debug!("{finding:?}"),
            Event::Asked { prompt, .. } => debug!("Prompt: {prompt:?}"),
            _ => {}
        }
    }
}

fn print_answer(step: usize, reply: &Reply) {
    let mut timing = format!("{:.0} ms", reply.timings.total_s() * 1e3);
    // A remote policy's are not known.
    if reply.forward_passes > 0 {
        timing += &format!(", {}", describe_decoding(reply));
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
    let mut words = format!("({timing})");
    if let Some(plan) = plan {
        words = format!("{}  {words}", plan.subtask.replace('\n', " "));
        if plan.movement.is_some() {
            words += &format!("\n     plan: {}", plan.movement_words());
        }
    }
    info!("{step:>3}  {words}");
    let is_long = actions.len() > MOST_MOVES_SHOWN;
    for stretch in actions.chunk_by(|a, b| is_long && is_open(a) == is_open(b)) {
        info!("     {}", describe_moves(stretch));
    }
}

fn is_open(action: &Action) -> bool {
    action.opening() >= 0.5
}

fn describe_moves(moves: &[Action]) -> String {
    let mut sum = Vector6::zeros();
    let mut way = Vec::new();
    for action in moves {
        sum += Vector6::from_row_slice(&action[..6]);
        way.push(1e3 * sum.xyz());
    }
    let end = 1e3 * sum.xyz();
    let detour = |point: &Vector3<f64>| {
        let share = point.dot(&end) / end.norm_squared().max(f64::MIN_POSITIVE);
        (point - end * share.clamp(0.0, 1.0)).norm()
    };
    let farthest = way.iter().max_by(|a, b| detour(a).total_cmp(&detour(b)));
    let place = |at: &Vector3<f64>| {
        format!("x {:+.0} y {:+.0} z {:+.0} mm", whole(at.x), whole(at.y), whole(at.z))
    };
    let by_way_of = farthest.filter(|point| detour(point) >= LEAST_DETOUR_SHOWN);
    let by_way_of =
        by_way_of.map_or(String::new(), |point| format!(", by way of {}", place(point)));
    let label =
        if moves.len() > 1 { format!("{} moves, in all", moves.len()) } else { "move".into() };
    let [roll, pitch, yaw] = [3, 4, 5].map(|axis| whole(sum[axis].to_degrees()));
    let gripper = if is_open(&moves[0]) { "open" } else { "closed" };
    format!(
        "{label}: {}, roll {roll:+.0} pitch {pitch:+.0} yaw {yaw:+.0}°, gripper {gripper}{by_way_of}",
        place(&end)
    )
}

/// Rounds, and keeps a tiny negative value from showing as -0.
fn whole(value: f64) -> f64 {
    value.round() + 0.0
}

/// Such as "120 tokens in 27 passes".
pub fn describe_decoding(reply: &Reply) -> String {
    let passes = reply.forward_passes;
    let noun = if passes == 1 { "pass" } else { "passes" };
    format!("{} in {passes} {noun}", count(reply.tokens.len(), "token"))
}
