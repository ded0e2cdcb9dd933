//! Arguments that several commands share, and what each group of them opens.

mod arm;
mod detector;
mod dialect;
mod model;
mod plan;
mod planner;
mod policy;
mod record;
mod remembered;
mod remote;
mod server;
mod shapes;
mod steer;
mod wrist;

pub use arm::{ArmArgs, NewRigArgs, challenge};
pub use detector::{DetectorArgs, PixelArgs, WeightsArgs};
pub use dialect::DialectArgs;
pub use model::RunningArgs;
pub use plan::PlanArgs;
pub use planner::PlannerArgs;
pub use policy::{PolicyArgs, Rotation, Switch};
pub use record::{RecordArgs, USUAL_VIEW, ViewArgs};
pub use remembered::with_devices;
pub use server::AccessArgs;
pub use shapes::ShapeArgs;
pub use steer::SteerArgs;
pub use wrist::WristArgs;
