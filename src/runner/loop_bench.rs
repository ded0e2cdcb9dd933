//! Times the real control thread while it drives an emulated arm over a pty.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde::Serialize;
use tendon_motion::arm::{Purpose, poses};
use tendon_motion::control::Command;
use tendon_motion::kinematics::RotationRule;
use tendon_motion::realtime::{Scheduling, StopHandle};
use tendon_sim::{Physics, PtyArm, World};
use tendon_tabletop::Tabletop;

use super::rig::Rig;
use super::station::{Arm, Station};

/// Times are in microseconds.
#[derive(Clone, Debug, Serialize)]
pub struct LoopFigures {
    /// How many ticks were timed.
    pub ticks: usize,
    /// Whether the thread had SCHED_FIFO and locked memory.
    pub realtime: bool,
    /// Safety stops, after each of which the benchmark reset and went on.
    pub stops: usize,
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
    let arm = Arm::on_port(served.path(), Scheduling::BestEffort)?;
    let mut station = Station::attach(arm, Rig::default(), Purpose::Work, StopHandle::default())?;
    drop(attached);

    // A square at full speed, so that every tick solves IK and plans a stop.
    let sides = [(0.0, 0.04), (-0.04, 0.0), (0.0, -0.04), (0.04, 0.0)];
    let lap: Vec<_> = sides.iter().flat_map(|&(x, y)| [[x, y, 0.0, 0.0, 0.0, y, 1.0]; 2]).collect();
    let (mut wakeups, mut computes, mut stops) = (Vec::new(), Vec::new(), 0);
    let mut lap_sent = false;
    loop {
        match station.tick(&mut |_| {}) {
            Ok(report) => {
                wakeups.push(report.woke_late_by);
                computes.push(report.computed_in);
                if report.queued < 2 && !lap_sent {
                    station
                        .send(&lap, RotationRule::Add, station.pilot.now())
                        .map_err(|cause| anyhow!("{}", cause.name()))?;
                }
                lap_sent = report.queued < 2;
            }
            Err(cause) => {
                wakeups.push(station.pilot.latest().woke_late_by);
                stops += 1;
                station.stop(cause);
                station.pilot.acknowledge_stop();
                station.pilot.perform(Command::Reset).map_err(|cause| {
                    anyhow!("the emulated arm stopped for good: {}", cause.name())
                })?;
                lap_sent = false;
            }
        }
        if !running.load(Ordering::Relaxed) {
            break;
        }
    }
    let (
        [wakeup_p50_us, wakeup_p99_us, wakeup_max_us],
        [compute_p50_us, compute_p99_us, compute_max_us],
    ) = (spread(&mut wakeups), spread(&mut computes));
    let realtime = Scheduling::Required.check().is_ok();
    Ok(LoopFigures {
        ticks: wakeups.len(),
        realtime,
        stops,
        wakeup_p50_us,
        wakeup_p99_us,
        wakeup_max_us,
        compute_p50_us,
        compute_p99_us,
        compute_max_us,
    })
}

/// The median, the 99th percentile and the worst.
pub fn spread(times: &mut [Duration]) -> [f64; 3] {
    times.sort_unstable();
    [50, 99, 100].map(|percent| {
        times
            .get((times.len() * percent).div_ceil(100).saturating_sub(1))
            .map_or(0.0, |time| time.as_nanos() as f64 / 1e3)
    })
}
