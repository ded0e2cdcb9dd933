use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use tendon_model::{
    AnswerLayout, BOS, Dialect, EOS, GripperPoint, PromptFormat, Token, Vocabulary,
};
use tendon_policy::{Answer, Movement, ParseFailure, Parser, PolicyError, prompt};

use crate::{byte_vocabulary, llama_vocabulary, statistics};

const ACTION: [Token; 7] = [31843, 31752, 31957, 31836, 31905, 31811, 31744];
const PLAN: &str = "REASONING: Far.\nSUBTASK: Reach\n\nNEXT GRIPPER: [89, 70]\n\nMOVEMENT:\n\
    move forward 36 steps; move left 115 steps; move downward 85 steps; roll downward 2 steps; \
    pitch downward 0 steps; yaw counterclockwise 22 steps; open gripper;\n\nPOLICIES:\n";

fn reference() -> Value {
    serde_json::from_str(include_str!("../data/answers.json")).unwrap()
}

fn ids(value: &Value) -> Vec<Token> {
    serde_json::from_value(value.clone()).unwrap()
}

fn parse(vocabulary: &Vocabulary, tokens: &[Token]) -> Result<Answer, ParseFailure> {
    Parser::new(vocabulary, PromptFormat::EmmaX, &statistics()).parse(tokens)
}

fn with_action(vocabulary: &Vocabulary, plan: &str) -> Vec<Token> {
    [&vocabulary.encode(plan), &ACTION[..], &[EOS]].concat()
}

fn check_case(vocabulary: &Vocabulary, header: &[Token], case: &Value) {
    let (name, expected) = (&case["name"], &case["expect"]);
    let mut tokens = vocabulary.encode(case["text"].as_str().unwrap());
    if !case["policy_ids"].is_null() {
        tokens.extend([header, &ids(&case["policy_ids"])].concat());
    }
    tokens.extend((case["end"] == "eos").then_some(EOS));
    let answer = match parse(vocabulary, &tokens) {
        Ok(answer) => answer,
        Err(failure) => {
            assert_eq!(failure.name(), expected["failure"], "{name}");
            assert_eq!(json!(failure)["kind"], expected["failure"], "{name}");
            return assert_eq!(json!(failure)["section"], expected["section"], "{name}");
        }
    };
    let actions: Vec<[f64; 7]> = serde_json::from_value(expected["actions"].clone()).unwrap();
    assert_eq!(answer.actions.len(), actions.len(), "{name}");
    for (ours, theirs) in
        answer.actions.iter().flat_map(|action| action.iter()).zip(actions.as_flattened())
    {
        assert!((ours - theirs).abs() < 1e-8, "{name}: {ours} against {theirs}");
    }
    let plan = answer.plan.unwrap();
    assert_eq!(plan.subtask, expected["subtask"], "{name}");
    assert_eq!(json!(plan.next_gripper), expected["next_gripper"], "{name}");
    let movement = match plan.movement.unwrap() {
        Movement::Words { mm, degrees, open } => {
            json!({ "mm": mm, "degrees": degrees, "gripper": if open { "open" } else { "close" } })
        }
        Movement::Tokens { token_ids } => json!({ "token_ids": token_ids }),
    };
    assert_eq!(movement, expected["movement"], "{name}");
}

#[test]
fn every_reference_answer_and_prompt_matches_with_llamas_vocabulary() {
    let (Some(vocabulary), reference) = (llama_vocabulary(), reference()) else { return };
    for case in reference["cases"].as_array().unwrap() {
        check_case(&vocabulary, &ids(&reference["policies_header_ids"]), case);
    }
    for case in reference["prompts"].as_array().unwrap() {
        let format: PromptFormat = case["model"].as_str().unwrap().parse().unwrap();
        let instruction = "Put the metal pot on the blue cloth.";
        let tokens = vocabulary.encode(&prompt::text(format, instruction, [122, 50]));
        assert_eq!([&[BOS], &tokens[..]].concat(), ids(&case["ids"]), "{format}");
    }
}

#[test]
fn reference_answers_read_the_same_however_their_text_is_split() {
    let vocabulary = byte_vocabulary();
    let header = vocabulary.encode_continuation("POLICIES:\n");
    // That one case writes its action tokens as Llama 2's characters.
    let spelled = |case: &&Value| case["name"] != "movement_as_tokens";
    for case in reference()["cases"].as_array().unwrap().iter().filter(spelled) {
        check_case(&vocabulary, &header, case);
    }
}

