//! What the model is asked, and how its verdicts are read.

use crate::{Answer, Plan, Step, reply};

const BRIEF: &str = "Plan for the robot arm in the picture. Answer with numbered verb(noun) \
    actions only, as in these examples. Moving one object to one place is one action.";
/// Their objects are unusual, so that a copied step can be told from a planned one.
const EXAMPLES: [&str; 2] = [
    "Task: put the pink sponge on the wooden tray, then pick up the steel fork\nActions:\n\
     1. put on(pink sponge, wooden tray)\n2. pick up(steel fork)",
    "Task: move the purple can to the left of the brown towel, then put the toy carrot in the \
     black pot\nActions:\n1. move left of(purple can, brown towel)\n\
     2. put in(toy carrot, black pot)",
];

/// How a task stands, for a plan that is not the first.
#[derive(Debug, Default)]
pub struct Situation<'a> {
    /// The steps that have passed their checks.
    pub done: &'a [Step],
    /// The step that has just failed, and why.
    pub failed: Option<(&'a Step, &'a str)>,
    /// Whether the fingers are closed on something.
    pub is_holding: bool,
    /// What was wrong with the model's last answer.
    pub complaint: Option<&'a str>,
}

/// Asks for the steps that remain of `task`. It follows a picture of the scene.
pub fn for_plan(task: &str, situation: &Situation) -> String {
    let mut text = format!("{BRIEF}\n\n{}\n\n", EXAMPLES.join("\n\n"));
    for step in situation.done {
        text += &format!("Already done, so leave it out: {}.\n", step.instruction);
    }
    if let Some((step, why)) = situation.failed {
        text += &format!("The robot tried to {}, and failed: {why}.\n", step.instruction);
    }
    if situation.is_holding {
        text += "The gripper is holding something.\n";
    }
    if let Some(complaint) = situation.complaint {
        text += &format!("Your last answer could not be used: {complaint}.\n");
    }
    text + &format!("Task: {task}\nActions:")
}

/// A step that `plan` has from the question's examples, and not from `task`.
pub fn copied_step<'a>(plan: &'a Plan, task: &str) -> Option<&'a Step> {
    let examples = EXAMPLES.iter().filter_map(|example| Plan::typed(example).ok());
    let examples: Vec<_> = examples.flat_map(|plan| plan.steps).collect();
    let task = task.to_lowercase();
    let is_asked_for =
        |step: &Step| step.instruction.rsplit(' ').next().is_some_and(|noun| task.contains(noun));
    plan.steps.iter().find(|step| examples.contains(step) && !is_asked_for(step))
}

/// Asks whether `step` is done. It follows a picture of the scene.
pub fn for_verdict(step: &Step) -> String {
    let instruction = &step.instruction;
    format!(
        "The robot arm was told to {instruction}. \
         Does the picture show that this has been done? Answer yes or no."
    )
}

/// Yes or no, if the answer begins with one of them and does not offer both.
pub fn verdict(answer: &Answer) -> Option<bool> {
    let said = reply::marked(&answer.text).to_lowercase();
    let words = said.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    match words
        .skip_while(|word| ["json", "the", "answer", "is"].contains(word))
        .take(3)
        .collect::<Vec<_>>()[..]
    {
        ["yes", "no", ..] | ["yes", "or" | "and", "no"] => None,
        ["yes", ..] => Some(true),
        ["no", ..] => Some(false),
        _ => None,
    }
}
