//! What the overlay says of a view: whether the camera is in place, and how to put it back.

use image::RgbImage;
use serde::Serialize;
use tendon_camera::{Bump, Placement, ReferenceView, view_shift};

/// In pixels. Less is not worth a word.
const LEAST_SHIFT: f64 = 2.0;

#[derive(Clone, Serialize, derive_more::Display)]
#[display("{verdict} {advice}")]
pub struct Status {
    /// By the test that `run` uses. `None` if that cannot tell.
    pub in_place: Option<bool>,
    /// How far right and down the scene has slid, in pixels.
    pub shift: Option<[f64; 2]>,
    pub verdict: &'static str,
    pub advice: String,
}

impl Status {
    pub fn of(reference: &RgbImage, live: &RgbImage) -> Self {
        let shift = view_shift(reference, live);
        match ReferenceView::new(reference).compare(live) {
            Placement::InPlace => Self {
                in_place: Some(true),
                shift,
                verdict: "The camera is in place.",
                advice: "A run would accept this view.".into(),
            },
            Placement::Moved(bump) => Self {
                in_place: Some(false),
                shift: Some(bump.shift),
                verdict: "The camera is not in place.",
                advice: undo(&bump),
            },
            Placement::Unknown => Self {
                in_place: None,
                shift,
                verdict: "The two views are too different to compare.",
                advice: shift.and_then(aim).unwrap_or("Line them up by eye.".into()),
            },
        }
    }
}

/// Moving the camera the way that the scene has gone brings the scene back.
fn undo(&Bump { shift, turn, zoom, .. }: &Bump) -> String {
    let roll = (turn != 0.0).then(|| {
        let way = if turn > 0.0 { "clockwise" } else { "anticlockwise" };
        let degrees = turn.abs().to_degrees();
        format!("Roll the camera {way} by about {degrees:.0}°, as seen from behind.")
    });
    let range = (zoom != 0.0).then(|| {
        let way = if zoom > 0.0 { "back, or zoom out," } else { "closer, or zoom in," };
        format!("Move the camera {way} by about {:.0}%.", 100.0 * zoom.abs())
    });
    [aim(shift), roll, range].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn aim([right, down]: [f64; 2]) -> Option<String> {
    let turns: Vec<_> = [(right, ["left", "right"]), (down, ["up", "down"])]
        .into_iter()
        .filter(|(pixels, _)| pixels.abs() > LEAST_SHIFT)
        .map(|(pixels, ways)| {
            format!("{} by {:.0} pixels", ways[usize::from(pixels > 0.0)], pixels.abs())
        })
        .collect();
    (!turns.is_empty()).then(|| format!("Turn the camera {}.", turns.join(", and ")))
}
