//! Why a text is no plan.

/// The most steps in a plan.
pub const MAX_STEPS: usize = 32;
pub const FORM: &str = "write it as verb(noun), such as `put on(cup, plate)`";
pub const TOO_EARLY: &str = "this step comes before the heading of the steps";
pub const SET_ASIDE: &str = "what is listed under this is not to be done; delete both";

/// Why a text is no plan.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum PlanError {
    #[error("it has no steps; give one on each line, and {FORM}")]
    Empty,
    #[error("it has more than {MAX_STEPS} steps; split the task")]
    TooLong,
    #[error("it was cut off before its end; raise --planner-tokens")]
    CutOff,
    #[error("its JSON is not an object with a list of strings under \"actions\": {0}")]
    Json(String),
    #[error("line {number} ({text:?}): {problem}")]
    Line { number: usize, text: String, problem: String },
}
