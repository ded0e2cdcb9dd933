//! Every stage's values for one question, computed in this process.

use std::{rc::Rc, time::Instant};

use image::RgbImage;
use tendon_model::{
    BOS, EOS, LanguageModel, ModelError, ModelFile, Processor, Token, Tuning, Vision, model_input,
};

use super::{device::open_with_all_cores, writer::cache_length};
use crate::{Head, PolicyError, prompt};

/// What a reference implementation can be compared with.
pub struct Trace {
    /// BOS and the prompt, without the image between them.
    pub prompt: Vec<Token>,
    /// The greedy answer, decoded without drafts.
    pub tokens: Vec<Token>,
    /// `pixels`, `tower0`, `tower1`, `projector` and `logits`, each row by row.
    pub values: Vec<(String, Vec<f32>)>,
    /// Seconds for the towers and projector, once warm.
    pub towers_s: f64,
}

impl Trace {
    /// Decodes up to `limit` tokens. With none, the language model is not loaded.
    pub fn run(
        file: ModelFile,
        frame: &RgbImage,
        instruction: &str,
        gripper: [i32; 2],
        limit: usize,
    ) -> Result<Self, PolicyError> {
        let file = Rc::new(file);
        let (card, vocabulary) = (&file.card, &file.vocabulary);
        prompt::check_instruction(vocabulary, instruction)?;
        let prompt = vocabulary.encode(&prompt::text(card.dialect(), instruction, gripper));
        let device = open_with_all_cores(Processor::chosen().map_err(ModelError::from)?)?;

        let mut vision = Vision::load(&file, &device)?;
        vision.embed(frame)?;
        let started = Instant::now();
        let rows = vision.embed(frame)?;
        let towers_s = started.elapsed().as_secs_f64();

        let (mut tokens, mut logits) = (Vec::new(), Vec::new());
        if limit > 0 {
            let length = cache_length(card, Head::Tokens);
            let mut language = LanguageModel::load(&file, &device, Tuning::Tendon, length, 1)?;
            language.start(&rows)?;
            while tokens.len() < limit && tokens.last() != Some(&EOS) {
                language.pass(tokens.last().map_or(&prompt, std::slice::from_ref), &[])?;
                logits.extend_from_slice(language.logits(0));
                tokens.push(language.best_token(0)?);
            }
        }

        let pixels = model_input(frame, card);
        let mut values = vec![("pixels".into(), pixels.iter().copied().map(f32::from).collect())];
        let tower = |index| (format!("tower{index}"), vision.tower_features(index));
        values.extend((0..card.towers.len()).map(tower));
        values.extend([("projector".into(), rows), ("logits".into(), logits)]);
        Ok(Self { prompt: [&[BOS], &prompt[..]].concat(), tokens, values, towers_s })
    }
}
