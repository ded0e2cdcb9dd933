//! One bench's settings: the limits, and the stop button's wiring.

use std::path::{Path, PathBuf};

use anyhow::Context;
use gpiocdev::line::{Bias, Value};
use tendon_motion::arm::JOINTS;
use tendon_motion::realtime::StopButton;
use tendon_motion::safety::{Limit, Limits};

use super::{files, rig_file};

const MAX_RIG_BYTES: u64 = 256 * 1024;

/// The default is the built-in profile, with Emma-X's box as the workspace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rig {
    /// What the gate and the monitors enforce.
    pub limits: Limits,
    /// One for each keep-out box.
    pub keep_out_names: Vec<String>,
    /// The GPIO chip and line of a normally closed button to ground.
    pub stop_button: Option<(PathBuf, u32)>,
}

impl Rig {
    /// Where a real arm's rig file is looked for when none is named.
    pub fn default_path() -> PathBuf {
        files::user_folder("XDG_CONFIG_HOME", ".config").join("rig.toml")
    }

    /// Reads and checks a rig file.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        rig_file::parse(&files::read_text(path, MAX_RIG_BYTES)?)
            .with_context(|| format!("in the rig file {}", path.display()))
    }

    /// Claims the button's line, if the rig has one.
    pub fn open_stop_button(&self) -> anyhow::Result<Option<StopButton>> {
        let Some((chip, line)) = &self.stop_button else { return Ok(None) };
        let request = gpiocdev::Request::builder()
            .on_chip(chip)
            .with_consumer("tendon")
            .with_line(*line)
            .as_input()
            .with_bias(Bias::PullUp)
            .request()
            .with_context(|| format!("cannot read the stop button on line {line} of {}; check [stop_button] in the rig file against `gpioinfo`", chip.display()))?;
        // Only a closed circuit lets the arm run: a cut wire or a failed read is a stop.
        Ok(Some(Box::new(move || !matches!(request.lone_value(), Ok(Value::Inactive)))))
    }

    /// `limit` as the end of "held at …".
    pub fn describe(&self, limit: Limit) -> String {
        match limit {
            Limit::Workspace => "the workspace boundary".into(),
            Limit::Floor => "the workspace boundary (floor)".into(),
            Limit::ArmSpace => "the boundary for the wrist and elbow".into(),
            Limit::Base => "the arm's own base".into(),
            Limit::KeepOut(index) => format!(
                "the keep-out box \"{}\"",
                self.keep_out_names.get(index).map_or("", String::as_str)
            ),
            Limit::Joint(joint) => format!("the end of the {} joint's range", JOINTS[joint].name),
            Limit::Reach => "the limit of the arm's reach".into(),
            Limit::Speed => "a speed limit".into(),
            Limit::Invalid => "an invalid set-point".into(),
        }
    }
}
