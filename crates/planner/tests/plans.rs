//! Plans as people type them and as models write them.

use tendon_planner::{Answer, Grip, Plan, PlanError, Step, questions, reply};

const TWO_STEPS: [&str; 2] = ["pick up the cup", "put the cup on the blue plate"];

fn said(text: &str) -> Answer {
    Answer { text: text.into(), is_cut_off: false }
}

fn instructions(plan: Result<Plan, PlanError>) -> Vec<String> {
    plan.unwrap().steps.into_iter().map(|step| step.instruction).collect()
}

#[test]
fn a_plan_reads_the_same_however_it_is_laid_out() {
    for text in [
        "pick up(cup)\nput on(cup, blue plate)",
        "\u{feff}1. Pick Up (Cup)\r\n\r\n2) PUT_ON( the cup ;blue_plate ).\r\n",
        "Task: tidy\rPlan: lift it (gently)\rand so on\ractions:\r- pick up(cup)\r* put on(cup, blue plate)",
        "# Title\n## Actions\n```\nStep 1: **pick up**(`cup`) # first\n(2) put on(\"cup\", 'blue plate')\n```",
        "Actions: 1. pick up(cup) 2. put on(cup, blue plate)",
        "Plan: pick up(cup), then put(cup, on the blue plate)",
        "- Task: tidy\n- [ ] pick-up(cup)\n- [ ] put\\_on(cup, on the blue plate)",
        "plans: lift the cup and set it down; actions: 1.pick up(cup, gripper) 2.put on(cup, blue plate).",
        "## Task\ntidy\n## Plan\nLift it.\n## Steps\n1. First, pick up(cup)\n  2. Then put on(cup, blue plate)",
        "##\u{a0}Actions\u{202f}:\n*\u{a0}pick\u{2011}up(cup)\u{a0}# first\n*\u{a0}put\u{a0}on(cup,\u{a0}blue plate)",
        "# do not drop it\n1. pick up(cup) // gently\n2. put on(cup, blue plate)\n3. done()",
        "Pick up (cup)\nput on(cup, blue plate)",
        "Steps:\n1\tpick up（cup）\n2\tput on（cup，blue\u{a0}plate）\n---",
    ] {
        assert_eq!(instructions(Plan::typed(text)), TWO_STEPS, "{text}");
        assert_eq!(instructions(Plan::answered(&said(text))), TWO_STEPS, "{text}");
    }
}

#[test]
fn a_person_may_list_sentences_and_a_model_may_chat() {
    let sentences = "1. Pick up the cup.\n3. Put the cup on the blue plate";
    assert_eq!(instructions(Plan::typed(sentences)), TWO_STEPS);
    assert!(Plan::answered(&said(sentences)).is_err());
    let chat =
        "<think>1. drop(cup)</think>Sure.\n1. pick up(cup)\n2. put on(cup, blue plate)\nDone!";
    assert_eq!(instructions(Plan::answered(&said(chat))), TWO_STEPS);
    assert!(Plan::typed("Tidy up\npick up(cup)").unwrap_err().to_string().contains("with #"));
    assert!(Plan::typed("open(drawer)\nActions:\npick up(cup)").is_err());
    assert_eq!(instructions(Plan::typed("- lift the cup (red) #2")), ["lift the cup (red) #2"]);
}

#[test]
fn prose_in_brackets_is_no_step() {
    for title in ["Kitchen plan (Monday)", "Kitchen (Monday)"] {
        let error = Plan::typed(&format!("{title}\npick up(cup)")).unwrap_err();
        assert!(error.to_string().contains("with #"), "{error}");
    }
    assert_eq!(instructions(Plan::typed("1. Wipe table (gently)")), ["wipe table (gently)"]);
    assert_eq!(instructions(Plan::typed("wipe (table)\nopen (door)")).len(), 2);
}

#[test]
fn a_models_talk_and_its_further_examples_add_no_step() {
    let steps = "1. pick up(cup)\n2. put on(cup, blue plate)";
    for (before, after) in [
        ("", "Done (all objects moved)."),
        ("As the cup is not on the plate, here are the verb(noun) actions:", "done()"),
        ("I can see:\n- cup (red)\n- plate (blue)", "The pick up(cup) step lifts it."),
        ("", "Task: wipe the table\nActions:\n1. wipe(table)"),
        ("Task: tidy\nActions:", "Task: wipe the table\nActions:\n1. wipe(table)"),
        ("I can see:\n- a cup", "Notes:\n- be careful"),
    ] {
        let answer = said(&format!("{before}\n{steps}\n\n{after}"));
        assert_eq!(instructions(Plan::answered(&answer)), TWO_STEPS, "{}", answer.text);
    }
}

