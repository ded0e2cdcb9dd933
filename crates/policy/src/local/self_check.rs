//! Compares the chosen device's features, logits and actions with the CPU's, and times it.

use std::{rc::Rc, time::Instant};

use image::RgbImage;
use serde::Serialize;
use tendon_model::{EOS, LanguageModel, ModelError, ModelFile, Processor, Token, Tuning, Vision};

use super::{device::open_with_all_cores, timing, writer::cache_length};
use crate::{Head, Parser, PolicyError, actions::Difference, prompt, shapes::MOST_BRANCHES};

/// Rounding differs from device to device, and more so at 4 bits. A wrong kernel leaves far less.
const LEAST_COSINE: f64 = 0.98;
/// Right guesses in each tree. Each has a wrong one before it.
const TREE_DEPTH: usize = 7;

/// What a self-check found. Its JSON is the file to send to Tendon's developers.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct SelfCheck {
    pub format: &'static str,
    pub version: u32,
    pub tendon: &'static str,
    pub model: String,
    pub fingerprint: String,
    /// Whether every comparison is.
    pub ok: bool,
    pub comparisons: Vec<Comparison>,
    /// Of the CPU's answer, which the device is given token by token.
    pub tokens: usize,
    /// At how many of them the device would have chosen the same.
    pub same_choices: usize,
    /// Between the actions, if the CPU's answer has any.
    pub action_error: Difference,
    pub cpu: Speed,
    pub device: Speed,
    /// The device's seconds for each width of pass, after a pass of another width.
    pub changing_pass_seconds: Vec<(usize, f64)>,
    /// The same among passes of one width.
    pub steady_pass_seconds: Vec<(usize, f64)>,
}

/// One stage's values against the CPU's.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Comparison {
    pub stage: String,
    /// For logits, at the worst position.
    pub cosine: f64,
    pub ok: bool,
}

/// One device's seconds.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Speed {
    pub description: String,
    pub towers_s: f64,
    pub prefill_s: f64,
    pub seconds_per_token: f64,
}

/// What one device made of the question.
struct Side {
    features: Vec<(String, Vec<f32>)>,
    logits: Vec<Vec<f32>>,
    choices: Vec<Token>,
    /// The likeliest action token at each position.
    action_choices: Vec<Token>,
    speed: Speed,
    language: LanguageModel,
    /// The positions up to the prompt's last token.
    before_answer: usize,
}

struct Question<'a> {
    file: Rc<ModelFile>,
    frame: &'a RgbImage,
    prompt: Vec<Token>,
}

impl SelfCheck {
    /// Compares up to `limit` tokens of the answer. Only one device holds the model at a time.
    pub fn run(
        file: ModelFile,
        frame: &RgbImage,
        instruction: &str,
        gripper: [i32; 2],
        limit: usize,
    ) -> Result<Self, PolicyError> {
        Self::compare(file, frame, instruction, gripper, limit, true)
    }

    /// The first few tokens of a test pattern's answer, with no widths timed.
    pub fn short(file: ModelFile) -> Result<Self, PolicyError> {
        let frame = RgbImage::from_fn(224, 224, |x, y| [x as u8, y as u8, (x ^ y) as u8].into());
        Self::compare(file, &frame, "pick up the block", [112; 2], 2 * TREE_DEPTH, false)
    }

    fn compare(
        file: ModelFile,
        frame: &RgbImage,
        instruction: &str,
        gripper: [i32; 2],
        limit: usize,
        times_widths: bool,
    ) -> Result<Self, PolicyError> {
        let processor = Processor::chosen().map_err(ModelError::from)?;
        prompt::check_instruction(&file.vocabulary, instruction)?;
        let prompt =
            file.vocabulary.encode(&prompt::text(file.card.dialect(), instruction, gripper));
        let question = Question { file: Rc::new(file), frame, prompt };
        let Side { features, logits, choices: answer, speed: cpu, language, .. } =
            question.put_to(Processor::Cpu, &[], limit)?;
        drop(language);
        let mut device = question.put_to(processor, &answer, answer.len())?;

        let stages = features.iter().zip(&device.features);
        let mut comparisons: Vec<_> =
            stages.map(|((stage, a), (_, b))| Comparison::of(stage, [(a, b)])).collect();
        comparisons.push(Comparison::of("logits", logits.iter().zip(&device.logits)));
        let in_trees = device.logits_in_trees(&question.prompt, &answer)?;
        comparisons.push(Comparison::of("logits in trees", logits.iter().zip(&in_trees)));
        let timed = times_widths.then(|| timing::measure(&mut device.language, MOST_BRANCHES));
        let costs = timed.transpose()?.map(|both| both.map(|shapes| shapes.costs));
        let [changing, steady] = costs.unwrap_or_default();

        let file = &question.file;
        let scale = Parser::of(file).scale;
        let pairs = answer.iter().copied().zip(device.action_choices);
        let (theirs, own): (Vec<_>, Vec<_>) =
            pairs.filter(|(token, _)| scale.tokens.contains(token)).unzip();
        let actions = |tokens: &[Token]| -> Vec<_> {
            tokens.as_chunks().0.iter().map(|action| scale.decode(action)).collect()
        };
        Ok(Self {
            format: "tendon-self-check",
            version: 1,
            tendon: env!("CARGO_PKG_VERSION"),
            model: format!("{} ({})", file.name(), file.card.quant),
            fingerprint: file.fingerprint().into(),
            ok: comparisons.iter().all(|comparison| comparison.ok),
            comparisons,
            tokens: answer.len(),
            same_choices: answer.iter().zip(&device.choices).filter(|(a, b)| a == b).count(),
            action_error: Difference::between(actions(&theirs).into_iter().zip(actions(&own))),
            cpu,
            device: device.speed,
            changing_pass_seconds: changing,
            steady_pass_seconds: steady,
        })
    }
}

