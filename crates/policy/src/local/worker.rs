//! The child process: reads requests on standard input and writes events on standard output.

use std::{
    collections::VecDeque,
    io::{self, Read},
    path::Path,
    sync::{Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use image::RgbImage;
use tendon_model::{Heartbeat, Tuning};

use super::{
    engine::Engine,
    open_model,
    wire::{self, Event, Request, Setup},
};
use crate::PolicyError;

/// The least time between two reports of progress.
const HEARTBEAT_PERIOD: Duration = Duration::from_millis(100);

/// Serves the parent until it goes. A failure is reported to the parent as well as returned.
pub fn serve() -> Result<(), PolicyError> {
    let setup: Setup = wire::receive(&mut io::stdin().lock())
        .ok_or_else(|| PolicyError::Model("this command is only for Tendon's own use".into()))?;
    // When memory runs out, the kernel should pick this process and not the one holding the arm.
    // Some sandboxes forbid saying so, and it is the larger one anyway.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // Inference fills every core, and the parent's camera and runner must not queue behind it.
    let _ = rustix::process::nice(10);
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        while read_request().is_some_and(|request| sender.send(request).is_ok()) {}
        // The parent has gone, however it went. `exit` would run ggml's destructors under the
        // feet of the thread that is computing.
        let _ =
            rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    });
    work(&setup, &requests).inspect_err(|error| tell(&Event::Failed(error.to_string())))
}

fn work(setup: &Setup, requests: &mpsc::Receiver<(Request, RgbImage)>) -> Result<(), PolicyError> {
    let file = open_model(setup.model.as_ref().map(Path::new))?;
    let tuning = if setup.stock { Tuning::Stock } else { Tuning::Tendon };
    let mut engine = Engine::load(file, &setup.options, tuning, heartbeat())?;
    engine.warm_up()?;
    tell(&Event::Ready { description: engine.description(), costs: engine.measured_costs() });

    let mut waiting = VecDeque::new();
    while let Some((request, frame)) = waiting.pop_front().or_else(|| requests.recv().ok()) {
        waiting.extend(requests.try_iter());
        match request {
            Request::BeginEpisode => engine.begin_episode(),
            Request::Look { .. } if matches!(waiting.front(), Some((Request::Look { .. }, _))) => {}
            Request::Look { .. } => engine.look(&frame)?,
            Request::Ask { number, question, forced } => {
                let mut shown_at = Instant::now();
                let (reply, own_action) =
                    engine.ask(&question, forced.as_deref(), &mut |tokens| {
                        if shown_at.elapsed() >= HEARTBEAT_PERIOD {
                            shown_at = Instant::now();
                            tell(&Event::Writing { number, tokens: tokens.to_vec() });
                        }
                    })?;
                tell(&Event::Done { number, reply: Box::new(reply), own_action });
            }
        }
    }
    Ok(())
}

/// A request, and its frame if it has one.
fn read_request() -> Option<(Request, RgbImage)> {
    let mut input = io::stdin().lock();
    let request = wire::receive(&mut input)?;
    let mut frame = match request {
        Request::Look { width, height } => RgbImage::new(width, height),
        _ => RgbImage::default(),
    };
    input.read_exact(&mut frame).ok()?;
    Some((request, frame))
}

fn heartbeat() -> Heartbeat {
    let last = Mutex::new(Instant::now());
    Heartbeat(Box::new(move || {
        if let Ok(mut last) = last.try_lock()
            && last.elapsed() >= HEARTBEAT_PERIOD
        {
            *last = Instant::now();
            tell(&Event::Working);
        }
    }))
}

fn tell(event: &Event) {
    // This fails only once the parent has gone, which the reading thread deals with.
    let _ = wire::send(io::stdout().lock(), event);
}
