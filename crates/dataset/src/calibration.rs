//! Converts a model with an importance matrix, gathered from the user's own frames.

use std::path::Path;

use anyhow::{Context, ensure};
use image::RgbImage;
use rand::SeedableRng;
use rand::seq::{IteratorRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use tendon_model::convert::{Conversion, Monitor};
use tendon_model::{Card, ModelFile};
use tendon_policy::Question;
use tendon_policy::local::Probe;
use tendon_record::recording::{self, Entry};

use crate::pictures::Pictures;
use crate::{Dataset, Stored, label};

/// At 7B they make about 27,000 positions, and take a few minutes.
const FRAMES: usize = 64;

/// `source` is a recording or a labelled dataset. A first conversion, which is then deleted, shows
/// which weights those frames drive hardest, and the second rounds these with the most care.
pub fn convert(conversion: &Conversion, source: &Path, monitor: &Monitor) -> anyhow::Result<Card> {
    ensure!(
        conversion.quant.gains_from_calibration(),
        "{} rounds too finely to gain from --calibrate-on; leave that out",
        conversion.quant
    );
    conversion.check_destination()?;
    let samples = if source.is_dir() { from_dataset(source)? } else { from_recording(source)? };
    ensure!(
        !samples.is_empty(),
        "{} has no frames for a model; give a recording of `tendon run`, or a labelled dataset",
        source.display()
    );
    let folder = conversion.out.ancestors().skip(1).find(|folder| folder.is_dir());
    let scratch = tempfile::tempdir_in(folder.unwrap_or(".".as_ref()))?;
    let rough = Conversion { out: scratch.path().join("rough.gguf"), ..conversion.clone() };
    rough.run(monitor)?;
    let file = ModelFile::open(&rough.out)?;
    // The open file outlives its name, so a crash from here on leaves nothing behind.
    drop(scratch);
    let mut probe = Probe::gathering_importance(file)?;
    for (done, (frame, question)) in samples.iter().enumerate() {
        (monitor.progress)("calibrating", done as u64, samples.len() as u64);
        monitor.check()?;
        probe.features(frame, question)?;
    }
    let importance = probe.importance();
    drop(probe);
    Ok(Conversion { importance, ..conversion.clone() }.run(monitor)?)
}

type Sample = (RgbImage, Question);

fn from_dataset(folder: &Path) -> anyhow::Result<Vec<Sample>> {
    let mut luck = ChaCha8Rng::seed_from_u64(0);
    let mut episodes = Dataset::open(folder)?.episodes()?;
    episodes.shuffle(&mut luck);
    let each = FRAMES.div_ceil(episodes.len());
    let mut samples = Vec::new();
    let mut add = |stored: &Stored| {
        let episode = stored.episode()?;
        let asked = label::asked(stored, &episode)?;
        let pictures = Pictures::open(stored, &episode)?;
        for (step, question) in asked.into_iter().choose_multiple(&mut luck, each) {
            samples.push((pictures.frame(step)?, question));
        }
        anyhow::Ok(())
    };
    for stored in episodes.iter().take(FRAMES) {
        add(stored).with_context(|| format!("in the episode {stored}"))?;
    }
    Ok(samples)
}

/// Evenly spread. Every second one kept so far makes room, each time that there are too many.
fn from_recording(path: &Path) -> anyhow::Result<Vec<Sample>> {
    let (mut samples, mut frame) = (Vec::new(), None);
    let (mut seen, mut stride) = (0_usize, 1);
    recording::read(path, |_, entry| {
        match entry {
            Entry::Frame(picture) => frame = Some(picture),
            Entry::Prompt(recording::Prompt { instruction, gripper, .. }) => {
                if let Some(picture) = frame.take().filter(|_| seen.is_multiple_of(stride)) {
                    let question = Question { instruction, gripper, ..Question::default() };
                    samples.push((picture.pixels()?.into_owned(), question));
                }
                seen += 1;
            }
            _ => {}
        }
        if samples.len() > FRAMES {
            samples = samples.drain(..).step_by(2).collect();
            stride *= 2;
        }
        Ok(())
    })?;
    Ok(samples)
}
