//! `tendon model ask`

use std::fmt::Write;

use serde_json::json;
use tendon_camera::read_image;
use tendon_policy::{Head, LocalOptions, LocalPolicy, Policy, Question, Reply};
use tendon_runtime::locator::PixelSource;
use tendon_runtime::progress::describe_decoding;
use tracing::{info, warn};

use super::query::Query;
use crate::args::{SteerArgs, Switch};
use crate::terminal::{Exit, Output};

#[derive(clap::Args)]
pub struct Arguments {
    /// Whether to check several guessed tokens in each pass
    #[arg(long, value_enum, default_value = "on")]
    draft: Switch,
    /// CPU threads [default: all, or one for a small model]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// Where actions come from: tokens, or the model's flow or query head
    #[arg(long, value_name = "HEAD", default_value = "tokens")]
    head: Head,
    #[command(flatten)]
    steer: SteerArgs,
    #[command(flatten)]
    query: Query,
}

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    let query = &arguments.query;
    let frame = read_image(&query.image)?;
    let mut policy = LocalPolicy::start(&LocalOptions {
        model: query.model.clone(),
        dialect: query.dialect.choice(),
        threads: arguments.threads.map(usize::from),
        head: arguments.head,
        draft: arguments.draft == Switch::On,
        reproducible: true,
        ..LocalOptions::default()
    })?;
    let instruction = query.instruction.clone();
    policy.check_instruction(&instruction)?;
    let steer = arguments.steer.steer();
    policy.check_steer(&steer)?;
    info!("{}", policy.info().description);
    let (gripper, gripper_source) = query.locate(&frame, policy.card())?;
    if gripper_source == PixelSource::Centre {
        warn!("no gripper found, so it is taken to be at the centre; see --gripper");
    }

    let reply =
        policy.answer(&frame, &Question { instruction, gripper, steer, ..Question::default() })?;
    let mut fields = json!({
        "text": reply.text,
        "tokens": reply.tokens,
        "forward_passes": reply.forward_passes,
        "timings": reply.timings,
        "gripper": policy.info().needs.takes_pixel.then_some(gripper),
        "gripper_source": gripper_source,
    });
    match &reply.answer {
        Ok(answer) => {
            fields["actions"] = json!(answer.actions);
            fields["plan"] = json!(answer.plan);
        }
        Err(failure) => {
            fields["error"] = json!(failure.name());
            fields["message"] = json!(failure.to_string());
        }
    }
    // A broken answer is this command's finding, not its failure.
    output.report(&fields, describe(&reply)?)
}

fn describe(reply: &Reply) -> Result<String, std::fmt::Error> {
    let mut text = if reply.text.is_empty() { String::new() } else { reply.text.clone() + "\n\n" };
    match &reply.answer {
        Ok(answer) => {
            for action in &answer.actions {
                let [x, y, z] = [0, 1, 2].map(|axis| 1000.0 * action[axis]);
                let [roll, pitch, yaw] = [3, 4, 5].map(|axis| action[axis].to_degrees());
                write!(text, "action: {x:+.1} {y:+.1} {z:+.1} mm, ")?;
                write!(text, "{roll:+.1} {pitch:+.1} {yaw:+.1}°, ")?;
                writeln!(text, "gripper {:.2}", action.opening())?;
            }
        }
        Err(failure) => writeln!(text, "no action ({}): {failure}", failure.name())?,
    }
    if !reply.tokens.is_empty() {
        write!(text, "{}, ", describe_decoding(reply))?;
    }
    write!(text, "{:.2} s", reply.timings.total_s())?;
    Ok(text)
}
