use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tendon_model::{AnswerLayout, Dialect, EOS, PromptFormat, Token, Vocabulary};
use tendon_policy::{
    Parser, PolicyError,
    decode::{Decoded, Drafts, Model, decode},
    draft::{Drafter, Guess},
    recorded,
    widths::{PassCosts, WIDTHS},
};
use tendon_types::{Action, BridgeEpisode};

use crate::{byte_vocabulary, llama_vocabulary, shared, statistics};

const PROMPT: [Token; 3] = [7, 8, 9];

/// Writes its answer only while its context holds exactly the prompt and that answer.
struct Scripted {
    script: Vec<Token>,
    context: Vec<Token>,
    outputs: usize,
    widths: Vec<usize>,
}

impl Model for Scripted {
    fn pass(&mut self, tokens: &[Token], outputs: usize) -> Result<(), PolicyError> {
        self.context.extend(tokens);
        self.outputs = outputs;
        self.widths.push(outputs);
        Ok(())
    }

    fn choice(&mut self, output: usize, position: usize) -> Result<Token, PolicyError> {
        let seen = &self.context[..self.context.len() - self.outputs + output + 1];
        assert_eq!(
            seen,
            &self.script[..PROMPT.len() + position],
            "a token came from a wrong draft"
        );
        Ok(self.script[seen.len()])
    }

    fn retract(&mut self, count: usize) {
        self.context.truncate(self.context.len() - count);
    }
}

fn play(answer: &[Token], given: usize, limit: usize, drafter: Option<&mut Drafter>) -> Decoded {
    let script = [&PROMPT, answer].concat();
    let mut model = Scripted { script, context: Vec::new(), outputs: 0, widths: Vec::new() };
    let costs = &mut PassCosts::typical();
    let drafts = drafter.map(|drafter| Drafts { drafter, costs, timed: false });
    let decoded = decode(&mut model, &PROMPT, &answer[..given], limit, drafts).unwrap();
    assert_eq!(decoded.tokens, answer[..answer.len().min(limit)]);
    assert_eq!(decoded.passes, model.widths.len());
    decoded
}

fn answers(
    vocabulary: &Vocabulary,
    layout: AnswerLayout,
    episode: &BridgeEpisode,
    prose_every: usize,
) -> Vec<Vec<Token>> {
    let dialect = Dialect { layout, ..PromptFormat::EmmaX.into() };
    let parser = Parser::new(vocabulary, dialect, &statistics());
    let steps = recorded::steps(episode, vocabulary, dialect, parser.scale(), prose_every);
    assert!(steps.iter().all(|step| parser.parse(&step.tokens).is_ok()));
    steps.into_iter().map(|step| step.tokens).collect()
}

#[test]
fn drafts_never_change_an_answer_however_broken_or_limited() {
    let (vocabulary, mut random) = (byte_vocabulary(), ChaCha8Rng::seed_from_u64(2));
    let mut drafter = Drafter::new(&vocabulary, AnswerLayout::PredAll, "put [it]\n down; now");
    let of_layout =
        |&layout: &AnswerLayout| answers(&vocabulary, layout, &recorded::synthetic(), 2);
    for mut answer in AnswerLayout::ALL.iter().flat_map(of_layout).cycle().take(300) {
        for _ in 0..random.random_range(0..6) {
            let [from, to] = [0; 2].map(|_| random.random_range(0..answer.len() - 1));
            answer[to] = if random.random() { answer[from] } else { random.random_range(3..32064) };
        }
        let given = if random.random() { 0 } else { random.random_range(0..answer.len()) };
        play(&answer, given, random.random_range(0..700), Some(&mut drafter));
    }
}

#[test]
fn without_drafts_each_token_takes_a_pass() {
    assert_eq!(play(&[5, 6, 7, EOS], 0, 512, None).passes, 4);
    assert_eq!(play(&[5, 6, 7, EOS], 2, 512, None).passes, 2);
}

#[test]
fn drafts_save_passes_on_bridge_episodes_in_every_layout() {
    let (Some(vocabulary), Some(folder)) = (llama_vocabulary(), shared("bridge/episodes")) else {
        return;
    };
    for (layout, prose_every, at_least) in [
        (AnswerLayout::PredAll, 6, 4.0),
        (AnswerLayout::PredAll, 1, 2.0),
        (AnswerLayout::NoMovement, 6, 3.0),
        (AnswerLayout::NoPosition, 6, 4.0),
        (AnswerLayout::NoReason, 6, 4.0),
        (AnswerLayout::MovementPolicy, 6, 4.0),
        (AnswerLayout::ActionPolicyOnly, 6, 1.5),
    ] {
        let (mut tokens, mut passes, mut steps) = (0, 0, 0);
        for file in folder.read_dir().unwrap() {
            let json = std::fs::read_to_string(file.unwrap().path()).unwrap();
            let episode: BridgeEpisode = serde_json::from_str(&json).unwrap();
            let mut drafter = Drafter::new(&vocabulary, layout, &episode.instruction);
            for answer in answers(&vocabulary, layout, &episode, prose_every) {
                passes += play(&answer, 0, 512, Some(&mut drafter)).passes;
                (tokens, steps) = (tokens + answer.len(), steps + 1);
            }
        }
        println!(
            "{layout}, prose every {prose_every}: {steps} steps, {tokens} tokens, {passes} passes"
        );
        assert!(tokens as f64 >= at_least * passes as f64);
    }
}

#[test]
fn the_draft_is_as_long_as_the_costs_and_chances_warrant() {
    let guesses = |chances: &[f64]| -> Vec<_> {
        chances.iter().map(|&chance| Guess { token: 5, chance }).collect()
    };
    let (free, linear) = (PassCosts([1.0; WIDTHS.len()]), PassCosts(WIDTHS.map(|w| w as f64)));
    assert_eq!(free.best_draft(&guesses(&[0.5; 15])), 15);
    assert_eq!(linear.best_draft(&guesses(&[0.9; 15])), 0);
    let sure_then_wrong = guesses(&[[1.0; 7], [0.0; 7]].concat());
    assert_eq!(PassCosts::typical().best_draft(&sure_then_wrong), 7);
    assert_eq!(PassCosts::typical().best_draft(&[]), 0);
}

#[test]
fn forced_actions_make_up_for_what_their_bins_clip() {
    let vocabulary = byte_vocabulary();
    let parser = Parser::new(&vocabulary, PromptFormat::EmmaX, &statistics());
    let mut episode = recorded::synthetic();
    episode.actions = vec![Action([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]); 3];
    episode.actions[0][0] = 0.05;
    let forward =
        recorded::within(&episode, parser.scale()).actions.into_iter().map(|action| action[0]);
    let forward: Vec<_> = forward.collect();
    assert!(forward[0] <= statistics().q99[0]);
    assert!((forward.iter().sum::<f64>() - 0.05).abs() < 2e-4, "{forward:?}");
}
