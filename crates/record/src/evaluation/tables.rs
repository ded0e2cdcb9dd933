//! Results as Markdown and CSV.

use super::{Level, Paired, Results, Row, Tally, Trial, paired, rows};
use crate::text::{count, csv_field, markdown};

/// For a paper or a terminal.
pub fn markdown_table(results: &Results) -> String {
    let (plan, rows) = (&results.plan, rows(results));
    let mut header = vec!["Task".to_owned()];
    for model in &plan.models {
        let name = markdown(&model.name);
        header.extend([format!("{name}: success"), "mean score".into()]);
    }
    let lines: Vec<_> = [header].into_iter().chain(rows.iter().map(markdown_cells)).collect();
    let mut text = format!(
        "# Suite {}, {}\n\n{} of {} trials scored. Brackets hold 95% Wilson intervals.\n\n{}\n",
        markdown(&plan.suite),
        place(results),
        results.scored(),
        results.planned(),
        aligned(&lines),
    );
    let totals = rows.last().map_or(&[][..], |all| &all.tallies);
    for (model, Tally { stops, voided, .. }) in plan.models.iter().zip(totals) {
        let (name, fingerprint) = (markdown(&model.name), markdown(&model.fingerprint));
        let stops = count(*stops, "safety stop");
        text += &format!("- Model {name} ({fingerprint}): {stops}, {voided} voided\n");
    }
    text.extend(findings(results).iter().map(|words| format!("- {}\n", markdown(words))));
    for (index, trial) in results.trials.iter().enumerate() {
        if let Some(reason) = &trial.void_reason {
            text += &format!("- Trial {} is void: {}\n", index + 1, markdown(reason));
        }
    }
    let is_reworded = |trial: &Trial| trial.instruction != plan.tasks[trial.slot.task].instruction;
    if plan.first_seed.is_some() && results.trials.iter().any(is_reworded) {
        text += "- A row names a kind of task. Its colours change with the seed; trials.csv has each instruction.\n";
    }
    text + &format!("- Settings: {}\n", markdown(&plan.describe_settings()))
}

/// Each model's speed and size, and how it differs from the first, in sentences.
pub fn findings(results: &Results) -> Vec<String> {
    let name = |model: usize| &results.plan.models[model].name;
    let totals = rows(results).pop().map(|all| all.tallies).unwrap_or_default();
    let costs = totals.iter().enumerate().filter_map(|(model, tally)| {
        let milliseconds = 1e3 * tally.seconds_per_answer?;
        let mut words = format!("{} takes {milliseconds:.0} ms for an answer", name(model));
        let megabytes = tally.model_bytes.map(|bytes| bytes as f64 / 1e6);
        words.extend(megabytes.map(|size| format!(", and its file has {size:.1} MB")));
        Some(words)
    });
    let difference = |Paired { model, pairs, wins, losses, difference }| {
        let [points, low, high] = difference.map(|share| (100.0 * share).round() + 0.0);
        format!(
            "{} against {}: {points:+} points of success (95% interval {low:+} to {high:+}). Of {}, it alone succeeded in {wins} and it alone failed in {losses}",
            name(model),
            name(0),
            count(pairs, "pair")
        )
    };
    costs.chain(paired(results).into_iter().map(difference)).collect()
}

fn place(results: &Results) -> &'static str {
    if results.plan.first_seed.is_some() { "simulated" } else { "scored by an operator" }
}

fn markdown_cells(row: &Row) -> Vec<String> {
    // The nudge rounds 57.5% up, which in binary is a hair less.
    let rate = |rate: Option<[f64; 3]>| {
        rate.map(|rate| rate.map(|share| (share * 100.0 + 1e-9).round()))
            .map_or("none".into(), |[value, low, high]| format!("{value}% ({low}–{high})"))
    };
    let mut cells = vec![match row.level {
        Level::Task => markdown(&row.task),
        Level::Category => format!("**{}**", markdown(&row.category)),
        Level::All => "**All**".into(),
    }];
    for Tally { successes, trials, success_rate, mean_score, .. } in &row.tallies {
        cells.extend([format!("{successes}/{trials}, {}", rate(*success_rate)), rate(*mean_score)]);
    }
    cells
}

fn aligned(lines: &[Vec<String>]) -> String {
    let width = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max();
    let widths: Vec<_> =
        (0..lines[0].len()).map(|column| width(column).unwrap_or(0).min(80)).collect();
    let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
    let line = |cells: &Vec<String>| {
        let padded = cells.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} "));
        padded.collect::<String>() + "|\n"
    };
    [&lines[0], &rule].into_iter().chain(&lines[1..]).map(line).collect()
}

/// A line for each row of the table and each model.
pub fn summary_csv(results: &Results) -> String {
    let mut text = String::from(
        "place,model,level,category,task,trials,successes,halves,stops,voided,\
         success_rate,success_low,success_high,mean_score,score_low,score_high,\
         seconds_per_answer,model_bytes\n",
    );
    let rate = |rate: Option<[f64; 3]>| {
        rate.map_or(",,".into(), |[value, low, high]| format!("{value:.4},{low:.4},{high:.4}"))
    };
    for row in rows(results) {
        let level = format!("{:?}", row.level).to_lowercase();
        for (model, tally) in results.plan.models.iter().zip(&row.tallies) {
            let Tally { trials, successes, halves, stops, voided, .. } = tally;
            let words = [place(results), &model.name, &level, &row.category, &row.task];
            text += &format!(
                "{},{trials},{successes},{halves},{stops},{voided},{},{},{},{}\n",
                words.map(csv_field).join(","),
                rate(tally.success_rate),
                rate(tally.mean_score),
                tally.seconds_per_answer.map(|seconds| format!("{seconds:.4}")).unwrap_or_default(),
                tally.model_bytes.map(|bytes| bytes.to_string()).unwrap_or_default(),
            );
        }
    }
    text
}

/// A line for each trial, voided ones included.
pub fn trials_csv(results: &Results) -> String {
    let mut text = String::from(
        "trial,round,score,steps,model,category,task,instruction,stop,void_reason,recording\n",
    );
    for (index, trial) in results.trials.iter().enumerate() {
        let (task, model) =
            (&results.plan.tasks[trial.slot.task], &results.plan.models[trial.slot.model]);
        let score = trial.score.map(|score| score.to_string()).unwrap_or_default();
        let given = [&model.name, &task.category, &task.instruction, &trial.instruction];
        let optional = [&trial.cause, &trial.void_reason, &trial.recording];
        text += &format!(
            "{},{},{score},{},{},{}\n",
            index + 1,
            trial.slot.round + 1,
            trial.steps,
            given.map(|words| csv_field(words)).join(","),
            optional.map(|words| csv_field(words.as_deref().unwrap_or_default())).join(","),
        );
    }
    text
}
