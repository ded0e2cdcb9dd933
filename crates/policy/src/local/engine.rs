//! A loaded model and its episode. It runs in whichever process makes it.

use std::{rc::Rc, thread, time::Instant};

use image::RgbImage;
use tendon_model::{
    AnswerLayout, BOS, CONTEXT_LENGTH, Device, EOS, Heartbeat, LanguageModel, ModelFile,
    PromptFormat, Token, Tuning, Vision,
};

use super::{
    timing::{self, Remembered},
    wire::Workings,
};
use crate::{
    LocalOptions, Parser, PolicyError, Question, Reply, Timings,
    decode::{Drafts, MAX_ANSWER_TOKENS, Model, decode},
    draft::{Drafter, Guess},
    prompt,
    rehearsal::Script,
    shapes::{MOST_BRANCHES, Shapes},
};

/// Below this width an operation is over before a second thread has woken.
const THREADED_WIDTH: usize = 512;

/// With fewer cores than this, giving one up would slow each answer by half or more.
const CORES_TO_SPARE_ONE: usize = 4;

/// The servos' bytes and the camera's frames pass through threads of ordinary priority. Those wait
/// for milliseconds on a busy core, however nice its occupant, and not at all on an idle one.
fn usual_threads(cores: usize, model_width: usize, beside_arm: bool) -> usize {
    if model_width < THREADED_WIDTH {
        return 1;
    }
    cores - usize::from(beside_arm && cores >= CORES_TO_SPARE_ONE)
}

/// Answers questions about frames.
pub struct Engine {
    file: Rc<ModelFile>,
    vision: Vision,
    language: LanguageModel,
    device: Device,
    tuning: Tuning,
    /// `None` with drafts off.
    shapes: Option<Shapes>,
    timed: bool,
    drafter: Drafter,
    reproducible: bool,
    /// The time spent on the current frame; `None` before the first.
    looked: Option<Timings>,
    episode: Option<Episode>,
}

/// What is remembered while the instruction stays the same.
struct Episode {
    instruction: String,
    /// The last good answer up to its actions.
    plan: Vec<Token>,
}

