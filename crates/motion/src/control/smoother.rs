//! Two moving averages in a row, which turn a path of bounded speed into one of bounded jerk.
//!
//! For an input no faster than v and windows of T₁ and T₂, the output's acceleration is at most
//! 2v/T₁ and its jerk at most 4v/(T₁T₂). The output is a weighted mean of recent inputs, so it never
//! overshoots, and corners become blends.

use crate::DT;
use crate::arm::Joints;
use crate::safety::Limits;

pub(super) struct Smoother([Window; 2]);

impl Smoother {
    pub fn new(limits: &Limits, at: &Joints) -> Self {
        let first = 2.0 * limits.joint_speed / limits.joint_acceleration;
        let second = 2.0 * limits.joint_acceleration / limits.joint_jerk;
        Self([first, second].map(|seconds| Window {
            samples: vec![*at; ((seconds / DT).ceil() as usize).max(1)],
            next: 0,
        }))
    }

    pub fn push(&mut self, input: &Joints) -> Joints {
        self.0.iter_mut().fold(*input, |input, window| window.push(&input))
    }

    pub fn rest_at(&mut self, joints: &Joints) {
        self.0.iter_mut().for_each(|window| window.samples.fill(*joints));
    }

    /// How many ticks the output trails the input.
    pub fn delay_ticks(&self) -> usize {
        self.0.iter().map(|window| window.samples.len() - 1).sum::<usize>() / 2
    }
}

struct Window {
    samples: Vec<Joints>,
    next: usize,
}

impl Window {
    fn push(&mut self, input: &Joints) -> Joints {
        self.samples[self.next] = *input;
        self.next = (self.next + 1) % self.samples.len();
        // Averaging differences makes a constant input come out exactly.
        std::array::from_fn(|joint| {
            input[joint]
                + self.samples.iter().map(|sample| sample[joint] - input[joint]).sum::<f64>()
                    / self.samples.len() as f64
        })
    }
}
