//! `tendon doctor`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::json;
use tendon::runner::camera;
use tendon::runner::doctor::host::Host;
use tendon::runner::doctor::{Check, arm, stop_button};
use tendon::runner::rig::Rig;
use tendon_motion::realtime::{Scheduling, StopButton};
use tendon_policy::{LocalOptions, LocalPolicy, Policy};

use super::{Exit, Output, console, operator, rig_choice};

const PRESS_WITHIN: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// The arm's serial port [default: the one U2D2 that is plugged in]
    #[arg(long, value_name = "DEVICE")]
    port: Option<PathBuf>,
    /// Also check this camera
    #[arg(long, value_name = "DEVICE|URL")]
    camera: Option<String>,
    /// The model to load [default: the built-in demo model]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// The rig file to check [default: ~/.config/tendon/rig.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    rig: Option<PathBuf>,
    /// Read /sys, /proc and /etc under this folder, as from inside a container
    #[arg(long, value_name = "FOLDER", default_value = "/")]
    root: PathBuf,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let host = Host(args.root);
    let mut checks = match args.port.map_or_else(|| host.find_adapter(), Ok) {
        Ok(port) => arm::check(&port).into_iter().chain(host.check_latency(&port)).collect(),
        Err(missing) => vec![Check::new("adapter", Err::<&str, _>(missing))],
    };
    checks.push(Check::new(
        "realtime",
        Scheduling::Required.check().map(|()| "SCHED_FIFO and locked memory are allowed"),
    ));
    checks.extend(check_rig(args.rig));
    checks.extend(args.camera.as_deref().map(|source| Check::new("camera", check_camera(source))));
    let model_bytes =
        args.model.as_ref().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len());
    let memory = host.check_memory(model_bytes);
    // Loading a model that does not fit would bring the machine to a crawl.
    let model = memory.ok.then(|| {
        LocalPolicy::start(&LocalOptions { model: args.model, ..LocalOptions::default() })
    });
    checks.push(memory);
    checks.extend(
        model.map(|policy| {
            Check::new("model", policy.map(|policy| policy.description().to_owned()))
        }),
    );
    checks.extend(host.check_jetson(cfg!(feature = "cuda")));

    let line = |check: &Check| {
        let words = check
            .found
            .as_ref()
            .or(check.remedy.as_ref())
            .map(|words| words.replace('\n', &format!("\n{:21}", "")));
        format!(
            "{:4} {:15} {}\n",
            if check.ok { "ok" } else { "FAIL" },
            check.name,
            words.unwrap_or_default()
        )
    };
    let failed = checks.iter().filter(|check| !check.ok).count();
    let unchecked =
        if args.camera.is_none() { " No camera was checked: name one with --camera." } else { "" };
    let table: String = checks.iter().map(line).collect();
    output.report(
        &json!({ "ok": failed == 0, "checks": checks }),
        format_args!("{table}{failed} of {} checks failed.{unchecked}", checks.len()),
    )?;
    Ok(if failed == 0 { Exit::Normal } else { Exit::Failed })
}

fn check_rig(named: Option<PathBuf>) -> Vec<Check> {
    let mut button = None;
    let mut load = || -> anyhow::Result<String> {
        let path = named.clone().map_or_else(rig_choice::usual_path, Ok)?;
        if named.is_none() && !rig_choice::is_there(&path) {
            return Ok(rig_choice::describe_none());
        }
        let rig = Rig::load(&path)?;
        button = rig.open_stop_button()?.zip(rig.stop_button);
        Ok(path.display().to_string())
    };
    let rig = Check::new("rig", load());
    let button =
        button.map(|(read, wiring)| Check::new("stop_button", check_button(read, &wiring)));
    [rig].into_iter().chain(button).collect()
}

fn check_button(mut is_pressed: StopButton, wiring: &(PathBuf, u32)) -> anyhow::Result<String> {
    ensure!(!is_pressed(), "its circuit is open; release the button, or check its wiring");
    if !stop_button::is_tested(wiring) {
        ensure!(
            operator::confirm("The stop button has not been tested. Test it now?") == Some(true),
            "no press has been seen yet, so it may do nothing; run `tendon doctor` at a terminal, and press it when asked"
        );
        console::ask("Press the stop button, then release it.\n");
        let start = Instant::now();
        stop_button::watch_press(std::iter::from_fn(|| {
            std::thread::sleep(stop_button::READ_EVERY);
            (start.elapsed() < PRESS_WITHIN).then(&mut is_pressed)
        }))?;
        stop_button::mark_tested(wiring)?;
    }
    Ok(format!("line {}: released, and a press has been seen", wiring.1))
}

fn check_camera(source: &str) -> anyhow::Result<String> {
    let mut camera = camera::open(source)?;
    camera.request();
    std::thread::sleep(Duration::from_secs(1));
    let frame = camera.take().filter(|_| camera.age().as_millis() < 500);
    let frame =
        frame.context("the picture does not change; unplug the camera and plug it in again")?;
    Ok(format!("live, {}×{}", frame.width(), frame.height()))
}
