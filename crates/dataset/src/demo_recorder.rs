//! Records a demonstration while a person jogs the arm.

use std::time::{Duration, SystemTime};

use image::RgbImage;
use tendon_camera::{ReferenceView, prompt_pixel};
use tendon_motion::control::Report;
use tendon_record::text::count;
use tendon_runtime::Robot;
use tendon_runtime::camera::FROZEN_AFTER;
use tendon_runtime::jog::{Filming, JogTask};
use tendon_runtime::locator::{CameraCalibration, check_view};
use tendon_types::{Action, ToolState};

use super::episode::{MAX_STEPS, SIMULATOR, check_instruction, rounded};
use super::folder::name;
use super::{Dataset, Episode, RATE_HZ, pictures};

const PERIOD: Duration = Duration::from_millis(1000 / RATE_HZ as u64);

/// How the gripper's pixels are known.
pub enum View {
    /// Labelling finds the marker.
    Simulated,
    /// Labelling finds the fingers.
    Uncalibrated,
    /// From the joints, as long as the camera sees what it did.
    Calibrated(Box<CameraCalibration>, Option<ReferenceView>),
}

/// Takes episodes of one instruction, one after another.
pub struct DemoRecorder {
    dataset: Dataset,
    view: View,
    instruction: String,
    take: Option<Take>,
    /// For the live page.
    between_takes: Filming,
    /// Episodes saved so far.
    pub saved: usize,
}

#[derive(Default)]
struct Take {
    episode: Episode,
    pictures: Vec<Vec<u8>>,
    wrist_pictures: Vec<Vec<u8>>,
    began: Option<Duration>,
    due: Duration,
    is_waiting: bool,
    /// Why no more is added to it.
    ended: Option<String>,
}

impl DemoRecorder {
    /// Makes the dataset, if it is new.
    pub fn open(folder: &std::path::Path, instruction: &str, view: View) -> anyhow::Result<Self> {
        check_instruction(instruction)?;
        Ok(Self {
            dataset: Dataset::open_or_create(folder)?,
            view,
            instruction: instruction.into(),
            take: None,
            between_takes: Filming::default(),
            saved: 0,
        })
    }

    /// Saves the open episode, if it has a step. After a failure it stays open, for another try.
    pub fn save(&mut self) -> anyhow::Result<()> {
        if let Some(take) = self.take.as_mut().filter(|take| !take.episode.actions.is_empty()) {
            take.ended.get_or_insert("not saved".into());
            let place = if matches!(self.view, View::Simulated) { SIMULATOR } else { "An arm" };
            let instruction = self.instruction.clone();
            let source = format!("{place}, jogged");
            let episode = Episode { instruction, source, ..take.episode.clone() };
            let stamp = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
            let name = name(&stamp.replace(':', ""), &episode, &[])?;
            self.dataset.add(&name, episode, &take.pictures, &take.wrist_pictures)?;
            self.saved += 1;
        }
        self.take = None;
        Ok(())
    }
}

impl JogTask for DemoRecorder {
    fn describe(&self) -> String {
        let Some(Take { episode, ended, .. }) = &self.take else {
            return format!(
                "{} saved. Enter begins an episode, and H (capital) goes to the start pose.",
                self.saved
            );
        };
        let state = ended.as_ref().map_or("RECORDING".into(), |why| format!("ENDED ({why})"));
        let steps = count(episode.actions.len(), "step");
        format!("{state}: {steps}. Enter saves, Backspace discards.")
    }

    /// Begins an episode, or saves the one that is open.
    fn mark(&mut self, _: &Robot) -> Option<String> {
        if self.take.is_some() {
            return self.save().err().map(|failure| format!("{failure:#}"));
        }
        self.take = Some(Take::default());
        None
    }

    fn discard(&mut self) {
        self.take = None;
    }

    fn bar_to_start(&self) -> Option<&'static str> {
        self.take.as_ref().map(|_| "Save or discard this episode first.")
    }

    fn follow(&mut self, robot: &mut Robot, is_open: bool) {
        let report = &robot.arm.latest().clone();
        let Some(take) = self.take.as_mut().filter(|take| take.ended.is_none()) else {
            return self.between_takes.follow(robot, is_open);
        };
        if report.cause.is_some() {
            take.ended = Some("the arm stopped".into());
        } else if robot.camera.age() >= FROZEN_AFTER {
            take.ended = Some("the camera froze".into());
        } else if take.episode.actions.len() == MAX_STEPS {
            take.ended = Some("it is as long as it may be".into());
        } else if !take.is_waiting && report.time >= take.due {
            robot.camera.request();
            // After a late frame the beat starts afresh, and is not caught up in a burst.
            let beat = if report.time < take.due + PERIOD / 2 { take.due } else { report.time };
            (take.is_waiting, take.due) = (true, beat + PERIOD);
        } else if take.is_waiting
            && let Some(frame) = robot.camera.take()
        {
            take.is_waiting = false;
            let wrist = robot.note_frame(&frame);
            let added = take.add(report, is_open, &frame, wrist.as_deref(), &self.view);
            take.ended = added.err().map(|failure| format!("{failure:#}"));
        }
    }
}

impl Take {
    fn add(
        &mut self,
        report: &Report,
        is_open: bool,
        frame: &RgbImage,
        wrist: Option<&RgbImage>,
        view: &View,
    ) -> anyhow::Result<()> {
        let episode = &mut self.episode;
        let picture = pictures::encode(frame)?;
        let wrist_picture = wrist.map(pictures::encode).transpose()?;
        if let View::Calibrated(calibration, reference) = view {
            check_view(reference.as_ref(), frame)
                .map_err(|bump| anyhow::anyhow!("{bump}: {}", bump.remedy()))?;
            let projection = calibration.projection_for(frame).map_err(anyhow::Error::msg)?;
            let pixel = projection.pixel_of(&report.measured_pose().position.into());
            let pixel = pixel.filter(|pixel| projection.lens.shows(*pixel));
            let pixel = pixel.ok_or_else(|| anyhow::anyhow!("the gripper left the picture"))?;
            episode.gripper_pixels.push(prompt_pixel(pixel, frame.width(), frame.height()));
        }
        let state = ToolState(rounded(report.measured_state().0));
        let action = |last| Action(rounded(Action::between(last, &state, is_open.into()).0));
        episode.actions.extend(episode.states.last().map(action));
        episode.states.push(state);
        let began = *self.began.get_or_insert(report.time);
        episode.times.extend(rounded([(report.time - began).as_secs_f64()]));
        episode.joints.push(rounded(report.readings.joints()));
        self.pictures.push(picture);
        self.wrist_pictures.extend(wrist_picture);
        Ok(())
    }
}
