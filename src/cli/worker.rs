//! The hidden commands that the policy's, the detector's and the planner's child processes run.

use super::Exit;

pub fn run() -> anyhow::Result<Exit> {
    tendon_policy::local::serve()?;
    Ok(Exit::Normal)
}

pub fn detect(weights: &std::path::Path) -> anyhow::Result<Exit> {
    tendon::runner::sight::network::serve(weights)?;
    Ok(Exit::Normal)
}

pub fn plan() -> anyhow::Result<Exit> {
    tendon_planner::local::serve();
    Ok(Exit::Failed)
}
