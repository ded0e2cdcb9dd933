//! `tendon model quiz`

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use image::RgbImage;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tendon::dataset::pictures::Pictures;
use tendon::dataset::questions::{self, Pair};
use tendon::dataset::{Dataset, Fatal, Stored, Tally};
use tendon_model::PromptFormat;
use tendon_planner::{Part, VisionLanguage, reply};
use tendon_policy::{LocalOptions, LocalPolicy, Policy, Question};
use tendon_record::evaluation::wilson;

use super::{Exit, Output};
use crate::cli::dataset::conclude;
use crate::cli::planner::PlannerArgs;

/// Room for the longest subtask.
const MAX_TOKENS: usize = 64;

#[derive(clap::Args)]
pub struct Arguments {
    /// A dataset after `dataset vqa`. To be fair, one that the model was not trained on
    dataset: PathBuf,
    /// A model file [default: the demo model]
    #[arg(long, value_name = "FILE", conflicts_with = "planner")]
    model: Option<PathBuf>,
    /// The most questions of each kind, from episodes in a fixed, shuffled order
    #[arg(long, value_name = "N", default_value = "50")]
    per_kind: NonZeroUsize,
    #[command(flatten)]
    planner: PlannerArgs,
}

type Answerer = Box<dyn FnMut(&RgbImage, &Pair) -> anyhow::Result<String>>;

#[derive(Default)]
struct Score {
    asked: usize,
    right: usize,
    /// How often each answer was the right one.
    answers: BTreeMap<String, usize>,
}

pub fn run(arguments: Arguments, output: &Output) -> anyhow::Result<Exit> {
    let mut episodes = Dataset::open(&arguments.dataset)?.episodes()?;
    episodes.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
    let mut answer = match arguments.planner.open()? {
        Some(model) => general(model),
        None => policy(arguments.model, output)?,
    };
    let (mut scores, mut tally) = (BTreeMap::<String, Score>::new(), Tally::default());
    let mut examine = |stored: &Stored| {
        let pairs = questions::read(stored)?;
        let pictures = Pictures::open(stored, &stored.episode()?)?;
        for pair in pairs {
            let score = scores.entry(pair.kind.clone()).or_default();
            if score.asked < arguments.per_kind.get() {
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

    let (mut kinds, mut table) =
        (json!({}), String::from("kind         right  95% interval  commonest answer\n"));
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
    conclude("Drew questions from", &tally, fields, &table, output)
}

fn general(mut model: Box<dyn VisionLanguage>) -> Answerer {
    Box::new(move |frame, pair| {
        let question = format!("{} Reply with the answer alone.", pair.question);
        let parts = [Part::Image(frame.clone()), Part::Text(question)];
        Ok(reply::marked(&model.answer_past_thinking(&parts, MAX_TOKENS).context(Fatal)?.text))
    })
}

/// A question takes the instruction's place in the usual prompt.
fn policy(model: Option<PathBuf>, output: &Output) -> anyhow::Result<Answerer> {
    let options =
        LocalOptions { model, draft: false, reproducible: true, ..LocalOptions::default() };
    let mut policy = LocalPolicy::start(&options)?;
    ensure!(
        policy.card().prompt_format == PromptFormat::EmmaX,
        "an OpenVLA model writes only actions; quiz one that reasons"
    );
    output.note(policy.description());
    Ok(Box::new(move |frame, pair| {
        policy.check_instruction(&pair.question)?;
        let (instruction, gripper) = (pair.question.clone(), pair.gripper);
        let question =
            Question { instruction, gripper, max_tokens: Some(MAX_TOKENS), ..Question::default() };
        Ok(policy.answer(frame, &question).context(Fatal)?.text)
    }))
}
