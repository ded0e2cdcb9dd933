//! Follows a run, and passes what happens to its recording and its live page.

mod scribe;
mod setup;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use image::RgbImage;
use tendon_motion::realtime::Traffic;
use tendon_policy::{Question, Reply};
use tendon_record::recording::{self as record, Closed, Entry, Note, NoteKind, Recorder, Setup};
use tendon_sim::Fault;

pub use setup::{describe_model, describe_setup};

use super::ending::Ending;
use super::live::LiveView;
use super::rig::Rig;
use super::sight::Finding;
use scribe::Scribe;

/// A shared handle, for the runner's thread. No call waits for a disk or a browser while a real
/// arm is attached. The default keeps nothing.
#[derive(Clone, Default)]
pub struct Journal(Option<Rc<RefCell<Pages>>>);

struct Pages {
    recorder: Option<Recorder>,
    view: Option<LiveView>,
    scribe: Scribe,
    is_simulated: bool,
    /// When it was opened: since 1970, and on the wall clock.
    opened: (Duration, Instant),
    has_warned: bool,
}

impl Journal {
    /// Begins with `setup`. With a `view`, a simulated clock is slowed to real time.
    pub fn open(
        setup: Setup,
        rig: &Rig,
        recorder: Option<Recorder>,
        view: Option<LiveView>,
    ) -> Self {
        if recorder.is_none() && view.is_none() {
            return Self::default();
        }
        let mut pages = Pages {
            recorder,
            view,
            scribe: Scribe::new(rig.clone()),
            is_simulated: setup.scene.is_some(),
            opened: (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now()),
            has_warned: false,
        };
        pages.add(Entry::Setup(Box::new(setup)));
        Self(Some(Rc::new(RefCell::new(pages))))
    }

    /// An episode begins.
    pub fn begin(&self, instruction: &str) {
        self.add(|| Entry::Episode(record::Episode { instruction: instruction.into() }));
    }

    /// It ends, or pauses for a stop.
    pub fn end(&self, ending: Ending, steps: usize) {
        let (ended_by, words) = (ending.name().into(), ending.words().into());
        self.add(|| Entry::Outcome(record::Outcome { ended_by, words, steps }));
    }

    /// Adds a line for people.
    pub fn note(&self, kind: NoteKind, message: String) {
        self.add(|| Entry::Note(Note { kind, message }));
    }

    pub(super) fn looked(&self, frame: &RgbImage) {
        self.add(|| Entry::Frame(record::Picture::Pixels(Arc::new(frame.clone()))));
    }

    pub(super) fn found(&self, &Finding { pixel, score }: &Finding) {
        self.add(|| Entry::Detection(record::Detection { pixel, score }));
    }

    pub(super) fn asked(&self, step: usize, question: &Question, text: String) {
        let (instruction, gripper) = (question.instruction.clone(), question.gripper);
        self.add(|| Entry::Prompt(record::Prompt { step, instruction, gripper, text }));
    }

    pub(super) fn writing(&self, text: &str) {
        self.with(|pages| pages.view.iter().for_each(|view| view.show_unfinished(text)));
    }

    pub(super) fn answered(&self, step: usize, reply: &Reply) {
        self.with(|pages| pages.scribe.step = Some(step));
        self.add(|| Entry::Answer(Box::new(describe_answer(step, reply))));
    }

    pub(super) fn hear(&self, traffic: Traffic) {
        self.with(|pages| {
            if let (Some(view), Traffic::Begins(report) | Traffic::Report(report)) =
                (&pages.view, &traffic)
            {
                view.show_arm(report);
            }
            pages.scribe.hear(traffic).into_iter().for_each(|entry| pages.add(entry));
            if pages.is_simulated {
                pages.hold_back_clock();
            }
        });
    }

    pub(super) fn fault(&self, fault: Fault) {
        self.with(|pages| pages.add(pages.scribe.fault(fault)));
    }

    /// Ends the recording, if there is one, and waits for a working disk to take it.
    pub fn close(&self) -> Option<Closed> {
        self.0.as_ref()?.borrow_mut().recorder.take().map(Recorder::close)
    }

    fn add(&self, entry: impl FnOnce() -> Entry) {
        self.with(|pages| pages.add(entry()));
    }

    fn with(&self, write: impl FnOnce(&mut Pages)) {
        if let Some(pages) = &self.0 {
            write(&mut pages.borrow_mut());
        }
    }
}

impl Pages {
    fn add(&mut self, entry: Entry) {
        if let Some(view) = &self.view {
            view.show(&entry);
        }
        let Some(recorder) = &mut self.recorder else { return };
        recorder.record(self.opened.0 + self.scribe.elapsed(), entry);
        if let Some(failure) = recorder.failure()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!("Warning: recording has ended ({failure}). The run goes on.");
        }
    }

    fn hold_back_clock(&mut self) {
        self.recorder.iter_mut().for_each(Recorder::catch_up);
        if self.view.is_some() {
            let (due, now) = (self.opened.1 + self.scribe.elapsed(), Instant::now());
            std::thread::sleep(due.saturating_duration_since(now));
            // Time that the policy took is not made up for with a burst.
            self.opened.1 += now.saturating_duration_since(due);
        }
    }
}

/// A reply as it is recorded.
pub fn describe_answer(step: usize, reply: &Reply) -> record::Answer {
    let answer = reply.answer.as_ref().ok();
    let plan = answer.and_then(|answer| answer.plan.as_ref()).map(|plan| record::Plan {
        reasoning: plan.reasoning.clone(),
        subtask: plan.subtask.clone(),
        movement: plan.movement_words(),
        next_gripper: plan.next_gripper,
    });
    record::Answer {
        step,
        text: reply.text.clone(),
        tokens: reply.tokens.iter().map(|&token| token.into()).collect(),
        error: reply.answer.as_ref().err().map(ToString::to_string),
        plan,
        actions: answer.iter().flat_map(|answer| &answer.actions).map(|&a| a.into()).collect(),
        forward_passes: reply.forward_passes,
        towers_s: reply.timings.towers_s,
        prefill_s: reply.timings.prefill_s,
        decode_s: reply.timings.decode_s,
    }
}
