//! The simulator's judge, for a run that it must not steer or that has several steps.

use tendon::runner::episode::Ending;
use tendon::runner::station::Station;
use tendon_record::text::count;
use tendon_tabletop::Errand;
use tracing::info;

/// Gives the table its task, or returns the errand to be judged once the run has ended.
pub fn brief(station: &Station, instruction: &str, has_plan: bool) -> Option<Errand> {
    let mut world = station.simulation()?.world();
    // With no task on the table, the judge cannot end a step of a plan.
    if world.table.set_task_by_words(if has_plan { "" } else { instruction }) {
        return None;
    }
    let errand = Errand::from_words(&world.table, instruction);
    if errand.is_none() {
        info!("The simulator's judge does not know this task, so it will not call a success.");
    }
    errand
}

/// How many of the errand's steps stand done, and of how many. If all do, `ending` becomes a success.
pub fn rule(
    errand: &Errand,
    station: &Station,
    ending: &mut Ending,
    steps: usize,
) -> Option<[usize; 2]> {
    let (done, all) = errand.progress(&station.simulation()?.world().table);
    info!("The simulator's judge finds {done} of {} done.", count(all, "step"));
    if done == all && ending.cause().is_none() {
        *ending = Ending::Success;
        station.journal().end(*ending, steps);
    }
    Some([done, all])
}
