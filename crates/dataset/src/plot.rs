//! Episodes as strips: position and opening over time, on their segments, with what `check` found.

use std::fmt::Write;

use tendon_record::text::xml;

use super::Episode;
use super::check::Findings;

const WIDTH: f64 = 900.0;
const MARGIN: f64 = 10.0;
const PLOT_HEIGHT: f64 = 90.0;
const STRIP_HEIGHT: f64 = 140.0;
/// Okabe and Ito's colours. The lines are each scaled to their own range.
const LINES: [(&str, usize, &str); 4] =
    [("x", 0, "#d55e00"), ("y", 1, "#009e73"), ("z", 2, "#0072b2"), ("opening", 6, "#000000")];
const MARKS: [(&str, &str); 3] =
    [("idle", "#999999"), ("dropped frame", "#cc79a7"), ("out of range", "#e69f00")];

/// One episode's strip, for [`page`].
pub fn strip(
    episode: &Episode,
    starts: &[usize],
    findings: &Findings,
) -> Result<String, std::fmt::Error> {
    let step_width = (WIDTH - 2.0 * MARGIN) / episode.actions.len() as f64;
    let across = |step: usize| MARGIN + step_width * step as f64;
    let title = xml(&format!("{}: {}", findings.episode, episode.instruction));
    let mut svg = format!("<text x=\"{MARGIN}\" y=\"-6\">{title}</text>\n");
    for (index, &start) in starts.iter().enumerate() {
        let (x, shade) = (across(start), ["#f3f3f3", "#dde6ee"][index % 2]);
        let width = WIDTH - MARGIN - x;
        writeln!(
            svg,
            r#"<rect class="segment" x="{x:.1}" width="{width:.1}" height="{PLOT_HEIGHT}" fill="{shade}"/>"#
        )?;
        let x = x + 2.0;
        writeln!(svg, r#"<text x="{x:.1}" y="11" font-size="10" fill="dimgray">{start}</text>"#)?;
    }
    for (_, axis, colour) in LINES {
        let values = || episode.states.iter().map(|state| state[axis]);
        let low = values().fold(f64::INFINITY, f64::min);
        // A range of at least 5 cm keeps an axis that only trembles flat.
        let range = (values().fold(low, f64::max) - low).max(0.05);
        let point = |(step, value): (usize, f64)| {
            let y = (PLOT_HEIGHT - 16.0) * (1.0 - (value - low) / range) + 14.0;
            format!("{:.1},{y:.1} ", across(step))
        };
        let points: String = values().enumerate().map(point).collect();
        writeln!(
            svg,
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.5"/>"#
        )?;
    }
    let found = [&findings.idle, &findings.dropped, &findings.out_of_range];
    for (row, (steps, (_, colour))) in found.into_iter().zip(MARKS).enumerate() {
        let y = PLOT_HEIGHT + 2.0 + 6.0 * row as f64;
        for x in steps.iter().map(|&step| across(step)) {
            writeln!(
                svg,
                r#"<rect x="{x:.1}" y="{y}" width="{step_width:.1}" height="5" fill="{colour}"/>"#
            )?;
        }
    }
    Ok(svg)
}

/// An SVG picture of the strips, under a key.
pub fn page(strips: &[String]) -> Result<String, std::fmt::Error> {
    let height = 40.0 + STRIP_HEIGHT * strips.len() as f64;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
"#
    );
    let key = LINES.into_iter().map(|(name, _, colour)| (name, colour)).chain(MARKS);
    for (index, (name, colour)) in key.enumerate() {
        let x = MARGIN + 120.0 * index as f64;
        writeln!(svg, r#"<rect x="{x}" y="10" width="12" height="12" fill="{colour}"/>"#)?;
        writeln!(svg, r#"<text x="{}" y="21">{name}</text>"#, x + 17.0)?;
    }
    for (index, strip) in strips.iter().enumerate() {
        let y = 56.0 + STRIP_HEIGHT * index as f64;
        writeln!(svg, "<g transform=\"translate(0 {y})\">\n{strip}</g>")?;
    }
    Ok(svg + "</svg>\n")
}
