//! Checks that an episode from elsewhere means by its numbers what Bridge does.
//!
//! Each check looks at most of an episode's steps, so that one flawed step is left to `check`.

use std::f64::consts::TAU;

use std::ops::Deref;

use anyhow::{bail, ensure};
use nalgebra::Vector3;
use tendon_motion::safety::check_actions;
use tendon_types::{Action, ToolState};

use super::{AXES, Episode};

const AS_STEPS: &str = "give each action as the next state minus this one";
/// Where each part of a state or an action begins.
const POSITION: usize = 0;
const ANGLES: usize = 3;
const GRIPPER: usize = 6;
/// With this pitch the fingers point back at the arm's base. Other tool frames give 1.57 for down.
const BACKWARD_PITCH: f64 = 0.9;
/// Bridge's own openings reach 1.012.
const GRIPPER_RANGE: std::ops::RangeInclusive<f64> = -0.1..=1.15;
/// Fingers at rest under a command to open are at least this wide.
const WIDE_OPEN: f64 = 0.85;
/// Fingers that have moved less than this over so many steps are at rest.
const REST_PLAY: f64 = 0.02;
const REST_STEPS: usize = 3;
/// Fingers that open or close move more than this in some step.
const FINGER_STEP: f64 = 0.1;
/// A smaller step may be noise: metres, and radians.
const CLEAR_STEP: [f64; 2] = [0.004, 0.03];
/// So many clear steps show how an axis's actions relate to its states.
const LEAST_STEPS: usize = 3;
/// An arm falls short of its commands, but not by this much. Speeds are 5 times their steps.
const MAX_GAIN: f64 = 3.0;

/// Refuses states that are not Bridge's tool poses, and a gripper with another range or sense.
pub fn check_states(episode: &Episode) -> anyhow::Result<()> {
    let states = &episode.states;
    let jumps = reached(episode).iter().filter(|&&step| is_too_large(step)).count();
    ensure!(
        states.iter().flat_map(|state| &state[3..6]).all(|angle| angle.abs() <= TAU),
        "its angles look like degrees; give roll, pitch and yaw in radians"
    );
    ensure!(
        jumps <= 1.max(episode.actions.len() / 4),
        "its states are further apart than the arm can move in a step; give metres and radians, 5 times a second"
    );
    let points_up = |state: &ToolState| state[3].cos() * state[4].cos() < -0.5;
    ensure!(
        !states.iter().all(|state| points_up(state) || state[4] > BACKWARD_PITCH),
        "as roll, pitch and yaw, its angles point the fingers up or back at the base throughout; convert joint angles, a rotation vector or another tool frame, so that zero is straight down"
    );
    check_gripper(episode)
}

/// Refuses actions that are not the steps from one state to the next.
pub fn check_steps(episode: &Episode) -> anyhow::Result<()> {
    let (actions, reached) = (&episode.actions, reached(episode));
    ensure!(
        !are_poses(actions, episode),
        "its actions are poses, not steps; {AS_STEPS}, and keep the gripper's command"
    );
    // The simulator's expert is jostled, so its states follow its actions only roughly.
    let is_jostled = episode.is_simulated();
    let least_steps = if is_jostled { 2 * LEAST_STEPS } else { LEAST_STEPS };
    if !is_jostled {
        check_order(actions, &reached)?;
    }
    for (axis, name) in AXES.iter().enumerate().take(GRIPPER) {
        match gain(actions, &reached, axis, least_steps) {
            Some(gain) if gain < 0.0 => bail!(mirrored(name)),
            Some(gain) if !(1.0 / MAX_GAIN..=MAX_GAIN).contains(&gain) => bail!(
                "its actions' {name} is {gain:.3} times its states' steps, as with speeds, degrees or normalised values; {AS_STEPS}, in metres and radians"
            ),
            _ => {}
        }
    }
    let still = vec![Action::default(); actions.len()];
    let [asked, moved] = [actions, &reached].map(|steps| distance(steps, &still, POSITION));
    ensure!(
        is_jostled || asked.max(moved) < CLEAR_STEP[0].max(MAX_GAIN * asked.min(moved)),
        "a typical action is {asked:.4} m, and a step of its states {moved:.4} m; {AS_STEPS}"
    );
    Ok(())
}

/// For actions that will be replaced by the states' steps. If the two go opposite ways, it may be
/// the states that are mirrored.
pub fn check_directions(stored: &[Action], episode: &Episode) -> anyhow::Result<()> {
    let reached = reached(episode);
    // Normalised actions, which are far larger, have offsets that can change their signs.
    let is_mirrored = |axis: &usize| {
        gain(stored, &reached, *axis, LEAST_STEPS)
            .is_some_and(|gain| (-2.0 * MAX_GAIN..0.0).contains(&gain))
    };
    match (0..3).find(is_mirrored).filter(|_| !are_poses(stored, episode)) {
        Some(axis) => bail!(mirrored(AXES[axis])),
        None => Ok(()),
    }
}