impl Question<'_> {
    /// The answer goes on with `forced` as far as that does, and then with the model's own choices.
    fn put_to(
        &self,
        processor: Processor,
        forced: &[Token],
        limit: usize,
    ) -> Result<Side, ModelError> {
        let device = open_with_all_cores(processor)?;
        self.file.leave_page_cache(&device);
        let mut vision = Vision::load(&self.file, &device)?;
        let branches = if forced.is_empty() { 1 } else { MOST_BRANCHES };
        let length = cache_length(&self.file.card, Head::Tokens);
        let mut language =
            LanguageModel::load(&self.file, &device, Tuning::Tendon, length, branches)?;
        // The first time pages weights in and loads kernels.
        let rows = vision.embed(self.frame)?;
        language.start(if device.is_gpu() { &rows } else { &[] })?;
        language.pass(&self.prompt[..1], &[])?;

        let started = Instant::now();
        vision.embed(self.frame)?;
        let towers_s = started.elapsed().as_secs_f64();
        language.start(&rows)?;
        language.pass(&self.prompt, &[])?;
        let prefill_s = started.elapsed().as_secs_f64() - towers_s;
        let before_answer = language.length() - 1;
        let (mut logits, mut choices, mut action_choices) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            let own = language.best_token(0)?;
            let next = forced.get(choices.len()).copied().unwrap_or(own);
            logits.push(language.logits(0).to_vec());
            choices.push(own);
            action_choices.push(language.best_action_token(0)?);
            if next == EOS || choices.len() >= limit {
                break;
            }
            language.pass(&[next], &[])?;
        }
        let decode_s = started.elapsed().as_secs_f64() - towers_s - prefill_s;
        let seconds_per_token = decode_s / (choices.len() - 1) as f64;
        let towers = (0..self.file.card.towers.len())
            .map(|tower| (format!("tower {tower}"), vision.tower_features(tower)));
        Ok(Side {
            features: towers.chain([("projector".into(), rows)]).collect(),
            logits,
            choices,
            action_choices,
            speed: Speed {
                description: device.description(),
                towers_s,
                prefill_s,
                seconds_per_token,
            },
            language,
            before_answer,
        })
    }
}

impl Side {
    /// The logits before each of `answer`'s tokens, from trees in which every right guess is on a
    /// side branch.
    fn logits_in_trees(
        &mut self,
        prompt: &[Token],
        answer: &[Token],
    ) -> Result<Vec<Vec<f32>>, ModelError> {
        self.language.truncate(self.before_answer);
        let inputs = [&prompt[prompt.len() - 1..], &answer[..answer.len() - 1]].concat();
        let mut logits = Vec::new();
        for run in inputs.chunks(1 + TREE_DEPTH) {
            let levels = run[1..].iter().enumerate();
            let guesses: Vec<_> =
                levels.flat_map(|(depth, &right)| [(EOS, 2 * depth), (right, 2 * depth)]).collect();
            self.language.pass(&run[..1], &guesses)?;
            logits.extend((0..run.len()).map(|depth| self.language.logits(2 * depth).to_vec()));
            self.language.keep(guesses.len());
        }
        Ok(logits)
    }
}

impl Comparison {
    fn of<'a>(stage: &str, pairs: impl IntoIterator<Item = (&'a Vec<f32>, &'a Vec<f32>)>) -> Self {
        let dot =
            |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();
        let cosines = pairs.into_iter().map(|(a, b)| dot(a, b) / (dot(a, a) * dot(b, b)).sqrt());
        // Values that are not finite are as wrong as can be.
        let cosine = cosines
            .map(|cosine| if cosine.is_finite() { cosine } else { -1.0 })
            .fold(1.0, f64::min);
        Self { stage: stage.into(), cosine, ok: cosine >= LEAST_COSINE }
    }
}

#[cfg(test)]
mod tests {
    use super::Comparison;

    #[test]
    fn one_wrong_or_broken_position_fails_a_stage() {
        let right = vec![1.0, 2.0, -3.0];
        let is_ok =
            |other: [f32; 3]| Comparison::of("", [(&right, &right), (&right, &other.into())]).ok;
        assert!(is_ok([1.02, 1.98, -3.0]));
        assert!(![[2.0, 1.0, -3.0], [0.0; 3], [1.0, f32::NAN, -3.0]].into_iter().any(is_ok));
    }
}