#[test]
fn no_typed_step_is_lost_or_sent_with_its_markup() {
    let text = "Plan: 1. Pick up the cup\n2. Put the cup on the blue plate";
    assert_eq!(instructions(Plan::typed(text)), TWO_STEPS);
    assert_eq!(instructions(Plan::typed("Plan:\n1. Lift it\nActions:\nlift(cup)")).len(), 1);
    for (first, problem) in [
        ("Plan: put(cup, plate)", "how the two are related"),
        ("1. Open the drawer\nActions:", "before the heading"),
        ("1. Clear the table:", "a step or a heading"),
        ("- [x] wipe the table", "ticked off"),
        ("1. lift the cup(red)", "verb(noun)"),
    ] {
        let error = Plan::typed(&format!("{first}\n2. lift(cup)")).unwrap_err().to_string();
        assert!(error.contains("line 1") && error.contains(problem), "{first}: {error}");
    }
}

#[test]
fn nothing_is_guessed_or_skipped() {
    for (text, problem) in [
        ("", "no steps"),
        ("Task: tidy\nActions:", "no steps"),
        ("put(cup, plate)", "like `put on(cup, plate)`"),
        ("put down(cup, plate)", "how the two are related"),
        ("pick_and_place(cup, plate)", "not one verb"),
        ("pick_up_object(cup)", "not one verb"),
        ("gently place on(cup, plate)", "not one verb"),
        ("turn on(stove, knob)", "how the two are related"),
        ("move left(cup, plate)", "how the two are related"),
        ("put in(cup, on the plate)", "how the two are related"),
        ("place(cup, gripper)", "how the two are related"),
        ("cut(bread, knife)", "`wipe with(table, cloth)`"),
        ("move to(0.3, 0.1)", "names no thing"),
        ("rotate(90 degrees)", "names no thing"),
        ("pick up(object=cup)", "'=' is no part"),
        ("pick up(<object>)", "'<' is no part"),
        ("do not touch(vase)", "a ban or a condition"),
        ("1. avoid(vase)", "a ban or a condition"),
        ("lift(cup) or lift(mug)", "a ban or a condition"),
        ("lift(cup) - careful (hot)", "is no step"),
        ("-- lift(cup)", "is no step"),
        ("1. lift(cup)\n2. done()\n3. drop(cup)", "line 2"),
        ("done()", "no steps"),
        ("1. pick(red block)\n2. place(bowl)", "the thing or the place"),
        ("move(cup, plate)", "like `move to(cup, plate)`"),
        ("put on(cup, plate, table)", "at most two nouns"),
        ("put on(, plate)", "noun is missing"),
        ("1. pick up(cup", "brackets"),
        ("pick up(cup) unless it is hot", "is no step"),
        ("pick up(cup)\nturn it over\nput down(cup)", "line 2"),
        ("pick up(c\u{1b}[2Jup)", "unreadable"),
        (&format!("pick up({})", "a".repeat(200)), "200 characters"),
        (&"pick up(cup)\n".repeat(33), "more than 32"),
    ] {
        for error in [Plan::typed(text), Plan::answered(&said(text))] {
            let error = error.unwrap_err().to_string();
            assert!(error.contains(problem), "{text}: {error}");
        }
    }
    assert_eq!(Plan::typed(&"pick up(cup)\n".repeat(32)).unwrap().steps.len(), 32);
    assert!(Plan::answered(&said("1. pick up(cup)\n3. put down(cup)")).is_err());
    assert!(Plan::answered(&said("<think>1. pick up(cup)")).is_err());
    let cut_off = Answer { is_cut_off: true, ..said("1. pick up(cup)") };
    assert_eq!(Plan::answered(&cut_off), Err(PlanError::CutOff));
}