/// The steps between its states, with its gripper commands.
pub fn reached(episode: &Episode) -> Vec<Action> {
    let pairs = episode.states.windows(2).zip(&episode.actions);
    pairs.map(|(pair, action)| Action::between(&pair[0], &pair[1], action[GRIPPER])).collect()
}

/// Refuses actions that fit the states far better with two axes swapped, or a step earlier.
fn check_order(actions: &[Action], reached: &[Action]) -> anyhow::Result<()> {
    for (part, clear) in [POSITION, ANGLES].into_iter().zip(CLEAR_STEP) {
        let error = distance(actions, reached, part);
        if error < clear / 4.0 {
            continue;
        }
        for [first, second] in [[0, 1], [0, 2], [1, 2]].map(|pair| pair.map(|axis| part + axis)) {
            let mut swapped = actions.to_vec();
            swapped.iter_mut().for_each(|action| action.swap(first, second));
            ensure!(
                distance(&swapped, reached, part) > error / 3.0,
                "its actions have {} and {} swapped; {AS_STEPS}",
                AXES[first],
                AXES[second]
            );
        }
        ensure!(
            actions.len() <= LEAST_STEPS || distance(&actions[1..], reached, part) > error / 10.0,
            "each action is the step that led to its state; {AS_STEPS}"
        );
    }
    Ok(())
}

fn check_gripper(episode: &Episode) -> anyhow::Result<()> {
    const REMEDY: &str = "convert the gripper's values so that 0 is closed and 1 is wide open";
    let openings: Vec<_> = episode.states.iter().map(|state| state[GRIPPER]).collect();
    let commands: Vec<_> = episode.actions.iter().map(|action| action[GRIPPER]).collect();
    for (name, values) in [("commands", &commands), ("openings", &openings)] {
        let [low, high] = range(values);
        ensure!(
            GRIPPER_RANGE.contains(&low) && GRIPPER_RANGE.contains(&high),
            "its gripper {name} range from {low} to {high}; {REMEDY}"
        );
    }

    let [narrowest, widest] = range(&openings);
    let obeyed =
        |step: usize| (commands[step] - 0.5).signum() * (openings[step + 1] - openings[step]);
    let is_binary = commands.iter().all(|command| (command - 0.5).abs() > 0.4);
    let [worst, best] = range(&(0..commands.len()).map(obeyed).collect::<Vec<_>>());
    let is_against = is_binary && worst < -FINGER_STEP && best < FINGER_STEP;
    let never_closes =
        commands.len() > 2 * REST_STEPS && range(&commands)[1] < 0.5 && narrowest > WIDE_OPEN;
    ensure!(
        // The simulator's expert fumbles its grip on purpose.
        episode.is_simulated() || !(is_against || never_closes),
        "its gripper's opening goes against its commands, so one of them is inverted; {REMEDY}"
    );
    let rests_open = commands.windows(REST_STEPS).zip(openings.windows(REST_STEPS + 1)).any(
        |(commands, openings)| {
            let [low, high] = range(openings);
            range(commands)[0] > WIDE_OPEN && high - low < REST_PLAY
        },
    );
    // Where 1 means closed in both, an episode begins at 0 and stops short of 1 on what it holds.
    let wide_open = if openings[0] < REST_PLAY { 1.0 - 2.0 * REST_PLAY } else { WIDE_OPEN };
    ensure!(
        !rests_open || widest >= wide_open,
        "told to open, its gripper comes to rest with an opening of at most {widest}, so it has another range or is inverted; {REMEDY}"
    );
    Ok(())
}

fn mirrored(axis: &str) -> String {
    format!("its actions' {axis} goes against its states', so one of them is mirrored; negate it")
}

fn is_too_large(mut step: Action) -> bool {
    step[GRIPPER] = 1.0;
    check_actions(&[step]).is_err()
}

fn are_poses(actions: &[Action], episode: &Episode) -> bool {
    let from_steps = distance(actions, &reached(episode), POSITION);
    distance(actions, &episode.states[1..], POSITION) < from_steps / 2.0
}

/// The median of action ÷ step along one axis, if both are clear often enough to tell.
fn gain(actions: &[Action], reached: &[Action], axis: usize, least_steps: usize) -> Option<f64> {
    let clear = CLEAR_STEP[usize::from(axis >= ANGLES)];
    let pairs = actions.iter().zip(reached).map(|(action, step)| (action[axis], step[axis]));
    let pairs = pairs.filter(|(asked, moved)| asked.abs() >= clear && moved.abs() >= clear);
    let gains: Vec<_> = pairs.map(|(asked, moved)| asked / moved).collect();
    (gains.len() >= least_steps.min(actions.len())).then(|| median(gains))
}

