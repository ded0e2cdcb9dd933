//! The runtime as a library: the demo model does one simulated task, while an observer follows it.
//!
//! Run it with `cargo run --release --workspace --example demo_episode`. For a real arm, take the
//! hardware from `Hardware::on_port`, give it a `camera::open`, and leave the policy unwrapped.

use std::time::Duration;

use tendon_driver::StopHandle;
use tendon_motion::arm::Purpose;
use tendon_policy::{LocalOptions, LocalPolicy, Policy, local};
use tendon_runtime::locator::DetectorChoice;
use tendon_runtime::{Episode, EpisodeOptions, Event, Observer, Rig, Robot};
use tendon_sim::{Scene, Simulator};

struct Printer;

impl Observer for Printer {
    fn observe(&mut self, event: Event) {
        if let Event::Answered { step, reply, .. } = event {
            println!("step {step}: {:?}", reply.answer.as_ref().map(|answer| &answer.actions));
        }
    }
}

fn main() -> anyhow::Result<()> {
    // A local model runs in a second copy of this program.
    if std::env::args().nth(1).as_deref() == Some(local::WORKER_COMMAND) {
        return Ok(local::serve()?);
    }
    let mut model = LocalPolicy::start(&LocalOptions::default())?;
    let mut locator = DetectorChoice::default().locator(None, model.info().needs, true)?;

    let scene = Scene::seeded(0);
    let (_, instruction) = scene.lay();
    let simulator = Simulator::new(scene);
    let mut policy = simulator.time(&mut model, Duration::from_millis(300));
    let mut robot =
        Robot::attach(simulator.hardware(), Rig::default(), Purpose::Work, StopHandle::default())?;
    let _printer = robot.events.subscribe(Printer);

    let mut episode =
        Episode::new(&mut robot, &mut locator, &mut policy, EpisodeOptions::default());
    println!("{instruction}: {}", episode.start(&instruction)?.words());
    Ok(())
}
