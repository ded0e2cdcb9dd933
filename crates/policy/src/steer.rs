//! An operator's edit of a plan, from which the model goes on.

use serde::{Deserialize, Serialize};
use tendon_model::{Dialect, Head, PromptFormat, Section};

use crate::{Plan, PolicyError, prompt};

/// It must leave the cache room for the rest of the answer.
const MAX_SUBTASK_BYTES: usize = 200;
const PIXELS: std::ops::Range<i32> = 0..224;

/// What is dictated to the model. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steer {
    /// It also stands as the reasoning, since the model's own would argue for another subtask.
    pub subtask: Option<String>,
    /// Where the gripper should go next, in the 224×224 image.
    pub target: Option<[i32; 2]>,
}

impl Steer {
    /// Whether the model writes its whole plan itself.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Refuses an edit that is unsound, or of something that this model does not write.
    pub fn check(&self, dialect: Dialect, head: Head) -> Result<(), PolicyError> {
        let lacks = |section| !dialect.layout.sections().contains(&section);
        let is_unfit = |text: &String| text.trim().is_empty() || text.len() > MAX_SUBTASK_BYTES;
        let problem = if self.is_empty() {
            return Ok(());
        } else if head != Head::Tokens || dialect.format != PromptFormat::EmmaX {
            "only a model of Emma-X's kind, with --head tokens, goes on from an edited plan"
        } else if self.subtask.is_some() && lacks(Section::Subtask) {
            "this model writes no subtask; edit the target pixel, or the instruction"
        } else if self.target.is_some() && lacks(Section::NextGripper) {
            "this model writes no target pixel; edit the subtask, or the instruction"
        } else if self.subtask.as_ref().is_some_and(is_unfit) {
            "a subtask takes 1 to 200 bytes, such as \"Reaching for the red block\""
        } else if self.target.iter().flatten().any(|side| !PIXELS.contains(side)) {
            "the target is a pixel of the image squeezed to 224×224; give X,Y, each from 0 to 223"
        } else {
            return Ok(());
        };
        Err(PolicyError::Steer(problem))
    }

    /// The answer as far as the last section that is dictated. Without a subtask, the sections
    /// before the target are the model's `own`.
    pub fn opening(&self, dialect: Dialect, own: &Plan) -> String {
        // On one line, so that no text can pass for a section.
        let words = |text: &String| {
            let words = text.split(|c: char| c.is_whitespace() || c.is_control());
            words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
        };
        let (reasoning, subtask) = match self.subtask.as_ref().map(words) {
            Some(subtask) => (format!("{}.", subtask.trim_end_matches('.')), subtask),
            None => (own.reasoning.clone(), own.subtask.clone()),
        };
        let last = if self.target.is_some() { Section::NextGripper } else { Section::Subtask };
        let sections = dialect.layout.sections().split_inclusive(|section| *section == last).next();
        let target = self.target.unwrap_or_default();
        prompt::sections(sections.unwrap_or_default(), &reasoning, &subtask, target, "")
    }
}

impl std::fmt::Display for Steer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let subtask = self.subtask.iter().map(|subtask| format!("subtask {subtask:?}"));
        let parts: Vec<_> = subtask.chain(self.target.map(|at| format!("target {at:?}"))).collect();
        f.write_str(&if parts.is_empty() { "nothing".into() } else { parts.join(" and ") })
    }
}
