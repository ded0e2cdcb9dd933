//! An episode as an animated GIF.

use image::RgbImage;
use tendon_host::{OutputFile, WriteError};

use crate::film::Film;
use crate::slide::{BOLD, Caption, PLAIN, Slide};
use crate::text::count;

const STEP_CENTISECONDS: u16 = 45;
const ENDING_CENTISECONDS: u16 = 250;
/// Several hundred simulated steps. Steps beyond it are left out, and the ending says how many.
const MAX_BYTES: usize = 8 << 20;

/// Compresses each step as it comes, so that memory stays small however long the run.
pub struct Animation {
    instruction: String,
    film: Film,
    steps_left_out: usize,
}

impl Animation {
    /// Starts an animation that shows `instruction` throughout.
    pub fn new(instruction: impl Into<String>) -> Self {
        Self { instruction: instruction.into(), film: Film::default(), steps_left_out: 0 }
    }

    /// Shows another instruction from here on.
    pub fn retitle(&mut self, instruction: String) {
        self.instruction = instruction;
    }

    /// Adds the frame that the policy saw, with what it made of it.
    pub fn push(&mut self, frame: &RgbImage, caption: &Caption) {
        if self.film.bytes() < MAX_BYTES {
            let mut slide = Slide::new(&self.instruction, frame);
            slide.mark(caption.gripper, caption.next_gripper);
            slide.section(&format!("STEP {}", caption.step), &caption.subtask, BOLD, 2);
            slide.section("REASONING", &caption.reasoning, PLAIN, 4);
            slide.section("MOVEMENT", &caption.movement, PLAIN, 6);
            self.film.add(slide.image, STEP_CENTISECONDS);
        } else {
            self.steps_left_out += 1;
        }
    }

    /// Adds a last frame, which lingers, with how the run ended.
    pub fn finish_with(&mut self, frame: &RgbImage, verdict: &str) {
        let mut slide = Slide::new(&self.instruction, frame);
        slide.section("OUTCOME", verdict, BOLD, 7);
        if self.steps_left_out > 0 {
            let steps = count(self.steps_left_out, "step");
            let note = format!("The last {steps} did not fit in this picture.");
            slide.section("NOTE", &note, PLAIN, 2);
        }
        self.film.add(slide.image, ENDING_CENTISECONDS);
    }

    /// Writes the whole GIF or nothing.
    pub fn save(&self, out: &OutputFile) -> Result<(), WriteError> {
        out.write(&self.film.encode().map_err(WriteError::at(out.path()))?)
    }
}
