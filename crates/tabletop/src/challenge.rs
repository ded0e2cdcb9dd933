//! The evaluation's twelve tasks, three in each of the Emma-X paper's four categories.
//!
//! The demo model's training draws only on [`Tabletop::new`], `layout::random_task` and
//! [`Task::loosely_worded`]. The new objects and wordings here are ones that those never produce.

use rand::Rng;
use strum::VariantArray;

use crate::{Colour, Goal, Object, Shape, Side, Tabletop, Task, stream};

/// The leftmost block is at least this far left of the next, so that a picture leaves no doubt.
const CLEARLY_LEFT: f64 = 0.06;

/// A kind of scene and instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "`pattern` says what each is")]
pub enum Challenge {
    PickUp,
    PutIn,
    PutOn,
    BlackBlock,
    CyanBlock,
    BlackPlate,
    LeftOf,
    RightOf,
    Leftmost,
    Raise,
    Belongs,
    ColourOf,
}

impl Challenge {
    /// By category.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// The paper's name for its category.
    pub fn category(self) -> &'static str {
        match self {
            Self::PickUp | Self::PutIn | Self::PutOn => "in-domain",
            Self::BlackBlock | Self::CyanBlock | Self::BlackPlate => "new object",
            Self::LeftOf | Self::RightOf | Self::Leftmost => "spatial relation",
            Self::Raise | Self::Belongs | Self::ColourOf => "new instruction",
        }
    }

    /// Its instructions in outline.
    pub fn pattern(self) -> &'static str {
        match self {
            Self::PickUp => "pick up the red block",
            Self::PutIn => "put the red block in the white bowl",
            Self::PutOn => "put the red block on the grey plate",
            Self::BlackBlock => "pick up the black block",
            Self::CyanBlock => "put the cyan block in the white bowl",
            Self::BlackPlate => "put the red block on the black plate",
            Self::LeftOf => "move the red block to the left of the white bowl",
            Self::RightOf => "move the red block to the right of the white bowl",
            Self::Leftmost => "pick up the leftmost block",
            Self::Raise => "raise the red cube off the table",
            Self::Belongs => "the red block belongs inside the white bowl",
            Self::ColourOf => "pick up the block that is the colour of a tomato",
        }
    }

    /// The table that `seed` gives, with its task set, and the instruction.
    pub fn stage(self, seed: u64) -> (Tabletop, String) {
        // Streams 0 and 1 make the training scenes.
        let mut rng = stream(seed, 2 + self as u64);
        loop {
            let mut table = Tabletop::new(rng.random());
            if let Some(task) = table.task.filter(|task| self.suits(task, table.objects())) {
                self.repaint(&task, &mut table.world.objects);
                let instruction = self.words(&task, table.objects());
                return (table, instruction);
            }
        }
    }

    fn suits(self, task: &Task, objects: &[Object]) -> bool {
        match (self, task.goal) {
            (Self::PickUp | Self::BlackBlock | Self::Raise | Self::ColourOf, Goal::PickUp)
            | (Self::PutIn | Self::CyanBlock | Self::Belongs, Goal::In(_))
            | (Self::PutOn, Goal::On(_))
            | (Self::LeftOf, Goal::Beside(_, Side::Left))
            | (Self::RightOf, Goal::Beside(_, Side::Right)) => true,
            (Self::BlackPlate, Goal::On(lower)) => objects[lower].shape == Shape::Plate,
            (Self::Leftmost, Goal::PickUp) => {
                let edge = objects[task.block].position.y + CLEARLY_LEFT;
                let is_rival =
                    |other: &&Object| other.shape == Shape::Block && other.position.y < edge;
                objects.iter().filter(is_rival).count() == 1
            }
            _ => false,
        }
    }

    fn repaint(self, task: &Task, objects: &mut [Object]) {
        match (self, task.goal) {
            (Self::BlackBlock, _) => objects[task.block].colour = Colour::Black,
            (Self::CyanBlock, _) => objects[task.block].colour = Colour::Cyan,
            (Self::BlackPlate, Goal::On(plate)) => objects[plate].colour = Colour::Black,
            _ => {}
        }
    }

    fn words(self, task: &Task, objects: &[Object]) -> String {
        let block = &objects[task.block];
        match (self, task.goal) {
            (Self::Leftmost, _) => self.pattern().into(),
            (Self::Raise, _) => format!("raise the {} cube off the table", block.colour),
            (Self::Belongs, Goal::In(bowl)) => {
                format!("the {} belongs inside the {}", block.name(), objects[bowl].name())
            }
            (Self::ColourOf, _) => {
                let thing = match block.colour {
                    Colour::Red => "a tomato",
                    Colour::Green => "grass",
                    Colour::Blue => "the sky",
                    _ => "a banana",
                };
                format!("pick up the block that is the colour of {thing}")
            }
            _ => task.instruction(objects),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::Verdict;

    #[test]
    fn what_is_called_new_is_not_in_the_training_scenes() {
        let (mut names, mut words) = (HashSet::new(), HashSet::new());
        let mut rng = stream(0, 0);
        for table in (0..3000).map(Tabletop::new) {
            names.extend(table.objects().iter().map(Object::name));
            let loose = table.task().unwrap().loosely_worded(table.objects(), &mut rng);
            words.extend(format!("{} {loose}", table.instruction()).split(' ').map(str::to_owned));
        }
        for (challenge, seed) in
            Challenge::ALL.iter().flat_map(|c| (0..10).map(move |seed| (c, seed)))
        {
            let (table, instruction) = challenge.stage(seed);
            let is_new_object = |object: &Object| {
                !names.contains(&object.name()) && instruction.contains(&object.name())
            };
            let has_new_word = instruction.split(' ').any(|word| !words.contains(word));
            let category = challenge.category();
            assert_eq!(table.objects().iter().any(is_new_object), category == "new object");
            let is_new = category.starts_with("new") || *challenge == Challenge::Leftmost;
            assert_eq!(has_new_word, is_new, "{instruction}");
            assert_eq!(table.verdict(), Verdict::Failure, "{instruction}");
        }
    }

    #[test]
    fn the_leftmost_block_is_leftmost_in_the_picture() {
        for (table, _) in (0..30).map(|seed| Challenge::Leftmost.stage(seed)) {
            let across = |object: &Object| table.pixel_of(&object.position)[0];
            let chosen = across(&table.objects()[table.task().unwrap().block]);
            let blocks = table.objects().iter().filter(|object| object.shape == Shape::Block);
            assert_eq!(blocks.filter(|block| across(block) < chosen + 10.0).count(), 1);
        }
    }
}
