//! An evaluation's sums and intervals.

use tendon_record::evaluation::*;

/// Twelve tasks of ten trials, each with this many successes, then one half, then failures.
fn results(successes: [usize; 12]) -> Results {
    let task = |index: usize| Task {
        instruction: format!("task {index}"),
        category: ["even", "odd"][index % 2].into(),
        half_credit: String::new(),
        max_steps: None,
    };
    let trial = |task: usize, round: usize| Trial {
        slot: Slot { task, round, model: 0 },
        instruction: String::new(),
        score: Some([1.0, 0.5, 0.0][(round + 1).saturating_sub(successes[task]).min(2)]),
        void_reason: None,
        reason: None,
        cause: None,
        steps: 1,
        recording: None,
        cost: Default::default(),
    };
    let plan = Plan {
        suite: "test".into(),
        tasks: (0..12).map(task).collect(),
        trials_per_task: 10,
        models: vec![Contender { name: "m".into(), fingerprint: "1".into() }],
        first_seed: None,
        settings: String::new(),
        conditions: Default::default(),
    };
    let trials = (0..120).map(|index| trial(index / 10, index % 10)).collect();
    Results { version: VERSION, plan, shuffle: 0, trials }
}

/// Emma-X's own, from Table 1 of its paper.
const SUCCESSES: [usize; 12] = [6, 2, 6, 9, 7, 7, 9, 7, 3, 0, 3, 10];

#[test]
fn intervals_are_wilsons_and_a_void_counts_for_nothing() {
    let mut results = results(SUCCESSES);
    let void =
        Trial { score: None, void_reason: Some("bumped".into()), ..results.trials[0].clone() };
    results.trials.push(void);
    let table = markdown_table(&results);
    for cell in
        ["6/10, 60% (31–83)", "0/10, 0% (0–28)", "10/10, 100% (72–100)", "69/120, 58% (49–66)"]
    {
        assert!(table.contains(cell), "{cell}\n{table}");
    }
    let rows = rows(&results);
    let (even, all) = (&rows[0].tallies[0], &rows[14].tallies[0]);
    assert_eq!((even.trials, even.successes, even.halves, even.voided), (60, 34, 6, 1));
    assert_eq!(all.mean_score.unwrap()[0], (69.0 + 5.5) / 120.0);
}

#[test]
fn results_that_do_not_fit_their_plan_are_refused() {
    let parse = |edit: fn(&mut Results)| {
        let mut results = results(SUCCESSES);
        edit(&mut results);
        Results::parse(&serde_json::to_string(&results).unwrap()).map(|results| results.scored())
    };
    assert_eq!(parse(|_| {}), Ok(120));
    assert!(parse(|results| results.trials[3].slot.task = 12).unwrap_err().contains("trial 4"));
    assert!(parse(|results| results.trials[1].slot.round = 0).unwrap_err().contains("trial 2"));
    assert!(parse(|results| results.trials[0].score = Some(2.0)).is_err());
    assert!(parse(|results| results.trials[0].recording = Some("../x".into())).is_err());
    assert!(parse(|results| results.version += 1).unwrap_err().contains("upgrade"));
}

#[test]
fn a_blind_comparisons_page_does_not_say_whose_trial_was_whose() {
    let mut results = results(SUCCESSES);
    results.plan.models = ["alpha", "omega"]
        .map(|name| Contender { name: name.into(), fingerprint: name.into() })
        .into();
    let mut swapped = results.clone();
    swapped.trials.iter_mut().step_by(3).for_each(|trial| trial.slot.model = 1);
    assert!(results.is_blind());
    let page = tendon_record::report::blind_page(&results);
    assert!(page == tendon_record::report::blind_page(&swapped));
    assert!(
        !page.contains("alpha") && !page.contains("omega") && page.contains(r#""planned":240"#)
    );
}
