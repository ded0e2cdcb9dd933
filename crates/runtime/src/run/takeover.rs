//! What an operator can do in the middle of a task, once the arm has stopped.

use tendon_policy::Steer;
use tendon_record::recording::NoteKind;
use tracing::{info, warn};

use super::{Resumption, Run};
use crate::jog::{Filming, by_hand};
use crate::typed::pixel;

const JOG: (u8, &str) = (b'j', "jog by hand");
const NEW: (u8, &str) = (b'n', "new instruction");
const EDIT: (u8, &str) = (b'e', "edit the plan");

impl Run {
    /// The menu after a stop. `None` if the operator does not go on.
    pub(super) fn offer_takeover(&mut self) -> Option<Resumption> {
        // A plan's steps are the planner's to word.
        let choices: &[_] = if self.agent.planning.is_some() { &[JOG] } else { &[JOG, NEW, EDIT] };
        let mut resumption = Resumption::default();
        loop {
            resumption.is_in_place |=
                match self.session.offer_choices(Some(choices), &mut |_| {})? {
                    b'j' => self.jog(true)?,
                    b'n' => {
                        resumption.instruction = self.ask_instruction().or(resumption.instruction);
                        resumption.instruction.is_some()
                    }
                    b'e' => self.edit_plan()?,
                    _ => return Some(resumption),
                };
        }
    }

    /// Whether they could, or `None` if they have parked the arm. Between tasks it is no takeover.
    pub(super) fn jog(&mut self, is_takeover: bool) -> Option<bool> {
        let can_move = !self.session.robot.arm.is_only_watching();
        let Some(pendant) = can_move.then(|| self.session.operator.pendant()).flatten() else {
            warn!("Jogging needs a terminal, and no --dry-run.");
            return Some(false);
        };
        if is_takeover {
            self.session.robot.events.note(NoteKind::Takeover, "The operator took over");
        }
        by_hand(&mut self.session, pendant, &mut Filming::default());
        if is_takeover {
            self.session.robot.events.note(NoteKind::HandBack, "The operator handed back");
        }
        self.agent.locator.detector.restart();
        (!self.session.robot.arm.latest().released).then_some(true)
    }

    fn ask_instruction(&mut self) -> Option<String> {
        let line = self.session.ask_line("The new instruction:")?.trim().to_owned();
        self.agent
            .policy
            .check_instruction(&line)
            .inspect_err(|refusal| warn!("{refusal}"))
            .ok()?;
        info!("On [c], it goes on with that from where it stands.");
        Some(line)
    }

    /// Whether the edit was taken.
    fn edit_plan(&mut self) -> Option<bool> {
        let mut ask = |question| Some(self.session.ask_line(question)?.trim().to_owned());
        let subtask = ask("The subtask (leave it empty for the model's own):")?;
        let target = ask("The target pixel as X,Y (leave it empty for the model's own):")?;
        let target = (!target.is_empty()).then(|| pixel(&target)).transpose();
        let subtask = (!subtask.is_empty()).then_some(subtask);
        let steered = target
            .map_err(anyhow::Error::msg)
            .and_then(|target| self.steer(Steer { subtask, target }));
        Some(steered.inspect_err(|refusal| warn!("Not edited: {refusal}")).is_ok())
    }

    /// From now on the model goes on from this, at every step, until a new task begins.
    pub fn steer(&mut self, steer: Steer) -> anyhow::Result<()> {
        self.agent.policy.check_steer(&steer)?;
        if steer != self.steer {
            let words = format!("The operator dictates {steer}");
            info!("{words}.");
            self.session.robot.events.note(NoteKind::Edit, &words);
        }
        self.steer = steer;
        Ok(())
    }
}
