//! Scores a model on a dataset's questions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use image::RgbImage;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tendon_dataset::pictures::Pictures;
use tendon_dataset::questions::{self, Pair};
use tendon_dataset::{BatchReport, Fatal, Stored, Tally};
use tendon_model::PromptFormat;
use tendon_planner::{Part, VisionLanguage, reply};
use tendon_policy::{LocalOptions, LocalPolicy, Policy, Question};
use tendon_record::evaluation::wilson;

/// Room for the longest subtask.
const MAX_TOKENS: usize = 64;

/// Answers a question about a frame.
pub type Answerer = Box<dyn FnMut(&RgbImage, &Pair) -> anyhow::Result<String>>;

#[derive(Default)]
struct Score {
    asked: usize,
    right: usize,
    /// How often each answer was the right one.
    answers: BTreeMap<String, usize>,
}

/// Asks at most `per_kind` questions of each kind, from `episodes` in a fixed, shuffled order.
pub fn run(
    mut episodes: Vec<Stored>,
    mut answer: Answerer,
    per_kind: usize,
) -> anyhow::Result<BatchReport> {
    episodes.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
    let mut scores = BTreeMap::<String, Score>::new();
    let mut tally = Tally::default();
    let mut examine = |stored: &Stored| {
        let pairs = questions::read(stored)?;
        let pictures = Pictures::open(stored, &stored.episode()?)?;
        for pair in pairs {
            let score = scores.entry(pair.kind.clone()).or_default();
            if score.asked < per_kind {
                let words = answer(&pictures.frame(pair.step)?, &pair)?;
                score.asked += 1;
                score.right += usize::from(pair.accepts(&words));
                *score.answers.entry(pair.answer).or_default() += 1;
            }
        }
        Ok(true)
    };
    for stored in &episodes {
        tally.count(stored, examine(stored))?;
    }

    let mut kinds = json!({});
    let mut table = String::from("kind         right  95% interval  commonest answer\n");
    for (kind, Score { asked, right, answers }) in &scores {
        let Some([_, low, high]) = wilson(*right as f64, *asked) else { continue };
        let commonest = answers.values().max().copied().unwrap_or(0);
        kinds[kind] = json!({ "asked": asked, "right": right, "interval": [low, high], "commonest": commonest });
        table += &format!(
            "{kind:<10} {right:>3}/{asked:<3}  {:>6.0}–{:<3.0}%  {commonest:>3}/{asked}\n",
            100.0 * low,
            100.0 * high
        );
    }
    let total = |count: fn(&Score) -> usize| scores.values().map(count).sum::<usize>();
    let fields = json!({ "asked": total(|score| score.asked), "right": total(|score| score.right), "kinds": kinds });
    tally.conclude("Drew questions from", fields, &table)
}

/// A general vision-language model.
pub fn general(mut model: Box<dyn VisionLanguage>) -> Answerer {
    Box::new(move |frame, pair| {
        let question = format!("{} Reply with the answer alone.", pair.question);
        let parts = [Part::Image(frame.clone()), Part::Text(question)];
        Ok(reply::marked(&model.answer_past_thinking(&parts, MAX_TOKENS).context(Fatal)?.text))
    })
}

/// A model file, or the demo model. A question takes the instruction's place in the usual prompt.
pub fn policy(model: Option<PathBuf>) -> anyhow::Result<Answerer> {
    let options =
        LocalOptions { model, draft: false, reproducible: true, ..LocalOptions::default() };
    let mut policy = LocalPolicy::start(&options)?;
    ensure!(
        policy.card().prompt_format == PromptFormat::EmmaX,
        "an OpenVLA model writes only actions; quiz one that reasons"
    );
    tracing::info!("{}", policy.info().description);
    Ok(Box::new(move |frame, pair| {
        policy.check_instruction(&pair.question)?;
        let (instruction, gripper) = (pair.question.clone(), pair.gripper);
        let question =
            Question { instruction, gripper, max_tokens: Some(MAX_TOKENS), ..Question::default() };
        Ok(policy.answer(frame, &question).context(Fatal)?.text)
    }))
}
