//! A normally closed button between a GPIO line and ground.

use std::path::PathBuf;

use anyhow::Context;
use gpiocdev::line::{Bias, Value};

/// Read every cycle; true means stop. It must not allocate or block.
pub type StopButton = Box<dyn FnMut() -> bool + Send>;

/// Where a stop button is connected.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ButtonWiring {
    /// Such as `/dev/gpiochip0`.
    pub chip: PathBuf,
    /// The line's number on it.
    pub line: u32,
}

impl ButtonWiring {
    /// Claims the line.
    pub fn open(&self) -> anyhow::Result<StopButton> {
        let Self { chip, line } = self;
        let unreadable = || {
            format!(
                "cannot read the stop button on line {line} of {}; check [stop_button] in the rig file against `gpioinfo`",
                chip.display()
            )
        };
        let request = gpiocdev::Request::builder()
            .on_chip(chip)
            .with_consumer("tendon")
            .with_line(*line)
            .as_input()
            .with_bias(Bias::PullUp)
            .request()
            .with_context(unreadable)?;
        // Only a closed circuit lets the arm run: a cut wire or a failed read is a stop.
        Ok(Box::new(move || !matches!(request.lone_value(), Ok(Value::Inactive))))
    }
}
