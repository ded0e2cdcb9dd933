//! The locator's rules, on made-up features: the first says "fingertips", and the others say which
//! thing a patch belongs to.

use nalgebra::Point3;
use tendon_camera::{Features, HandModel, HandTracker, Hint};

const GRID: [usize; 2] = [24, 18];
const WIDTH: usize = 4;
const HAND: usize = 2;
const LOOK_ALIKE: usize = 3;
const CLEAR: f32 = 4.0;
/// As for black fingers over a black hob: too faint for a frame by itself.
const FAINT: f32 = -3.0;

/// Its kind, the patch of its tip, and the odds that the model gives it.
type Thing = (usize, [usize; 2], f32);

fn model_text() -> String {
    format!("# made up\ntendon-hand 1\n-12 -12\n0 1 0 0 0 {0}20 {0}{0}20 {0}\n", "0 ".repeat(24))
}

fn locator() -> HandTracker {
    HandTracker::new(HandModel::parse(&model_text(), WIDTH).unwrap())
}

fn frame(things: &[Thing]) -> Features {
    let mut patches = vec![[0.0, 1.0, 0.0, 0.0]; GRID[0] * GRID[1]];
    for &(kind, [column, row], odds) in things {
        for y in row.saturating_sub(3)..=row {
            for x in column - 2..=column + 2 {
                let tip = if [x, y] == [column, row] { (odds + 12.0) / 20.0 } else { 0.0 };
                patches[y * GRID[0] + x] = [tip, 0.0, 0.0, 0.0];
                patches[y * GRID[0] + x][kind] = (1.0 - tip * tip).sqrt();
            }
        }
    }
    Features::new(patches.as_flattened(), GRID)
}

fn hinted(locator: &mut HandTracker, things: &[Thing], hint: Hint) -> Option<[usize; 2]> {
    let features = frame(things);
    let located = locator.search(&features, hint);
    assert_eq!(located.place.is_some(), located.score >= 0.5);
    locator.remember(features, located.place, hint);
    located.place.map(|place| [0, 1].map(|axis| (place[axis] * GRID[axis] as f64) as usize))
}

fn follow(locator: &mut HandTracker, things: &[Thing]) -> Option<[usize; 2]> {
    hinted(locator, things, Hint::default())
}

#[test]
fn a_faint_hand_is_followed_but_not_found_afresh() {
    let mut locator = locator();
    assert_eq!(follow(&mut locator, &[(HAND, [9, 7], FAINT)]), None);
    assert_eq!(follow(&mut locator, &[(HAND, [8, 0], CLEAR)]), Some([8, 0]));
    for row in [2, 4, 6] {
        assert_eq!(follow(&mut locator, &[(HAND, [9, row], FAINT)]), Some([9, row]));
    }
    locator.restart();
    assert_eq!(follow(&mut locator, &[(HAND, [9, 6], FAINT)]), None);
}

#[test]
fn an_episode_may_begin_with_faint_fingertips_at_the_top_edge() {
    assert_eq!(follow(&mut locator(), &[(HAND, [9, 9], -2.2)]), None);
    let mut locator = locator();
    assert_eq!(follow(&mut locator, &[(LOOK_ALIKE, [9, 0], -2.2)]), Some([9, 0]));
    // The whole hand looks nothing like them.
    assert_eq!(follow(&mut locator, &[(HAND, [9, 4], -1.0)]), Some([9, 4]));
}

#[test]
fn a_hidden_hand_is_lost_at_once_and_forgotten_at_the_third_frame() {
    let wrist = (LOOK_ALIKE, [9, 4], -1.0);
    for (misses, afterwards) in [(1, Some([9, 8])), (2, Some([9, 8])), (3, None)] {
        let mut locator = locator();
        follow(&mut locator, &[(HAND, [9, 8], CLEAR)]);
        for _ in 0..misses {
            assert_eq!(follow(&mut locator, &[wrist]), None);
        }
        assert_eq!(follow(&mut locator, &[(HAND, [9, 8], FAINT)]), afterwards);
    }
}

#[test]
fn a_clear_hand_is_found_however_far_it_has_gone() {
    let mut locator = locator();
    follow(&mut locator, &[(LOOK_ALIKE, [3, 4], CLEAR)]);
    assert_eq!(follow(&mut locator, &[(HAND, [20, 16], 1.2)]), Some([20, 16]));
}

#[test]
fn a_look_alike_neither_takes_the_track_nor_keeps_it() {
    let tap = (LOOK_ALIKE, [19, 12], 0.5);
    let mut locator = locator();
    follow(&mut locator, &[(HAND, [5, 5], CLEAR), tap]);
    assert_eq!(follow(&mut locator, &[(HAND, [6, 6], -1.0), tap]), Some([6, 6]));
    assert_eq!(follow(&mut locator, &[(HAND, [6, 6], -1.0), tap]), Some([6, 6]));

    locator.restart();
    assert_eq!(follow(&mut locator, &[(HAND, [5, 5], 0.0), tap]), Some([19, 12]));
    assert_eq!(follow(&mut locator, &[(HAND, [7, 8], 0.8), tap]), Some([7, 8]));
}

#[test]
fn the_joints_choose_between_equals_and_cannot_lose_the_hand() {
    let at = |y: f64| Hint { tool: Some(Point3::new(0.3, y, 0.1)), place: None };
    let mut locator = locator();
    for (y, column) in [(0.0, 3), (0.05, 6), (0.1, 9)] {
        hinted(&mut locator, &[(HAND, [column, 8], CLEAR)], at(y));
    }
    let twins = [(HAND, [9, 8], -1.0), (HAND, [18, 8], -1.0)];
    assert_eq!(follow(&mut locator.clone(), &twins).map(|[x, _]| x), Some(9));
    assert_eq!(hinted(&mut locator.clone(), &twins, at(0.25)), Some([18, 8]));
    assert_eq!(hinted(&mut locator, &[(HAND, [9, 8], -4.0)], at(0.25)), Some([9, 8]));
}

#[test]
fn a_calibration_says_where_to_look_but_not_what_is_there() {
    let hint = Hint { tool: None, place: Some([0.4, 0.47]) };
    let tap = (LOOK_ALIKE, [19, 12], -1.0);
    assert_eq!(hinted(&mut locator(), &[(HAND, [9, 8], -2.0), tap], hint), Some([9, 8]));
    assert_eq!(hinted(&mut locator(), &[tap], hint), None);
    assert_eq!(hinted(&mut locator(), &[(HAND, [20, 3], CLEAR)], hint), Some([20, 3]));
}

#[test]
fn a_damaged_hand_model_is_refused() {
    assert!(HandModel::parse(&model_text().replace('\n', "\r\n"), WIDTH).is_some());
    for (from, to) in [("hand 1", "hand 2"), ("20 ", ""), ("20", "nan"), ("-12 ", "")] {
        assert!(HandModel::parse(&model_text().replace(from, to), WIDTH).is_none(), "{to}");
    }
}
