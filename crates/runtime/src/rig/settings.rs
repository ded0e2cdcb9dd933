//! What a rig says.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tendon_camera::{Exemplar, ReferenceView, read_image};
use tendon_driver::ButtonWiring;
use tendon_motion::arm::{JOINTS, Joints, poses};
use tendon_motion::kinematics::{ToolPose, inverse};
use tendon_motion::safety::{Limit, Limits};
use tendon_policy::PixelNeeds;
use tracing::{info, warn};

use super::Devices;
use crate::camera::Camera;
use crate::locator::{CameraCalibration, DetectorChoice, GripperLocator};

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
    /// Where its stop button is connected.
    pub stop_button: Option<ButtonWiring>,
    /// The user's named poses.
    pub poses: BTreeMap<String, Joints>,
    /// The camera, once it is calibrated.
    pub camera: Option<CameraCalibration>,
    /// What commands use unless they are told otherwise.
    pub devices: Devices,
    /// The file that all this came from.
    pub path: Option<PathBuf>,
    /// Its text without the devices, for recordings.
    pub text: String,
}

impl Rig {
    /// Every named pose. The user's own `start` or `home` takes the built-in one's place.
    pub fn all_poses(&self) -> BTreeMap<&str, Joints> {
        let own = self.poses.iter().map(|(name, joints)| (name.as_str(), *joints));
        BUILT_IN_POSES.into_iter().chain(own).collect()
    }

    /// Joints for the point of the workspace nearest to `pose`.
    pub fn joints_for(&self, pose: &ToolPose, near: &Joints) -> anyhow::Result<Joints> {
        let inside =
            ToolPose { position: self.limits.envelope.nearest(&pose.isometry()).0, ..*pose };
        Ok(inverse(&inside.isometry(), near)?)
    }

    /// Refuses an angle that its joint may not take.
    pub fn check_joint_range(&self, joints: &Joints) -> anyhow::Result<()> {
        for ((joint, (low, high)), angle) in JOINTS.iter().zip(self.limits.joint_range).zip(joints)
        {
            anyhow::ensure!(
                (low..=high).contains(angle),
                "{angle} is outside the {} joint's range; give {low:.2} to {high:.2} radians",
                joint.name
            );
        }
        Ok(())
    }

    /// What this arm's fingers look like.
    pub fn exemplar(&self) -> Option<Exemplar> {
        self.camera.as_ref()?.exemplar.clone()
    }

    /// The view at calibration. A rig file that was copied or typed without it still works.
    pub fn reference_view(&self) -> Option<ReferenceView> {
        let picture = read_image(CameraCalibration::reference_path(self.path.as_ref()?));
        let picture = picture.inspect_err(|problem| {
            warn!("Warning: a small bump of the camera cannot be noticed ({problem}); run `tendon calibrate camera`.")
        });
        picture.ok().as_ref().map(ReferenceView::new)
    }

    /// Starts the locator for a run through this rig's `camera`, and says which it is.
    pub fn start_locator(
        &self,
        choice: &DetectorChoice,
        needs: PixelNeeds,
        marker_by_default: bool,
        camera: &mut dyn Camera,
    ) -> anyhow::Result<GripperLocator> {
        let mut locator = choice.locator(self.exemplar(), needs, marker_by_default)?;
        // The calibration is of the rig's own camera, and says nothing of a video.
        if let Some(calibration) = self.camera.as_ref().filter(|_| !camera.is_video()) {
            if let Some(frame) = camera.take() {
                calibration.projection_for(&frame).map_err(anyhow::Error::msg)?;
            }
            locator.reference = self.reference_view();
            locator.calibration = Some(calibration.clone());
        }
        info!("Detector: {}", locator.description());
        Ok(locator)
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
