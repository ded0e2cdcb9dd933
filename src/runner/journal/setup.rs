//! The model and the rig, as a recording states them.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Context;
use tendon_record::recording::{Limits, Model, Scene, Setup, VERSION};

use crate::runner::policy_source::PolicySource;
use crate::runner::rig::Rig;
use crate::runner::sight::Sight;

/// Reading all of a 15 GB model would hold up every run. Training changes every layer.
const SAMPLES: u64 = 256;
const SAMPLE_BYTES: u64 = 16 << 10;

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
pub fn describe_model(
    description: &str,
    source: &PolicySource,
    sight: &Sight,
) -> anyhow::Result<Model> {
    Ok(Model {
        description: description.into(),
        fingerprint: source.fingerprint()?,
        detector: sight.description(),
    })
}

/// A model file's size, and the CRC-32 of evenly spaced pieces of it. For the built-in model, the
/// same of the program.
pub fn fingerprint(file: Option<&Path>) -> anyhow::Result<String> {
    let path = file.unwrap_or(Path::new("/proc/self/exe"));
    let sample = || -> std::io::Result<String> {
        let (file, mut sum) = (File::open(path)?, crc32fast::Hasher::new());
        let (size, mut piece) = (file.metadata()?.len(), vec![0; SAMPLE_BYTES as usize]);
        for offset in (0..size).step_by((size / SAMPLES).max(SAMPLE_BYTES) as usize) {
            let piece = &mut piece[..(size - offset).min(SAMPLE_BYTES) as usize];
            file.read_exact_at(piece, offset)?;
            sum.update(piece);
        }
        Ok(format!("{size}-{:08x}", sum.finalize()))
    };
    sample().with_context(|| format!("cannot read {}; check the path", path.display()))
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
