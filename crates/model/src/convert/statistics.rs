//! Chooses a checkpoint's action statistics, and checks that they are this arm's kind.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;

use super::{
    ConvertError,
    files::{CONFIG, read_json},
};
use crate::ActionStatistics;

/// Fine-tuning leaves the new data set's statistics here and not in `config.json`.
pub const STATISTICS: &str = "dataset_statistics.json";

/// The name, the unit and the largest size of each axis of a step that the arm takes.
const AXES: [(&str, &str, f64); 6] = [
    ("dx", "metres", 0.1),
    ("dy", "metres", 0.1),
    ("dz", "metres", 0.1),
    ("droll", "radians", 0.8),
    ("dpitch", "radians", 0.8),
    ("dyaw", "radians", 0.8),
];
/// A measured opening strays a little from 0 to 1.
const GRIPPER_SLACK: f64 = 0.1;
const REMEDY: &str = "so the model was trained for another robot or in other units; \
    use one trained on this arm's steps, as Bridge's are";

/// Statistics by the name of their data set.
pub type ByDataSet = BTreeMap<String, serde_json::Value>;

/// The statistics that a checkpoint's weights were trained with.
pub struct Statistics {
    pub data_set: String,
    pub action: ActionStatistics,
    /// They have replaced those that the config inherited from a base model.
    pub are_a_fine_tunes: bool,
}

impl Statistics {
    /// The `wanted` data set's, or the only one's. As in OpenVLA, a folder's own file replaces
    /// those `in_config`.
    pub fn read(
        folder: &Path,
        in_config: &ByDataSet,
        wanted: Option<&str>,
    ) -> Result<Self, ConvertError> {
        let has_own = folder.join(STATISTICS).exists();
        let path = folder.join(if has_own { STATISTICS } else { CONFIG });
        let all = if has_own { &read_json(&path)? } else { in_config };
        let keys: Vec<String> = all.keys().cloned().collect();
        let unclear = |has| ConvertError::UnnormKey { path: path.clone(), has, keys: keys.clone() };
        let key = match (wanted, &keys[..]) {
            (_, []) => return Err(ConvertError::invalid(&path, "it has no norm_stats")),
            (Some(key), _) if all.contains_key(key) => key,
            (None, [only]) => only,
            (Some(key), _) => return Err(unclear(format!("no action statistics for {key:?}"))),
            _ => return Err(unclear(format!("action statistics for {} data sets", keys.len()))),
        };
        let action = checked(&all[key]["action"]).map_err(|problem| {
            ConvertError::invalid(&path, format!("the action statistics of {key:?} {problem}"))
        })?;
        Ok(Self { data_set: key.into(), action, are_a_fine_tunes: all != in_config })
    }
}

fn checked(action: &serde_json::Value) -> Result<ActionStatistics, String> {
    if let Some(width) = action["q01"].as_array().map(Vec::len).filter(|width| *width != 7) {
        return Err(format!("have {width} numbers to an action, not 7, {REMEDY}"));
    }
    let statistics = ActionStatistics::deserialize(action)
        .map_err(|error| format!("cannot be read: {error}"))?;
    check(&statistics).map(|()| statistics)
}

/// Refuses a range of actions that are not this arm's steps.
pub fn check(ActionStatistics { q01, q99, mask }: &ActionStatistics) -> Result<(), String> {
    if q01.iter().zip(q99).any(|(low, high)| low > high) {
        return Err("have a q01 above its q99".into());
    }
    for (axis, (name, unit, most)) in AXES.into_iter().enumerate() {
        let [low, high] = if mask[axis] { [q01[axis], q99[axis]] } else { [-1.0, 1.0] };
        if low < -most || high > most {
            return Err(format!(
                "are not steps in {unit}: {name} spans {low} to {high}, and one step may be \
                 {most} {unit} at most, {REMEDY}"
            ));
        }
    }
    let (closed, open) = (q01[6], q99[6]);
    if closed < -GRIPPER_SLACK || !(0.5..=1.0 + GRIPPER_SLACK).contains(&open) && open != 0.0 {
        return Err(format!(
            "give the gripper as {closed} to {open}, not as 0 (closed) to 1 (open), {REMEDY}"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_steps_in_metres_and_radians_pass() {
        let bridge = include_str!("../../../policy/tests/data/bridge_stats.json");
        let bridge: serde_json::Value = serde_json::from_str(bridge).unwrap();
        assert!(checked(&bridge).is_ok());
        for (part, axis, value, words) in [
            ("q99", 0, json!(0.1), None),
            ("q99", 0, json!(0.101), Some("not steps in metres: dx")),
            ("q01", 2, json!(-26.0), Some("not steps in metres: dz")),
            ("q99", 5, json!(11.8), Some("not steps in radians: dyaw")),
            ("mask", 1, json!(false), Some("dy spans -1 to 1")),
            ("q01", 6, json!(-1.0), Some("the gripper as -1 to 1")),
            ("q99", 6, json!(100.0), Some("the gripper as 0 to 100")),
            ("q99", 6, json!(0.08), Some("the gripper as 0 to 0.08")),
            ("q01", 3, json!(0.5), Some("q01 above")),
        ] {
            let mut edited = bridge.clone();
            edited[part][axis] = value;
            match (checked(&edited), words) {
                (Err(problem), Some(words)) => assert!(problem.contains(words), "{problem}"),
                (outcome, _) => assert!(outcome.is_ok() && words.is_none(), "{outcome:?}"),
            }
        }
        let two_arms = json!({ "q01": vec![0; 14], "q99": vec![0; 14] });
        assert!(checked(&two_arms).unwrap_err().contains("14 numbers"));
    }
}
