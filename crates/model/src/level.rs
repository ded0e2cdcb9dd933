//! Quantization levels, by llama.cpp's names.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// How finely a model's weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(non_camel_case_types, missing_docs)]
pub enum Level {
    F32,
    F16,
    Q8_0,
    Q6_K,
    Q5_K_M,
    Q4_K_M,
    Q4_0,
    IQ4_XS,
    Q3_K_M,
}

impl Level {
    /// Every level, finest first.
    pub const ALL: [Self; 9] = [
        Self::F32,
        Self::F16,
        Self::Q8_0,
        Self::Q6_K,
        Self::Q5_K_M,
        Self::Q4_K_M,
        Self::Q4_0,
        Self::IQ4_XS,
        Self::Q3_K_M,
    ];

    /// Whether ggml rounds it better with an importance matrix.
    pub fn gains_from_calibration(self) -> bool {
        self.is_quantized() && self != Self::Q8_0
    }

    /// Whether weights are stored as small integers rather than floats.
    pub fn is_quantized(self) -> bool {
        !matches!(self, Self::F32 | Self::F16)
    }
}

impl fmt::Display for Level {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}"))
    }
}

impl FromStr for Level {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|level| level.to_string().eq_ignore_ascii_case(name)).ok_or_else(
            || format!("the levels are {}", Self::ALL.map(|level| level.to_string()).join(", ")),
        )
    }
}