/// The median distance between two lists' positions, or their angles.
fn distance(first: &[Action], second: &[impl Deref<Target = [f64; 7]>], part: usize) -> f64 {
    let vector = |row: &[f64; 7]| Vector3::from_row_slice(&row[part..part + 3]);
    median(first.iter().zip(second).map(|(a, b)| (vector(a) - vector(b)).norm()).collect())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn range(values: &[f64]) -> [f64; 2] {
    let widen = |[low, high]: [f64; 2], &value: &f64| [low.min(value), high.max(value)];
    values.iter().fold([f64::INFINITY, f64::NEG_INFINITY], widen)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A curved reach and a grasp, with fingers that lag as Bridge's do.
    fn grasp() -> Episode {
        let state = |step: u8| {
            let t = f64::from(step) / 4.0;
            let opening = (1.0 - 0.25 * (f64::from(step) - 12.0)).clamp(0.3, 1.0);
            let [x, y, z] = [0.3 + 0.05 * t.sin(), 0.06 * t.cos(), 0.2 - 0.025 * t];
            ToolState([x, y, z, 0.0, 0.1, 0.3 * t, opening])
        };
        let command = |step| Action([0., 0., 0., 0., 0., 0., f64::from(step < 11)]);
        let mut episode = Episode {
            states: (0..=20).map(state).collect(),
            actions: (0..20).map(command).collect(),
            ..Episode::default()
        };
        episode.actions = reached(&episode);
        episode
    }

    fn verdict(episode: &Episode) -> String {
        let checked = check_states(episode).and_then(|()| check_steps(episode));
        checked.map_or_else(|error| error.to_string(), |()| "sound".into())
    }

    type Change = fn(&mut [f64; 7]);

    #[test]
    fn each_other_convention_is_named() {
        let keep: Change = |_| ();
        let invert: Change = |row| row[6] = 1.0 - row[6];
        let degrees: Change = |row| row[3..6].iter_mut().for_each(|a| *a = a.to_degrees());
        let cases: [(Change, Change, &str); 18] = [
            (keep, keep, "sound"),
            (keep, |action| action[..6].iter_mut().for_each(|axis| *axis *= 1.4), "sound"),
            (keep, |action| action[1] *= -1.0, "y goes against"),
            (keep, |action| action[5] *= -1.0, "yaw goes against"),
            (keep, |action| action.swap(0, 1), "x and y swapped"),
            (keep, |action| action.swap(3, 5), "roll and yaw swapped"),
            (keep, |action| action[..3].iter_mut().for_each(|axis| *axis *= 5.0), "5.000 times"),
            (keep, |action| action[..6].fill(0.0), "action is 0.0000 m"),
            (keep, degrees, "57.296 times"),
            (degrees, degrees, "degrees"),
            (keep, invert, "inverted"),
            (invert, keep, "inverted"),
            (invert, invert, "inverted"),
            (keep, |action| action[6] = 2.0 * action[6] - 1.0, "commands range from -1 to 1"),
            (|state| state[6] *= 100.0, keep, "openings range from 30 to 100"),
            (|state| state[6] *= 0.074, keep, "at most 0.074"),
            (|state| state[3] += 3.1, keep, "straight down"),
            (|state| state[4] += 1.5, keep, "straight down"),
        ];
        for (change_state, change_action, cause) in cases {
            let mut episode = grasp();
            episode.states.iter_mut().for_each(|state| change_state(state));
            episode.actions.iter_mut().for_each(|action| change_action(action));
            assert!(verdict(&episode).contains(cause), "{cause}: {}", verdict(&episode));
        }
    }

    #[test]
    fn poses_and_late_actions_are_named_but_one_flawed_step_is_not() {
        let [mut poses, mut late, mut flawed] = [grasp(), grasp(), grasp()];
        for (action, state) in poses.actions.iter_mut().zip(&poses.states[1..]) {
            action[..6].copy_from_slice(&state[..6]);
        }
        late.actions.rotate_right(1);
        flawed.actions[4][0] *= 1000.0;
        assert!(verdict(&poses).contains("poses, not steps"));
        assert!(verdict(&late).contains("led to its state"));
        assert_eq!(verdict(&flawed), "sound");
        assert!(check_directions(&poses.actions, &grasp()).is_ok());
        flawed.actions.iter_mut().for_each(|action| action[2] *= -1.0);
        assert!(check_directions(&flawed.actions, &grasp()).is_err());
    }
}
