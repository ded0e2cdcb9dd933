//! A Bridge episode as JSON: `states` and `actions`, each a list of rows of seven numbers.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value};
use tendon_motion::kinematics::Action;

use super::files;

/// About 100,000 steps.
const MAX_BYTES: u64 = 16 << 20;

/// What replaying needs of an episode.
#[derive(Debug, PartialEq)]
pub struct EpisodeFile {
    /// x, y, z, roll, pitch, yaw and the gripper's opening.
    pub first_state: [f64; 7],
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
        let Some(&first_state) = rows(&fields, "states")?.first() else {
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
        Ok(Self { first_state, actions: rows(&fields, "actions")? })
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
