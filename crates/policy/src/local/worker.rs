//! The child process: reads requests on standard input and writes events on standard output.

use std::{
    collections::VecDeque,
    io::{self, Read},
    sync::{Arc, Mutex, mpsc},
    time::{Duration, Instant},
};

use image::RgbImage;
use tendon_model::child::{self, tell};

use super::{
    device::Beat,
    engine::Engine,
    wire::{Event, Request, Setup},
};
use crate::PolicyError;

/// The least time between two reports of progress.
const HEARTBEAT_PERIOD: Duration = Duration::from_millis(100);

/// Serves the parent until it goes. A failure is reported to the parent as well as returned.
pub fn serve() -> Result<(), PolicyError> {
    let setup: Setup = child::receive(&mut io::stdin().lock())
        .ok_or_else(|| PolicyError::Model("this command is only for Tendon's own use".into()))?;
    let requests = child::requests(read_request);
    work(&setup, &requests).inspect_err(|error| tell(&Event::Failed(error.to_string())))
}

fn work(setup: &Setup, requests: &mpsc::Receiver<(Request, RgbImage)>) -> Result<(), PolicyError> {
    let (mut engine, ready) = Engine::load(setup, heartbeat())?;
    tell(&ready);

    let mut waiting = VecDeque::new();
    while let Some((request, frame)) = waiting.pop_front().or_else(|| requests.recv().ok()) {
        waiting.extend(requests.try_iter());
        match request {
            Request::BeginEpisode => engine.begin_episode(),
            Request::Look { .. } if matches!(waiting.front(), Some((Request::Look { .. }, _))) => {}
            Request::Look { .. } => engine.look(&frame)?,
            Request::Ask { number, asked } => {
                let mut shown_at = Instant::now();
                let (reply, workings) = engine.ask(&asked, &mut |tokens| {
                    if shown_at.elapsed() >= HEARTBEAT_PERIOD {
                        shown_at = Instant::now();
                        tell(&Event::Writing { number, tokens: tokens.to_vec() });
                    }
                })?;
                tell(&Event::Done { number, reply: Box::new(reply), workings });
            }
        }
    }
    Ok(())
}

/// A request, and its frame if it has one.
fn read_request() -> Option<(Request, RgbImage)> {
    let mut input = io::stdin().lock();
    let request = child::receive(&mut input)?;
    let mut frame = match request {
        Request::Look { width, height } => RgbImage::new(width, height),
        _ => RgbImage::default(),
    };
    input.read_exact(&mut frame).ok()?;
    Some((request, frame))
}

fn heartbeat() -> Beat {
    let last = Mutex::new(Instant::now());
    Arc::new(move || {
        if let Ok(mut last) = last.try_lock()
            && last.elapsed() >= HEARTBEAT_PERIOD
        {
            *last = Instant::now();
            tell(&Event::Working);
        }
    })
}
