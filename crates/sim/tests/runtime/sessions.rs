//! The operator's choices: before a move, after a stop, and from one instruction to the next.

use std::time::Duration;

use tendon_motion::control::Report;
use tendon_motion::safety::Cause;
use tendon_planner::Plan;
use tendon_policy::PolicyError;
use tendon_runtime::Ending;
use tendon_runtime::plan::{Check, PlanOptions, Planning};

use crate::fakes::{Bench, EachTick, STILL, agent, run, shift};

#[test]
fn after_a_reset_the_task_goes_on_from_where_it_stopped() {
    let bench = Bench::new(&["stop_key@3"]).answering(&["c", "r", "c"]);
    let policy = bench.repeating(shift(0.0, 0.01, 0.0));
    let mut run = run(bench.session, agent(policy), 5);
    let summary = run.perform("go").unwrap();
    assert_eq!((&summary.ending, summary.steps), (&Ending::StepLimit, 5));
    let offers: Vec<_> =
        bench.operator.asked.borrow().iter().map(|menu| menu.contains("[c]")).collect();
    assert_eq!(offers, [false, false, true], "a latched arm cannot go on");
    assert!((run.finish(false).state[1] + 0.04).abs() < 0.003, "it went back to the start");
}

#[test]
fn a_crashed_policy_is_started_again_only_if_the_operator_goes_on() {
    for (answers, cause) in [(&["r", "c"][..], None), (&["r", "q"], Some(Cause::PolicyCrashed))] {
        let bench = Bench::new(&[]).answering(answers);
        let mut policy = bench.repeating(STILL);
        policy.failure = Some(PolicyError::Crashed { reason: "killed".into() });
        assert_eq!(
            run(bench.session, agent(policy), 1).perform("go").unwrap().ending.cause(),
            cause
        );
    }
}

#[test]
fn a_reset_is_refused_while_its_cause_remains_and_parking_is_not() {
    let bench = Bench::new(&["overheat@2"]).answering(&["r", "p"]);
    let policy = bench.repeating(STILL);
    let mut run = run(bench.session, agent(policy), 5);
    run.perform("go").unwrap();
    let report = run.finish(false);
    assert_eq!(
        (report.last.ending.cause(), report.torque_on),
        (Some(Cause::Overheat { servo: 1 }), false)
    );
    assert!(bench.operator.asked.borrow()[1].contains("[r] reset"));
}

#[test]
fn a_declined_move_ends_the_run_and_is_not_made() {
    let bench = Bench::new(&[]).answering(&["y", "y", "n"]);
    let policy = bench.repeating(shift(0.0, 0.01, 0.0));
    let mut run = run(bench.session, agent(policy), 9);
    run.ask_before_each_move();
    let summary = run.perform("go").unwrap();
    assert_eq!((&summary.ending, summary.steps), (&Ending::Key, 2));
    assert_eq!(bench.trace.borrow().finish_times().len(), 2);
}

#[test]
fn a_stop_while_a_run_parks_is_its_ending() {
    let bench = Bench::new(&[]);
    let (policy, events) = (bench.repeating(STILL), bench.session.robot.events.clone());
    let mut run = run(bench.session, agent(policy), 1);
    run.perform("go").unwrap();
    let stop = bench.operator.stop.clone();
    let _interrupt = events.subscribe(EachTick(move |report: &Report| {
        if report.intended[1] < -0.5 && stop.standing().is_none() {
            stop.stop(Cause::Interrupt);
        }
    }));
    let report = run.finish(true);
    assert_eq!((report.last.ending.cause(), report.torque_on), (Some(Cause::Interrupt), true));
}

#[test]
fn typed_instructions_run_in_turn_and_commands_are_no_instructions() {
    let bench = Bench::new(&[]).answering(&[
        "/again",
        "/nonsense",
        "",
        "/start",
        "second",
        "quit",
        "third",
    ]);
    let policy = bench.repeating(STILL);
    let mut run = run(bench.session, agent(policy), 1);
    run.converse(Some("first".into())).unwrap();
    assert_eq!(bench.trace.borrow().instructions, ["first", "first", "second"]);
    assert_eq!(run.finish(false).episodes.map(|episodes| episodes.len()), Some(3));
}

#[test]
fn a_plans_failed_step_is_tried_again_and_then_the_next() {
    let bench = Bench::new(&[]).answering(&["y", "n", "y", "y"]);
    let mut agent = agent(bench.repeating(STILL));
    agent.planning = Some(Planning {
        typed: Some(Plan::typed("1. pick up the cup\n2. put the cup on the plate").unwrap()),
        model: None,
        options: PlanOptions {
            check: Check::Operator,
            answers_per_step: 50,
            replans: 1,
            max_tokens: 1,
            virtual_thinking: Duration::ZERO,
            is_approved: false,
        },
    });
    let mut run = run(bench.session, agent, usize::MAX);
    let summary = run.perform("tidy up").unwrap();
    let verdicts: Vec<_> =
        summary.plan.iter().flat_map(|plan| &plan.verdicts).map(|verdict| verdict.done).collect();
    assert_eq!((&summary.ending, verdicts), (&Ending::CheckPassed, vec![false, true, true]));
    assert_eq!(summary.steps, 12, "each try pauses once four frames are at rest");
    assert_eq!(
        bench.trace.borrow().instructions,
        ["pick up the cup", "pick up the cup", "put the cup on the plate"]
    );
}
