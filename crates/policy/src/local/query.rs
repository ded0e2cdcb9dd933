//! Acts on each frame with the query head, while another thread writes the next plan.

use std::{
    rc::Rc,
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::Instant,
};

use tendon_model::{Device, ModelFile, OLDEST_PLAN, QueryHead, Tuning, plan_rows};
use tendon_types::Action;

use super::{
    device::{Beat, open_device},
    wire::{Asked, Workings},
    writer::{Writer, Written},
};
use crate::{LocalOptions, PlanUse, PolicyError, Question, Reply, Timings};

/// A plan to be written.
struct Job {
    image_rows: Vec<f32>,
    asked: Asked,
    begins_episode: bool,
}

struct HeldPlan {
    reply: Reply,
    rows: Vec<f32>,
    /// The number of the frame that it was written about.
    frame: usize,
}

pub struct QueryPolicy {
    head: QueryHead,
    width: usize,
    jobs: Sender<Job>,
    plans: Receiver<Result<Written, PolicyError>>,
    /// As [`LocalOptions::plan_frames`].
    plan_frames: Option<usize>,
    image_rows: Vec<f32>,
    /// Counts the frames that were asked about.
    frame: usize,
    instruction: String,
    held: Option<HeldPlan>,
    /// The frame of the plan that is being written.
    pending: Option<usize>,
}

impl QueryPolicy {
    pub fn load(
        file: &ModelFile,
        device: &Device,
        options: &LocalOptions,
        blank_rows: Vec<f32>,
        beat: Beat,
    ) -> Result<Self, PolicyError> {
        let head = QueryHead::load(file, device)?;
        let ((jobs, asked), (written, plans)) = (mpsc::channel(), mpsc::channel());
        let (loaded, is_loaded) = mpsc::channel();
        let (own_file, own_options) = (file.try_clone()?, options.clone());
        // ggml's objects stay on the thread that made them.
        thread::spawn(move || {
            let load = || {
                let device = open_device(&own_file, &own_options, beat)?;
                Writer::load(&Rc::new(own_file), &device, &own_options, Tuning::Tendon)?
                    .warmed_up(&blank_rows)
            };
            let mut writer = match load() {
                Ok(writer) => writer,
                Err(failure) => return drop(loaded.send(Err(failure))),
            };
            let _ = loaded.send(Ok(()));
            let _ = asked.iter().try_for_each(|job| written.send(write(&mut writer, job)).ok());
        });
        is_loaded.recv().map_err(|_| thread_ended())??;
        Ok(Self {
            head,
            width: file.card.language.width,
            jobs,
            plans,
            plan_frames: options.plan_frames,
            image_rows: Vec::new(),
            frame: 0,
            instruction: String::new(),
            held: None,
            pending: None,
        })
    }

    pub fn begin_episode(&mut self) {
        self.held = None;
    }

    pub fn look(&mut self, image_rows: Vec<f32>) {
        self.image_rows = image_rows;
    }

    /// Waits for a plan only if it has none, or one that is too old. A question that would reuse
    /// reasoning starts no other.
    pub fn ask(&mut self, asked: &Asked) -> Result<(Reply, Workings), PolicyError> {
        let question = &asked.question;
        let started = Instant::now();
        self.frame += 1;
        let waited = self.drop_unfit_plans(question)?;
        if waited && self.pending.is_none() {
            self.start_plan(asked.clone())?;
        }
        let workings = self.take_plan(waited)?;
        let held = self.held.as_ref().expect("without one, the plan was waited for");
        let age = self.frame - held.frame;
        let mut reply = held.reply.clone();
        if let Ok(answer) = &mut reply.answer {
            let chunk = self.head.act(&self.image_rows, question.gripper, &held.rows, age)?;
            answer.actions = chunk.into_iter().map(Action).collect();
        }
        if reply.answer.is_err() {
            self.held = None;
        } else if self.pending.is_none() && age > 0 && !question.reuse_reasoning {
            self.start_plan(asked.clone())?;
        }
        reply.forward_passes *= usize::from(workings.is_some());
        reply.timings = Timings { decode_s: started.elapsed().as_secs_f64(), ..Timings::default() };
        reply.plan_use = Some(PlanUse { age, is_new: workings.is_some(), waited });
        Ok((reply, workings.unwrap_or_default()))
    }

    /// Returns whether no plan is left to act on.
    fn drop_unfit_plans(&mut self, question: &Question) -> Result<bool, PolicyError> {
        // A limit on an answer's length can only be meant for a new one.
        if self.instruction != question.instruction || question.max_tokens.is_some() {
            self.instruction = question.instruction.clone();
            self.held = None;
        }
        // It is of another episode.
        if self.held.is_none() && self.pending.take().is_some() {
            self.plans.recv().map_err(|_| thread_ended())??;
        }
        Ok(self.held.as_ref().is_none_or(|held| self.frame - held.frame > OLDEST_PLAN))
    }

    fn start_plan(&mut self, mut asked: Asked) -> Result<(), PolicyError> {
        self.pending = Some(self.frame);
        asked.question.reuse_reasoning = false;
        let job =
            Job { image_rows: self.image_rows.clone(), asked, begins_episode: self.held.is_none() };
        self.jobs.send(job).map_err(|_| thread_ended())
    }

    /// Takes up the pending plan, if it is ready or `must` be.
    fn take_plan(&mut self, must: bool) -> Result<Option<Workings>, PolicyError> {
        let Some(frame) = self.pending else { return Ok(None) };
        let is_due = self.plan_frames.map(|frames| self.frame - frame >= frames);
        let written = match is_due {
            _ if must => self.plans.recv().map_err(|_| thread_ended())?,
            Some(true) => self.plans.recv().map_err(|_| thread_ended())?,
            Some(false) => return Ok(None),
            None => match self.plans.try_recv() {
                Err(mpsc::TryRecvError::Empty) => return Ok(None),
                written => written.map_err(|_| thread_ended())?,
            },
        };
        let Written { reply, workings, states } = written?;
        self.pending = None;
        self.held = Some(HeldPlan { reply, rows: plan_rows(&states, self.width), frame });
        Ok(Some(workings))
    }
}

fn write(writer: &mut Writer, job: Job) -> Result<Written, PolicyError> {
    if job.begins_episode {
        writer.begin_episode();
    }
    writer.look(&job.image_rows)?;
    writer.write(&job.asked, &mut |_| {})
}

fn thread_ended() -> PolicyError {
    PolicyError::Model("the thread that writes plans has died; please report this bug".into())
}
