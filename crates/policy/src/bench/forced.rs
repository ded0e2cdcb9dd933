//! A policy that does all of a model's work on each frame, and then gives a recorded answer.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use image::RgbImage;
use serde::Serialize;
use tendon_types::BridgeEpisode;

use super::{Contender, ModelFigures, Sample, mean, rank};
use crate::{Parser, Policy, PolicyError, PolicyInfo, Progress, Question, Reply, Token, recorded};

/// Takes a model's place in a run, and times each step from its frame to the next one's.
pub struct Forced {
    contender: Contender,
    info: PolicyInfo,
    answers: VecDeque<Vec<Token>>,
    /// When the present step's first frame came, and when it was asked about.
    looked_at: Option<Instant>,
    asked_at: Instant,
    /// When the step whose move is being made was answered, and what it has taken so far.
    moving: Option<(Instant, Stages)>,
    steps: Vec<Stages>,
    samples: Vec<Sample>,
}

/// The seconds from one frame to the next, in the order in which they pass.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Stages {
    /// Until the gripper's pixel is known. The towers run meanwhile.
    pub locate_s: f64,
    /// From then until the answer is in.
    pub think_s: f64,
    /// Until the arm is at rest and the next frame has come.
    pub move_s: f64,
}

/// Whole steps on an arm.
#[derive(Debug, Serialize)]
pub struct StepFigures {
    /// How many were timed.
    pub whole_steps: usize,
    /// The median, from frame to frame.
    pub seconds_per_step: f64,
    /// Its 95th percentile.
    pub seconds_per_step_p95: f64,
    /// Its worst.
    pub seconds_per_step_max: f64,
    /// The means.
    pub step_stages: Stages,
}

impl Forced {
    /// With no answers yet.
    pub fn new(contender: Contender) -> Self {
        let mut info = contender.policy.info().clone();
        info.description += ", with forced answers";
        Self {
            info,
            contender,
            answers: VecDeque::new(),
            looked_at: None,
            asked_at: Instant::now(),
            moving: None,
            steps: Vec::new(),
            samples: Vec::new(),
        }
    }

    /// Makes the next answers those of `episode`, and returns how many there are.
    pub fn cue(&mut self, episode: &BridgeEpisode) -> usize {
        let parser = Parser::of(&self.contender.policy.file);
        let episode = recorded::within(episode, &parser.scale);
        let steps = recorded::steps(&episode, &parser, recorded::STEPS_PER_SEGMENT);
        self.answers = steps.into_iter().map(|step| step.tokens).collect();
        self.answers.len()
    }

    /// The last answer's move is over. Call it after an episode that no stop has cut short.
    pub fn end_step(&mut self) {
        if let Some((answered_at, stages)) = self.moving.take() {
            self.steps.push(Stages { move_s: answered_at.elapsed().as_secs_f64(), ..stages });
        }
    }

    /// The model's own figures, and those of the whole steps.
    pub fn sum_up(self) -> (ModelFigures, StepFigures) {
        let totals = || self.steps.iter().map(|step| step.locate_s + step.think_s + step.move_s);
        let figures = StepFigures {
            whole_steps: self.steps.len(),
            seconds_per_step: rank(totals(), 0.5),
            seconds_per_step_p95: rank(totals(), 0.95),
            seconds_per_step_max: rank(totals(), 1.0),
            step_stages: Stages {
                locate_s: mean(&self.steps, |step| step.locate_s),
                think_s: mean(&self.steps, |step| step.think_s),
                move_s: mean(&self.steps, |step| step.move_s),
            },
        };
        (self.contender.sum_up(&self.samples, &[]), figures)
    }
}

impl Policy for Forced {
    fn info(&self) -> &PolicyInfo {
        &self.info
    }

    fn check_instruction(&self, instruction: &str) -> Result<(), PolicyError> {
        self.contender.policy.check_instruction(instruction)
    }

    fn begin_episode(&mut self) -> Result<(), PolicyError> {
        self.contender.policy.begin_episode()
    }

    fn look(&mut self, frame: &RgbImage) -> Result<(), PolicyError> {
        self.end_step();
        self.looked_at.get_or_insert_with(Instant::now);
        self.contender.policy.look(frame)
    }

    /// Past the episode's end the answer is empty, which stops the arm.
    fn ask(&mut self, question: &Question) -> Result<(), PolicyError> {
        self.asked_at = Instant::now();
        let answer = self.answers.pop_front().unwrap_or_default();
        self.contender.policy.send_question(question, Some(answer))
    }

    fn poll(&mut self, wait: Duration) -> Result<Progress, PolicyError> {
        let progress = self.contender.policy.poll(wait)?;
        if let Progress::Done(reply) = &progress
            && let Some(looked_at) = self.looked_at.take()
        {
            let stages = Stages {
                locate_s: (self.asked_at - looked_at).as_secs_f64(),
                think_s: self.asked_at.elapsed().as_secs_f64(),
                move_s: 0.0,
            };
            self.moving = Some((Instant::now(), stages));
            self.samples.push(Sample::of(Reply::clone(reply), looked_at, &self.contender.policy));
        }
        Ok(progress)
    }
}