impl Engine {
    /// Loads a model. `heartbeat` is called whenever some work is finished.
    pub fn load(
        file: ModelFile,
        options: &LocalOptions,
        tuning: Tuning,
        heartbeat: Heartbeat,
    ) -> Result<Self, PolicyError> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let useful = usual_threads(cores, file.card.language.width, options.beside_arm);
        let device = Device::open(options.threads.unwrap_or(useful).clamp(1, cores), heartbeat)
            .map_err(tendon_model::ModelError::from)?;
        let file = Rc::new(file);
        // OpenVLA's seven tokens have no template to guess from.
        let drafts = options.draft && file.card.prompt_format == PromptFormat::EmmaX;
        // Branches pay only where width is nearly free, which it is not on a CPU.
        let branches = if device.is_gpu() { MOST_BRANCHES } else { 1 };
        let shapes = options.shapes.clone().unwrap_or(Shapes { branches, ..Shapes::typical() });
        let shapes = drafts.then_some(shapes);
        let branches = shapes.as_ref().map_or(1, |shapes| shapes.branches);
        Ok(Self {
            drafter: new_drafter(&file),
            vision: Vision::load(&file, &device)?,
            language: LanguageModel::load(&file, &device, tuning, branches)?,
            file,
            device,
            tuning,
            shapes,
            timed: drafts && !options.reproducible && options.shapes.is_none(),
            reproducible: options.reproducible,
            looked: None,
            episode: None,
        })
    }

    /// Pages the weights in, and times each batch width unless that has been done before.
    pub fn warm_up(&mut self) -> Result<(), PolicyError> {
        // An image's prefill takes a CPU seconds, but a GPU loads kernels for it.
        let has_image = self.device.is_gpu();
        let Some(Shapes { branches, .. }) = self.measured_shapes() else {
            return self.first_pass(has_image);
        };
        let remembered = Remembered::of(self.file.fingerprint(), &self.device);
        if let Some(known) = remembered.read(branches) {
            self.shapes = Some(known);
            return self.first_pass(has_image);
        }
        // Timing needs a full cache.
        self.first_pass(true)?;
        let [changing, steady] = timing::measure(&mut self.language, branches)?;
        let (card, vocabulary) = (&self.file.card, &self.file.vocabulary);
        let parser = Parser::new(vocabulary, card.dialect(), &card.statistics);
        let shapes =
            Script::new(vocabulary, card.dialect(), parser.scale()).fastest(changing, &steady);
        remembered.write(&shapes);
        self.shapes = Some(shapes);
        Ok(())
    }

    /// Runs the towers, and the language model on a token, after their rows if it `has_image`.
    fn first_pass(&mut self, has_image: bool) -> Result<(), PolicyError> {
        let rows = self.vision.embed(&RgbImage::new(1, 1))?;
        self.language.start(if has_image { &rows } else { &[] })?;
        self.language.pass(&[BOS], &[])?;
        self.language.best_token(0)?;
        Ok(())
    }

    /// The model, its level, and what it runs on.
    pub fn description(&self) -> String {
        let (card, device) = (&self.file.card, self.device.description());
        let mut traits = vec![card.prompt_format.to_string(), card.quant.to_string()];
        if card.answer_layout != AnswerLayout::default() {
            traits.push(card.answer_layout.to_string());
        }
        traits.extend(card.center_crop.then(|| "centre crop".into()));
        traits.extend(card.revision.iter().map(|commit| format!("{}@{commit:.7}", card.name)));
        format!("{} ({}) on {device}", self.file.name(), traits.join(", "))
    }

    /// The shapes in use, if they come from timing this device.
    pub fn measured_shapes(&self) -> Option<Shapes> {
        self.shapes.clone().filter(|_| self.timed)
    }

    /// Forgets the last plan. Earlier answers stay as guesses, unless runs must repeat exactly.
    pub fn begin_episode(&mut self) {
        if self.episode.take().is_some() && self.reproducible {
            self.drafter = new_drafter(&self.file);
        }
    }

    /// Runs the towers and the image's prefill.
    pub fn look(&mut self, frame: &RgbImage) -> Result<(), PolicyError> {
        let started = Instant::now();
        let rows = self.vision.embed(frame)?;
        let towers_s = started.elapsed().as_secs_f64();
        self.language.start(&rows)?;
        // The baseline takes the image and the prompt in one batch, as llama.cpp would.
        if self.tuning == Tuning::Tendon {
            self.language.pass(&[], &[])?;
        }
        let prefill_s = started.elapsed().as_secs_f64() - towers_s;
        self.looked = Some(Timings { towers_s, prefill_s, decode_s: 0.0 });
        Ok(())
    }

    /// Answers a question about the last frame. With `forced`, those tokens replace the model's
    /// choices once they are made, and the workings hold the action that it would have chosen.
    /// `show` is given the answer so far before each pass.
    pub fn ask(
        &mut self,
        question: &Question,
        forced: Option<&[Token]>,
        show: &mut dyn FnMut(&[Token]),
    ) -> Result<(Reply, Workings), PolicyError> {
        // A second question about one frame is not charged for the frame again.
        let mut timings = self.looked.as_mut().map(std::mem::take).ok_or(PolicyError::NoFrame)?;
        let (card, vocabulary) = (&self.file.card, &self.file.vocabulary);
        let Question { instruction, gripper, .. } = question;
        let prompt = prompt::tokens(vocabulary, card.dialect(), instruction, *gripper);
        let image_length = 1 + card.patches();
        let usual_limit = match card.prompt_format {
            PromptFormat::EmmaX => MAX_ANSWER_TOKENS,
            PromptFormat::OpenVla => 7,
        };
        let room = CONTEXT_LENGTH.saturating_sub(image_length + prompt.len());
        let limit = question.max_tokens.unwrap_or(usize::MAX).min(usual_limit).min(room);

        self.episode.take_if(|episode| episode.instruction != *instruction);
        let drafter = &mut self.drafter;
        let Episode { plan, .. } = self.episode.get_or_insert_with(|| {
            drafter.begin_task(vocabulary, instruction);
            Episode { instruction: instruction.clone(), plan: Vec::new() }
        });
        drafter.begin_answer(*gripper);
        let given = if question.reuse_reasoning { &plan[..] } else { &[] };
        let drafts =
            self.shapes.as_mut().map(|shapes| Drafts { drafter, shapes, timed: self.timed });
        let parser = Parser::new(vocabulary, card.dialect(), &card.statistics);
        let reused_before = self.language.graphs_reused();
        let mut model = Choices {
            language: &mut self.language,
            heartbeat: self.device.heartbeat(),
            forced,
            action_tokens: vocabulary.action_tokens(),
            own_action: Vec::new(),
            written: given.to_vec(),
            show,
        };
        let decoded = decode(&mut model, &prompt, given, limit, drafts)?;
        let own_action = model.own_action.first_chunk().map(|ids| parser.scale().decode(ids));
        self.language.truncate(image_length);

        let (tokens, forward_passes) = (decoded.tokens, decoded.widths.len());
        let graphs_reused = self.language.graphs_reused() - reused_before;
        let workings = Workings { widths: decoded.widths, graphs_reused, own_action };
        let answer = parser.parse(&tokens);
        let plan_length = parser.plan_length(&tokens).filter(|_| answer.is_ok());
        *plan = tokens[..plan_length.unwrap_or(0)].to_vec();
        timings.prefill_s += decoded.first_pass_s;
        timings.decode_s = decoded.later_passes_s;
        let text = vocabulary.decode(&tokens).trim_start_matches(' ').into();
        Ok((Reply { text, tokens, answer, forward_passes, timings }, workings))
    }
}

