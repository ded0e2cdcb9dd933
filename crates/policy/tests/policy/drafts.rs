use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tendon_model::{AnswerLayout, Dialect, EOS, PromptFormat, Token, Vocabulary};
use tendon_policy::{
    Parser, PolicyError,
    decode::{Decoded, Model, decode},
    draft::{Drafter, Guess, best_draft},
    recorded, rehearsal,
    shapes::{Shapes, WIDTHS},
};
use tendon_types::{Action, BridgeEpisode};

use crate::{byte_vocabulary, llama_vocabulary, shared, statistics};

const PROMPT: [Token; 3] = [7, 8, 9];

/// Writes its answer only while its context holds exactly the prompt and that answer.
struct Scripted {
    script: Vec<Token>,
    context: Vec<Token>,
    guesses: Vec<Guess>,
    branches: usize,
    /// After wrong guesses it goes on as after right ones.
    foresees: bool,
}

impl Scripted {
    fn seen_at(&self, output: usize) -> Vec<Token> {
        match output.checked_sub(1).map(|guess| self.guesses[guess]) {
            Some(guess) => [self.seen_at(guess.parent), vec![guess.token]].concat(),
            None => self.context.clone(),
        }
    }
}

impl Model for Scripted {
    fn pass(&mut self, tokens: &[Token], guesses: &[Guess]) -> Result<(), PolicyError> {
        let is_leaf = |output: &usize| guesses.iter().all(|guess| guess.parent != *output);
        assert!((0..=guesses.len()).filter(is_leaf).count() <= self.branches);
        self.context.extend(tokens);
        self.guesses = guesses.into();
        Ok(())
    }

    fn choice(&mut self, output: usize, position: usize) -> Result<Token, PolicyError> {
        let seen = self.seen_at(output);
        assert_eq!(seen, self.script[..PROMPT.len() + position], "a token came from a wrong draft");
        Ok(self.script[seen.len()])
    }

    fn glimpse(&self, output: usize) -> Option<Token> {
        self.script.get(self.seen_at(output).len()).copied().filter(|_| self.foresees)
    }

    fn keep(&mut self, output: usize) {
        self.context = self.seen_at(output);
    }
}

fn play(answer: &[Token], given: usize, limit: usize, drafter: Option<&mut Drafter>) -> Decoded {
    play_as(false, answer, given, limit, drafter)
}

fn play_as(
    foresees: bool,
    answer: &[Token],
    given: usize,
    limit: usize,
    drafter: Option<&mut Drafter>,
) -> Decoded {
    let script = [&PROMPT, answer].concat();
    let branches = drafter.as_ref().map_or(1, |drafter| drafter.shapes.branches);
    let mut model =
        Scripted { script, context: Vec::new(), guesses: Vec::new(), branches, foresees };
    let decoded = decode(&mut model, &PROMPT, &answer[..given], limit, drafter).unwrap();
    assert_eq!(decoded.tokens, answer[..answer.len().min(limit)]);
    decoded
}

fn parser(vocabulary: &Vocabulary, layout: AnswerLayout) -> Parser<'_> {
    Parser::new(vocabulary, Dialect { layout, ..PromptFormat::EmmaX.into() }, &statistics())
}

fn answers(
    vocabulary: &Vocabulary,
    layout: AnswerLayout,
    episode: &BridgeEpisode,
    prose_every: usize,
) -> Vec<recorded::Step> {
    let parser = parser(vocabulary, layout);
    let steps = recorded::steps(episode, &parser, prose_every);
    assert!(steps.iter().all(|step| parser.parse(&step.tokens).is_ok()));
    steps
}

fn fixed(width: usize) -> Shapes {
    Shapes::orin().each_fixed().find(|shapes| shapes.fixed_width() == Some(width)).unwrap()
}

/// Means for one answer.
#[derive(Debug)]
struct Tally {
    tokens: f64,
    passes: f64,
    cost: f64,
}

/// Each Bridge episode's first `steps`, with a drafter that knows nothing of the others.
fn on_bridge(
    layout: AnswerLayout,
    prose_every: usize,
    steps: usize,
    shapes: Shapes,
) -> Option<Tally> {
    let (vocabulary, folder) = (llama_vocabulary()?, shared("bridge/episodes")?);
    let (mut tokens, mut widths, mut count) = (0, Vec::new(), 0.0);
    for file in folder.read_dir().unwrap() {
        let json = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let episode: BridgeEpisode = serde_json::from_str(&json).unwrap();
        let drafter = &mut Drafter::new(&parser(&vocabulary, layout), shapes.clone(), false);
        drafter.begin_task(&vocabulary, &episode.instruction);
        for step in answers(&vocabulary, layout, &episode, prose_every).iter().take(steps) {
            drafter.begin_answer(step.gripper);
            widths.extend(play(&step.tokens, 0, 512, Some(drafter)).widths);
            tokens += step.tokens.len();
            count += 1.0;
        }
    }
    let cost: f64 = widths.iter().map(|&width| shapes.cost(width)).sum();
    let tally = Tally {
        tokens: tokens as f64 / count,
        passes: widths.len() as f64 / count,
        cost: cost / count,
    };
    println!(
        "{layout}, prose every {prose_every}, {count} steps, width {:?}: {tally:.3?}",
        shapes.fixed_width()
    );
    Some(tally)
}

