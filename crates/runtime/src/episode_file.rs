//! A Bridge episode as JSON: `states` and `actions`, each a list of rows of seven numbers.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use tendon_types::{Action, BridgeEpisode, ToolState};

use crate::typed::check_angles;

/// About 100,000 steps.
const MAX_BYTES: u64 = 16 << 20;

type Fields = Map<String, Value>;

/// Reads a file. Keys may be in any letter case, and other keys are ignored.
pub fn load(path: &Path) -> anyhow::Result<BridgeEpisode> {
    parse(&tendon_host::read_text(path, MAX_BYTES)?)
        .with_context(|| format!("in the episode {}", path.display()))
}

fn parse(text: &str) -> anyhow::Result<BridgeEpisode> {
    let fields: Fields =
        serde_json::from_str(text).context("expected a JSON object with `states` and `actions`")?;
    let states = rows(&fields, "states", ToolState)?;
    let first_state = states.first().context("`states` is empty; give at least the first state")?;
    let reach = first_state[..3].iter().fold(0.0, |far: f64, axis| far.max(axis.abs()));
    ensure!(reach <= 1.0, "the first state is {reach} m from the base; give positions in metres");
    check_angles(&first_state[3..6]).context("in the first state")?;
    for value in named(&fields, "rate_hz").filter(|value| !value.is_null()) {
        let rate = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        ensure!(
            rate == Some(5.0),
            "`rate_hz` is {value}, but actions are played at 5 a second; give 5, and resample the episode if need be"
        );
    }
    let text =
        |name| named(&fields, name).next().and_then(Value::as_str).unwrap_or_default().into();
    Ok(BridgeEpisode {
        instruction: text("instruction"),
        source: text("source"),
        states,
        actions: rows(&fields, "actions", Action)?,
    })
}

fn named<'a>(fields: &'a Fields, name: &str) -> impl Iterator<Item = &'a Value> {
    fields.iter().filter(move |(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

fn rows<Row>(fields: &Fields, name: &str, wrap: fn([f64; 7]) -> Row) -> anyhow::Result<Vec<Row>> {
    let mut named = named(fields, name);
    let Some(Value::Array(rows)) = named.next() else {
        bail!("`{name}` is missing or is not a list of rows")
    };
    ensure!(named.next().is_none(), "`{name}` is given twice, in different letter cases; keep one");
    let row = |(index, row)| {
        <[f64; 7]>::deserialize(row)
            .map(wrap)
            .with_context(|| format!("row {} of `{name}` must be seven numbers", index + 1))
    };
    rows.iter().enumerate().map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(yaw: f64, rate: &str) -> Option<String> {
        let state = format!("[0.3, 0, 0.1, 0, 0, {yaw}, 1]");
        let text = format!(r#"{{"states": [{state}], "actions": [], "Rate_Hz": {rate}}}"#);
        parse(&text).err().map(|error| format!("{error:#}"))
    }

    #[test]
    fn a_first_state_in_degrees_is_refused() {
        assert_eq!(refusal(1.57, "5"), None);
        assert!(refusal(90.0, "5").unwrap().contains("a yaw of 90 looks like degrees"));
    }

    #[test]
    fn another_rate_is_refused_however_it_is_written() {
        for rate in ["5.0", r#"" 5""#, "null"] {
            assert_eq!(refusal(0.0, rate), None, "{rate}");
        }
        for rate in ["30", r#""30""#, r#""30 Hz""#, "[30]"] {
            assert!(refusal(0.0, rate).unwrap().contains("5 a second"), "{rate}");
        }
    }
}