fn new_drafter(ModelFile { card, vocabulary, .. }: &ModelFile) -> Drafter {
    let parser = Parser::new(vocabulary, card.dialect(), &card.statistics);
    Drafter::new(vocabulary, card.answer_layout, parser.scale().clone())
}

/// The language model's greedy choices, or a benchmark's tokens in their place.
struct Choices<'a> {
    language: &'a mut LanguageModel,
    heartbeat: &'a Heartbeat,
    forced: Option<&'a [Token]>,
    action_tokens: std::ops::Range<Token>,
    own_action: Vec<Token>,
    written: Vec<Token>,
    show: &'a mut dyn FnMut(&[Token]),
}

impl Model for Choices<'_> {
    fn pass(&mut self, tokens: &[Token], guesses: &[Guess]) -> Result<(), PolicyError> {
        (self.show)(&self.written);
        let guesses: Vec<_> = guesses.iter().map(|guess| (guess.token, guess.parent)).collect();
        self.language.pass(tokens, &guesses)?;
        (self.heartbeat.0)();
        Ok(())
    }

    fn choice(&mut self, output: usize, position: usize) -> Result<Token, PolicyError> {
        let own = self.language.best_token(output)?;
        self.written.push(own);
        let Some(forced) = self.forced else { return Ok(own) };
        let token = forced.get(position).copied().unwrap_or(EOS);
        if self.action_tokens.contains(&token) {
            self.own_action.push(self.language.best_action_token(output)?);
        }
        Ok(token)
    }

    fn keep(&mut self, output: usize) {
        self.language.keep(output);
    }
}

#[cfg(test)]
mod tests {
    use super::usual_threads;

    #[test]
    fn a_core_is_left_for_the_arm_where_there_are_enough() {
        assert_eq!(
            [1, 2, 3, 4, 12].map(|cores| usual_threads(cores, 4096, true)),
            [1, 2, 3, 3, 11]
        );
        assert_eq!(usual_threads(12, 4096, false), 12);
        assert_eq!(usual_threads(12, 128, false), 1);
    }
}
