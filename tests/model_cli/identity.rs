//! A model file that changes while it is in use.

use std::{
    fs,
    io::{BufRead, BufReader},
};

use serde_json::json;

use crate::{Desk, finish};

/// Replaces the model once a run has loaded it, with one whose steps are twice as long.
fn replace_during_a_run(desk: &Desk, replace: impl Fn(&Desk)) -> std::process::Child {
    let model = desk.convert("Q8_0");
    desk.edit_config(|config| config["norm_stats"]["tendon"]["action"]["q99"][0] = json!(0.056));
    desk.ok(&["model", "convert", "checkpoint", "--out", "new.gguf", "--quant", "Q8_0"]);
    let mut run = desk.command(&["run", "--sim", "--no-record", "--model", &model]);
    let mut run = run.env("XDG_STATE_HOME", desk.path("state")).spawn().unwrap();
    let mut log = BufReader::new(run.stderr.take().unwrap());
    let mut lines = (&mut log).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("Model:")));
    replace(desk);
    let rest: Vec<_> = lines.collect();
    fs::write(desk.path("log"), rest.join("\n")).unwrap();
    run
}

#[test]
fn a_model_copied_over_in_use_gives_no_more_actions() {
    let desk = Desk::new();
    let copy = |desk: &Desk| {
        fs::copy(desk.path("new.gguf"), desk.path("Q8_0.gguf")).unwrap();
    };
    let run = finish(replace_during_a_run(&desk, copy), 3);
    assert_eq!(run["cause"], "policy_crashed");
    assert!(fs::read_to_string(desk.path("log")).unwrap().contains("changed on disk"));
}

#[test]
fn a_model_renamed_over_in_use_runs_on_as_it_was() {
    let desk = Desk::new();
    let rename = |desk: &Desk| fs::rename(desk.path("new.gguf"), desk.path("Q8_0.gguf")).unwrap();
    assert_eq!(finish(replace_during_a_run(&desk, rename), 0)["outcome"], "success");
}
