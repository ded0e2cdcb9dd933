//! A run, an evaluation or a dataset as one HTML page that needs nothing else.

mod animate;
mod run;
mod series;
mod spectrum;

use std::path::Path;

use serde_json::{Value, json};
use tendon_host::Kind;

pub use animate::animate;
pub use run::{Run, thumbnail};

use crate::evaluation::{Results, findings, rows};
use crate::page::{COMMON_SCRIPT, COMMON_STYLE};
use crate::recording::ReadError;

/// A report is known by its title, so that a user's own page is never replaced.
pub const PAGE: Kind = Kind {
    name: "a report of Tendon's",
    extensions: &["html", "htm"],
    recognise: |start, _| String::from_utf8_lossy(start).contains("<title>Tendon report</title>"),
};
/// An evaluation's page takes no more trials once it is this large.
const EVALUATION_BYTES: usize = 48 << 20;

/// The page for a recording.
pub fn run_page(run: &Run) -> String {
    page(&json!(null), &[Some(embed(run))])
}

/// The page for a comparison that is still blind: all models' trials as one's, and no recordings.
pub fn blind_page(results: &Results) -> String {
    page(&summary(&results.pooled()), &[])
}

/// The page for an evaluation in `folder`, with as many of its recordings as fit, worst first.
/// `unreadable` hears of those that are left out for another reason.
pub fn evaluation_page(
    results: &Results,
    folder: &Path,
    mut unreadable: impl FnMut(ReadError),
) -> String {
    let mut order: Vec<_> = results.trials.iter().enumerate().collect();
    // By round, so that every task shows a failure before any shows a second.
    order.sort_by_key(|(_, trial)| {
        (trial.score.is_none(), trial.score == Some(1.0), trial.slot.round)
    });
    let (mut runs, mut bytes) = (vec![None; order.len()], 0);
    for (index, trial) in order {
        let Some(name) = trial.recording.as_ref().filter(|_| bytes < EVALUATION_BYTES) else {
            continue;
        };
        runs[index] =
            Run::read(&folder.join(name)).map(|run| embed(&run)).map_err(&mut unreadable).ok();
        bytes += runs[index].as_ref().map_or(0, String::len);
    }
    page(&summary(results), &runs)
}

fn summary(results: &Results) -> Value {
    let Results { plan, trials, .. } = results;
    json!({ "plan": plan, "trials": trials, "rows": rows(results), "planned": results.planned(), "findings": findings(results) })
}

/// JSON that cannot end the script element that it is in.
fn embed(data: &impl serde::Serialize) -> String {
    serde_json::to_string(data).expect("it is plain data").replace('<', "\\u003c")
}

/// The page for what has been gathered of a dataset.
pub fn dataset_page(dataset: &Value) -> String {
    let data = data("dataset-data", &embed(dataset));
    let script = ["<body>\n<script>\n", COMMON_SCRIPT, include_str!("dataset.js"), "</script>\n"];
    [head(), data, script.concat()].concat()
}

fn head() -> String {
    let style = include_str!("report.css");
    [include_str!("head.html"), "<style>\n", COMMON_STYLE, style, "</style>\n"].concat()
}

fn data(id: &str, json: &str) -> String {
    format!("<script type=\"application/json\" id=\"{id}\">{json}</script>\n")
}

fn page(evaluation: &Value, runs: &[Option<String>]) -> String {
    let mut html =
        head() + include_str!("report.html") + &data("evaluation-data", &embed(evaluation));
    for (index, run) in runs.iter().enumerate() {
        html.extend(run.iter().map(|run| data(&format!("run-data-{index}"), run)));
    }
    html.extend([
        "<script>\n",
        COMMON_SCRIPT,
        include_str!("plot.js"),
        include_str!("path.js"),
        include_str!("headline.js"),
        include_str!("run.js"),
        include_str!("evaluation.js"),
        "</script>\n",
    ]);
    html
}
