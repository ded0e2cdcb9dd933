//! The words that each kind of model was trained to be asked with.

use tendon_model::{AnswerLayout, Dialect, PromptFormat, Section, Vocabulary};

use crate::PolicyError;

/// With an image and the longest answer, this and the wording fill the model's cache.
pub const MAX_INSTRUCTION_TOKENS: usize = 160;
/// Refused before tokenizing, whose time grows with the square of the length.
pub const MAX_INSTRUCTION_BYTES: usize = 2000;

/// The prompt's words, which follow BOS and the image.
pub fn text(dialect: impl Into<Dialect>, instruction: &str, [x, y]: [i32; 2]) -> String {
    const TASK: &str = "In: What action should the robot take to achieve the instruction";
    let dialect = dialect.into();
    let lowered = instruction.to_lowercase();
    let instruction = if dialect.lower_case { &lowered } else { instruction };
    match dialect.format {
        PromptFormat::EmmaX if dialect.takes_pixel() => {
            format!("{TASK}\nINSTRUCTION: \n{instruction}\nCURRENT GRIPPER: [{x}, {y}]\nOut:")
        }
        // Training strips the end of a question.
        PromptFormat::EmmaX => format!("{TASK}\nINSTRUCTION: \n{}\nOut:", instruction.trim_end()),
        // In training the actions came after a space, which is a token of its own.
        PromptFormat::OpenVla => {
            format!("In: What action should the robot take to {lowered}?\nOut: ")
        }
        // The model goes on from the first tag, which keeps it from skipping its reasoning.
        PromptFormat::Ecot => format!(
            "A chat between a curious user and an artificial intelligence assistant. The assistant \
             gives helpful, detailed, and polite answers to the user's questions. USER: What \
             action should the robot take to {lowered}? ASSISTANT: TASK:"
        ),
    }
}

/// An answer of Emma-X up to its actions, as training words it.
pub fn plan(reasoning: &str, subtask: &str, pixel: [i32; 2], movement: &str) -> String {
    plan_in(AnswerLayout::PredAll, reasoning, subtask, pixel, movement)
}

/// The same with only a layout's sections.
pub fn plan_in(
    layout: AnswerLayout,
    reasoning: &str,
    subtask: &str,
    pixel: [i32; 2],
    movement: &str,
) -> String {
    sections(layout.sections(), reasoning, subtask, pixel, movement) + "POLICIES:\n"
}

/// Just these sections of an answer.
pub(crate) fn sections(
    wanted: &[Section],
    reasoning: &str,
    subtask: &str,
    [x, y]: [i32; 2],
    movement: &str,
) -> String {
    let worded = |section: &Section| {
        let body = match section {
            Section::Reasoning => format!(" {reasoning}"),
            Section::Subtask => format!(" {subtask}\n"),
            Section::NextGripper => format!(" [{x}, {y}]\n"),
            Section::Movement => format!("\n{movement}\n"),
        };
        format!("{}:{body}\n", section.header())
    };
    wanted.iter().map(worded).collect()
}

/// Refuses an instruction that is empty or would not fit.
pub fn check_instruction(vocabulary: &Vocabulary, instruction: &str) -> Result<(), PolicyError> {
    check_text(instruction)?;
    within(vocabulary.encode(instruction).len(), MAX_INSTRUCTION_TOKENS, "tokens")
}

/// As much of [`check_instruction`] as needs no tokenizer.
pub fn check_text(instruction: &str) -> Result<(), PolicyError> {
    within(instruction.len(), MAX_INSTRUCTION_BYTES, "bytes")?;
    if instruction.trim().is_empty() { Err(PolicyError::EmptyInstruction) } else { Ok(()) }
}

fn within(found: usize, limit: usize, unit: &'static str) -> Result<(), PolicyError> {
    if found <= limit { Ok(()) } else { Err(PolicyError::LongInstruction { found, limit, unit }) }
}
