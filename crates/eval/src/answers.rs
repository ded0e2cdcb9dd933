//! What is gathered from a trial's answers.

use image::RgbImage;
use tendon_policy::{Policy, Token};
use tendon_record::evaluation::Cost;
use tendon_runtime::{Event, Observer};

#[derive(Default)]
pub struct Answers {
    pub forward_passes: usize,
    pub tokens: Vec<Vec<Token>>,
    pub seconds: f64,
    /// The scene as the trial began.
    pub first_frame: Option<RgbImage>,
}

impl Answers {
    pub fn cost(&self, policy: &dyn Policy) -> Cost {
        let seconds_per_answer =
            (!self.tokens.is_empty()).then(|| self.seconds / self.tokens.len() as f64);
        Cost { seconds_per_answer, model_bytes: policy.info().file_bytes }
    }
}

impl Observer for Answers {
    fn observe(&mut self, event: Event) {
        if let Event::Answered { reply, frame, .. } = event {
            self.first_frame.get_or_insert_with(|| frame.clone());
            self.forward_passes += reply.forward_passes;
            self.seconds += reply.timings.total_s();
            self.tokens.push(reply.tokens.clone());
        }
    }
}
