//! The language model at work on a frame's rows: it writes answers, and gives its hidden states.

use std::rc::Rc;

use tendon_model::{
    BOS, Card, Device, EOS, Head, Heartbeat, LanguageModel, ModelFile, PromptFormat, Token, Tuning,
};

use super::{
    timing::{self, Remembered},
    wire::{Asked, Workings},
};
use crate::{
    LocalOptions, Parser, Plan, PolicyError, Question, Reply,
    decode::{Decoded, MAX_ANSWER_TOKENS, Model, decode},
    draft::{Drafter, Guess},
    ecot, prompt, rehearsal,
    shapes::{MOST_BRANCHES, Shapes},
};

/// The most tokens of a prompt's own wording, together with a flow head's GAP tokens.
const WORDING_TOKENS: usize = 80;

/// Shows the answer so far. It is called before each pass.
pub type Show<'a> = &'a mut dyn FnMut(&[Token]);

/// One model's language half, and its episode.
pub struct Writer {
    file: Rc<ModelFile>,
    language: LanguageModel,
    device: Device,
    /// `None` with drafts off.
    drafter: Option<Drafter>,
    forgets_drafts: bool,
    episode: Option<Episode>,
}

/// What is remembered while the instruction stays the same.
struct Episode {
    instruction: String,
    /// The last good answer up to its actions.
    plan: Vec<Token>,
}

/// An answer, and how it came about.
pub struct Written {
    pub reply: Reply,
    pub workings: Workings,
    /// For the query head: the hidden state from which each token was chosen.
    pub states: Vec<f32>,
}

fn longest_answer(format: PromptFormat) -> usize {
    match format {
        PromptFormat::EmmaX => MAX_ANSWER_TOKENS,
        PromptFormat::Ecot => ecot::MAX_ANSWER_TOKENS,
        PromptFormat::OpenVla => 7,
    }
}

/// Positions for an image, the longest prompt and the longest answer. Each takes 0.5 MB at 7B.
pub fn cache_length(card: &Card, head: Head) -> usize {
    let answer = if head == Head::Flow { 0 } else { longest_answer(card.prompt_format) };
    let prompt = prompt::MAX_INSTRUCTION_TOKENS + WORDING_TOKENS;
    // llama.cpp rounds up so in any case.
    (1 + card.patches() + prompt + answer).next_multiple_of(256)
}

impl Writer {
    pub fn load(
        file: &Rc<ModelFile>,
        device: &Device,
        options: &LocalOptions,
        tuning: Tuning,
    ) -> Result<Self, PolicyError> {
        // OpenVLA's seven tokens have no template to guess from.
        let has_drafts = options.draft
            && options.head != Head::Flow
            && file.card.prompt_format != PromptFormat::OpenVla;
        // Branches pay only where width is nearly free, which it is not on a CPU.
        let branches = if device.is_gpu() { MOST_BRANCHES } else { 1 };
        let shapes = options.shapes.clone().unwrap_or(Shapes { branches, ..Shapes::typical() });
        let branches = if has_drafts { shapes.branches } else { 1 };
        let length = cache_length(&file.card, options.head);
        let mut language = LanguageModel::load(file, device, tuning, length, branches)?;
        language.keeps_states = options.head == Head::Query;
        let timed = !options.reproducible && options.shapes.is_none();
        Ok(Self {
            file: file.clone(),
            language,
            device: device.clone(),
            drafter: has_drafts.then(|| Drafter::new(&Parser::of(file), shapes, timed)),
            // Another device's costs are for estimating a real run there, which remembers.
            forgets_drafts: options.reproducible && options.shapes.is_none(),
            episode: None,
        })
    }

    /// Pages the weights in, and times each batch width unless that has been done before.
    pub fn warmed_up(mut self, image_rows: &[f32]) -> Result<Self, PolicyError> {
        let remembered = Remembered::of(self.file.fingerprint(), &self.device);
        let shapes = self.drafter.as_mut().filter(|own| own.timed).map(|own| &mut own.shapes);
        let known = shapes.as_ref().and_then(|shapes| remembered.read(shapes.branches));
        // An image's prefill takes a CPU seconds, so only a cache that must be full for timing gets
        // one first, or a GPU, which loads kernels for it.
        let takes_image = (shapes.is_some() && known.is_none()) || self.language.is_on_gpu();
        self.language.start(if takes_image { image_rows } else { &[] })?;
        self.language.pass(&[BOS], &[])?;
        self.language.best_token(0)?;

        let Some(shapes) = shapes else { return Ok(self) };
        if let Some(known) = known {
            *shapes = known;
            return Ok(self);
        }
        let [changing, steady] = timing::measure(&mut self.language, shapes.branches)?;
        *shapes = rehearsal::fastest(&Parser::of(&self.file), changing, &steady);
        remembered.write(shapes);
        Ok(self)
    }

    /// The shapes in use, if they come from timing this device.
    pub fn measured_shapes(&self) -> Option<Shapes> {
        self.drafter.as_ref().filter(|own| own.timed).map(|own| own.shapes.clone())
    }

