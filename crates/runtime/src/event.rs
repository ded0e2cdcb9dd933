//! The one stream of what happens to a robot. The recording, the live page and the log all read it.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use image::RgbImage;
use tendon_motion::control::{Command, CommandId, Report};
use tendon_motion::safety::Limit;
use tendon_policy::{Question, Reply};
use tendon_record::recording::NoteKind;

use crate::Ending;
use crate::locator::{Finding, NotLocated};

/// Something that happened. Steps count from 1.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Event<'a> {
    /// A new control loop has the arm, and this is its latest report.
    Attached(&'a Report),
    /// A command was queued for it.
    Sent(CommandId, &'a Command),
    /// It ran a tick.
    Tick(&'a Report),
    /// A move fell short of what was asked.
    Limited(Limit),
    /// The policy was given a new instruction.
    Began { instruction: &'a str },
    /// A frame was taken.
    Looked(&'a RgbImage),
    /// The wrist camera's frame that goes with it.
    LookedFromWrist(&'a Arc<RgbImage>),
    /// The detector has finished with it.
    Found(Finding),
    /// This many frames in a row have not shown the gripper, so the arm holds.
    NotLocated { frames: u32, why: &'a NotLocated },
    /// The policy was asked about the last frame, in the words of `prompt` if those are known.
    Asked { step: usize, question: &'a Question, prompt: &'a str },
    /// Its answer so far.
    Writing(&'a str),
    /// It answered about `frame`, whether or not the answer is usable.
    Answered { step: usize, frame: &'a RgbImage, gripper: [i32; 2], reply: &'a Reply },
    /// An episode has ended, or has paused for a stop.
    Ended { ending: &'a Ending, steps: usize },
    /// The fault of this name was staged on purpose.
    Fault(&'a str),
    /// A line for people.
    Note(NoteKind, &'a str),
}

/// Receives events on the robot's thread. It must not block: that thread watches the policy and camera.
pub trait Observer {
    /// Called once for each event, in order.
    fn observe(&mut self, event: Event);
}

type Subscriber = Weak<RefCell<dyn Observer>>;

/// A handle on the stream.
#[derive(Clone, Default)]
pub struct Events(Rc<RefCell<Vec<Subscriber>>>);

impl Events {
    /// `observer` hears every event until what is returned has been dropped.
    #[must_use]
    pub fn subscribe<O: Observer + 'static>(&self, observer: O) -> Rc<RefCell<O>> {
        let observer = Rc::new(RefCell::new(observer));
        self.0.borrow_mut().push(Rc::downgrade(&observer) as Weak<RefCell<O>>);
        observer
    }

    /// Tells every observer.
    pub fn emit(&self, event: Event) {
        self.0.borrow_mut().retain(|observer| {
            observer.upgrade().map(|observer| observer.borrow_mut().observe(event)).is_some()
        });
    }

    /// Emits a line for people.
    pub fn note(&self, kind: NoteKind, message: &str) {
        self.emit(Event::Note(kind, message));
    }
}
