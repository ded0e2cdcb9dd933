//! `tendon model ask`

use std::fmt::Write;

use serde_json::json;
use tendon_camera::read_image;
use tendon_policy::{LocalOptions, LocalPolicy, Policy, Question, Reply};

use super::{Exit, Output, frames, pixel::Source};
use crate::cli::progress::describe_decoding;

#[derive(clap::Args)]
pub struct Arguments {
    /// Whether to check several guessed tokens in each pass
    #[arg(long, default_value = "on", value_parser = ["on", "off"])]
    draft: String,
    /// CPU threads [default: all, or one for a small model]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    #[command(flatten)]
    query: frames::Query,
}

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    let frames::Query { instruction, image, model, dialect, pixel } = arguments.query;
    let frame = read_image(image)?;
    let mut policy = LocalPolicy::start(&LocalOptions {
        model,
        dialect: dialect.choice(),
        threads: arguments.threads.map(usize::from),
        draft: arguments.draft == "on",
        beside_arm: false,
        reproducible: true,
    })?;
    policy.check_instruction(&instruction)?;
    output.note(policy.description());
    let (gripper, gripper_source) = pixel.locator(policy.card()).locate(&frame)?;
    if gripper_source == Source::Centre {
        output.note("no gripper found, so it is taken to be at the centre; see --gripper");
    }

    let reply = policy.answer(&frame, &Question { instruction, gripper, ..Question::default() })?;
    let mut fields = json!({
        "text": reply.text,
        "tokens": reply.tokens,
        "forward_passes": reply.forward_passes,
        "timings": reply.timings,
        "gripper": policy.takes_pixel().then_some(gripper),
        "gripper_source": gripper_source,
    });
    match &reply.answer {
        Ok(answer) => {
            (fields["actions"], fields["plan"]) = (json!(answer.actions), json!(answer.plan))
        }
        Err(failure) => {
            (fields["error"], fields["message"]) =
                (json!(failure.name()), json!(failure.to_string()));
        }
    }
    // A broken answer is this command's finding, not its failure.
    output.report(&fields, describe(&reply)?)?;
    Ok(Exit::Normal)
}

fn describe(reply: &Reply) -> Result<String, std::fmt::Error> {
    let mut text = format!("{}\n\n", reply.text);
    match &reply.answer {
        Ok(answer) => {
            for action in &answer.actions {
                let [x, y, z] = [0, 1, 2].map(|axis| 1000.0 * action[axis]);
                let [roll, pitch, yaw] = [3, 4, 5].map(|axis| action[axis].to_degrees());
                write!(text, "action: {x:+.1} {y:+.1} {z:+.1} mm, ")?;
                writeln!(text, "{roll:+.1} {pitch:+.1} {yaw:+.1}°, gripper {:.2}", action[6])?;
            }
        }
        Err(failure) => writeln!(text, "no action ({}): {failure}", failure.name())?,
    }
    write!(text, "{}, {:.2} s", describe_decoding(reply), reply.timings.total_s())?;
    Ok(text)
}