#[test]
fn steps_become_sentences_that_say_what_the_fingers_do() {
    for (call, instruction, grip) in [
        ("grab(red block)", "grab the red block", Some(Grip::Holds)),
        ("stack(a block, it)", "stack a block on it", Some(Grip::LetsGo)),
        (
            "move to the left of(cup, pot)",
            "move the cup to the left of the pot",
            Some(Grip::LetsGo),
        ),
        ("put down on(cup, pot)", "put down the cup on the pot", Some(Grip::LetsGo)),
        (
            "- pick up the cup and put it away",
            "pick up the cup and put it away",
            Some(Grip::LetsGo),
        ),
        ("wipe with(table, cloth)", "wipe the table with the cloth", None),
        ("move(left)", "move left", None),
        ("move(to the cup)", "move to the cup", None),
        ("push(cup, left)", "push the cup left", None),
        ("grab(next cup)", "grab the next cup", Some(Grip::Holds)),
        ("move to(cup)", "move to the cup", None),
        ("raise(gripper)", "raise the gripper", None),
        ("grasp(neck of the jug, gripper)", "grasp the neck of the jug", Some(Grip::Holds)),
        ("turn on(tap, the gripper)", "turn on the tap", None),
        ("take out of(cup, box)", "take the cup out of the box", None),
        ("move(cup, left of the pot)", "move the cup left of the pot", Some(Grip::LetsGo)),
        ("pick up(9 volt battery)", "pick up the 9 volt battery", Some(Grip::Holds)),
        ("stop(ball)", "stop the ball", None),
        ("open gripper()", "open gripper", None),
    ] {
        let step = Plan::typed(call).unwrap().steps.remove(0);
        assert_eq!((step.instruction.as_str(), step.grip()), (instruction, grip));
    }
}

#[test]
fn the_task_is_its_own_line_or_else_its_steps() {
    assert_eq!(Plan::typed("Task: Tidy up\nlift(cup)").unwrap().instruction(), "tidy up");
    let plan = Plan::typed("lift(cup)\ndrop(cup)").unwrap();
    assert_eq!(plan.instruction(), "lift the cup, then drop the cup");
}

