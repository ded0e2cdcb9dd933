//! The argument that adds a camera on the wrist.

use tendon_runtime::camera::{Camera, with_wrist};

#[derive(clap::Args)]
pub struct WristArgs {
    /// A second camera, on the wrist. Its frames are recorded, shown, and sent to remote policies
    #[arg(long, value_name = "DEVICE|URL", requires = "camera", conflicts_with = "sim")]
    wrist_camera: Option<String>,
}

impl WristArgs {
    pub fn add_to(&self, camera: Box<dyn Camera>) -> anyhow::Result<Box<dyn Camera>> {
        with_wrist(camera, self.wrist_camera.as_deref())
    }
}
