//! `tendon model compare`

use std::path::PathBuf;

use serde_json::json;
use tendon_policy::{
    LocalOptions, LocalPolicy, ParseFailure, Policy, Question,
    actions::{Action, Difference},
};
use tendon_record::text::count;

use super::dialect::DialectArgs;
use super::pixel::{PixelArgs, Source};
use super::questions::{self, Posed};
use super::{Exit, Output};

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
    #[command(flatten)]
    dialect: DialectArgs,
    #[command(flatten)]
    pixel: PixelArgs,
}

/// An answer's first action.
type Outcome = Result<Action, ParseFailure>;

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    // Each model may take minutes, so all that can be checked is checked first.
    let questions = questions::gather(&arguments.frames, arguments.instruction.as_deref())?;
    let [a, b] = [&arguments.a, &arguments.b].map(|model| LocalOptions {
        model: Some(model.clone()),
        dialect: arguments.dialect.choice(),
        reproducible: true,
        ..LocalOptions::default()
    });
    b.open()?;

    let a = first_actions(&a, &questions, &arguments.pixel, output)?;
    let b = first_actions(&b, &questions, &arguments.pixel, output)?;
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
        "{compared} of {} compared; broken answers: {} from A, {} from B",
        count(questions.len(), "frame"),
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
    options: &LocalOptions,
    questions: &[Posed],
    pixel: &PixelArgs,
    output: &Output,
) -> anyhow::Result<Vec<Outcome>> {
    let mut policy = LocalPolicy::start(options)?;
    output.note(policy.description());
    let mut locator = pixel.locator(policy.card());
    let mut outcomes = Vec::new();
    let mut centred = 0;
    for posed in questions {
        let frame = posed.frame()?;
        let (gripper, source) = match posed.gripper.filter(|_| pixel.gripper.is_none()) {
            Some(recorded) => (recorded, Source::Given),
            None => locator.locate(&frame)?,
        };
        centred += usize::from(source == Source::Centre);
        let instruction = posed.instruction.clone();
        policy.begin_episode()?;
        let reply =
            policy.answer(&frame, &Question { instruction, gripper, ..Question::default() })?;
        outcomes.push(reply.answer.map(|answer| answer.actions[0]));
    }
    if centred > 0 {
        let frames = count(centred, "frame");
        output
            .note(format_args!("no gripper found in {frames}, so it is taken to be at the centre"));
    }
    Ok(outcomes)
}
