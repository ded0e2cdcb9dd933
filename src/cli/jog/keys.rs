//! What each key does while jogging.

/// The keys, for the screen.
pub const HELP: &str = "\
Hold to move   w/s forward/back   a/d left/right   r/f up/down   u/o roll   i/k pitch   j/l yaw
               1-6 choose a joint, then -/= turn it              z/x open/close the gripper
SPACE stop     0 reset    ,/. slower/faster    P (capital) park    q quit
Gamepad        hold LB: sticks move, with RB they turn; A/B close/open; Y stop";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    /// Along x, y and z, then about them, as shares of the jogging speed.
    Tool([f64; 6]),
    /// The chosen joint, in this direction.
    Turn(f64),
    Choose(usize),
    Grip(f64),
    Stop,
    Reset,
    Slower,
    Faster,
    Mark,
    Discard,
    Park,
    Quit,
}

pub fn request_for(key: u8) -> Option<Request> {
    let axes = [(b'w', b's'), (b'a', b'd'), (b'r', b'f'), (b'o', b'u'), (b'k', b'i'), (b'j', b'l')];
    let direction = axes.map(|(plus, minus)| f64::from(key == plus) - f64::from(key == minus));
    Some(match key {
        _ if direction != [0.0; 6] => Request::Tool(direction),
        b'=' | b'+' => Request::Turn(1.0),
        b'-' => Request::Turn(-1.0),
        b'1'..=b'6' => Request::Choose(usize::from(key - b'1')),
        b'z' => Request::Grip(1.0),
        b'x' => Request::Grip(0.0),
        b' ' => Request::Stop,
        b'0' => Request::Reset,
        b',' => Request::Slower,
        b'.' => Request::Faster,
        b'\n' => Request::Mark,
        0x7F | 0x08 => Request::Discard,
        b'P' => Request::Park,
        b'q' => Request::Quit,
        _ => return None,
    })
}
