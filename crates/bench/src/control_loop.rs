//! Times the real control thread while it drives an emulated arm over a pty.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde::Serialize;
use tendon_driver::{Scheduling, StopHandle};
use tendon_motion::arm::{Purpose, poses};
use tendon_motion::control::Command;
use tendon_motion::kinematics::RotationRule;
use tendon_runtime::latency::{Latencies, percentile_us};
use tendon_runtime::{Hardware, Rig, Robot};
use tendon_sim::{Physics, PtyArm, World};
use tendon_tabletop::Tabletop;
use tendon_types::Action;

/// Times are in microseconds.
#[derive(Serialize, derive_more::Display)]
#[display(
    "{ticks} ticks against the emulator, {} real-time scheduling, {stops} stops{}
         median     99%   worst (µs)
wake-up {wakeup_p50_us:7.1} {wakeup_p99_us:7.1} {wakeup_max_us:7.1}
compute {compute_p50_us:7.1} {compute_p99_us:7.1} {compute_max_us:7.1}",
    if *realtime { "with" } else { "WITHOUT" },
    causes.iter().flat_map(|cause| [", ", cause]).collect::<String>()
)]
pub struct LoopFigures {
    /// How many ticks were timed.
    pub ticks: usize,
    /// Whether the thread had SCHED_FIFO and locked memory.
    pub realtime: bool,
    /// Safety stops, after each of which the benchmark reset and went on.
    pub stops: usize,
    /// What caused them.
    pub causes: BTreeSet<&'static str>,
    /// From a tick's deadline to its start: the median.
    pub wakeup_p50_us: f64,
    /// Its 99th percentile.
    pub wakeup_p99_us: f64,
    /// Its worst.
    pub wakeup_max_us: f64,
    /// Monitors, planner, IK and gate, without the bus: the median.
    pub compute_p50_us: f64,
    /// Its 99th percentile.
    pub compute_p99_us: f64,
    /// Its worst.
    pub compute_max_us: f64,
}

/// A benchmark in progress.
pub struct LoopBench {
    running: Arc<AtomicBool>,
    thread: JoinHandle<anyhow::Result<LoopFigures>>,
}

impl LoopBench {
    /// Returns once the arm is attached and moving.
    pub fn start() -> anyhow::Result<Self> {
        let running = Arc::new(AtomicBool::new(true));
        let (attached, wait) = mpsc::channel::<()>();
        let keep_going = running.clone();
        let thread = std::thread::spawn(move || measure(&keep_going, attached));
        let _ = wait.recv();
        Ok(Self { running, thread })
    }

    /// Stops the arm's thread and sums up.
    pub fn finish(self) -> anyhow::Result<LoopFigures> {
        self.running.store(false, Ordering::Relaxed);
        self.thread.join().map_err(|_| anyhow!("the loop benchmark panicked"))?
    }
}

fn measure(running: &AtomicBool, attached: mpsc::Sender<()>) -> anyhow::Result<LoopFigures> {
    let mut world = World::new(Tabletop::empty(), Physics::default(), 0);
    world.hold_at(&poses::START);
    let served = PtyArm::start(world).context("cannot open a pty")?;
    let rig = Rig::default();
    let hardware = Hardware::on_port(served.path(), Scheduling::BestEffort, &rig)?;
    let mut robot = Robot::attach(hardware, rig, Purpose::Work, StopHandle::default())?;
    drop(attached);

    // A square at full speed, so that every tick solves IK and plans a stop.
    let sides = [(0.0, 0.04), (-0.04, 0.0), (0.0, -0.04), (0.04, 0.0)];
    let lap: Vec<_> =
        sides.iter().flat_map(|&(x, y)| [Action([x, y, 0.0, 0.0, 0.0, y, 1.0]); 2]).collect();
    let mut times = Latencies::default();
    let (mut stops, mut causes) = (0, BTreeSet::new());
    let mut lap_sent = false;
    while running.load(Ordering::Relaxed) {
        let ticked = robot.tick();
        times.push(robot.arm.latest());
        let is_low = ticked.is_ok_and(|report| report.queued < 2);
        if is_low && !lap_sent {
            robot.send(&lap, RotationRule::Add, robot.arm.now()).map_err(anyhow::Error::msg)?;
        }
        lap_sent = is_low;
        if let Err(cause) = ticked {
            stops += 1;
            causes.insert(cause.name());
            robot.stop(cause.into());
            robot.arm.acknowledge_stop();
            let reset = robot.arm.perform(Command::Reset);
            reset.map_err(|cause| anyhow!("the emulated arm stopped for good: {cause}"))?;
        }
    }
    let at = |times: &mut [Duration], percent| percentile_us(times, percent).unwrap_or_default();
    let Latencies { wakeups, computes } = &mut times;
    Ok(LoopFigures {
        ticks: wakeups.len(),
        realtime: Scheduling::Required.check().is_ok(),
        stops,
        causes,
        wakeup_p50_us: at(wakeups, 50),
        wakeup_p99_us: at(wakeups, 99),
        wakeup_max_us: at(wakeups, 100),
        compute_p50_us: at(computes, 50),
        compute_p99_us: at(computes, 99),
        compute_max_us: at(computes, 100),
    })
}