#[test]
fn spacing_is_forgiven_and_wording_is_not() {
    let vocabulary = byte_vocabulary();
    let edited = |from, to| parse(&vocabulary, &with_action(&vocabulary, &PLAN.replace(from, to)));
    let answer = edited("", "").unwrap();
    let movement = answer.plan.as_ref().unwrap().movement_words();
    assert_eq!(movement, "forward 36 mm, left 115 mm, downward 85 mm, roll -2°, yaw 22°, open");
    for (from, to) in [("\n\n", "\n"), ("\n", " \r\n "), ("; ", " ;"), (", ", ","), (": ", ":")] {
        assert_eq!(edited(from, to).as_ref(), Ok(&answer), "{from:?} as {to:?}");
    }
    for (from, to, section) in [
        ("REASONING", "Well.\nREASONING", "REASONING"),
        ("Far.", "", "REASONING"),
        ("Reach", " ", "SUBTASK"),
        ("70]", "70, 1]", "NEXT GRIPPER"),
        ("36", "-36", "MOVEMENT"),
        ("36", "99999999999", "MOVEMENT"),
        ("roll", "pitch", "MOVEMENT"),
        ("open gripper;", "", "MOVEMENT"),
        ("gripper;", "gripper wide;", "MOVEMENT"),
        ("36 steps", "36 metres", "MOVEMENT"),
        ("gripper;", "gripper; stop;", "MOVEMENT"),
    ] {
        assert_eq!(
            edited(from, to),
            Err(ParseFailure::BadPlan { section: section.into(), layout: None }),
            "{to}"
        );
    }
}

#[test]
fn every_wording_that_the_solver_knows_is_read() {
    let vocabulary = byte_vocabulary();
    let edited = |from, to| parse(&vocabulary, &with_action(&vocabulary, &PLAN.replace(from, to)));
    for (from, to, words) in [
        ("roll downward", "swing downward", "roll -2°"),
        ("roll downward", "swing upward", "roll 2°"),
        ("yaw counterclockwise", "rotate counterclockwise", "yaw 22°"),
        ("yaw counterclockwise", "rotate clockwise", "yaw -22°"),
        ("yaw counterclockwise", "yaw upward", "yaw 22°"),
        ("yaw counterclockwise", "yaw downward", "yaw -22°"),
        ("open gripper;", "close gripper 0     steps; ", "22°, close"),
        ("gripper;", "gripper", "22°, open"),
        ("move left 115 steps;", "", "forward 36 mm, downward 85 mm"),
        (
            "forward 36 steps; move left 115",
            "left 115 steps; move forward 36",
            "36 mm, left 115 mm",
        ),
    ] {
        let movement = edited(from, to).unwrap().plan.unwrap().movement_words();
        assert!(movement.contains(words), "{to}: {movement}");
    }
}