#[test]
fn choices_after_a_wrong_guess_save_passes() {
    let (vocabulary, layout) = (byte_vocabulary(), AnswerLayout::PredAll);
    let episode = recorded::synthetic();
    let passes = |foresees| {
        let drafter = &mut Drafter::new(&parser(&vocabulary, layout), Shapes::orin(), false);
        drafter.begin_task(&vocabulary, &episode.instruction);
        let answer = |step: &recorded::Step| {
            drafter.begin_answer(step.gripper);
            play_as(foresees, &step.tokens, 0, 512, Some(drafter)).widths.len()
        };
        answers(&vocabulary, layout, &episode, 100).iter().map(answer).skip(1).sum::<usize>()
    };
    let (with, without) = (passes(true), passes(false));
    assert!(with < without, "{with} against {without}");
}

#[test]
fn drafts_never_change_an_answer_however_broken_or_limited() {
    let (vocabulary, mut random) = (byte_vocabulary(), ChaCha8Rng::seed_from_u64(2));
    let drafter =
        &mut Drafter::new(&parser(&vocabulary, AnswerLayout::PredAll), Shapes::typical(), false);
    drafter.begin_task(&vocabulary, "put [it]\n down; now");
    let of_layout =
        |&layout: &AnswerLayout| answers(&vocabulary, layout, &recorded::synthetic(), 2);
    let all_shapes = [Shapes::typical(), Shapes::orin(), Shapes { branches: 3, ..fixed(16) }];
    for step in AnswerLayout::ALL.iter().flat_map(of_layout).cycle().take(300) {
        let mut answer = step.tokens;
        for _ in 0..random.random_range(0..6) {
            let [from, to] = [0; 2].map(|_| random.random_range(0..answer.len() - 1));
            answer[to] = if random.random() { answer[from] } else { random.random_range(3..32064) };
        }
        let given = if random.random() { 0 } else { random.random_range(0..answer.len()) };
        drafter.begin_answer([random.random(), random.random()]);
        drafter.shapes = all_shapes[random.random_range(0..3)].clone();
        play_as(random.random(), &answer, given, random.random_range(0..700), Some(drafter));
    }
}

#[test]
fn without_drafts_each_token_takes_a_pass() {
    assert_eq!(play(&[5, 6, 7, EOS], 0, 512, None).widths, [1; 4]);
    assert_eq!(play(&[5, 6, 7, EOS], 2, 512, None).widths, [1; 2]);
}

#[test]
fn drafts_save_passes_on_bridge_episodes_in_every_layout() {
    for (layout, prose_every, at_least) in [
        (AnswerLayout::PredAll, 6, 4.0),
        (AnswerLayout::PredAll, 1, 2.0),
        (AnswerLayout::NoMovement, 6, 3.0),
        (AnswerLayout::NoPosition, 6, 4.0),
        (AnswerLayout::NoReason, 6, 4.0),
        (AnswerLayout::MovementPolicy, 6, 4.0),
        (AnswerLayout::ActionPolicyOnly, 6, 1.5),
    ] {
        let Some(tally) = on_bridge(layout, prose_every, usize::MAX, Shapes::typical()) else {
            return;
        };
        assert!(tally.tokens >= at_least * tally.passes);
    }
}

#[test]
fn at_an_orins_costs_an_answer_takes_at_most_16_passes() {
    let Some(tally) = on_bridge(AnswerLayout::PredAll, 6, 12, Shapes::orin()) else { return };
    assert!(tally.passes <= 16.0 && tally.cost <= 1.1 - 0.37);
    assert!(
        on_bridge(AnswerLayout::PredAll, 6, 12, fixed(24))
            .is_some_and(|tally| tally.passes <= 16.0)
    );
}

#[test]
fn the_draft_is_as_long_as_the_costs_and_chances_warrant() {
    let chain = |chances: &[f32]| -> Vec<_> {
        let guess = |parent: usize| {
            let doubt = 1.0 - chances.get(parent + 1).unwrap_or(&0.0);
            Guess { token: 5, parent, chance: chances[..=parent].iter().product(), doubt }
        };
        (0..chances.len()).map(guess).collect()
    };
    let (free, linear) =
        (Shapes::new([1.0; WIDTHS.len()], 1), Shapes::new(WIDTHS.map(|w| w as f64), 1));
    assert_eq!(best_draft(&free, &chain(&[0.5; 15])), 15);
    assert_eq!(best_draft(&linear, &chain(&[0.9; 15])), 0);
    assert_eq!(best_draft(&Shapes::typical(), &chain(&[[1.0; 7], [0.0; 7]].concat())), 7);
    assert_eq!(best_draft(&Shapes::typical(), &[]), 0);
}

#[test]
fn one_width_is_chosen_only_where_changing_it_costs_time() {
    let vocabulary = byte_vocabulary();
    let parser = parser(&vocabulary, AnswerLayout::PredAll);
    let slower_by = |seconds: f64| {
        let mut changing = Shapes::orin();
        changing.costs.iter_mut().for_each(|(_, cost)| *cost += seconds);
        rehearsal::fastest(&parser, changing, &Shapes::orin()).fixed_width()
    };
    assert_eq!(slower_by(0.0), None);
    assert!(slower_by(0.02).is_some_and(|width| width >= 16));
}

#[test]
fn forced_actions_make_up_for_what_their_bins_clip() {
    let vocabulary = byte_vocabulary();
    let parser = Parser::new(&vocabulary, PromptFormat::EmmaX, &statistics());
    let mut episode = recorded::synthetic();
    episode.actions = vec![Action([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]); 3];
    episode.actions[0][0] = 0.05;
    let forward =
        recorded::within(&episode, &parser.scale).actions.into_iter().map(|action| action[0]);
    let forward: Vec<_> = forward.collect();
    assert!(forward[0] <= statistics().q99[0]);
    assert!((forward.iter().sum::<f64>() - 0.05).abs() < 2e-4, "{forward:?}");
}
