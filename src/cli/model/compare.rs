//! `tendon model compare`

use std::path::{Path, PathBuf};

use serde_json::json;
use tendon_policy::{
    LocalOptions, LocalPolicy, ParseFailure, Policy,
    actions::{Action, Difference},
    local::open_model,
};

use super::questions::{self, Posed};
use super::{Exit, Output, frames};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file, usually the finer one
    a: PathBuf,
    /// Another
    b: PathBuf,
    /// A folder of JPEG or PNG frames, or a recording
    #[arg(long, value_name = "FOLDER|FILE")]
    frames: PathBuf,
    /// What the arm should do in them [default for a recording: what it was told]
    #[arg(long)]
    instruction: Option<String>,
    /// The gripper's pixel in every frame, at 224×224 [default: the marker, else the centre]
    #[arg(long, value_name = "X,Y", value_parser = frames::parse_pixel)]
    gripper: Option<[i32; 2]>,
}

/// An answer's first action.
type Outcome = Result<Action, ParseFailure>;

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    // Each model may take minutes, so all that can be checked is checked first.
    let Arguments { frames, instruction, gripper, .. } = &arguments;
    let questions = questions::gather(frames, instruction.as_deref(), *gripper, output)?;
    open_model(Some(&arguments.b))?;

    let a = first_actions(&arguments.a, &questions, output)?;
    let b = first_actions(&arguments.b, &questions, output)?;
    let both = |(a, b): (&Outcome, &Outcome)| Some((*a.as_ref().ok()?, *b.as_ref().ok()?));
    let difference = Difference::between(a.iter().zip(&b).filter_map(both));
    let failures = [&a, &b].map(|all| all.iter().filter(|outcome| outcome.is_err()).count());

    let show = |outcome: &Outcome| outcome.as_ref().map_or_else(|e| json!(e.name()), |a| json!(a));
    let each = |((posed, a), b): ((&Posed, _), _)| json!({ "file": posed.name, "a": show(a), "b": show(b) });
    let mut fields = json!(difference);
    fields["broken_answers"] = json!(failures);
    fields["frames"] = questions.iter().zip(&a).zip(&b).map(each).collect();
    let Difference { compared, mean_mm, max_mm, mean_degrees, max_degrees, gripper_flips } =
        difference;
    let mut text = format!(
        "{compared} of {} frames compared; broken answers: {} from A, {} from B",
        questions.len(),
        failures[0],
        failures[1],
    );
    if compared > 0 {
        text += &format!(
            "\ntranslation  mean {mean_mm:.2} mm, largest {max_mm:.2} mm\
             \nrotation     mean {mean_degrees:.2}°, largest {max_degrees:.2}°\
             \ngripper      {gripper_flips} flips"
        );
    } else {
        // Zeros would read as perfect agreement.
        for name in ["mean_mm", "max_mm", "mean_degrees", "max_degrees"] {
            fields[name] = json!(null);
        }
    }
    output.report(&fields, text)?;
    Ok(Exit::Normal)
}

fn first_actions(
    model: &Path,
    questions: &[Posed],
    output: &Output,
) -> anyhow::Result<Vec<Outcome>> {
    let options =
        LocalOptions { model: Some(model.into()), reproducible: true, ..Default::default() };
    let mut policy = LocalPolicy::start(&options)?;
    output.note(policy.description());
    let ask = |posed: &Posed| {
        policy.begin_episode()?;
        let reply = policy.answer(&posed.frame()?, &posed.question)?;
        Ok(reply.answer.map(|answer| answer.actions[0]))
    };
    questions.iter().map(ask).collect()
}
