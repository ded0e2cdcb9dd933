//! What every vision-language model can do.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use image::RgbImage;
use image::imageops::{FilterType, resize};

use crate::{Answer, Form, Part, reply};

/// Pictures are shrunk to this many pixels on their longer side. Many models charge by area.
const LONGEST_SIDE: u32 = 640;
/// Room for a model that cannot be kept from thinking before it answers.
const THINKING_TOKENS: usize = 2048;
/// The longest wait between two calls of the caller's `keep_waiting`.
const POLL_PERIOD: Duration = Duration::from_millis(2);

/// A model that answers questions made of text and pictures.
pub trait VisionLanguage: Send {
    /// Its name, fit for a log or a label's credit. It never holds a key.
    fn name(&self) -> &str;

    /// Asks one question, with no memory of any other, and calls `keep_waiting` every few
    /// milliseconds until the answer comes. If that says no, the question is cancelled.
    ///
    /// The answer is held to `form` where the model can be, so it must still be checked.
    /// After any error the model can be asked again.
    fn answer_while(
        &mut self,
        parts: &[Part],
        form: Form,
        max_tokens: usize,
        keep_waiting: &mut dyn FnMut() -> bool,
    ) -> Result<Answer, PlannerError>;

    /// The same for any text, waiting up to the model's own time limit.
    fn answer(&mut self, parts: &[Part], max_tokens: usize) -> Result<Answer, PlannerError> {
        self.answer_while(parts, Form::Free, max_tokens, &mut || true)
    }

    /// The same, but a model that spends all of `max_tokens` on thinking is asked again with more.
    fn answer_past_thinking(
        &mut self,
        parts: &[Part],
        max_tokens: usize,
    ) -> Result<Answer, PlannerError> {
        for tokens in [max_tokens, max_tokens + THINKING_TOKENS] {
            let answer = self.answer(parts, tokens)?;
            if !answer.is_cut_off || !reply::said(&answer.text).is_empty() {
                return Ok(answer);
            }
        }
        Err(PlannerError::StillThinking)
    }
}

/// Why no answer came.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum PlannerError {
    #[error("the question to the planner was cancelled")]
    Cancelled,
    #[error(
        "the planner gave no answer in {} s; raise --planner-timeout, or use a smaller model",
        .0.as_secs()
    )]
    Timeout(Duration),
    #[error(
        "the planner was still thinking after {THINKING_TOKENS} tokens; \
         turn its thinking off, or use another model"
    )]
    StillThinking,
    #[error("a picture for the planner has no pixels")]
    EmptyPicture,
    #[error("the planner's model failed: {0}")]
    Model(String),
    #[error("cannot use the planner's server {address}: {problem}")]
    Server { address: String, problem: String },
}

/// Calls `poll` with a time to block for, until it has a result.
pub(crate) fn wait<T>(
    timeout: Duration,
    keep_waiting: &mut dyn FnMut() -> bool,
    mut poll: impl FnMut(Duration) -> Result<Option<T>, PlannerError>,
) -> Result<T, PlannerError> {
    let start = Instant::now();
    loop {
        if let Some(result) = poll(POLL_PERIOD)? {
            return Ok(result);
        } else if !keep_waiting() {
            return Err(PlannerError::Cancelled);
        } else if start.elapsed() >= timeout {
            return Err(PlannerError::Timeout(timeout));
        }
    }
}

pub(crate) fn shrunk(picture: &RgbImage) -> Result<Cow<'_, RgbImage>, PlannerError> {
    let (width, height) = picture.dimensions();
    let scale = f64::from(LONGEST_SIDE) / f64::from(width.max(height));
    let side = |pixels: u32| ((f64::from(pixels) * scale).round() as u32).max(1);
    match scale {
        _ if picture.is_empty() => Err(PlannerError::EmptyPicture),
        1.0.. => Ok(Cow::Borrowed(picture)),
        _ => Ok(Cow::Owned(resize(picture, side(width), side(height), FilterType::Triangle))),
    }
}
