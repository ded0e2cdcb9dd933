//! Which of a feature's values is which, by the names that the dataset gives them.

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use crate::AXES;

const WANTED: &str = "x, y, z, roll, pitch, yaw and the gripper, as in Bridge";
const JOINTS: [&str; 8] = ["joint", "motor", "servo", "shoulder", "elbow", "waist", "j", "q"];
const QUATERNIONS: [&str; 6] = ["quat", "quaternion", "qx", "qw", "rw", "w"];
/// `rx` is a rotation vector's name in some libraries, and an Euler angle's in others.
const ROTATION_VECTORS: [&str; 6] = ["wx", "rx", "drx", "rotvec", "axis_angle", "axisangle"];
const GRIPPERS: [&str; 5] = ["gripper", "grip", "grasp", "opening", "jaw"];
/// With a number, these say nothing of what a value is.
const PLACEHOLDERS: [&str; 5] = ["", "state", "action", "dim", "observation_state"];

/// Where in a row's list each of Bridge's seven values is.
#[derive(Debug, PartialEq)]
pub struct Layout {
    places: [usize; 7],
    width: usize,
    /// Bridge's state has a zero before the gripper's opening.
    unnamed_padding: Option<usize>,
}

impl Layout {
    /// For a state, all of whose values are used. Without names it is taken to be in Bridge's order.
    pub fn of_state(width: usize, names: &Value) -> anyhow::Result<Self> {
        let names = normalised(names);
        let has = |words: &[&str]| names.iter().any(|name| has_word(name, words));
        if has(&JOINTS) {
            bail!(
                "its names {names:?} are those of joint angles; convert it to {WANTED}, or if it is that already, name it so"
            );
        } else if has(&QUATERNIONS) {
            bail!("it holds a quaternion; convert it to {WANTED}");
        } else if has(&ROTATION_VECTORS) {
            bail!(
                "its names {names:?} are those of a rotation vector; convert it to {WANTED}, or if it is that already, name it so"
            );
        }
        ensure!([7, 8].contains(&width), "it has {width} values; convert it to {WANTED}");
        let is_placeholder = |name: &String| PLACEHOLDERS.contains(&name.as_str());
        if names.len() != width || names.iter().all(is_placeholder) {
            return Ok(Self::in_order(width));
        }
        Self::named(width, &names).with_context(|| {
            format!("its names {names:?} do not say which value is which; name them {WANTED}")
        })
    }

    /// For an action, of which only the gripper's command must be understood.
    pub fn of_action(width: usize, names: &Value) -> anyhow::Result<Self> {
        let names = normalised(names);
        ensure!(width == 7, "it has {width} values; convert it to {WANTED}");
        ensure!(
            !names.iter().any(|name| has_word(name, &JOINTS)),
            "its names {names:?} are those of joint angles; convert it to {WANTED}"
        );
        Ok(Self::named(width, &names).unwrap_or(Self::in_order(width)))
    }

    /// Bridge's seven values, from a row's.
    pub fn pick(&self, values: &[f64]) -> anyhow::Result<[f64; 7]> {
        ensure!(
            values.len() == self.width && self.unnamed_padding.is_none_or(|at| values[at] == 0.0),
            "a row is not {WANTED}; convert it first"
        );
        Ok(self.places.map(|at| values[at]))
    }

    fn in_order(width: usize) -> Self {
        let places = [0, 1, 2, 3, 4, 5, width - 1];
        Self { places, width, unnamed_padding: (width == 8).then_some(6) }
    }

    fn named(width: usize, names: &[String]) -> Option<Self> {
        let axes: Vec<_> = names.iter().take(width).map(|name| axis(name)).collect();
        let mut places = [0; 7];
        for (axis, place) in places.iter_mut().enumerate() {
            *place = axes.iter().rposition(|&named| named == Some(axis))?;
        }
        Some(Self { places, width, unnamed_padding: None })
    }
}

/// LeRobot writes a list of names, or an object that holds the list. `ee.Pos-1` becomes `ee_pos`.
fn normalised(names: &Value) -> Vec<String> {
    let list = names.as_object().and_then(|groups| groups.values().next()).unwrap_or(names);
    let words = |name: &str| {
        let words = name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("_").to_lowercase()
    };
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(words).collect()
}

fn has_word(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| format!("_{name}_").contains(&format!("_{word}_")))
}

/// Its place in Bridge's order, for a name such as `x`, `dyaw`, `ee_pos_x` or `euler_z`.
fn axis(name: &str) -> Option<usize> {
    let is_named = |axis: &&str| has_word(name, &[axis, &format!("d{axis}")]);
    match AXES[..6].iter().position(is_named) {
        Some(axis @ 0..3) if has_word(name, &["euler", "rpy"]) => Some(axis + 3),
        Some(0..3) if has_word(name, &["rot", "rotation", "ori", "orientation", "angle"]) => None,
        None if has_word(name, &GRIPPERS) => Some(6),
        axis => axis,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of_state(names: &str) -> anyhow::Result<Layout> {
        let names: Vec<_> = names.split(' ').collect();
        Layout::of_state(names.len(), &json!({ "motors": names }))
    }

    #[test]
    fn names_say_where_each_value_is() {
        for (names, places) in [
            ("x y z roll pitch yaw pad gripper", [0, 1, 2, 3, 4, 5, 7]),
            ("Gripper.pos ee.X ee.Y ee.Z ee.Yaw ee.Pitch ee.Roll", [1, 2, 3, 6, 5, 4, 0]),
            ("pos_x pos_y pos_z euler_x euler_y euler_z grip", [0, 1, 2, 3, 4, 5, 6]),
            ("state_0 state_1 state_2 state_3 state_4 state_5 state_6", [0, 1, 2, 3, 4, 5, 6]),
        ] {
            assert_eq!(of_state(names).unwrap().places, places, "{names}");
        }
        let unnamed = Layout::of_state(8, &Value::Null).unwrap();
        assert_eq!(unnamed.pick(&[1., 2., 3., 4., 5., 6., 0., 7.]).unwrap()[6], 7.0);
        assert!(unnamed.pick(&[1., 2., 3., 4., 5., 6., 0.5, 7.]).is_err());
    }

    #[test]
    fn other_quantities_are_refused_by_their_names() {
        for (names, cause) in [
            ("motor_0 motor_1 motor_2 motor_3 motor_4 motor_5 motor_6", "joint angles"),
            ("q1 q2 q3 q4 q5 q6 gripper", "joint angles"),
            ("x y z rx ry rz rw gripper", "quaternion"),
            ("ee.x ee.y ee.z ee.wx ee.wy ee.wz ee.gripper_pos", "rotation vector"),
            ("x y z axis_angle1 axis_angle2 axis_angle3 gripper gripper", "rotation vector"),
            ("x y z rot_x rot_y rot_z gripper", "which value is which"),
            ("x y z gripper", "4 values"),
        ] {
            let error = of_state(names).unwrap_err().to_string();
            assert!(error.contains(cause), "{names}: {error}");
        }
    }
}
