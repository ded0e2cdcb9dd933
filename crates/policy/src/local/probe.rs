//! Reads a model's insides as it answers, in this process: for training a head, and for quantizing.

use std::{rc::Rc, sync::Arc};

use image::RgbImage;
use tendon_model::{Device, Head, Importance, ModelFile, Tuning, Vision, plan_rows};

use super::{device::open_device, wire::Asked, writer::Writer};
use crate::{LocalOptions, PolicyError, Question, prompt};

/// A loaded model.
pub struct Probe {
    file: Rc<ModelFile>,
    device: Device,
    vision: Vision,
    writer: Writer,
}

/// All that the query head is given of a frame, and of the model's own plan about it.
pub struct Features {
    /// A row for each patch.
    pub picture: Vec<f32>,
    /// The plan's pooled states.
    pub plan: Vec<f32>,
    /// Whether the plan is well formed. The head never meets one that is not.
    pub is_good: bool,
}

impl Probe {
    /// For [`Self::features`].
    pub fn load(file: ModelFile) -> Result<Self, PolicyError> {
        Self::load_with(file, false)
    }

    /// For [`Self::importance`] too. Wrong guesses would count in that, so it makes none.
    pub fn gathering_importance(file: ModelFile) -> Result<Self, PolicyError> {
        Self::load_with(file, true)
    }

    fn load_with(file: ModelFile, gathers: bool) -> Result<Self, PolicyError> {
        let draft = !gathers;
        let options =
            LocalOptions { draft, reproducible: true, head: Head::Query, ..Default::default() };
        let device = open_device(&file, &options, Arc::new(|| {}))?;
        let device = if gathers { device.gathering_importance() } else { device };
        let file = Rc::new(file);
        let vision = Vision::load(&file, &device)?;
        let writer = Writer::load(&file, &device, &options, Tuning::Tendon)?;
        Ok(Self { file, device, vision, writer })
    }

    /// Whether it leaves other cores idle.
    pub fn uses_one_core(&self) -> bool {
        self.device.threads == 1 && !self.device.is_gpu()
    }

    /// Forgets earlier answers, whose guesses would pile up.
    pub fn begin_episode(&mut self) {
        self.writer.begin_episode();
    }

    /// Has the model answer a question about a frame.
    pub fn features(
        &mut self,
        frame: &RgbImage,
        asked: &Question,
    ) -> Result<Features, PolicyError> {
        prompt::check_instruction(&self.file.vocabulary, &asked.instruction)?;
        let picture = self.vision.embed(frame)?;
        self.writer.look(&picture)?;
        let asked = Asked { question: asked.clone(), forced: None };
        let written = self.writer.write(&asked, &mut |_| {})?;
        self.file.check_unchanged()?;
        let plan = plan_rows(&written.states, self.file.card.language.width);
        Ok(Features { picture, plan, is_good: written.reply.answer.is_ok() })
    }

    /// Of all its answers so far.
    pub fn importance(&self) -> Importance {
        self.device.importance()
    }
}
