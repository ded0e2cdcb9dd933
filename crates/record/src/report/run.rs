//! What the page needs of a recording, gathered in one pass. Times are seconds from its start.

use std::path::Path;
use std::time::Duration;

use base64::prelude::*;
use image::{ImageResult, RgbImage, imageops};
use serde::Serialize;

use super::series::{Series, Ticks};
use super::spectrum::{Spectra, spectra};
use crate::page;
use crate::recording::{self, *};

const MAX_PICTURE_WIDTH: u32 = 640;
const THUMBNAIL_WIDTH: u32 = 256;
/// How the note about a rejected frame begins.
const HOLDING: &str = "Holding: ";

/// A frame, and what came of it.
#[derive(Default, Serialize)]
struct Slide {
    time: f64,
    /// Its place in [`Run::episodes`].
    episode: usize,
    jpeg: String,
    wrist_jpeg: String,
    /// It was taken during a takeover.
    is_by_hand: bool,
    detection: Option<Detection>,
    prompt: Option<Prompt>,
    answer: Option<Box<Answer>>,
    /// Why it was not shown to the model.
    rejection: Option<String>,
}

/// One instruction, and how it ended in the end.
#[derive(Serialize)]
struct Attempt {
    instruction: String,
    outcome: Option<Outcome>,
}

/// A safety stop.
#[derive(Serialize)]
struct Stop {
    time: f64,
    cause: String,
    /// The step under way. `None` before an episode's first step, and after its end.
    step: Option<usize>,
    episode: usize,
    remedy: Option<String>,
}

/// A recording, ready for a page.
#[derive(Default, Serialize)]
pub struct Run {
    setup: Setup,
    /// Milliseconds since 1970.
    started: u64,
    is_closed: bool,
    episodes: Vec<Attempt>,
    stops: Vec<Stop>,
    slides: Vec<Slide>,
    done: Vec<(f64, Done)>,
    notes: Vec<(f64, Note)>,
    outcomes: Vec<(f64, Outcome)>,
    series: Series,
    spectra: Spectra,
    #[serde(skip)]
    step: Option<usize>,
    #[serde(skip)]
    is_by_hand: bool,
}

impl Run {
    /// Reads all of it.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let (mut run, mut ticks, mut start) = (Self::default(), Ticks::default(), None::<Duration>);
        run.is_closed = recording::read(path, |time, entry| {
            let seconds = time.saturating_sub(*start.get_or_insert(time)).as_secs_f64();
            match entry {
                Entry::Tick(tick) => ticks.push(seconds, &tick),
                entry => run.add(seconds, entry)?,
            }
            Ok(())
        })?;
        run.started = start.unwrap_or_default().as_millis() as u64;
        run.series = ticks.thin();
        let actions: Vec<_> = run.done.iter().map(|(_, done)| done.action.into()).collect();
        run.spectra = spectra(&actions);
        Ok(run)
    }

    /// False if the recording ends before its run did.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Follows the episodes, with their frames, steps and stops.
    fn add(&mut self, time: f64, entry: Entry) -> ImageResult<()> {
        let episode = self.episodes.len().saturating_sub(1);
        let blank = Slide { time, episode, ..Slide::default() };
        match (entry, self.slides.last_mut()) {
            (Entry::Setup(setup), _) => self.setup = *setup,
            (Entry::Episode(Episode { instruction }), _) => {
                self.episodes.push(Attempt { instruction, outcome: None });
                self.step = None;
            }
            (Entry::Frame(picture), _) => {
                let jpeg = in_base64(&*picture.pixels()?, MAX_PICTURE_WIDTH)?;
                self.slides.push(Slide { jpeg, is_by_hand: self.is_by_hand, ..blank });
            }
            (Entry::WristFrame(picture), Some(slide)) => {
                slide.wrist_jpeg = in_base64(&*picture.pixels()?, THUMBNAIL_WIDTH)?;
            }
            // A frame that is rejected belongs to the step that it would have begun.
            (Entry::Detection(seen), slide) => {
                if let Some(slide) = slide {
                    slide.detection.get_or_insert(seen);
                }
                let mut own = self.slides.iter().rev().take_while(|slide| slide.episode == episode);
                let last = own.find_map(|slide| slide.prompt.as_ref());
                self.step = Some(last.map_or(1, |prompt| prompt.step + 1));
            }
            (Entry::Prompt(prompt), slide) => {
                self.step = Some(prompt.step);
                // A frame that the disk had no time for must not lend its place to the one before.
                match slide.filter(|slide| slide.prompt.is_none()) {
                    Some(slide) => slide.prompt = Some(prompt),
                    None => self.slides.push(Slide { prompt: Some(prompt), ..blank }),
                }
            }
            (Entry::Answer(answer), Some(slide)) => slide.answer = Some(answer),
            // In a replay, each action is a step.
            (Entry::Command(Command { order: Order::Act { .. }, .. }), None) => {
                self.step = Some(self.done.len() + 1);
            }
            (Entry::Done(done), _) => self.done.push((time, done)),
            (Entry::Note(note), slide) => {
                if let Some((slide, why)) = slide.zip(note.message.strip_prefix(HOLDING)) {
                    slide.rejection = Some(why.into());
                }
                match (note.kind, self.stops.last_mut()) {
                    (NoteKind::Stop, _) => {
                        let cause = note.message.clone();
                        let step = self.step;
                        self.stops.push(Stop { time, cause, step, episode, remedy: None });
                    }
                    (NoteKind::Remedy, Some(Stop { remedy: remedy @ None, .. })) => {
                        *remedy = Some(note.message.clone());
                    }
                    (NoteKind::Takeover, _) => self.is_by_hand = true,
                    (NoteKind::HandBack, _) => self.is_by_hand = false,
                    _ => {}
                }
                self.notes.push((time, note));
            }
            (Entry::Outcome(outcome), _) => {
                self.step = None;
                if let Some(attempt) = self.episodes.last_mut() {
                    attempt.outcome = Some(outcome.clone());
                }
                self.outcomes.push((time, outcome));
            }
            _ => {}
        }
        Ok(())
    }
}

/// A small JPEG, in base64.
pub fn thumbnail(pixels: &RgbImage) -> Option<String> {
    in_base64(pixels, THUMBNAIL_WIDTH).ok()
}

fn in_base64(pixels: &RgbImage, most_width: u32) -> ImageResult<String> {
    let (width, height) = pixels.dimensions();
    let bytes = if width > most_width {
        let height = u64::from(height) * u64::from(most_width) / u64::from(width);
        page::jpeg(&imageops::thumbnail(pixels, most_width, height.max(1) as u32))?
    } else {
        page::jpeg(pixels)?
    };
    Ok(BASE64_STANDARD.encode(bytes))
}
