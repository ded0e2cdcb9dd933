//! Arguments that several commands share, and what each group of them opens.

mod arm;
mod detector;
mod dialect;
mod model;
mod plan;
mod planner;
mod policy;
mod record;
mod remote;
mod shapes;
mod steer;

pub use arm::{ArmArgs, NewRigArgs, challenge};
pub use detector::{DetectorArgs, PixelArgs, WeightsArgs};
pub use dialect::DialectArgs;
pub use model::RunningArgs;
pub use plan::PlanArgs;
pub use planner::PlannerArgs;
pub use policy::{PolicyArgs, Rotation, Switch};
pub use record::{RecordArgs, USUAL_VIEW, ViewArgs};
pub use remote::{MAX_PEM_BYTES, api_key};
pub use shapes::ShapeArgs;
pub use steer::SteerArgs;
