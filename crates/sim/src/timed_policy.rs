//! A policy on the virtual clock, with the faults that happen to it.
//!
//! The runtime lets virtual time pass while a policy is silent, and not while it is working. So a
//! local model is said to be working for as long as it really takes, and then to be silent for as
//! long as it should have taken. A server's clock is kept in step with the wall's instead.

use std::ops::DerefMut;
use std::rc::Rc;
use std::time::{Duration, Instant};

use image::RgbImage;
use rustix::process::{Pid, Signal, kill_process};
use tendon_motion::PERIOD;
use tendon_motion::control::ACTION_SECONDS;
use tendon_policy::{Head, Policy, PolicyError, PolicyInfo, Progress, Question, Reply, Steer};

use crate::staging::FaultStage;
use crate::{Fault, Simulation, Simulator};

/// Made by [`Simulator::time`].
pub struct TimedPolicy<P> {
    policy: P,
    thinking: Duration,
    simulation: Simulation,
    faults: Rc<FaultStage>,
    is_frozen: bool,
    open: Option<OpenQuestion>,
}

/// How many frames pass while the query head's next plan is written, if one alone takes `thinking`.
/// The frames' own work takes turns with it.
pub fn frames_per_plan(thinking: Duration) -> usize {
    let left = ACTION_SECONDS - thinking.as_secs_f64() * Head::Query.share_of_time();
    (thinking.as_secs_f64() / left.max(0.0)).ceil() as usize
}

struct OpenQuestion {
    /// On the virtual clock.
    asked_at: Duration,
    /// When it was asked, or last gave news, on the wall's.
    heard_at: Instant,
    /// Held back until its time has passed.
    reply: Option<Box<Reply>>,
}

impl Simulator {
    /// `policy` on this clock. Each answer takes `thinking`, unless it comes from a server.
    pub fn time<P>(&self, policy: P, thinking: Duration) -> TimedPolicy<P> {
        let simulation = self.simulation.clone();
        let faults = self.faults.clone();
        TimedPolicy { policy, thinking, simulation, faults, is_frozen: false, open: None }
    }
}

impl<P: DerefMut<Target: Policy>> TimedPolicy<P> {
    fn harm_process(&mut self) {
        for (fault, signal) in
            [(Fault::PolicyCrashed, Signal::KILL), (Fault::PolicyTimeout, Signal::STOP)]
        {
            if self.faults.take(fault)
                && let Some(pid) = self.pid().and_then(|pid| Pid::from_raw(pid as i32))
            {
                let _ = kill_process(pid, signal);
                self.is_frozen = fault == Fault::PolicyTimeout;
            }
        }
    }
}

impl<P: DerefMut<Target: Policy>> Policy for TimedPolicy<P> {
    fn poll(&mut self, wait: Duration) -> Result<Progress, PolicyError> {
        self.harm_process();
        let Some(open) = self.open.as_mut().filter(|_| !self.is_frozen) else {
            return self.policy.poll(wait);
        };
        let is_remote = self.policy.info().is_remote();
        let passed = self.simulation.world().now() - open.asked_at;
        let wait = match open.reply {
            Some(_) => Duration::ZERO,
            None if is_remote => (passed + PERIOD).saturating_sub(open.heard_at.elapsed()),
            None => PERIOD,
        };
        match self.policy.poll(wait)? {
            Progress::Done(reply) => open.reply = Some(reply),
            Progress::Working if !is_remote => open.heard_at = Instant::now(),
            _ => {}
        }
        let Some(reply) = &open.reply else {
            let is_hung = open.heard_at.elapsed() >= self.policy.longest_silence();
            return Ok(if is_remote || is_hung { Progress::Silent } else { Progress::Working });
        };
        let takes = if is_remote {
            Duration::from_secs_f64(reply.timings.total_s())
        } else {
            let plans = reply.plan_use.is_some_and(|plan| plan.waited);
            self.thinking.mul_f64(self.policy.info().head.share_of_time() + f64::from(plans))
        };
        let answered = self.open.take_if(|_| passed >= takes).and_then(|open| open.reply);
        Ok(answered.map_or(Progress::Silent, Progress::Done))
    }

    fn ask(&mut self, question: &Question) -> Result<(), PolicyError> {
        let max_tokens = self.faults.is_due(Fault::ParseFailure).then_some(3);
        self.policy.ask(&Question { max_tokens, ..question.clone() })?;
        let asked_at = self.simulation.world().now();
        self.open = Some(OpenQuestion { asked_at, heard_at: Instant::now(), reply: None });
        Ok(())
    }

    fn longest_silence(&self) -> Duration {
        match &self.open {
            Some(OpenQuestion { reply: Some(_), .. }) => Duration::MAX,
            // It has had that long on the wall's clock, while the virtual one stood still.
            Some(open) if open.heard_at.elapsed() >= self.policy.longest_silence() => {
                Duration::ZERO
            }
            _ => self.policy.longest_silence(),
        }
    }

    fn restart(&mut self) -> Result<(), PolicyError> {
        self.is_frozen = false;
        self.policy.restart()
    }

    fn begin_episode(&mut self) -> Result<(), PolicyError> {
        self.open = None;
        self.policy.begin_episode()
    }

    fn info(&self) -> &PolicyInfo {
        self.policy.info()
    }

    fn check_instruction(&self, instruction: &str) -> Result<(), PolicyError> {
        self.policy.check_instruction(instruction)
    }

    fn check_steer(&self, steer: &Steer) -> Result<(), PolicyError> {
        self.policy.check_steer(steer)
    }

    fn pid(&self) -> Option<u32> {
        self.policy.pid()
    }

    fn look(&mut self, frame: &RgbImage) -> Result<(), PolicyError> {
        self.policy.look(frame)
    }

    fn prompt(&self, question: &Question) -> String {
        self.policy.prompt(question)
    }

    fn unfinished(&self) -> &str {
        self.policy.unfinished()
    }
}
