//! Records a demonstration while a person jogs the arm.

use std::time::{Duration, SystemTime};

use image::RgbImage;
use tendon_camera::{ReferenceView, prompt_pixel};
use tendon_motion::control::Report;
use tendon_motion::kinematics::action_between;
use tendon_record::text::count;

use super::episode::{MAX_STEPS, SIMULATOR, check_instruction, rounded};
use super::{Dataset, Episode, RATE_HZ, pictures};
use crate::runner::camera::{Camera, FROZEN_AFTER};
use crate::runner::sight::{CameraCalibration, check_view};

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
pub struct Studio {
    dataset: Dataset,
    camera: Box<dyn Camera>,
    view: View,
    instruction: String,
    take: Option<Take>,
    /// Episodes saved so far.
    pub saved: usize,
}

#[derive(Default)]
struct Take {
    episode: Episode,
    pictures: Vec<Vec<u8>>,
    began: Option<Duration>,
    due: Duration,
    is_waiting: bool,
    /// Why no more is added to it.
    ended: Option<String>,
}

impl Studio {
    /// Makes the dataset, if it is new.
    pub fn open(
        folder: &std::path::Path,
        instruction: &str,
        camera: Box<dyn Camera>,
        view: View,
    ) -> anyhow::Result<Self> {
        check_instruction(instruction)?;
        let (dataset, instruction) = (Dataset::open_or_create(folder)?, instruction.into());
        Ok(Self { dataset, camera, view, instruction, take: None, saved: 0 })
    }

    /// One line for the operator.
    pub fn status(&self) -> String {
        let Some(Take { episode, ended, .. }) = &self.take else {
            return format!("{} saved. Enter begins an episode.", self.saved);
        };
        let state = ended.as_ref().map_or("RECORDING".into(), |why| format!("ENDED ({why})"));
        format!(
            "{state}: {}. Enter saves, Backspace discards.",
            count(episode.actions.len(), "step")
        )
    }

    /// Begins an episode, or saves the one that is open.
    pub fn toggle(&mut self) -> anyhow::Result<()> {
        if self.take.is_some() {
            return self.save();
        }
        self.take = Some(Take::default());
        Ok(())
    }

    /// Drops the open episode.
    pub fn discard(&mut self) {
        self.take = None;
    }

    /// Saves the open episode, if it has a step. After a failure it stays open, for another try.
    pub fn save(&mut self) -> anyhow::Result<()> {
        if let Some(take) = self.take.as_mut().filter(|take| !take.episode.actions.is_empty()) {
            take.ended.get_or_insert("not saved".into());
            let place = if matches!(self.view, View::Simulated) { SIMULATOR } else { "An arm" };
            let (instruction, source) = (self.instruction.clone(), format!("{place}, jogged"));
            let episode = Episode { instruction, source, ..take.episode.clone() };
            let stamp = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
            self.dataset.add_once(&stamp.replace(':', ""), episode, &[], || Ok(&take.pictures))?;
            self.saved += 1;
        }
        self.take = None;
        Ok(())
    }

    /// Call it every tick, with whether the gripper was last told to open.
    pub fn follow(&mut self, report: &Report, is_open: bool) {
        let Some(take) = self.take.as_mut().filter(|take| take.ended.is_none()) else { return };
        if report.cause.is_some() {
            take.ended = Some("the arm stopped".into());
        } else if self.camera.age() >= FROZEN_AFTER {
            take.ended = Some("the camera froze".into());
        } else if take.episode.actions.len() == MAX_STEPS {
            take.ended = Some("it is as long as it may be".into());
        } else if !take.is_waiting && report.time >= take.due {
            self.camera.request();
            // After a late frame the beat starts afresh, and is not caught up in a burst.
            let beat = if report.time < take.due + PERIOD / 2 { take.due } else { report.time };
            (take.is_waiting, take.due) = (true, beat + PERIOD);
        } else if take.is_waiting
            && let Some(frame) = self.camera.take()
        {
            take.is_waiting = false;
            let added = take.add(report, is_open, &frame, &self.view);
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
        view: &View,
    ) -> anyhow::Result<()> {
        let (episode, picture) = (&mut self.episode, pictures::encode(frame)?);
        if let View::Calibrated(calibration, reference) = view {
            check_view(reference.as_ref(), frame)
                .map_err(|bump| anyhow::anyhow!("{bump}: {}", bump.remedy()))?;
            let projection = calibration.projection_for(frame).map_err(anyhow::Error::msg)?;
            let pixel = projection.pixel_of(&report.measured_pose().position.into());
            let pixel = pixel.filter(|pixel| projection.lens.shows(*pixel));
            let pixel = pixel.ok_or_else(|| anyhow::anyhow!("the gripper left the picture"))?;
            episode.gripper_pixels.push(prompt_pixel(pixel, frame.width(), frame.height()));
        }
        let state = rounded(report.measured_state());
        let action = |last| rounded(action_between(last, &state, is_open.into()));
        episode.actions.extend(episode.states.last().map(action));
        episode.states.push(state);
        let began = *self.began.get_or_insert(report.time);
        episode.times.extend(rounded([(report.time - began).as_secs_f64()]));
        self.pictures.push(picture);
        Ok(())
    }
}
