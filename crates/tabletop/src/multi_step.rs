//! Tasks of several steps, with one judge for the whole.

use crate::layout::{UNDONE_MARGIN, random_task};
use crate::{Goal, Tabletop, Task, Verdict, stream};

const JOINER: &str = ", then ";
/// Most draws of three steps clash.
const DRAWS: usize = 100_000;

/// Tasks that must all stand done at the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MultiStepTask(Vec<Task>);

impl MultiStepTask {
    /// Steps for as many different blocks, each possible after those before it and undoing none.
    /// `None` if the table has too few blocks.
    pub fn draw(table: &Tabletop, steps: usize) -> Option<Self> {
        // Lower streams make the training scenes and the evaluation's.
        let mut rng = stream(table.seed, 1000 + steps as u64);
        (0..DRAWS).find_map(|_| {
            let (mut staged, mut tasks) = (table.clone(), Vec::<Task>::new());
            for number in 1..=steps {
                let task = Task { phrasing: 0, ..random_task(&staged.world, &mut rng)? };
                let undoes = |earlier: &Task| {
                    earlier.block == task.block || earlier.goal.reference() == Some(task.block)
                };
                if tasks.iter().any(undoes)
                    || task.is_met(&staged.world, UNDONE_MARGIN)
                    || (task.goal == Goal::PickUp && number < steps)
                {
                    return None;
                }
                if let Some(destination) = task.goal.destination(staged.objects()) {
                    staged.world.objects[task.block].position = destination;
                }
                tasks.push(task);
            }
            Some(Self(tasks))
        })
    }

    /// The task that `words` ask for: one or more of the table's own wordings, joined by "then".
    pub fn from_words(table: &Tabletop, words: &str) -> Option<Self> {
        let (mut table, mut tasks) = (table.clone(), Vec::<Task>::new());
        for clause in words.to_lowercase().split(" then ") {
            let clause = clause.trim_end().trim_end_matches(" and").trim_end_matches([',', ';']);
            table.set_task_by_words(clause);
            let task = table.task()?;
            // A block that is moved again is judged where it ends.
            tasks.retain(|earlier| earlier.block != task.block);
            tasks.push(task);
        }
        Some(Self(tasks))
    }

    /// The task in words.
    pub fn instruction(&self, table: &Tabletop) -> String {
        let steps: Vec<_> = self.0.iter().map(|task| task.instruction(table.objects())).collect();
        steps.join(JOINER)
    }

    /// How many of its steps stand done now, and how many it has.
    pub fn progress(&self, table: &Tabletop) -> (usize, usize) {
        let is_done = |task: &&Task| task.judge(&table.world) == Verdict::Success;
        (self.0.iter().filter(is_done).count(), self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_has_errands_that_start_undone_and_can_be_done() {
        for (seed, steps) in (0..200).flat_map(|seed| [(seed, 2), (seed, 3)]) {
            let mut table = Tabletop::new(seed);
            let errand = MultiStepTask::draw(&table, steps).unwrap();
            let words = errand.instruction(&table);
            assert_eq!(errand.progress(&table), (0, steps), "{words}");
            let read =
                MultiStepTask::from_words(&table, &words.replace(JOINER, " and THEN ")).unwrap();
            assert_eq!(read.instruction(&table), words);

            for (number, task) in (1..).zip(&errand.0) {
                let Some(destination) = task.goal.destination(table.objects()) else { break };
                table.world.objects[task.block].position = destination;
                assert_eq!(errand.progress(&table), (number, steps), "{words}");
            }
        }
    }

    #[test]
    fn one_unknown_clause_leaves_the_whole_unjudged() {
        let table = Tabletop::new(0);
        let known = table.instruction();
        assert_eq!(MultiStepTask::from_words(&table, &format!("{known}, then dance")), None);
        let twice = MultiStepTask::from_words(&table, &format!("{known}, then {known}"));
        assert_eq!(twice.unwrap().progress(&table), (0, 1));
    }
}
