//! Times a device's passes, and remembers the shapes that suit it.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
    time::{Duration, Instant},
};

use tendon_model::{BOS, Device, LanguageModel, ModelError};

use crate::shapes::{Shapes, WIDTHS};

/// llama.cpp reuses a graph from the second pass of a width, and replays a CUDA graph from the third.
const LIKE_PASSES: usize = 4;
/// So that a timing taken on a busy machine does not stand for ever.
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// The seconds of a pass at each width: after one of another width, and among like ones.
pub fn measure(language: &mut LanguageModel, branches: usize) -> Result<[Shapes; 2], ModelError> {
    let length = language.length();
    // Building a CPU's graph costs next to nothing beside running it.
    let like_passes = if language.is_on_gpu() { LIKE_PASSES } else { 0 };
    let mut time = |width: usize| {
        let guesses: Vec<_> = (0..width - 1).map(|parent| (BOS, parent)).collect();
        let started = Instant::now();
        language.pass(&[BOS], &guesses)?;
        language.truncate(length);
        Ok::<_, ModelError>(started.elapsed().as_secs_f64())
    };
    let [mut changing, mut steady] = [[f64::INFINITY; WIDTHS.len()]; 2];
    // The best of several, since a first pass may allocate and any may be disturbed.
    for _ in 0..2 {
        for (index, width) in WIDTHS.into_iter().enumerate() {
            changing[index] = changing[index].min(time(width)?);
        }
    }
    for (index, width) in WIDTHS.into_iter().enumerate() {
        steady[index] = changing[index];
        for _ in 0..like_passes {
            steady[index] = steady[index].min(time(width)?);
        }
    }
    Ok([changing, steady].map(|costs| Shapes::new(costs, branches)))
}

/// The file for one model on one device. It is a cache: without it, the device is timed again.
pub struct Remembered(PathBuf);

impl Remembered {
    pub fn of(fingerprint: &str, device: &Device) -> Self {
        let mut key = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), fingerprint, device.description()).hash(&mut key);
        Self(tendon_host::cache_folder().join(format!("shapes/{:016x}.json", key.finish())))
    }

    pub fn read(&self, branches: usize) -> Option<Shapes> {
        let age = fs::metadata(&self.0).ok()?.modified().ok()?.elapsed().ok()?;
        let shapes: Shapes = serde_json::from_slice(&fs::read(&self.0).ok()?).ok()?;
        (age < LIFETIME && shapes.branches == branches && shapes.is_sound()).then_some(shapes)
    }

    pub fn write(&self, shapes: &Shapes) {
        let _ = serde_json::to_vec(shapes).map(|json| tendon_host::write(&self.0, &json));
    }
}
