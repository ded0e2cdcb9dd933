//! `tendon model compare`

use std::path::{Path, PathBuf};

use serde_json::json;
use tendon_camera::read_image;
use tendon_policy::{
    LocalOptions, LocalPolicy, ParseFailure, Policy, Question,
    actions::{Action, Difference},
    local::open_model,
};

use super::{Exit, Output, frames};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file, usually the finer one
    a: PathBuf,
    /// Another
    b: PathBuf,
    /// A folder of JPEG or PNG frames
    #[arg(long, value_name = "FOLDER")]
    frames: PathBuf,
    /// What the arm should do in them
    #[arg(long)]
    instruction: String,
    /// The gripper's pixel in every frame, at 224×224 [default: the marker, else the centre]
    #[arg(long, value_name = "X,Y", value_parser = frames::parse_pixel)]
    gripper: Option<[i32; 2]>,
}

/// An answer's first action.
type Outcome = Result<Action, ParseFailure>;

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    // Each model may take minutes, so all that can be checked is checked first.
    let files = frames::images_in(&arguments.frames)?;
    open_model(Some(&arguments.b))?;
    let mut questions = Vec::new();
    let mut centred = 0;
    for file in &files {
        let (gripper, source) = frames::gripper(arguments.gripper, &read_image(file)?);
        centred += usize::from(source == "centre");
        let instruction = arguments.instruction.clone();
        questions.push((file.as_path(), Question { instruction, gripper, ..Question::default() }));
    }
    if centred > 0 {
        output.note(format_args!("{centred} frames have no marker; their gripper is the centre"));
    }

    let a = first_actions(&arguments.a, &questions, output)?;
    let b = first_actions(&arguments.b, &questions, output)?;
    let both = |(a, b): (&Outcome, &Outcome)| Some((*a.as_ref().ok()?, *b.as_ref().ok()?));
    let difference = Difference::between(a.iter().zip(&b).filter_map(both));
    let failures = [&a, &b].map(|all| all.iter().filter(|outcome| outcome.is_err()).count());

    let show = |outcome: &Outcome| outcome.as_ref().map_or_else(|e| json!(e.name()), |a| json!(a));
    let each = |((file, a), b): ((&PathBuf, _), _)| json!({ "file": file.display().to_string(), "a": show(a), "b": show(b) });
    let mut fields = json!(difference);
    fields["broken_answers"] = json!(failures);
    fields["frames"] = files.iter().zip(&a).zip(&b).map(each).collect();
    let Difference { compared, mean_mm, max_mm, mean_degrees, max_degrees, gripper_flips } =
        difference;
    let mut text = format!(
        "{compared} of {} frames compared; broken answers: {} from A, {} from B",
        files.len(),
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
    questions: &[(&Path, Question)],
    output: &Output,
) -> anyhow::Result<Vec<Outcome>> {
    let options =
        LocalOptions { model: Some(model.into()), reproducible: true, ..Default::default() };
    let mut policy = LocalPolicy::start(&options)?;
    output.note(policy.description());
    let ask = |(file, question): &(&Path, Question)| {
        policy.begin_episode()?;
        let reply = policy.answer(&read_image(file)?, question)?;
        Ok(reply.answer.map(|answer| answer.actions[0]))
    };
    questions.iter().map(ask).collect()
}
