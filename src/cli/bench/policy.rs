//! `tendon bench policy`

mod plot;

use std::{
    fmt::Write as _,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use image::{Rgb, RgbImage};
use serde_json::json;
use tendon::runner::episode_file::EpisodeFile;
use tendon::runner::files::write_atomically;
use tendon::runner::loop_bench::{LoopBench, LoopFigures};
use tendon_camera::read_image;
use tendon_policy::{
    LocalOptions,
    bench::{Figures, ModelFigures, Workload, compare_with_f16},
    local::open_model,
    recorded::Episode,
};

use crate::cli::{Exit, Output, model::frames};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model file; repeat it for each level, F16 too for action errors [default: the demo model]
    #[arg(long, value_name = "FILE")]
    model: Vec<PathBuf>,
    /// A Bridge episode, or a folder of them, to make the answers from [default: a synthetic one]
    #[arg(long, value_name = "PATH")]
    episodes: Vec<PathBuf>,
    /// A folder of frames to show [default: a test pattern]
    #[arg(long, value_name = "FOLDER")]
    frames: Option<PathBuf>,
    /// Steps to time in each episode, with reasoning that changes every sixth step
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u16).range(1..))]
    steps: u16,
    /// Steps to time in each episode, with reasoning that changes every step
    #[arg(long, default_value_t = 6)]
    changing_steps: u16,
    /// Steps to time llama.cpp's default settings on; with 0 it is not loaded
    #[arg(long, default_value_t = 1)]
    baseline_steps: u16,
    /// CPU threads, for both [default: all, or one for a small model]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// The folder for bench-policy.json and bench-policy.svg
    #[arg(long, value_name = "FOLDER", default_value = "out")]
    out: PathBuf,
}

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    let workload = workload(&arguments)?;
    let mut paths: Vec<_> = arguments.model.iter().cloned().map(Some).collect();
    paths.resize(paths.len().max(1), None);
    // A bad last model or folder should not cost the minutes spent on the first.
    paths.iter().try_for_each(|path| open_model(path.as_deref()).map(drop))?;
    let out = &arguments.out;
    std::fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;

    let (mut models, mut loops) = (Vec::new(), Vec::new());
    for model in paths {
        let threads = arguments.threads.map(usize::from);
        let name =
            model.as_ref().map_or("the demo model".into(), |path| path.display().to_string());
        output.note(format_args!("timing {name}"));
        let contender = workload.prepare(&LocalOptions { model, threads, ..Default::default() })?;
        let control_loop = LoopBench::start();
        let figures = workload.measure(contender);
        // A machine too busy for the emulated arm should not cost the model's figures.
        let control_loop = control_loop.and_then(LoopBench::finish);
        loops.push(
            control_loop
                .inspect_err(|error| output.note(format_args!("no loop figures: {error:#}")))
                .ok(),
        );
        models.push(figures?);
    }
    compare_with_f16(&mut models);

    let source =
        if arguments.episodes.is_empty() { "a synthetic episode" } else { "recorded episodes" };
    let label = format!("Answers are forced, made from {source} with invented reasoning.");
    let mut fields = json!({ "answers": label, "models": models });
    for (index, figures) in loops.iter().enumerate() {
        fields["models"][index]["control_loop"] = json!(figures);
    }
    write_atomically(&out.join("bench-policy.json"), &serde_json::to_vec_pretty(&fields)?)?;
    write_atomically(&out.join("bench-policy.svg"), plot::stages(&models, &label)?.as_bytes())?;
    let wrote = format!("Wrote bench-policy.json and bench-policy.svg in {}.", out.display());
    output.report(&fields, format!("{}\n{label}\n{wrote}", table(&models, &loops)?))?;
    Ok(Exit::Normal)
}

fn workload(arguments: &Arguments) -> anyhow::Result<Workload> {
    let mut episodes = Vec::new();
    for path in &arguments.episodes {
        let files =
            if path.is_dir() { frames::files_in(path, &["json"])? } else { vec![path.clone()] };
        for file in files {
            episodes.push(read_episode(&file)?);
        }
    }
    if episodes.is_empty() {
        episodes.push(Episode::synthetic());
    }
    let frames = match &arguments.frames {
        Some(folder) => {
            frames::images_in(folder)?.iter().map(read_image).collect::<Result<_, _>>()?
        }
        None => vec![RgbImage::from_fn(640, 480, |x, y| Rgb([x as u8, y as u8, (x ^ y) as u8]))],
    };
    Ok(Workload {
        episodes,
        frames,
        steps: arguments.steps.into(),
        changing_steps: arguments.changing_steps.into(),
        baseline_steps: arguments.baseline_steps.into(),
    })
}

fn read_episode(file: &Path) -> anyhow::Result<Episode> {
    let EpisodeFile { instruction, states, actions, .. } = EpisodeFile::load(file)?;
    ensure!(
        !actions.is_empty() && states.len() == actions.len() + 1,
        "{} needs at least one action, and one more state than actions",
        file.display()
    );
    Ok(Episode { instruction, states, actions })
}

fn table(
    models: &[ModelFigures],
    loops: &[Option<LoopFigures>],
) -> Result<String, std::fmt::Error> {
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
    text += "\nlevel    file MB  memory MB  start s  loop p99 µs  against F16\n";
    for (model, control_loop) in models.iter().zip(loops) {
        let (file, memory) = (model.file_bytes / 1_000_000, model.peak_memory_bytes.unwrap_or(0));
        write!(
            text,
            "{:<7} {file:>8} {:>10} {:>8.1}  ",
            model.quant,
            memory / 1_000_000,
            model.start_s
        )?;
        let jitter = control_loop.as_ref().map(|figures| format!("{:.0}", figures.wakeup_p99_us));
        write!(text, "{:>11}  ", jitter.as_deref().unwrap_or("failed"))?;
        match &model.action_error {
            Some(e) => writeln!(
                text,
                "{:.2} mm, {:.2}°, {} gripper flips",
                e.mean_mm, e.mean_degrees, e.gripper_flips
            )?,
            None => writeln!(text, "-")?,
        }
    }
    Ok(text)
}

fn speed_rows(
    text: &mut String,
    models: &[ModelFigures],
    pick: impl Fn(&ModelFigures) -> Option<&Figures>,
) -> std::fmt::Result {
    *text += "level    towers prefill  decode  action     p95  passes  fewer  decode  +prefill\n";
    for (model, f) in models.iter().filter_map(|model| Some((model, pick(model)?))) {
        write!(text, "{:<7}", model.quant)?;
        let (median, tail) = (f.seconds_per_action, f.seconds_per_action_p95);
        for seconds in [f.stages.towers_s, f.stages.prefill_s, f.stages.decode_s, median, tail] {
            write!(text, " {seconds:>7.3}")?;
        }
        write!(text, " {:>7.1} {:>5.1}×", f.forward_passes, f.pass_ratio)?;
        let show = |ratio: Option<f64>| ratio.map_or("-".into(), |ratio| format!("{ratio:.2}×"));
        writeln!(text, " {:>7} {:>9}", show(f.decode_speedup), show(f.prefill_and_decode_speedup))?;
    }
    Ok(())
}
