//! Passes a robot's events to its recording and its live page.

mod encoder;
mod recording;
mod setup;

use std::time::{Duration, Instant, SystemTime};

use tendon_record::recording::{Entry, Model};

pub use encoder::describe_answer;
pub use recording::Recording;
pub use setup::describe_model;

use crate::live::LiveView;
use crate::{Event, Observer, Robot};
use encoder::EntryEncoder;

/// On a real clock, it never waits for a disk or a browser.
pub(crate) struct Journal {
    pub recording: Recording,
    pub view: Option<LiveView>,
    encoder: EntryEncoder,
    has_virtual_clock: bool,
    /// When it was opened: since 1970, and on the wall clock.
    opened: (Duration, Instant),
}

impl Journal {
    /// `None` if there is nothing to keep. With a `view`, a virtual clock is slowed to real time.
    pub fn open(
        robot: &Robot,
        recording: Recording,
        model: Option<Model>,
        view: Option<LiveView>,
    ) -> Option<Self> {
        let mut journal = Some(Self {
            recording,
            view,
            encoder: EntryEncoder::new(robot.rig.clone()),
            has_virtual_clock: robot.arm.has_virtual_clock(),
            opened: (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now()),
        })
        .filter(|journal| journal.recording.is_open() || journal.view.is_some())?;
        journal.add(Entry::Setup(Box::new(setup::describe_setup(robot, model))));
        journal.observe(Event::Attached(robot.arm.latest()));
        Some(journal)
    }

    fn add(&mut self, entry: Entry) {
        if let Some(view) = &self.view {
            view.show(&entry);
        }
        self.recording.add(self.opened.0 + self.encoder.elapsed(), entry);
    }

    fn hold_back_clock(&mut self) {
        self.recording.catch_up();
        if self.view.is_some() {
            let due = self.opened.1 + self.encoder.elapsed();
            let now = Instant::now();
            std::thread::sleep(due.saturating_duration_since(now));
            // Time that the policy took is not made up for with a burst.
            self.opened.1 += now.saturating_duration_since(due);
        }
    }
}

impl Observer for Journal {
    fn observe(&mut self, event: Event) {
        match (&self.view, event) {
            (Some(view), Event::Attached(report) | Event::Tick(report)) => view.show_arm(report),
            (Some(view), Event::Writing(text)) => view.show_unfinished(text),
            _ => {}
        }
        self.encoder.encode(event).into_iter().for_each(|entry| self.add(entry));
        if self.has_virtual_clock && matches!(event, Event::Tick(_)) {
            self.hold_back_clock();
        }
    }
}
