//! The figures as text.

use std::fmt::Write;

use tendon_policy::Head;
use tendon_policy::actions::Difference;
use tendon_policy::bench::{Figures, ModelFigures};

use crate::control_loop::LoopFigures;
use crate::on_arm::ArmFigures;

/// One model's results.
#[derive(serde::Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub model: ModelFigures,
    /// Of an emulated arm that moved meanwhile, if no other was driven.
    pub control_loop: Option<LoopFigures>,
    #[serde(flatten)]
    pub on_arm: Option<ArmFigures>,
}

pub fn table(outcomes: &[Outcome]) -> Result<String, std::fmt::Error> {
    let models: &[_] = &Vec::from_iter(outcomes.iter().map(|outcome| &outcome.model));
    let mut text = String::new();
    for model in models {
        writeln!(text, "{}", model.description)?;
    }
    text +=
        "\nReasoning changes every sixth step. Seconds, and speed-ups over llama.cpp's defaults:\n";
    speed_rows(&mut text, models, |model| Some(&model.usual))?;
    if models.iter().any(|model| model.reasoning_every_step.is_some()) {
        text += "\nReasoning changes every step:\n";
        speed_rows(&mut text, models, |model| model.reasoning_every_step.as_ref())?;
    }
    for figures in models.iter().map(|model| &model.usual) {
        if let Some(seconds) = figures.seconds_per_action_with_plans {
            writeln!(
                text,
                "With a plan for every sixth frame counted in: {seconds:.3} an action."
            )?;
        } else if figures.actions_played > 1 {
            writeln!(text, "Each chunk counts for {} actions.", figures.actions_played)?;
        }
    }
    text += "\nlevel    file MB  memory MB  start s  loop p99 µs  against F16\n";
    for Outcome { model, control_loop, on_arm } in outcomes {
        let ModelFigures { quant, start_s, .. } = model;
        let file = model.file_bytes / 1_000_000;
        let memory = model.peak_memory_bytes.unwrap_or(0) / 1_000_000;
        write!(text, "{quant:<7} {file:>8} {memory:>10} {start_s:>8.1}  ")?;
        let jitter = control_loop.as_ref().map(|figures| figures.wakeup_p99_us);
        let jitter = jitter.or(on_arm.as_ref().map(|figures| figures.wakeup_p99_us));
        let jitter = jitter.map(|micros| format!("{micros:.0}"));
        write!(text, "{:>11}  ", jitter.as_deref().unwrap_or("failed"))?;
        match &model.action_error {
            Some(Difference { mean_mm, mean_degrees, gripper_flips, .. }) => writeln!(
                text,
                "{mean_mm:.2} mm, {mean_degrees:.2}°, {gripper_flips} gripper flips"
            )?,
            None => writeln!(text, "-")?,
        }
    }
    if outcomes.iter().any(|outcome| outcome.on_arm.is_some()) {
        step_rows(&mut text, outcomes)?;
    }
    Ok(text)
}

fn step_rows(text: &mut String, outcomes: &[Outcome]) -> std::fmt::Result {
    *text += "\nWhole steps. Seconds from frame to frame; the stages are means:\n";
    *text += "level    locate   think    move  median     p95   worst   steps  stops  worst wake-up ms\n";
    for Outcome { model, on_arm, .. } in outcomes {
        let Some(ArmFigures { steps, stops, wakeup_max_us, .. }) = on_arm else { continue };
        write!(text, "{:<7}", model.quant)?;
        let stages = &steps.step_stages;
        let means = [stages.locate_s, stages.think_s, stages.move_s];
        let whole =
            [steps.seconds_per_step, steps.seconds_per_step_p95, steps.seconds_per_step_max];
        for seconds in means.into_iter().chain(whole) {
            write!(text, " {seconds:>7.3}")?;
        }
        writeln!(text, " {:>7} {stops:>6} {:>17.2}", steps.whole_steps, wakeup_max_us / 1e3)?;
    }
    Ok(())
}

fn speed_rows(
    text: &mut String,
    models: &[&ModelFigures],
    pick: impl Fn(&ModelFigures) -> Option<&Figures>,
) -> std::fmt::Result {
    *text += "level    towers prefill  decode  action     p95  passes  fewer  decode  +prefill  Orin, estimated\n";
    for (model, f) in models.iter().filter_map(|model| Some((model, pick(model)?))) {
        write!(text, "{:<7}", model.quant)?;
        let (median, tail) = (f.seconds_per_action, f.seconds_per_action_p95);
        for seconds in [f.stages.towers_s, f.stages.prefill_s, f.stages.decode_s, median, tail] {
            write!(text, " {seconds:>7.3}")?;
        }
        let fewer = (model.head == Head::Tokens).then(|| format!("{:.1}×", f.pass_ratio));
        write!(text, " {:>7.1} {:>6}", f.forward_passes, fewer.as_deref().unwrap_or("-"))?;
        let show = |ratio: Option<f64>| ratio.map_or("-".into(), |ratio| format!("{ratio:.2}×"));
        write!(text, " {:>7} {:>9}", show(f.decode_speedup), show(f.prefill_and_decode_speedup))?;
        writeln!(text, " {:>16.3}", f.estimated_seconds_per_action)?;
    }
    Ok(())
}
