//! What the page needs of a recording, gathered in one pass. Times are seconds from its start.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use base64::prelude::*;
use image::imageops;
use serde::Serialize;

use super::series::{Series, Ticks};
use super::spectrum::{Spectra, spectra};
use crate::page;
use crate::recording::{self, *};

const MAX_PICTURE_WIDTH: u32 = 640;

/// A frame, and what came of it.
#[derive(Default, Serialize)]
struct Slide {
    time: f64,
    instruction: String,
    jpeg: String,
    detection: Option<Detection>,
    prompt: Option<Prompt>,
    answer: Option<Box<Answer>>,
}

#[derive(Default, Serialize)]
pub struct Run {
    setup: Setup,
    /// Milliseconds since 1970.
    started: u64,
    is_closed: bool,
    instructions: Vec<String>,
    slides: Vec<Slide>,
    done: Vec<(f64, Done)>,
    notes: Vec<(f64, Note)>,
    outcomes: Vec<(f64, Outcome)>,
    series: Series,
    spectra: Spectra,
}

impl Run {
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
        let actions: Vec<[f64; 7]> = run.done.iter().map(|(_, done)| done.action.into()).collect();
        run.spectra = spectra(&actions);
        Ok(run)
    }

    fn add(&mut self, time: f64, entry: Entry) -> Result<(), Box<dyn Error>> {
        // A frame that the disk had no time for must not lend its place to the one before.
        let is_answered = self.slides.last().is_none_or(|slide| slide.prompt.is_some());
        let instruction = self.instructions.last().cloned().unwrap_or_default();
        if matches!(entry, Entry::Prompt(_)) && is_answered {
            self.slides.push(Slide { time, instruction: instruction.clone(), ..Slide::default() });
        }
        match (entry, self.slides.last_mut()) {
            (Entry::Setup(setup), _) => self.setup = *setup,
            (Entry::Episode(episode), _) => self.instructions.push(episode.instruction),
            (Entry::Frame(picture), _) => {
                self.slides.push(Slide {
                    time,
                    instruction,
                    jpeg: jpeg(&picture)?,
                    ..Slide::default()
                });
            }
            (Entry::Detection(seen), Some(slide)) => drop(slide.detection.get_or_insert(seen)),
            (Entry::Prompt(prompt), Some(slide)) => slide.prompt = Some(prompt),
            (Entry::Answer(answer), Some(slide)) => slide.answer = Some(answer),
            (Entry::Done(done), _) => self.done.push((time, done)),
            (Entry::Note(note), _) => self.notes.push((time, note)),
            (Entry::Outcome(outcome), _) => self.outcomes.push((time, outcome)),
            _ => {}
        }
        Ok(())
    }
}

fn jpeg(picture: &Picture) -> Result<String, Box<dyn Error>> {
    let pixels = picture.pixels()?;
    let (width, height) = pixels.dimensions();
    let bytes = if width > MAX_PICTURE_WIDTH {
        let height = u64::from(height) * u64::from(MAX_PICTURE_WIDTH) / u64::from(width);
        page::jpeg(&imageops::thumbnail(&*pixels, MAX_PICTURE_WIDTH, height.max(1) as u32))?
    } else {
        page::jpeg(&pixels)?
    };
    Ok(BASE64_STANDARD.encode(bytes))
}
