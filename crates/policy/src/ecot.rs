//! The text of ECoT's answers: tagged sections on one line, of which the last is the action.

/// What comes before the action's tokens.
pub const ACTION: &str = " ACTION:";
/// The reference implementation's limit.
#[cfg(feature = "local")]
pub const MAX_ANSWER_TOKENS: usize = 1024;

/// The prompt itself ends with the first tag, `TASK:`.
const TAGS: [&str; 8] = [
    " PLAN:",
    " VISIBLE OBJECTS:",
    " SUBTASK REASONING:",
    " SUBTASK:",
    " MOVE REASONING:",
    " MOVE:",
    " GRIPPER POSITION:",
    ACTION,
];

/// An answer's reasoning and subtask. Training may leave out any section, so none is required.
pub fn reasoning_and_subtask(text: &str) -> [String; 2] {
    let body = |tag: &str| {
        let rest = text.split_once(tag).map_or("", |(_, rest)| rest);
        let end = TAGS.iter().filter_map(|tag| rest.find(tag)).min();
        rest[..end.unwrap_or(rest.len())].trim().to_owned()
    };
    [" SUBTASK REASONING:", " SUBTASK:"].map(body)
}

/// A short answer up to its action, for benchmarks.
pub fn answer(task: &str, reasoning: &str, subtask: &str, [x, y]: [i32; 2]) -> String {
    format!(
        "{task} SUBTASK REASONING: {reasoning} SUBTASK: {subtask} GRIPPER POSITION: [{x}, {y}]{ACTION} "
    )
}