#[test]
fn only_a_plain_yes_is_a_yes() {
    for (text, verdict) in [
        ("**Yes**, it is.", Some(true)),
        ("<think>no</think> Answer: YES", Some(true)),
        ("The answer is yes.", Some(true)),
        ("No.", Some(false)),
        ("It lies there. <|begin_of_box|>Yes<|end_of_box|>", Some(true)),
        ("◁think▷Yes?◁/think▷<answer>no</answer>", Some(false)),
        (r#"{"answer": "yes"}"#, Some(true)),
        (r#"{"answer": "unclear"}"#, None),
        ("Yes or no", None),
        ("Yesterday it was", None),
        ("It is not clear, but yes", None),
        ("", None),
    ] {
        assert_eq!(questions::verdict(&said(text)), verdict, "{text}");
    }
    let step = Step { instruction: "lift the cup".into() };
    assert!(questions::for_verdict(&step).contains("told to lift the cup."));
}

#[test]
fn a_step_copied_from_the_examples_is_noticed() {
    let plan = Plan::typed("lift(cup)\npick up(steel fork)").unwrap();
    assert_eq!(questions::copied_step(&plan, "lift the cup"), Some(&plan.steps[1]));
    assert_eq!(questions::copied_step(&plan, "lift the cup and the Fork"), None);
}

#[test]
fn what_a_plan_sets_aside_is_refused_with_its_line() {
    for (text, line) in [
        ("Do not:\n- pick up(blue block)", 1),
        ("1. lift(cup)\nDo not:\n- pick up(blue block)", 2),
        ("1. lift(cup)\n\n**Avoid these:**\n2. pick up(blue block)", 3),
        ("1. lift(cup)\n## What not to do\n- pick up(blue block)", 2),
        ("Objects:\n- block(blue)", 1),
        ("# Objects\n- block(blue)", 1),
        ("1. lift(cup)\n2. ~~pick up(blue block)~~", 2),
        ("1. lift(cup)\n- ~~pick up the blue block~~", 2),
        ("1. lift(cup)\n2. <del>pick up the blue block</del>", 2),
        ("1. lift(cup)\n<!--\n2. pick up(blue block)\n-->", 2),
        ("Plan: none yet <!--\nActions:\n1. pick up(blue block)\n-->", 1),
        ("/*\npick up(blue block)\n*/\nlift(cup)", 1),
        ("1. lift(cup)\n   - drop(cup)", 2),
        ("1. lift(cup)\n2. Don’t pick up the blue block", 2),
        ("1. lift(cup)\n2. Wipe the table (optional)", 2),
        ("1. lift(cup)\n2. Note: it is hot", 2),
        ("1. lift(cup)\n2. Wipe the table ✓", 2),
        ("1. lift(cup)\n3 cups are on the shelf", 2),
    ] {
        for plan in [Plan::typed(text), Plan::answered(&said(text))] {
            let is_named = matches!(plan, Err(PlanError::Line { number, .. }) if number == line);
            assert!(is_named, "{text}: {plan:?}");
        }
    }
    for text in ["Objects:\n- red block\nActions:\n1. lift(cup)", "\"\"\"\nlift(cup)\n\"\"\""] {
        assert!(matches!(Plan::typed(text), Err(PlanError::Line { number: 1, .. })), "{text}");
    }
}

#[test]
fn a_closing_marker_is_never_sent_to_the_policy() {
    for marker in [
        "done()",
        "Done.",
        "finish(task)",
        "task_complete()",
        "STOP()",
        "stop(arm)",
        "end",
        "done(the cup is up)",
        "mark_done(cup)",
    ] {
        let text = format!("1. lift(cup)\n2. {marker}");
        assert_eq!(instructions(Plan::typed(&text)), ["lift the cup"], "{marker}");
        assert_eq!(instructions(Plan::answered(&said(&text))), ["lift the cup"], "{marker}");
    }
}

#[test]
fn thinking_and_answer_markers_are_taken_off() {
    let steps = "1. pick up(cup)\n2. put on(cup, blue plate)";
    for (before, after) in [
        ("<|begin_of_box|>", "<|end_of_box|>"),
        ("<think>1. drop(cup)</think><answer><|begin_of_box|>", "<|end_of_box|></answer>"),
        ("1. drop(cup)\n</think>\n", "<|im_end|>\n3. drop(cup)"),
        ("◁think▷\n1. drop(cup)\n◁/think▷", ""),
        ("[THINK]\n1. drop(cup)\n[/THINK]", "</s>"),
        ("<|channel|>analysis<|message|>\ndrop(cup)<|end|><|channel|>final<|message|>", ""),
    ] {
        assert_eq!(reply::said(&format!("{before}{steps}{after}")), steps);
    }
    let partly_boxed = "<|begin_of_box|>1. pick up(cup)<|end_of_box|>\n2. put on(cup, blue plate)";
    assert_eq!(instructions(Plan::answered(&said(partly_boxed))), TWO_STEPS);
    assert_eq!(Plan::answered(&said("<thinking>\n1. drop(cup)")), Err(PlanError::Empty));
}

#[test]
fn a_model_gives_one_list_of_moves() {
    let read = |text| Plan::answered(&said(text));
    assert_eq!(
        instructions(read("1. turn left\n2. lift up(cup)")),
        ["turn left", "lift up the cup"]
    );
    for (text, problem) in [
        ("Sorry (no cup).", "no steps"),
        ("If the cup is empty:\n1. lift(cup)", "line 1"),
        ("1. lift(cup)\nThen put it down.", "line 2"),
        ("1. lift(cup)\n2. wait()", "no move"),
        ("1. lift(cup) 3. drop(cup)", "one list"),
        ("1. lift(cup)\nOr instead:\n1. lift(mug)", "line 2"),
        ("1. lift(cup)\nActions:\n1. lift(mug)", "before the heading"),
        ("1. lift(cup)\nAfter that you should put on(cup, plate).", "line 2"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(problem), "{text}: {error}");
    }
}

#[test]
fn a_plan_in_the_schemas_json_is_read_as_strictly() {
    let json = r#"{"actions": ["pick up(cup)", "put on(cup, blue plate)", "done()"]}"#;
    for text in [json, &format!("```json\n{json}\n```")] {
        assert_eq!(instructions(Plan::answered(&said(text))), TWO_STEPS);
    }
    for (text, problem) in [
        (r#"{"actions": []}"#, "no steps"),
        (r#"{"actions": ["lift(cup)", "put it down"]}"#, "line 2"),
        (r#"{"actions": ["lift(cup)"], "avoid": ["lift(mug)"]}"#, "unknown field"),
        (r#"{"actions": [{"verb": "lift"}]}"#, "list of strings"),
    ] {
        let error = Plan::answered(&said(text)).unwrap_err().to_string();
        assert!(error.contains(problem), "{text}: {error}");
    }
}
