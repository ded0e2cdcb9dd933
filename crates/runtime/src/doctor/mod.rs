//! Checks of everything between the box and a first run. None moves the arm.

mod arm;
mod check;
mod host;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tendon_driver::{ButtonWiring, Scheduling, StopButton};
use tendon_model::Processor;
use tendon_policy::local::SelfCheck;
use tendon_policy::{LocalOptions, LocalPolicy, Policy};

pub use check::{Check, Checkup};

use crate::camera::{self, FROZEN_AFTER};
use crate::rig::{Devices, Rig, button_test, choice};
use host::Host;

const PRESS_WITHIN: Duration = Duration::from_secs(30);

/// What to check. Each part that is `None` has its default.
#[allow(missing_docs)]
pub struct Patient {
    pub devices: Devices,
    /// Whether to store them in the rig file, if they pass.
    pub remembers: bool,
    pub rig: Option<PathBuf>,
    /// The folder that holds `sys`, `proc` and `etc`.
    pub root: PathBuf,
    /// Whether this build can use a GPU.
    pub has_cuda: bool,
}

/// Makes every check. `will_press` asks the operator to test a stop button that is new.
pub fn examine(patient: Patient, will_press: impl FnOnce() -> bool) -> Checkup {
    let host = Host(patient.root);
    let mut devices = patient.devices;
    let mut checks = match devices.port.take().map_or_else(|| host.find_adapter(), Ok) {
        Ok(port) => {
            let port = devices.port.insert(port);
            arm::check(port).into_iter().chain(host.check_latency(port)).collect()
        }
        Err(missing) => vec![Check::new("adapter", Err::<&str, _>(missing))],
    };
    let rights = Scheduling::Required.check().map(|()| "SCHED_FIFO and locked memory are allowed");
    checks.push(Check::new("realtime", rights));

    let mut button = None;
    checks.push(Check::new("rig", check_rig(patient.rig.clone(), &mut button)));
    if let Some((is_pressed, wiring)) = button {
        checks.push(Check::new("stop_button", check_button(is_pressed, &wiring, will_press)));
    }
    for (name, source) in [("camera", &devices.camera), ("wrist_camera", &devices.wrist_camera)] {
        checks.extend(source.as_deref().map(|source| Check::new(name, check_camera(source))));
    }

    let file = devices.model.as_ref().and_then(|path| path.metadata().ok());
    let memory = host.check_memory(file.map_or(0, |file| file.len()));
    // Loading a model that does not fit would bring the machine to a crawl.
    let fits = memory.is_ok();
    checks.push(Check::new("memory", memory));
    if fits {
        let options = LocalOptions { model: devices.model.clone(), ..LocalOptions::default() };
        let loaded = LocalPolicy::start(&options).map(|policy| policy.info().description.clone());
        let is_on_gpu = loaded.is_ok() && Processor::chosen().is_ok_and(|it| it != Processor::Cpu);
        checks.push(Check::new("model", loaded));
        checks.extend(is_on_gpu.then(|| Check::new("gpu", check_gpu(&options))));
    }
    checks.extend(host.check_jetson(patient.has_cuda));
    if patient.remembers {
        checks.push(Check::new("remembered", remember(devices, &checks, patient.rig)));
    }
    Checkup { ok: checks.iter().all(|check| check.ok), checks }
}

/// Only what has been seen to work, so that a slip of the fingers does not become the default.
fn remember(devices: Devices, checks: &[Check], rig: Option<PathBuf>) -> anyhow::Result<String> {
    let passed = |name| checks.iter().any(|check| check.name == name && check.ok);
    // Or a mistyped name would become a rig without limits.
    ensure!(
        rig.as_ref().is_none_or(|rig| rig.exists()),
        "the --rig file does not exist; check its name"
    );
    let working = Devices {
        port: devices.port.filter(|_| passed("servos")).map(lasting_name),
        camera: devices.camera.filter(|_| passed("camera")),
        wrist_camera: devices.wrist_camera.filter(|_| passed("wrist_camera")),
        model: devices.model.filter(|_| passed("model")),
    };
    ensure!(working != Devices::default(), "no device passed its check; mend those first");
    Ok(format!("the devices that passed, in {}", working.remember(rig)?.display()))
}

/// A port's number can change whenever it is plugged in.
fn lasting_name(port: PathBuf) -> PathBuf {
    let by_id = std::fs::read_dir("/dev/serial/by-id").into_iter().flatten().flatten();
    let mut links = std::iter::once("/dev/ttyDXL".into()).chain(by_id.map(|link| link.path()));
    links.find(|link: &PathBuf| link.canonicalize().is_ok_and(|own| own == port)).unwrap_or(port)
}

fn check_gpu(options: &LocalOptions) -> anyhow::Result<String> {
    let SelfCheck { comparisons, ok, .. } = SelfCheck::short(options.open()?)?;
    let worst = comparisons.iter().min_by(|a, b| a.cosine.total_cmp(&b.cosine));
    let worst = worst.map(|at| format!("cosine {:.4} at worst, in {}", at.cosine, at.stage));
    let worst = worst.unwrap_or_default();
    ensure!(
        ok,
        "it disagrees with the CPU ({worst}); set TENDON_DEVICE=cpu, and send the file of `tendon model self-check` to Tendon's developers"
    );
    Ok(format!("it agrees with the CPU: {worst}"))
}

/// Also opens the rig's stop button.
fn check_rig(
    named: Option<PathBuf>,
    button: &mut Option<(StopButton, ButtonWiring)>,
) -> anyhow::Result<String> {
    let Some(path) = choice::find(named)? else { return Ok(choice::describe_none()) };
    if let Some(wiring) = Rig::load(&path)?.stop_button {
        *button = Some((wiring.open()?, wiring));
    }
    Ok(path.display().to_string())
}

fn check_button(
    mut is_pressed: StopButton,
    wiring: &ButtonWiring,
    will_press: impl FnOnce() -> bool,
) -> anyhow::Result<String> {
    ensure!(!is_pressed(), "its circuit is open; release the button, or check its wiring");
    if !button_test::is_tested(wiring) {
        ensure!(
            will_press(),
            "no press has been seen yet, so it may do nothing; run `tendon doctor` at a terminal, and press it when asked"
        );
        let start = Instant::now();
        button_test::watch_press(std::iter::from_fn(|| {
            std::thread::sleep(button_test::READ_EVERY);
            (start.elapsed() < PRESS_WITHIN).then(&mut is_pressed)
        }))?;
        button_test::mark_tested(wiring)?;
    }
    Ok(format!("line {}: released, and a press has been seen", wiring.line))
}

fn check_camera(source: &str) -> anyhow::Result<String> {
    let mut camera = camera::open(source)?;
    camera.request();
    std::thread::sleep(2 * FROZEN_AFTER);
    let frame = camera.take().filter(|_| camera.age() < FROZEN_AFTER);
    let frame =
        frame.context("the picture does not change; unplug the camera and plug it in again")?;
    Ok(format!("live, {}×{}", frame.width(), frame.height()))
}
