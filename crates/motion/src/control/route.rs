//! Finds a way to the start pose or to rest that keeps inside the envelope. Not for the tick.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::messages::{MAX_ROUTE, Route};
use crate::arm::poses::{LIFTED, SLEEP};
use crate::arm::{Joints, between, largest_difference};
use crate::kinematics::{forward, inverse, inverse_along_path};
use crate::safety::{Limits, Zone};

/// Fingers lower than this rise straight up first, out of whatever they are in.
const CLEAR_HEIGHT: f64 = 0.15;
/// Radians between checked points: at most 3 mm at the tool.
const CHECK_EVERY: f64 = 0.005;
/// Points with a shoulder behind this are near the cradle.
const FOLDED_SHOULDER: f64 = -1.5;
const DETOURS: usize = 3000;

/// Every route tried leaves the envelope.
#[derive(Debug, thiserror::Error)]
#[error(
    "no route stays inside the rig's limits; check its boxes, or support the arm and run `tendon park --release`"
)]
pub struct NoRoute;

/// A route from `from` to the sleep pose.
pub fn route_to_sleep(limits: &Limits, from: &Joints) -> Result<Route, NoRoute> {
    if largest_difference(from, &SLEEP) < 0.2 {
        return Route::new(&[SLEEP]).ok_or(NoRoute);
    }
    find(limits, from, &[LIFTED, SLEEP])
}

/// A route from `from` to `to`, which comes down from above if `to` is low.
pub fn route_to(limits: &Limits, from: &Joints, to: &Joints) -> Result<Route, NoRoute> {
    if largest_difference(from, to) < 0.05 {
        return find(limits, from, &[*to]);
    }
    let from_above = above(to).and_then(|above| find(limits, from, &[above, *to]).ok());
    from_above.map_or_else(|| find(limits, from, &[*to]), Ok)
}

/// A route from `from` to `to` that keeps the tool within about a millimetre of a straight line.
pub fn straight_route(limits: &Limits, from: &Joints, to: &Joints) -> Result<Route, NoRoute> {
    let (start, end) = (forward(from), forward(to));
    let mut points = vec![*from];
    for step in 1..MAX_ROUTE {
        let pose =
            start.try_lerp_slerp(&end, step as f64 / MAX_ROUTE as f64, 1e-12).ok_or(NoRoute)?;
        points.push(inverse_along_path(&pose, &points[step - 1]).map_err(|_| NoRoute)?);
    }
    points.push(*to);
    let keeps_branch = points.windows(2).all(|pair| largest_difference(&pair[0], &pair[1]) < 0.5);
    Route::new(&points[1..])
        .filter(|route| keeps_branch && is_clear(limits, from, route.points()))
        .ok_or(NoRoute)
}

fn find(limits: &Limits, from: &Joints, ending: &[Joints]) -> Result<Route, NoRoute> {
    let departure = if from[1] < FOLDED_SHOULDER {
        Some(LIFTED)
    } else {
        above(from).filter(|_| ending.last().is_some_and(|to| largest_difference(from, to) >= 0.05))
    };
    let mut random = ChaCha8Rng::seed_from_u64(0);
    // Detours start close to the straight line and grow wilder.
    let detours = (0..DETOURS).map(|attempt| {
        let spread = 0.2 + 2.0 * attempt as f64 / DETOURS as f64;
        let mut point = |share| {
            between(from, &ending[0], share)
                .map(|angle| angle + random.random_range(-spread..spread))
        };
        if attempt % 2 == 0 { vec![point(0.5)] } else { vec![point(0.2), point(0.8)] }
    });
    std::iter::once(Vec::new())
        .chain(detours)
        .flat_map(|detour| {
            [departure, None].map(|departure| [departure.as_slice(), &detour, ending].concat())
        })
        .find(|points| is_clear(limits, from, points))
        .and_then(|points| Route::new(&points))
        .ok_or(NoRoute)
}

/// The same pose at [`CLEAR_HEIGHT`], if `joints` is lower.
fn above(joints: &Joints) -> Option<Joints> {
    let mut pose = forward(joints);
    let is_low = std::mem::replace(&mut pose.translation.z, CLEAR_HEIGHT) < CLEAR_HEIGHT - 0.01;
    inverse(&pose, joints).ok().filter(|above| is_low && largest_difference(above, joints) < 1.2)
}

fn is_clear(limits: &Limits, from: &Joints, points: &[Joints]) -> bool {
    let allowed = limits.envelope.excess(from, Zone::Transit);
    let admits = |joints: &Joints| {
        let in_range = |joint: usize| {
            let (low, high) = limits.joint_range[joint];
            (low.min(from[joint])..=high.max(from[joint])).contains(&joints[joint])
        };
        (0..6).all(in_range)
            && limits.envelope.excess(joints, Zone::Transit).beyond(&allowed, 1e-4).is_none()
    };
    points.iter().all(admits)
        && std::iter::once(from).chain(points).zip(points).all(|(start, end)| {
            let checks = (largest_difference(start, end) / CHECK_EVERY).ceil() as usize;
            (1..checks).all(|check| admits(&between(start, end, check as f64 / checks as f64)))
        })
}
