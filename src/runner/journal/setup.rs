//! The model and the rig, as a recording states them.

use tendon_policy::Policy;
use tendon_record::recording::{Limits, Model, Scene, Setup, VERSION};

use crate::runner::rig::Rig;
use crate::runner::sight::Sight;

/// What this run of the program uses.
pub fn describe_setup(rig: &Rig, scene: Option<Scene>, model: Option<Model>) -> Setup {
    let limits = &rig.limits;
    let arguments = std::env::args_os().skip(1);
    Setup {
        version: VERSION,
        program: concat!("tendon ", env!("CARGO_PKG_VERSION")).into(),
        arguments: arguments.map(|word| without_secrets(&word.to_string_lossy())).collect(),
        scene,
        model,
        dry_run: false,
        rig_text: rig.text.clone(),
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
pub fn describe_model(policy: &dyn Policy, sight: &Sight) -> Model {
    Model {
        description: policy.description().into(),
        fingerprint: policy.fingerprint().into(),
        detector: sight.description(),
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
