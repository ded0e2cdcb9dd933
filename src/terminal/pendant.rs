//! Jogging by keyboard and gamepad.

use std::sync::Arc;

use tendon_runtime::jog::Gamepad;
use tendon_runtime::pendant::{JogView, Pendant, Request};

use super::keys::Mode;
use super::watcher::Watcher;
use super::{console, jog_screen};

/// The keys, for the screen.
const HELP: &str = "\
Hold to move   w/s forward/back   a/d left/right   r/f up/down   u/o roll   i/k pitch   j/l yaw
               1-6 choose a joint, then -/= turn it              z/x open/close the gripper
SPACE stop     0 reset    ,/. slower/faster    P (capital) park    q quit
Gamepad        hold LB: sticks move, with RB they turn; A/B close/open; Y stop";

const TICKS_PER_GAMEPAD_READ: usize = 3;

/// Has the terminal's keys and its screen for as long as it lives.
pub struct KeyboardPendant {
    watcher: Arc<Watcher>,
    /// Or why the one that is there cannot be used.
    gamepad: Result<Option<Gamepad>, &'static str>,
    ticks: usize,
}

impl KeyboardPendant {
    pub(super) fn open(watcher: Arc<Watcher>) -> Self {
        console::draw(jog_screen::ENTER.into());
        let pendant = Self { watcher, gamepad: Gamepad::find(), ticks: 0 };
        // What was pressed before the screen showed moves nothing.
        pendant.watcher.keys().set_mode(Mode::Choosing);
        pendant
    }
}

impl Pendant for KeyboardPendant {
    fn requests(&mut self) -> Vec<Request> {
        self.ticks += 1;
        let is_due = self.ticks.is_multiple_of(TICKS_PER_GAMEPAD_READ);
        let gamepad = self.gamepad.iter().flatten().filter(|_| is_due);
        // An escape sequence or pasted text counts as its first byte alone.
        let keys = std::iter::from_fn(|| self.watcher.keys().next()?.first().copied());
        keys.filter_map(request_for).chain(gamepad.filter_map(Gamepad::request)).collect()
    }

    fn show(&mut self, view: JogView) {
        let source =
            if matches!(self.gamepad, Ok(Some(_))) { "keyboard or gamepad" } else { "keyboard" };
        let heading = format!("Jogging by {source} at {:.0} mm/s. {}", view.speed * 1e3, view.task);
        let status = match self.gamepad {
            Err(problem) if view.status.is_empty() => problem,
            _ => view.status,
        };
        jog_screen::draw(view.robot, view.joint, &heading, &format!("{HELP}\n\n{status}"));
    }
}

impl Drop for KeyboardPendant {
    fn drop(&mut self) {
        self.watcher.keys().set_mode(Mode::Running);
        console::draw(jog_screen::LEAVE.into());
    }
}

/// Space never comes this far: it stops the arm as soon as it is read.
fn request_for(key: u8) -> Option<Request> {
    let axes = [(b'w', b's'), (b'a', b'd'), (b'r', b'f'), (b'o', b'u'), (b'k', b'i'), (b'j', b'l')];
    let direction = axes.map(|(plus, minus)| f64::from(key == plus) - f64::from(key == minus));
    Some(match key {
        _ if direction != [0.0; 6] => Request::Tool(direction),
        b'=' | b'+' => Request::Turn(1.0),
        b'-' => Request::Turn(-1.0),
        b'1'..=b'6' => Request::Choose(usize::from(key - b'1')),
        b'z' => Request::Grip(1.0),
        b'x' => Request::Grip(0.0),
        b'0' => Request::Reset,
        b',' => Request::Slower,
        b'.' => Request::Faster,
        b'\n' => Request::Mark,
        0x7F | 0x08 => Request::Discard,
        b'H' => Request::Start,
        b'P' => Request::Park,
        b'q' => Request::Quit,
        _ => return None,
    })
}
