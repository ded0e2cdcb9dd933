//! A recording as an animation.

use std::path::Path;

use crate::recording::{self, Entry, Picture, ReadError};
use crate::{Animation, Caption};

/// Every frame that was answered, then the last frame with how the run ended.
pub fn animate(path: &Path) -> Result<Animation, ReadError> {
    let mut animation = Animation::new("");
    let (mut frame, mut gripper) = (None::<Picture>, None);
    let mut ending = None;
    recording::read(path, |_, entry| {
        match (entry, &frame) {
            (Entry::Episode(episode), _) => {
                animation.retitle(episode.instruction);
                ending = None;
            }
            (Entry::Frame(picture), _) => frame = Some(picture),
            (Entry::Prompt(prompt), _) => gripper = Some(prompt.gripper),
            (Entry::Answer(answer), Some(frame)) => {
                animation.push(&*frame.pixels()?, &Caption::of(&answer, gripper));
            }
            (Entry::Outcome(outcome), _) => ending = Some(outcome.words),
            _ => {}
        }
        Ok(())
    })?;
    if let Some(last) = frame.as_ref().and_then(|frame| frame.pixels().ok()) {
        animation.finish_with(&last, ending.as_deref().unwrap_or("The recording ends here"));
    }
    Ok(animation)
}
