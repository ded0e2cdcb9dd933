//! Which ggml type each matrix gets at each level.

use tendon_ggml::Storage;

use crate::Level;

/// How much a matrix's rounding shows in the answer.
#[derive(Clone, Copy)]
pub enum Care {
    Usual,
    /// Q3_K_M gives these four bits.
    Raised,
    /// The finer `_M` levels give these six bits.
    Extra,
    /// Only looked up, so precision costs no time. Q3_K_M, which is for want of memory, saves here.
    Embeddings,
    /// The output layer, which gets six bits at least.
    Output,
}

/// llama.cpp's rule for which layers' value and down projections get extra bits: the first and
/// last eighth, and every third between.
pub fn care_for_layer(layer: usize, layers: usize) -> Care {
    let eighth = layers / 8;
    match layer < eighth || layer >= 7 * layers / 8 || (layer - eighth) % 3 == 2 {
        true => Care::Extra,
        false => Care::Raised,
    }
}

/// A vision tower's level, unless one is asked for: never coarser than eight bits.
pub fn tower_level(language: Level) -> Level {
    if language.is_quantized() { Level::Q8_0 } else { language }
}

/// The level's type, or else the nearest finer one whose blocks fit the rows.
pub fn storage(level: Level, care: Care, columns: usize) -> Storage {
    let choices: &[Storage] = match (level, care) {
        (Level::F32, _) => &[Storage::F32],
        (Level::F16, _) => &[],
        (Level::Q8_0, _) => &[Storage::Q8_0],
        (Level::Q3_K_M, Care::Usual | Care::Embeddings) => &[Storage::Q3_K, Storage::Q4_0],
        (Level::Q6_K, _)
        | (_, Care::Output | Care::Embeddings)
        | (Level::Q5_K_M | Level::Q4_K_M, Care::Extra) => &[Storage::Q6_K, Storage::Q8_0],
        (Level::Q5_K_M, _) => &[Storage::Q5_K, Storage::Q5_1],
        (Level::Q4_K_M, _) => &[Storage::Q4_K, Storage::Q5_0],
        (Level::Q4_0, _) => &[Storage::Q4_0],
        (Level::IQ4_XS, _) => &[Storage::IQ4_XS, Storage::IQ4_NL],
        (Level::Q3_K_M, _) => &[Storage::Q4_K, Storage::Q5_0],
    };
    choices.iter().copied().find(|storage| storage.fits(columns)).unwrap_or(Storage::F16)
}
