//! A Bridge episode as JSON: `states` and `actions`, each a list of rows of seven numbers.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value};
use tendon_motion::kinematics::Action;

use super::files;

/// About 100,000 steps.
const MAX_BYTES: u64 = 16 << 20;

/// An episode, as far as its file tells.
#[derive(Debug, Default, PartialEq)]
pub struct EpisodeFile {
    /// The task. It may be empty.
    pub instruction: String,
    /// Where it came from. It may be empty.
    pub source: String,
    /// At least one: x, y, z, roll, pitch, yaw and the gripper's opening.
    pub states: Vec<[f64; 7]>,
    /// One for each step.
    pub actions: Vec<Action>,
}

impl EpisodeFile {
    /// Reads a file. Keys may be in any letter case, and other keys are ignored.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Self::parse(&files::read_text(path, MAX_BYTES)?)
            .with_context(|| format!("in the episode {}", path.display()))
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let fields: Map<String, Value> = serde_json::from_str(text)
            .context("expected a JSON object with `states` and `actions`")?;
        let states = rows(&fields, "states")?;
        let Some(first_state) = states.first() else {
            bail!("`states` is empty; give at least the first state")
        };
        let reach = first_state[..3].iter().fold(0.0, |far: f64, axis| far.max(axis.abs()));
        ensure!(
            reach <= 1.0,
            "the first state is {reach} m from the base; give positions in metres"
        );
        for (key, value) in &fields {
            let other_rate = key.eq_ignore_ascii_case("rate_hz")
                && value.as_f64().is_some_and(|rate| rate != 5.0);
            ensure!(
                !other_rate,
                "`rate_hz` is {value}, but actions are played at 5 a second; resample the episode"
            );
        }
        let text = |name: &str| {
            let value = fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            value.and_then(|(_, value)| value.as_str()).unwrap_or_default().to_owned()
        };
        Ok(Self {
            instruction: text("instruction"),
            source: text("source"),
            states,
            actions: rows(&fields, "actions")?,
        })
    }
}

fn rows(fields: &Map<String, Value>, name: &str) -> anyhow::Result<Vec<[f64; 7]>> {
    let mut named = fields.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
    let Some((_, Value::Array(rows))) = named.next() else {
        bail!("`{name}` is missing or is not a list of rows")
    };
    ensure!(named.next().is_none(), "`{name}` is given twice, in different letter cases; keep one");
    let row = |(index, row)| {
        serde::Deserialize::deserialize(row)
            .with_context(|| format!("row {} of `{name}` must be seven numbers", index + 1))
    };
    rows.iter().enumerate().map(row).collect()
}
