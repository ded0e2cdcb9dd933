//! One bench's settings: the limits, and the stop button's wiring.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;
use gpiocdev::line::{Bias, Value};
use tendon_motion::arm::{JOINTS, Joints, poses};
use tendon_motion::realtime::StopButton;
use tendon_motion::safety::{Limit, Limits};
use toml_edit::{DocumentMut, Item, Table, Value as Toml};

use super::sight::CameraCalibration;
use super::{files, rig_file};

const MAX_RIG_BYTES: u64 = 256 * 1024;
const NEW_FILE: &str =
    "# A Tendon rig file. Metres in the base frame: x forward, y left, z up.\nversion = 1\n";

/// The poses that every rig has, unless it gives its own.
const BUILT_IN_POSES: [(&str, Joints); 3] =
    [("home", poses::HOME), ("sleep", poses::SLEEP), ("start", poses::START)];

/// The default is the built-in profile, with Emma-X's box as the workspace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rig {
    /// What the gate and the monitors enforce.
    pub limits: Limits,
    /// Whether the file says where the fingers may go.
    pub has_workspace: bool,
    /// One for each keep-out box.
    pub keep_out_names: Vec<String>,
    /// The GPIO chip and line of a normally closed button to ground.
    pub stop_button: Option<(PathBuf, u32)>,
    /// The user's named poses.
    pub poses: BTreeMap<String, Joints>,
    /// The camera, once it is calibrated.
    pub camera: Option<CameraCalibration>,
    /// The file that all this came from, for recordings.
    pub text: String,
}

impl Rig {
    /// Where a real arm's rig file is looked for when none is named.
    pub fn default_path() -> PathBuf {
        files::user_folder("XDG_CONFIG_HOME", ".config").join("rig.toml")
    }

    /// Reads and checks a rig file.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Self::parse(&files::read_text(path, MAX_RIG_BYTES)?)
            .with_context(|| format!("in the rig file {}", path.display()))
    }

    /// Checks a rig file's text.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        Ok(Self { text: text.into(), ..rig_file::parse(text)? })
    }

    /// The same for an arm on a port. With no word of where its table is, it is taken to stand on it.
    pub fn for_port(mut self) -> Self {
        if !self.has_workspace {
            self.limits.envelope.table = Some(0.0);
            tracing::info!(
                "The rig has no [workspace], so the fingertips stay above the plane of the arm's base. If your table is lower or higher, run `tendon calibrate workspace`."
            );
        }
        self
    }

    /// Every named pose. The user's own `start` or `home` takes the built-in one's place.
    pub fn all_poses(&self) -> BTreeMap<&str, Joints> {
        let own = self.poses.iter().map(|(name, joints)| (name.as_str(), *joints));
        BUILT_IN_POSES.into_iter().chain(own).collect()
    }

    /// Edits the rig file at `path`, or starts one. Comments are kept, and so is the old file if the
    /// new one would not load.
    pub fn update(path: &Path, edit: impl FnOnce(&mut DocumentMut)) -> anyhow::Result<()> {
        // Through a link, so that it is not replaced by a copy.
        let path = &std::fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let text = if path.exists() {
            files::read_text_exactly(path, MAX_RIG_BYTES)?
        } else {
            NEW_FILE.to_owned()
        };
        let mut document: DocumentMut =
            text.parse().with_context(|| format!("in the rig file {}", path.display()))?;
        edit(&mut document);
        let text = document.to_string();
        rig_file::parse(&text).with_context(|| {
            format!("{} is unchanged, because the result would be refused", path.display())
        })?;
        Ok(tendon_host::write(path, text.as_bytes())?)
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
            Limit::Table => "the table".into(),
            Limit::ArmSpace => "the boundary for the wrist and elbow".into(),
            Limit::Base => "the arm's own base".into(),
            Limit::KeepOut(index) => format!(
                "the keep-out box \"{}\"",
                self.keep_out_names.get(index).map_or("", String::as_str)
            ),
            Limit::Joint(joint) => format!("the end of the {} joint's range", JOINTS[joint].name),
            Limit::Reach => "the limit of the arm's reach".into(),
            Limit::WristFlip => {
                "a straight wrist, which would have to spin half a turn to go on".into()
            }
            Limit::Contact => "something that the arm has touched".into(),
            Limit::Speed => "a speed limit".into(),
            Limit::Invalid => "an invalid set-point".into(),
        }
    }
}

/// Sets `key` in `table`, in whatever letter case the user wrote them, with `comment` after it.
pub fn set_value(
    document: &mut DocumentMut,
    table: &str,
    key: &str,
    value: impl Into<Toml>,
    comment: &str,
) {
    let spelling = |item: &Item, name: &str| {
        let written = item
            .as_table_like()
            .and_then(|table| table.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)));
        written.map_or(name, |(key, _)| key).to_owned()
    };
    let table = spelling(document.as_item(), table);
    let table = document.entry(&table).or_insert(Item::Table(Table::new()));
    // An inline table has no room for a comment.
    let suffix = if table.is_table() { format!("  # {comment}") } else { String::new() };
    let key = spelling(table, key);
    table[key] = Item::Value(value.into().decorated(" ", suffix));
}