    /// Forgets the last plan. Earlier answers stay as guesses, unless runs must repeat exactly.
    pub fn begin_episode(&mut self) {
        if self.episode.take().is_some()
            && self.forgets_drafts
            && let Some(drafter) = &mut self.drafter
        {
            *drafter = Drafter::new(&Parser::of(&self.file), drafter.shapes.clone(), drafter.timed);
        }
    }

    /// Runs an image's prefill.
    pub fn look(&mut self, image_rows: &[f32]) -> Result<(), PolicyError> {
        Ok(self.language.start(image_rows)?)
    }

    /// The last hidden states of `rows`, which follow the last image and the question's prompt.
    pub fn states_after_prompt(
        &mut self,
        question: &Question,
        rows: &[f32],
    ) -> Result<Vec<f32>, PolicyError> {
        let states = self.language.states_of(&self.prompt(question), rows)?;
        self.language.truncate(1 + self.file.card.patches());
        Ok(states)
    }

    /// Answers a question about the last image.
    pub fn write(&mut self, asked: &Asked, show: Show) -> Result<Written, PolicyError> {
        let Question { instruction, steer, reuse_reasoning, .. } = &asked.question;
        self.episode.take_if(|episode| episode.instruction != *instruction);
        let Episode { plan, .. } = self.episode.get_or_insert_with(|| {
            if let Some(drafter) = &mut self.drafter {
                drafter.begin_task(&self.file.vocabulary, instruction);
            }
            Episode { instruction: instruction.clone(), plan: Vec::new() }
        });
        let mut given = if *reuse_reasoning { plan.clone() } else { Vec::new() };
        if !steer.is_empty() {
            let mut own = Plan::default();
            if steer.subtask.is_none() {
                let written = self.go_on_from(&given, asked, show)?;
                let Ok(answer) = &written.reply.answer else { return Ok(written) };
                own = answer.plan.clone().unwrap_or_default();
            }
            given = self.file.vocabulary.encode(&steer.opening(self.file.card.dialect(), &own));
        }
        self.go_on_from(&given, asked, show)
    }

    fn prompt(&self, Question { instruction, gripper, .. }: &Question) -> Vec<Token> {
        self.file.vocabulary.encode(&prompt::text(self.file.card.dialect(), instruction, *gripper))
    }

    fn go_on_from(
        &mut self,
        given: &[Token],
        Asked { question, forced }: &Asked,
        show: Show,
    ) -> Result<Written, PolicyError> {
        let ModelFile { card, vocabulary, .. } = &*self.file;
        let (prompt, image_length) = (self.prompt(question), 1 + card.patches());
        let room = self.language.capacity().saturating_sub(image_length + prompt.len());
        let limit = longest_answer(card.prompt_format).min(room);
        let limit = question.max_tokens.map_or(limit, |asked| asked.min(limit));
        if let Some(drafter) = &mut self.drafter {
            drafter.begin_answer(question.gripper);
        }
        let reused_before = self.language.graphs_reused();
        let mut model = Choices {
            language: &mut self.language,
            heartbeat: self.device.heartbeat(),
            forced: forced.as_deref(),
            action_tokens: vocabulary.action_tokens(),
            own_action: Vec::new(),
            written: given.to_vec(),
            states: Vec::new(),
            show,
        };
        let Decoded { tokens, widths, timings } =
            decode(&mut model, &prompt, given, limit, self.drafter.as_mut())?;
        let Choices { own_action, states, .. } = model;
        self.language.truncate(image_length);

        let parser = Parser::of(&self.file);
        let forward_passes = widths.len();
        let workings = Workings {
            widths,
            graphs_reused: self.language.graphs_reused() - reused_before,
            own_action: own_action.first_chunk().map(|ids| parser.scale.decode(ids)),
        };
        let answer = parser.parse(&tokens);
        if let Some(episode) = &mut self.episode {
            let length = parser.plan_length(&tokens).filter(|_| answer.is_ok());
            episode.plan = tokens[..length.unwrap_or(0)].to_vec();
        }
        let text = vocabulary.decode(&tokens).trim_start_matches(' ').into();
        let reply = Reply { text, tokens, answer, forward_passes, timings, plan_use: None };
        Ok(Written { reply, workings, states })
    }
}

/// The language model's greedy choices, or a benchmark's tokens in their place.
struct Choices<'a> {
    language: &'a mut LanguageModel,
    heartbeat: &'a Heartbeat,
    forced: Option<&'a [Token]>,
    action_tokens: std::ops::Range<Token>,
    own_action: Vec<Token>,
    written: Vec<Token>,
    states: Vec<f32>,
    show: Show<'a>,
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
        if self.language.keeps_states {
            self.states.extend(self.language.state(output));
        }
        let Some(forced) = self.forced else { return Ok(own) };
        let token = forced.get(position).copied().unwrap_or(EOS);
        if self.action_tokens.contains(&token) {
            self.own_action.push(self.language.best_action_token(output)?);
        }
        Ok(token)
    }

    fn glimpse(&self, output: usize) -> Option<Token> {
        self.forced.is_none().then(|| self.language.rough_best_token(output).ok())?
    }

    fn keep(&mut self, output: usize) {
        self.language.keep(output);
    }
}
