//! What the page needs of a recording, gathered in one pass. Times are seconds from its start.

use std::error::Error;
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

    /// Follows the episodes, their steps and their stops.
    fn follow(&mut self, time: f64, entry: &Entry) {
        match entry {
            Entry::Episode(Episode { instruction }) => {
                self.episodes.push(Attempt { instruction: instruction.clone(), outcome: None });
                self.step = None;
            }
            // A frame that is rejected belongs to the step that it would have begun.
            Entry::Detection(_) => {
                let own =
                    self.slides.iter().rev().take_while(|slide| slide.episode == self.episode());
                let last = own.filter_map(|slide| slide.prompt.as_ref()).next();
                self.step = Some(last.map_or(1, |prompt| prompt.step + 1));
            }
            Entry::Prompt(prompt) => self.step = Some(prompt.step),
            // In a replay, each action is a step.
            Entry::Command(Command { order: Order::Act { .. }, .. }) if self.slides.is_empty() => {
                self.step = Some(self.done.len() + 1);
            }
            Entry::Note(Note { kind: NoteKind::Stop, message }) => {
                let cause = message.clone();
                self.stops.push(Stop {
                    time,
                    cause,
                    step: self.step,
                    episode: self.episode(),
                    remedy: None,
                });
            }
            Entry::Note(Note { kind: NoteKind::Remedy, message }) => {
                if let Some(stop) = self.stops.last_mut() {
                    stop.remedy.get_or_insert_with(|| message.clone());
                }
            }
            Entry::Note(Note {
                kind: kind @ (NoteKind::Takeover | NoteKind::HandBack), ..
            }) => {
                self.is_by_hand = *kind == NoteKind::Takeover;
            }
            Entry::Outcome(outcome) => {
                self.step = None;
                if let Some(attempt) = self.episodes.last_mut() {
                    attempt.outcome = Some(outcome.clone());
                }
            }
            _ => {}
        }
    }

    fn episode(&self) -> usize {
        self.episodes.len().saturating_sub(1)
    }

    fn add(&mut self, time: f64, entry: Entry) -> Result<(), Box<dyn Error>> {
        self.follow(time, &entry);
        // A frame that the disk had no time for must not lend its place to the one before.
        let is_answered = self.slides.last().is_none_or(|slide| slide.prompt.is_some());
        let episode = self.episode();
        if matches!(entry, Entry::Prompt(_)) && is_answered {
            self.slides.push(Slide { time, episode, ..Slide::default() });
        }
        match (entry, self.slides.last_mut()) {
            (Entry::Setup(setup), _) => self.setup = *setup,
            (Entry::Frame(picture), _) => {
                self.slides.push(Slide {
                    time,
                    episode,
                    jpeg: jpeg(&picture, MAX_PICTURE_WIDTH)?,
                    is_by_hand: self.is_by_hand,
                    ..Slide::default()
                });
            }
            (Entry::WristFrame(picture), Some(slide)) => {
                slide.wrist_jpeg = jpeg(&picture, THUMBNAIL_WIDTH)?;
            }
            (Entry::Detection(seen), Some(slide)) => drop(slide.detection.get_or_insert(seen)),
            (Entry::Prompt(prompt), Some(slide)) => slide.prompt = Some(prompt),
            (Entry::Answer(answer), Some(slide)) => slide.answer = Some(answer),
            (Entry::Done(done), _) => self.done.push((time, done)),
            (Entry::Note(note), slide) => {
                if let Some((slide, why)) = slide.zip(note.message.strip_prefix(HOLDING)) {
                    slide.rejection = Some(why.into());
                }
                self.notes.push((time, note));
            }
            (Entry::Outcome(outcome), _) => self.outcomes.push((time, outcome)),
            _ => {}
        }
        Ok(())
    }
}

fn jpeg(picture: &Picture, most_width: u32) -> ImageResult<String> {
    in_base64(&*picture.pixels()?, most_width)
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
