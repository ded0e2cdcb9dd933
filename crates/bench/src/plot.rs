//! Each level's stages as a stacked bar, above those of llama.cpp's defaults.

use std::fmt::Write;

use tendon_policy::bench::ModelFigures;

use crate::table::Outcome;

/// Okabe and Ito's colours, which people with colour blindness can tell apart.
const STAGES: [(&str, &str); 3] =
    [("towers", "#009e73"), ("prefill", "#0072b2"), ("decode", "#e69f00")];
const LABEL_WIDTH: f64 = 150.0;
const BAR_WIDTH: f64 = 500.0;
const ROW_HEIGHT: usize = 22;

/// An SVG picture. `note` is plain words, with nothing to escape.
pub fn stages(outcomes: &[Outcome], note: &str) -> Result<String, std::fmt::Error> {
    let timed = outcomes.iter().map(|outcome| &outcome.model).filter(|model| model.usual.steps > 0);
    let bars: Vec<_> = timed.flat_map(bars).collect();
    let longest = bars.iter().map(|(_, seconds)| seconds.iter().sum()).fold(0.0, f64::max);
    let height = 90 + bars.len() * ROW_HEIGHT;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" font-family="sans-serif" font-size="13">
<rect width="720" height="{height}" fill="white"/>
<text x="10" y="20" font-weight="bold">Mean seconds per action, with reasoning that changes every sixth step</text>
<text x="10" y="{}" fill="dimgray">{note}</text>
"#,
        height - 10
    );
    for (index, (stage, colour)) in STAGES.iter().enumerate() {
        let x = LABEL_WIDTH + 90.0 * index as f64;
        writeln!(svg, r#"<rect x="{x}" y="32" width="12" height="12" fill="{colour}"/>"#)?;
        writeln!(svg, r#"<text x="{}" y="43">{stage}</text>"#, x + 17.0)?;
    }
    for (row, (label, seconds)) in bars.iter().enumerate() {
        let (mut x, y) = (LABEL_WIDTH, 58 + row * ROW_HEIGHT);
        writeln!(svg, r#"<text x="10" y="{}">{label}</text>"#, y + 14)?;
        for (seconds, (_, colour)) in seconds.iter().zip(STAGES) {
            let width = seconds / longest * BAR_WIDTH;
            writeln!(
                svg,
                r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="18" fill="{colour}"/>"#
            )?;
            x += width;
        }
        let total: f64 = seconds.iter().sum();
        let digits = if total < 1.0 { 3 } else { 1 };
        writeln!(svg, r#"<text x="{:.1}" y="{}">{total:.digits$} s</text>"#, x + 6.0, y + 14)?;
    }
    Ok(svg + "</svg>\n")
}

/// llama.cpp has no such towers, so its bar is given ours.
fn bars(model: &ModelFigures) -> Vec<(String, [f64; 3])> {
    let (ours, quant) = (&model.usual.stages, model.quant);
    let mut bars =
        vec![(format!("{quant} Tendon"), [ours.towers_s, ours.prefill_s, ours.decode_s])];
    if let Some((baseline, speedup)) = model.baseline.as_ref().zip(model.usual.decode_speedup) {
        let seconds = [ours.towers_s, baseline.prefill_s, ours.decode_s * speedup];
        bars.push((format!("{quant} llama.cpp"), seconds));
    }
    bars
}
