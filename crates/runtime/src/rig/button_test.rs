//! A stop button is trusted only once a press has been seen. An open line with no pull-up
//! resistor can read as closed for ever, and Tegra's driver ignores the request for one.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::ensure;
use serde_json::json;
use tendon_driver::ButtonWiring;

/// How often [`watch_press`] expects to be given a reading.
pub const READ_EVERY: std::time::Duration = std::time::Duration::from_millis(10);
/// A floating line flickers, where a button stays.
const STEADY_READS: usize = 10;
const VERSION: u32 = 1;

/// Whether a press has been seen on this chip's line.
pub fn is_tested(wiring: &ButtonWiring) -> bool {
    record_path(wiring).exists()
}

/// Remembers that one has.
pub fn mark_tested(wiring: &ButtonWiring) -> anyhow::Result<()> {
    let pressed = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let record =
        json!({ "version": VERSION, "chip": wiring.chip, "line": wiring.line, "pressed": pressed });
    Ok(tendon_host::write(&record_path(wiring), record.to_string().as_bytes())?)
}

/// Succeeds once `is_pressed` has shown a steady press and then a steady release.
pub fn watch_press(mut is_pressed: impl Iterator<Item = bool>) -> anyhow::Result<()> {
    let mut settles = |wanted: bool| {
        let mut steady = 0;
        is_pressed.any(|reading| {
            steady = if reading == wanted { steady + 1 } else { 0 };
            steady == STEADY_READS
        })
    };
    ensure!(
        settles(true),
        "no press was seen, so this button would not stop the arm; check its line, and fit a pull-up resistor from the line to 3.3 V"
    );
    ensure!(settles(false), "the button was pressed and not released; release it, and try again");
    Ok(())
}

fn record_path(ButtonWiring { chip, line }: &ButtonWiring) -> PathBuf {
    let chip = chip.file_name().unwrap_or_default().display();
    tendon_host::state_folder().join(format!("stop-buttons/{chip}-{line}.json"))
}

#[cfg(test)]
mod tests {
    use super::watch_press;

    #[test]
    fn only_a_steady_press_and_release_pass() {
        let watch = |is_pressed: fn(u32) -> bool| {
            watch_press((0..500).map(is_pressed)).map_err(|failure| failure.to_string())
        };
        assert_eq!(watch(|read| (100..130).contains(&read)), Ok(()));
        assert!(watch(|_| false).unwrap_err().contains("pull-up resistor"), "a dead line");
        assert!(watch(|read| read % 4 < 2).unwrap_err().contains("no press"), "a floating line");
        assert!(watch(|read| read > 100).unwrap_err().contains("not released"));
    }
}