/// Each `data_mix`, and its answer up to the actions as the training code joins it.
fn trained_layouts() -> [(&'static str, String); 7] {
    let [reason, position, movement, policies] =
        PLAN.split_inclusive("\n\n").collect::<Vec<_>>()[..]
    else {
        panic!("the plan has four parts")
    };
    [
        ("pred_all", PLAN.into()),
        ("no_movement", [reason, position, policies].concat()),
        ("no_position", [reason, movement, policies].concat()),
        ("no_reason", [position, movement, policies].concat()),
        ("movement_policy", [movement, policies].concat()),
        ("action_policy_only", policies.into()),
        ("openvla", policies.into()),
    ]
}

#[test]
fn each_layout_runs_when_named_and_is_named_when_not() {
    for vocabulary in [byte_vocabulary()].into_iter().chain(llama_vocabulary()) {
        let actions = parse(&vocabulary, &with_action(&vocabulary, PLAN)).unwrap().actions;
        for (name, own_text) in trained_layouts() {
            let layout: AnswerLayout = name.to_uppercase().replace('_', "-").parse().unwrap();
            let movement = PLAN.lines().nth(6).unwrap();
            assert_eq!(prompt::plan_in(layout, "Far.", "Reach", [89, 70], movement), own_text);
            let dialect = Dialect { layout, ..PromptFormat::EmmaX.into() };
            let parser = Parser::new(&vocabulary, dialect, &statistics());
            let read = |text: &str| parser.parse(&with_action(&vocabulary, text));

            let answer = read(&own_text).unwrap();
            assert_eq!(answer.actions, actions);
            let plan = answer.plan.unwrap_or_default();
            assert_eq!(plan.subtask == "Reach", own_text.contains("SUBTASK"), "{name}");
            assert_eq!(plan.next_gripper == Some([89, 70]), own_text.contains("NEXT"), "{name}");
            assert_eq!(plan.movement.is_some(), own_text.contains("MOVEMENT"), "{name}");
            let unreadable = read(&own_text.replace("left", "sideways"));
            assert_eq!(unreadable.is_err(), plan.movement.is_some(), "{name}");
            assert_eq!(read(&format!("Well.\n{own_text}")).unwrap_err().name(), "bad_plan");

            for (other, text) in trained_layouts().iter().filter(|(_, text)| *text != own_text) {
                let failure = read(text).unwrap_err();
                assert_eq!(failure.name(), "bad_plan");
                let message = failure.to_string();
                assert!(
                    message.split_once("--answer-layout").unwrap().1.contains(other),
                    "{message}"
                );
            }
        }
        let untrained = with_action(&vocabulary, "SUBTASK: Reach\nPOLICIES:\n");
        let message = parse(&vocabulary, &untrained).unwrap_err().to_string();
        assert!(message.contains("sections (SUBTASK, POLICIES) are neither"), "{message}");
    }
}

#[test]
fn a_prompt_may_lack_the_grippers_line() {
    let usual = Dialect::from(PromptFormat::EmmaX);
    for dialect in [
        Dialect { layout: AnswerLayout::OpenVla, ..usual },
        Dialect { gripper_point: GripperPoint::None, ..usual },
    ] {
        assert!(!dialect.takes_pixel());
        assert_eq!(
            prompt::text(dialect, "Lift it. ", [1, 2]),
            "In: What action should the robot take to achieve the instruction\n\
             INSTRUCTION: \nLift it.\nOut:"
        );
    }
}

#[test]
fn openvla_answers_are_exactly_seven_action_tokens() {
    let vocabulary = byte_vocabulary();
    let parser = Parser::new(&vocabulary, PromptFormat::OpenVla, &statistics());
    let same = parse(&vocabulary, &with_action(&vocabulary, PLAN)).unwrap().actions;
    assert_eq!(parser.parse(&ACTION), Ok(Answer { actions: same, plan: None }));
    let failure = |tokens: &[Token]| parser.parse(tokens).unwrap_err().name();
    assert_eq!(failure(&ACTION[..6]), "cut_off");
    assert_eq!(failure(&[&ACTION[..6], &[EOS]].concat()), "action_length");
    assert_eq!(failure(&[&ACTION[..6], &[278]].concat()), "not_action_token");
}

#[test]
fn encoding_an_action_undoes_decoding_it() {
    let vocabulary = byte_vocabulary();
    let parser = Parser::new(&vocabulary, PromptFormat::EmmaX, &statistics());
    for token in 31745..32000 {
        assert_eq!(parser.scale.encode(&parser.scale.decode(&[token; 7])), [token; 7]);
    }
    let beyond = [1.0, -1.0, 1.0, -1.0, 1.0, -1.0, 0.0];
    assert_eq!(
        parser.scale.encode(&tendon_types::Action(beyond)),
        [31744, 31999, 31744, 31999, 31744, 31999, 31872]
    );
}

#[test]
fn a_damaged_answer_never_panics_or_gives_an_action_that_it_does_not_hold() {
    let vocabulary = byte_vocabulary();
    let parser = Parser::new(&vocabulary, PromptFormat::EmmaX, &statistics());
    let (whole, mut random) = (with_action(&vocabulary, PLAN), ChaCha8Rng::seed_from_u64(1));
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut tokens = whole.clone();
        for _ in 0..random.random_range(1..4) {
            let at = random.random_range(0..tokens.len());
            match random.random_range(0..4) {
                0 => drop(tokens.remove(at)),
                1 => tokens[at] = random.random_range(0..260),
                2 => tokens.insert(at, random.random_range(31700..32100)),
                _ => tokens.insert(at, whole[random.random_range(0..whole.len())]),
            }
        }
        let Ok(answer) = parser.parse(&tokens) else { continue };
        tokens.retain(|token| vocabulary.action_tokens().contains(token));
        assert_eq!(answer.actions, [parser.scale.decode(tokens.last_chunk().unwrap())]);
        accepted += 1;
    }
    assert!((100..5000).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn an_instruction_must_say_something_and_fit() {
    let vocabulary = byte_vocabulary();
    let check = |text: &str| prompt::check_instruction(&vocabulary, text);
    assert_eq!(check(" \n\t"), Err(PolicyError::EmptyInstruction));
    // The leading space is a token too.
    assert_eq!(check(&"a".repeat(prompt::MAX_INSTRUCTION_TOKENS - 1)), Ok(()));
    for (length, expected) in [(prompt::MAX_INSTRUCTION_TOKENS, "tokens"), (50_000_000, "bytes")] {
        let refusal = check(&"a".repeat(length));
        assert!(
            matches!(refusal, Err(PolicyError::LongInstruction { unit, .. }) if unit == expected)
        );
    }
}
