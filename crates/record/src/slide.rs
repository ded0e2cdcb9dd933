//! One picture of the animation: the camera's frame on the left, words on the right.

use std::convert::Infallible;

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::{FONT_7X13_BOLD, FONT_8X13, FONT_9X15_BOLD};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Circle, Line, PrimitiveStyle};
use embedded_graphics::text::{Baseline, Text};
use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};
use tendon_types::{NO_PIXEL, PROMPT_SIDE};

use crate::recording::Answer;

const PICTURE_WIDTH: u32 = 480;
const HEIGHT: u32 = 360;
const PANEL_WIDTH: u32 = 320;
const MARGIN: u32 = 14;
const LINE_HEIGHT: i32 = 16;

const BACKGROUND: Rgb888 = Rgb888::new(24, 27, 33);
const HEADING: Rgb888 = Rgb888::new(130, 142, 160);
const BODY: Rgb888 = Rgb888::new(226, 230, 236);
const ACCENT: Rgb888 = Rgb888::new(90, 225, 255);

type Style = MonoTextStyle<'static, Rgb888>;
pub(crate) const BOLD: Style = Style::new(&FONT_9X15_BOLD, ACCENT);
pub(crate) const PLAIN: Style = Style::new(&FONT_8X13, BODY);

/// Every colour that is drawn rather than photographed.
pub(crate) fn inks() -> [Rgb<u8>; 5] {
    [BACKGROUND, HEADING, BODY, ACCENT, Rgb888::WHITE].map(rgb)
}

fn rgb(colour: Rgb888) -> Rgb<u8> {
    Rgb([colour.r(), colour.g(), colour.b()])
}

/// What the policy made of one frame.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caption {
    /// The step's number, as it should be shown.
    pub step: usize,
    /// The answer's subtask.
    pub subtask: String,
    /// The answer's reasoning.
    pub reasoning: String,
    /// The answer's movement plan.
    pub movement: String,
    /// Where the gripper was seen, in the prompt's 224 × 224 square.
    pub gripper: Option<[i32; 2]>,
    /// Where the policy means it to go, in the same square.
    pub next_gripper: Option<[i32; 2]>,
}

impl Caption {
    /// For an answer to a prompt that gave this `gripper`.
    pub fn of(answer: &Answer, gripper: Option<[i32; 2]>) -> Self {
        let plan = answer.plan.clone().unwrap_or_default();
        Self {
            step: answer.step,
            subtask: answer.error.clone().unwrap_or(plan.subtask),
            reasoning: plan.reasoning,
            movement: plan.movement,
            gripper: gripper.filter(|pixel| *pixel != NO_PIXEL),
            next_gripper: plan.next_gripper,
        }
    }
}

pub(crate) struct Slide {
    pub image: RgbImage,
    /// Where the next section of the panel starts.
    top: i32,
}

impl Slide {
    pub fn new(instruction: &str, frame: &RgbImage) -> Self {
        let mut image = RgbImage::from_pixel(PICTURE_WIDTH + PANEL_WIDTH, HEIGHT, rgb(BACKGROUND));
        let picture = imageops::resize(frame, PICTURE_WIDTH, HEIGHT, FilterType::Triangle);
        imageops::replace(&mut image, &picture, 0, 0);
        let mut slide = Self { image, top: MARGIN as i32 };
        slide.section("INSTRUCTION", instruction, Style::new(&FONT_9X15_BOLD, Rgb888::WHITE), 3);
        slide
    }

    /// Takes the room of `lines` lines whatever the text, so that nothing jumps between steps.
    pub fn section(&mut self, heading: &str, text: &str, style: Style, lines: usize) {
        let columns = ((PANEL_WIDTH - 2 * MARGIN) / style.font.character_size.width) as usize;
        let text = text.replace(char::is_control, " ");
        let mut wrapped = textwrap::wrap(&text, columns);
        if wrapped.len() > lines {
            let kept: String = wrapped[lines - 1].chars().take(columns - 3).collect();
            wrapped[lines - 1] = format!("{kept}...").into();
        }
        wrapped.resize(lines, "".into());
        self.line(heading, Style::new(&FONT_7X13_BOLD, HEADING));
        wrapped.iter().for_each(|line| self.line(line, style));
        self.top += LINE_HEIGHT / 2;
    }

    fn line(&mut self, text: &str, style: Style) {
        let corner = Point::new((PICTURE_WIDTH + MARGIN) as i32, self.top);
        let Ok(_) = Text::with_baseline(text, corner, style, Baseline::Top).draw(self);
        self.top += LINE_HEIGHT;
    }

    /// A ring round the gripper, and a line to a dot where it should go.
    pub fn mark(&mut self, gripper: Option<[i32; 2]>, next: Option<[i32; 2]>) {
        let place = |pixel: [i32; 2]| {
            let [x, y] = pixel.map(|value| 2 * value.clamp(0, PROMPT_SIDE - 1) + 1);
            Point::new(x * PICTURE_WIDTH as i32, y * HEIGHT as i32) / (2 * PROMPT_SIDE)
        };
        let (gripper, next) = (gripper.map(place), next.map(place));
        let pen = PrimitiveStyle::with_stroke(ACCENT, 2);
        if let Some(centre) = gripper {
            let Ok(()) = Circle::with_center(centre, 24).into_styled(pen).draw(self);
        }
        if let Some(centre) = next {
            let dot = Circle::with_center(centre, 9).into_styled(PrimitiveStyle::with_fill(ACCENT));
            let Ok(()) = dot.draw(self);
            let Ok(()) = Line::new(gripper.unwrap_or(centre), centre).into_styled(pen).draw(self);
        }
    }
}

impl OriginDimensions for Slide {
    fn size(&self) -> Size {
        self.image.dimensions().into()
    }
}

impl DrawTarget for Slide {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        for Pixel(point, colour) in pixels {
            if let Ok((x, y)) = point.try_into()
                && let Some(pixel) = self.image.get_pixel_mut_checked(x, y)
            {
                *pixel = rgb(colour);
            }
        }
        Ok(())
    }
}
