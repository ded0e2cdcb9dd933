//! What a key means, which depends on what the program is doing. Space always stops, except
//! between the words of a typed line.

use std::collections::VecDeque;

/// Ends a run after its present step.
const FINISH_KEY: u8 = b'q';
const STOP_KEY: u8 = b' ';
const MAX_WAITING: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    /// The arm is not yet attached.
    #[default]
    Loading,
    /// The arm may be moving, so every key but one stops it.
    Running,
    /// Single keys answer a question, or jog.
    Choosing,
    /// The arm is at rest, and a line of text is being typed.
    Typing,
    /// The arm is no longer ours.
    Done,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    None,
    Finish,
    Stop,
}

/// The mode, and the reads of the terminal that wait to be taken as answers.
#[derive(Default)]
pub struct Keys {
    mode: Mode,
    waiting: VecDeque<Vec<u8>>,
}

impl Keys {
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// What was pressed before answers nothing that is asked now.
    pub fn set_mode(&mut self, mode: Mode) {
        self.mode = mode;
        self.waiting.clear();
    }

    /// Takes one read of the terminal, which may hold several keys.
    pub fn hear(&mut self, read: &[u8]) -> Effect {
        match self.mode {
            Mode::Running if read == [FINISH_KEY] => Effect::Finish,
            Mode::Running => Effect::Stop,
            Mode::Loading | Mode::Choosing if read.contains(&STOP_KEY) => {
                // The stop is the later word, so it also takes back an answer not yet acted on.
                self.waiting.clear();
                Effect::Stop
            }
            Mode::Choosing | Mode::Typing if self.waiting.len() < MAX_WAITING => {
                self.waiting.push_back(read.into());
                Effect::None
            }
            _ => Effect::None,
        }
    }

    pub fn next(&mut self) -> Option<Vec<u8>> {
        self.waiting.pop_front()
    }

    /// The first of `offered` that has been pressed. From then on, any key stops what it starts.
    pub fn choice(&mut self, offered: &[u8]) -> Option<u8> {
        let mut pressed = self.waiting.drain(..).map(|read| read[0].to_ascii_lowercase());
        pressed.find(|key| offered.contains(key)).inspect(|_| self.mode = Mode::Running)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys_in(mode: Mode) -> Keys {
        Keys { mode, ..Keys::default() }
    }

    #[test]
    fn space_stops_wherever_it_is_in_a_read() {
        for mode in [Mode::Loading, Mode::Running, Mode::Choosing] {
            for read in [" ", "w ", "www w", "\x1b[A ", "q "] {
                assert_eq!(keys_in(mode).hear(read.as_bytes()), Effect::Stop, "{mode:?} {read:?}");
            }
        }
        assert_eq!(keys_in(Mode::Typing).hear(b"pick up"), Effect::None);
    }

    #[test]
    fn while_the_arm_runs_every_key_but_q_stops_it() {
        for key in 0..=u8::MAX {
            let effect = if key == b'q' { Effect::Finish } else { Effect::Stop };
            assert_eq!(keys_in(Mode::Running).hear(&[key]), effect);
        }
    }

    #[test]
    fn a_stop_takes_back_the_answer_before_it_and_stops_the_one_that_was_taken() {
        let mut keys = keys_in(Mode::Choosing);
        keys.hear(b"p");
        keys.hear(b" ");
        assert_eq!(keys.choice(b"pq"), None);
        keys.hear(b"x");
        keys.hear(b"P");
        assert_eq!(keys.choice(b"pq"), Some(b'p'));
        assert_eq!(keys.hear(b"x"), Effect::Stop);
    }
}
