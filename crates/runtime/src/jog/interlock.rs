//! Keeps a held key from moving the arm straight after a stop.

use crate::pendant::Request;

/// After a stop, a key or stick that is still held moves nothing until it has been let go.
#[derive(Default)]
pub(super) struct Interlock {
    ticks_left: u32,
}

impl Interlock {
    /// Longer than the gap between a held key's repeats.
    const RELEASE_TICKS: u32 = 30;

    pub fn engage(&mut self) {
        self.ticks_left = Self::RELEASE_TICKS;
    }

    /// Call once a tick. Takes out of `requests` those that may not move the arm yet.
    pub fn filter(&mut self, requests: &mut Vec<Request>) {
        if self.ticks_left > 0 {
            let asked = requests.len();
            requests.retain(|r| {
                !matches!(
                    r,
                    Request::Tool(_) | Request::Turn(_) | Request::Grip(_) | Request::Start
                )
            });
            let is_held = requests.len() < asked || requests.contains(&Request::Stop);
            self.ticks_left = if is_held { Self::RELEASE_TICKS } else { self.ticks_left - 1 };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_held_through_a_stop_moves_nothing_until_it_is_pressed_anew() {
        let mut interlock = Interlock::default();
        interlock.engage();
        let mut passed = |mut requests: Vec<Request>| {
            interlock.filter(&mut requests);
            requests
        };
        for tick in 0..200 {
            let repeat = Vec::from_iter((tick % 4 == 0).then_some(Request::Turn(1.0)));
            assert_eq!(passed(repeat), []);
        }
        assert_eq!(passed(vec![Request::Turn(1.0), Request::Reset]), [Request::Reset]);
        (0..30).for_each(|_| drop(passed(Vec::new())));
        assert_eq!(passed(vec![Request::Turn(1.0)]), [Request::Turn(1.0)]);
    }
}
