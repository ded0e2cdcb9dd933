//! The rig file's TOML. It is strict: a misspelt limit must never become a default.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use firmware_bridge::control_table::RADIANS_PER_TICK;
use serde::Deserialize;
use tendon_driver::ButtonWiring;
use tendon_motion::arm::{GRIPPER, JOINTS, Joints, poses};
use tendon_motion::kinematics::Friction;
use tendon_motion::safety::{Excess, MAX_KEEP_OUTS, Region, Zone};
use toml::Spanned;

use super::{Devices, Rig, devices};
use crate::locator::CameraTable;
use crate::toml_file::{Numbers, Setting, Source};

const VERSION: u32 = 1;
/// Metres. Anything farther is a value in the wrong unit.
const COORDINATES: RangeInclusive<f64> = -3.0..=3.0;
/// Metres. A workspace must leave the hand this much room over its table.
const HAND_HEIGHT: f64 = 0.06;
const PARKING: [Joints; 2] = [poses::SLEEP, poses::LIFTED];

/// Degrees. Any more would put the cradle past a servo's own limit: the horn has to be remounted.
pub(crate) const MAX_JOINT_OFFSET: f64 = 3.2;
/// Degrees: under half the spacing of the horn's holes.
pub(crate) const MAX_GRIPPER_OFFSET: f64 = 20.0;
pub(crate) const MASS_SCALES: RangeInclusive<f64> = 0.6..=1.6;
pub(crate) const FRICTION_SHARES: RangeInclusive<f64> = 0.0..=1.3;
pub(crate) const DRY_FRICTIONS: RangeInclusive<f64> = 0.0..=0.4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: i64,
    workspace: Setting<Workspace>,
    arm_space: Setting<Corners>,
    #[serde(default)]
    keep_out: Vec<Spanned<KeepOut>>,
    #[serde(default)]
    limits: MotionLimits,
    #[serde(default)]
    joint_range_deg: BTreeMap<String, Spanned<Numbers<2>>>,
    stop_button: Option<ButtonWiring>,
    camera: Option<CameraTable>,
    devices: Option<Devices>,
    #[serde(default)]
    calibration: Calibration,
    #[serde(default)]
    poses: BTreeMap<String, Spanned<Numbers<6>>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Calibration {
    joint_offsets_deg: Setting<Numbers<6>>,
    gripper_offset_deg: Setting<f64>,
    mass_scale: Setting<f64>,
    friction: Setting<Numbers<2>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Corners {
    low: Spanned<Numbers<3>>,
    high: Spanned<Numbers<3>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Workspace {
    low: Spanned<Numbers<3>>,
    high: Spanned<Numbers<3>>,
    table: Setting<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeepOut {
    name: String,
    low: Spanned<Numbers<3>>,
    high: Spanned<Numbers<3>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct MotionLimits {
    tool_speed: Setting<f64>,
    joint_speed: Setting<f64>,
    joint_acceleration: Setting<f64>,
    joint_jerk: Setting<f64>,
    payload: Setting<f64>,
    contact_force: Setting<f64>,
    torque_allowance: Setting<Numbers<6>>,
}

impl Rig {
    /// Checks a rig file's text.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let source = Source { text, is_quotable: true };
        let file: File = source.read(VERSION)?;

        let camera = file.camera.map(|table| table.check(&source)).transpose()?;
        let mut rig = Self {
            stop_button: file.stop_button,
            camera,
            text: if file.devices.is_some() { devices::left_out_of(text)? } else { text.into() },
            devices: file.devices.unwrap_or_default(),
            ..Self::default()
        };
        source.apply_motion_limits(&file.limits, &mut rig)?;
        for (name, range) in &file.joint_range_deg {
            source.apply_joint_range(name, range, &mut rig)?;
        }
        source.apply_calibration(&file.calibration, &mut rig)?;
        for (name, joints) in file.poses {
            rig.poses.insert(name, source.numbers(&joints, -3.15..=3.15, "radians")?);
        }
        if let Some(workspace) = &file.workspace {
            let Workspace { low, high, table } = workspace.get_ref();
            rig.has_workspace = true;
            rig.limits.envelope.workspace = source.region(low, high)?;
            if let Some(table) = table {
                let below_the_top = *COORDINATES.start()..=high.get_ref().0[2] - HAND_HEIGHT;
                rig.limits.envelope.table = Some(source.scalar(table, below_the_top, "metres")?);
            }
            source.check_parking(&rig, workspace.span())?;
        }
        if let Some(corners) = &file.arm_space {
            let Corners { low, high } = corners.get_ref();
            rig.limits.envelope.arm_space = source.region(low, high)?;
            source.check_parking(&rig, corners.span())?;
        }
        for keep_out in &file.keep_out {
            if rig.keep_out_names.len() == MAX_KEEP_OUTS {
                let problem =
                    format!("at most {MAX_KEEP_OUTS} keep-out boxes are allowed; merge some");
                return Err(source.at(keep_out.span(), problem));
            }
            let KeepOut { name, low, high } = keep_out.get_ref();
            rig.limits.envelope.keep_outs.push(source.region(low, high)?);
            rig.keep_out_names.push(name.clone());
            source.check_parking(&rig, keep_out.span())?;
        }
        Ok(rig)
    }
}

impl Source<'_> {
    fn region(
        &self,
        low: &Spanned<Numbers<3>>,
        high: &Spanned<Numbers<3>>,
    ) -> anyhow::Result<Region> {
        let from = self.numbers(low, COORDINATES, "metres")?;
        let to = self.numbers(high, COORDINATES, "metres")?;
        if let Some(axis) = (0..3).find(|&axis| from[axis] >= to[axis]) {
            let problem = format!("`high` must be above `low` in {}", ["x", "y", "z"][axis]);
            return Err(self.at(high.span(), problem));
        }
        Ok(Region::new(from, to))
    }

    fn apply_motion_limits(&self, file: &MotionLimits, rig: &mut Rig) -> anyhow::Result<()> {
        let limits = &mut rig.limits;
        // At any mix of these, the gate can still plan a stop.
        for (setting, limit, allowed, unit) in [
            (&file.tool_speed, &mut limits.tool_speed, 0.01..=0.5, "m/s"),
            (&file.joint_speed, &mut limits.joint_speed, 0.1..=2.5, "rad/s"),
            (&file.joint_acceleration, &mut limits.joint_acceleration, 5.0..=30.0, "rad/s²"),
            (&file.joint_jerk, &mut limits.joint_jerk, 100.0..=2000.0, "rad/s³"),
            (&file.payload, &mut limits.payload, 0.0..=0.5, "kg"),
            (&file.contact_force, &mut limits.contact_force, 5.0..=40.0, "N"),
        ] {
            if let Some(setting) = setting {
                *limit = self.scalar(setting, allowed, unit)?;
            }
        }
        if let Some(allowance) = &file.torque_allowance {
            limits.torque_allowance = self.numbers(allowance, 0.1..=4.0, "N·m")?;
        }
        Ok(())
    }

    fn apply_calibration(&self, file: &Calibration, rig: &mut Rig) -> anyhow::Result<()> {
        let limits = &mut rig.limits;
        let ticks = |degrees: f64| (degrees.to_radians() / RADIANS_PER_TICK).round() as i32;
        if let Some(offsets) = &file.joint_offsets_deg {
            let offsets = self.numbers(offsets, -MAX_JOINT_OFFSET..=MAX_JOINT_OFFSET, "degrees")?;
            for ((joint, range), degrees) in JOINTS.iter().zip(&mut limits.joint_range).zip(offsets)
            {
                joint.servos.iter().for_each(|&servo| limits.zero_offsets[servo] = ticks(degrees));
                // The servo's own limits are in what it reads, and it drops goals past them silently.
                let (low, high) = joint.range();
                let offset = f64::from(ticks(degrees)) * RADIANS_PER_TICK;
                *range = (range.0.max(low - offset), range.1.min(high - offset));
            }
        }
        if let Some(offset) = &file.gripper_offset_deg {
            let degrees =
                self.scalar(offset, -MAX_GRIPPER_OFFSET..=MAX_GRIPPER_OFFSET, "degrees")?;
            limits.zero_offsets[GRIPPER] = ticks(degrees);
        }
        if let Some(scale) = &file.mass_scale {
            limits.mass_scale = self.scalar(scale, MASS_SCALES, "times the maker's masses")?;
        }
        if let Some(friction) = &file.friction {
            let [share, dry] = friction.get_ref().0;
            self.within(friction.span(), &[share], &FRICTION_SHARES, "times the load")?;
            self.within(friction.span(), &[dry], &DRY_FRICTIONS, "N·m")?;
            limits.friction = Some(Friction { share, dry });
        }
        Ok(())
    }

    fn apply_joint_range(
        &self,
        name: &str,
        range: &Spanned<Numbers<2>>,
        rig: &mut Rig,
    ) -> anyhow::Result<()> {
        let Some(joint) = JOINTS.iter().position(|joint| joint.name == name) else {
            let names = JOINTS.each_ref().map(|joint| joint.name).join(", ");
            return Err(self.at(range.span(), format!("unknown joint; choose from {names}")));
        };
        let (lowest, highest) = JOINTS[joint].range();
        let allowed = lowest.to_degrees().round()..=highest.to_degrees().round();
        let degrees = self.numbers(range, allowed, "degrees")?;
        let [low, high] = degrees.map(|degrees| degrees.to_radians().clamp(lowest, highest));
        if let Some(pose) = PARKING.iter().find(|pose| !(low..=high).contains(&pose[joint])) {
            let needed = pose[joint].to_degrees();
            let problem =
                format!("parking needs this joint at {needed:.0}°; give [low, high] around that");
            return Err(self.at(range.span(), problem));
        }
        rig.limits.joint_range[joint] = (low, high);
        Ok(())
    }

    fn check_parking(&self, rig: &Rig, span: Range<usize>) -> anyhow::Result<()> {
        let barred =
            |pose| rig.limits.envelope.excess(pose, Zone::Transit).beyond(&Excess::NONE, 0.0);
        let Some(limit) = PARKING.iter().find_map(barred) else { return Ok(()) };
        let crossed = rig.describe(limit);
        let problem = format!(
            "the arm could not be parked: its sleep pose would cross {crossed}; change this box"
        );
        Err(self.at(span, problem))
    }
}
