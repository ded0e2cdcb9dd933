//! The words that each kind of model was trained to be asked with.

use tendon_model::{PromptFormat, Token, Vocabulary};

use crate::PolicyError;

/// With an image and the longest answer, this and the wording fill the model's cache.
pub const MAX_INSTRUCTION_TOKENS: usize = 160;
/// Refused before tokenizing, whose time grows with the square of the length.
const MAX_INSTRUCTION_BYTES: usize = 2000;

/// The prompt's tokens, which follow BOS and the image.
pub fn tokens(
    vocabulary: &Vocabulary,
    format: PromptFormat,
    instruction: &str,
    gripper: [i32; 2],
) -> Vec<Token> {
    vocabulary.encode(&text(format, instruction, gripper))
}

/// The prompt's words.
pub fn text(format: PromptFormat, instruction: &str, [x, y]: [i32; 2]) -> String {
    match format {
        PromptFormat::EmmaX => format!(
            "In: What action should the robot take to achieve the instruction\n\
             INSTRUCTION: \n{instruction}\nCURRENT GRIPPER: [{x}, {y}]\nOut:"
        ),
        // In training the actions came after a space, which is a token of its own.
        PromptFormat::OpenVla => format!(
            "In: What action should the robot take to {}?\nOut: ",
            instruction.to_lowercase()
        ),
    }
}

/// Refuses an instruction that is empty or would not fit.
pub fn check_instruction(vocabulary: &Vocabulary, instruction: &str) -> Result<(), PolicyError> {
    let within = |found, limit, unit| match found <= limit {
        true => Ok(()),
        false => Err(PolicyError::LongInstruction { found, limit, unit }),
    };
    within(instruction.len(), MAX_INSTRUCTION_BYTES, "bytes")?;
    if instruction.trim().is_empty() {
        return Err(PolicyError::EmptyInstruction);
    }
    within(vocabulary.encode(instruction).len(), MAX_INSTRUCTION_TOKENS, "tokens")
}
