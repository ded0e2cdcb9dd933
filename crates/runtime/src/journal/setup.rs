//! The model and the rig, as a recording states them.

use tendon_policy::Policy;
use tendon_record::recording::{Limits, Model, Setup, VERSION};

use crate::Robot;
use crate::locator::GripperLocator;

/// What this run of the program uses.
pub(super) fn describe_setup(robot: &Robot, model: Option<Model>) -> Setup {
    let limits = &robot.rig.limits;
    let arguments = std::env::args_os().skip(1);
    Setup {
        version: VERSION,
        program: concat!("tendon ", env!("CARGO_PKG_VERSION")).into(),
        arguments: arguments.map(|word| without_secrets(&word.to_string_lossy())).collect(),
        scene: robot.scene.clone(),
        model,
        dry_run: robot.arm.is_only_watching(),
        rig_text: robot.rig.text.clone(),
        limits: Limits {
            workspace_low: limits.envelope.workspace.low.into(),
            workspace_high: limits.envelope.workspace.high.into(),
            joint_low: limits.joint_range.map(|range| range.0),
            joint_high: limits.joint_range.map(|range| range.1),
            tool_speed: limits.tool_speed,
            joint_speed: limits.joint_speed,
            joint_acceleration: limits.joint_acceleration,
            joint_jerk: limits.joint_jerk,
            pace: limits.pace,
            payload: limits.payload,
            torque_allowance: limits.torque_allowance,
        },
    }
}

/// The policy that answers, and its detector.
pub fn describe_model(policy: &dyn Policy, locator: &GripperLocator) -> Model {
    Model {
        description: policy.info().description.clone(),
        fingerprint: policy.info().fingerprint.clone(),
        detector: locator.description(),
    }
}

/// Recordings get shared, and a camera's URL may hold its password in any part but the host.
fn without_secrets(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.into() };
    let after_login = rest.rsplit('@').next().unwrap_or_default();
    format!("{scheme}://{}", after_login.split(['/', '?', '#']).next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_url_keeps_only_its_host() {
        let word = "--camera=http://me:p/ss@cam.local:81/video?pwd=x";
        assert_eq!(super::without_secrets(word), "--camera=http://cam.local:81");
    }
}
