//! Reads the lens from a ROS `camera_info` YAML file, or from such a message as ROS prints it.

use std::collections::HashMap;

use anyhow::{Context, anyhow, bail, ensure};
use yaml_rust2::parser::{Event, Parser};

use crate::Lens;

/// The format itself nests three deep.
const MAX_DEPTH: usize = 8;
const NOT_CAMERA_INFO: &str = "give the YAML file that ROS's camera_calibration saves, or what `ros2 topic echo --once` prints of a camera_info topic";

/// The keys of the width, the height, the camera matrix and the distortion coefficients.
const FILE_KEYS: [&str; 4] =
    ["image_width", "image_height", "camera_matrix.data", "distortion_coefficients.data"];
const MESSAGE_KEYS: [&str; 4] = ["width", "height", "k", "d"];

/// The lens for raw frames. An error names the line, where there is one.
pub fn parse_camera_info(text: &str) -> anyhow::Result<Lens> {
    // OpenCV begins its files with a directive that is not YAML.
    let fields = Fields::read(&text.replace("%YAML:", "#"))?;
    let is_message = fields.0.contains_key("k");
    let [width_key, height_key, matrix_key, distortion_key] =
        if is_message { MESSAGE_KEYS } else { FILE_KEYS };
    let matrix_name = matrix_key.trim_end_matches(".data");
    let side = |key| match fields.numbers(key)? {
        (_, side) if side.len() == 1 && (16.0..=8192.0).contains(&side[0]) => Ok(side[0] as u32),
        (line, _) => bail!("line {line}: {key} must be one number from 16 to 8192"),
    };
    let size @ [width, height] = [side(width_key)?, side(height_key)?];
    for (key, whole) in ["roi.width", "roi.height"].into_iter().zip(size) {
        let Ok((line, part)) = fields.numbers(key) else { continue };
        ensure!(
            [0.0, f64::from(whole)].contains(&part[0]),
            "line {line}: the camera gives only a part of its picture; turn its region of interest off"
        );
    }

    let (line, matrix) = fields.numbers(matrix_key)?;
    let [fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0] = matrix[..] else {
        bail!("line {line}: {matrix_name} must be [fx, 0, cx, 0, fy, cy, 0, 0, 1]");
    };
    let (model_line, model) = match fields.0.get("distortion_model").and_then(|all| all.first()) {
        Some((line, model)) => (*line, model.to_lowercase()),
        None => (0, "plumb_bob".into()),
    };
    let counts = match model.as_str() {
        "plumb_bob" => 4..=5,
        "rational_polynomial" => 8..=8,
        _ => bail!(
            "line {model_line}: the distortion model {model:?} is unknown; calibrate with plumb_bob or rational_polynomial"
        ),
    };
    let (distortion_line, mut terms) = match fields.0.get(distortion_key) {
        // A camera that corrects its own pictures lists none.
        Some(terms) if terms.is_empty() => (0, vec![0.0; *counts.end()]),
        _ => fields.numbers(distortion_key)?,
    };
    // Some drivers pad the list with zeros to the length of a richer model.
    while terms.len() > *counts.end() && terms.pop_if(|term| *term == 0.0).is_some() {}
    if !counts.contains(&terms.len()) {
        let (found, wanted) = (terms.len(), counts.end());
        bail!("line {distortion_line}: {model} has {wanted} coefficients, not {found}");
    }
    let distortion = std::array::from_fn(|index| terms.get(index).copied().unwrap_or(0.0));
    // ROS puts the first pixel's centre at zero.
    let lens = Lens { size, focal: [fx, fy], centre: [cx + 0.5, cy + 0.5], distortion };
    let is_focal = |focal: &f64| (0.1..=20.0).contains(&(focal / f64::from(width)));
    ensure!(
        lens.focal.iter().all(is_focal) && lens.shows(lens.centre),
        "line {line}: {matrix_name} does not suit a {width} by {height} image; its numbers must be in pixels"
    );
    Ok(lens)
}

/// Every scalar with its line, under the lower-case keys that lead to it, joined by dots.
struct Fields(HashMap<String, Vec<(usize, String)>>);

impl Fields {
    /// From events, because building the tree would expand aliases without limit.
    fn read(text: &str) -> anyhow::Result<Self> {
        let (mut parser, mut fields) = (Parser::new_from_str(text), HashMap::<_, Vec<_>>::new());
        // For each open collection: whether it is a mapping, and the key that awaits its value.
        let mut open: Vec<(bool, Option<String>)> = Vec::new();
        loop {
            let (event, marker) = parser.next_token().map_err(|error| {
                anyhow!("line {}: {}; {NOT_CAMERA_INFO}", error.marker().line(), error.info())
            })?;
            let line = marker.line();
            let path = |open: &[(bool, Option<String>)]| {
                open.iter().filter_map(|(_, key)| key.as_deref()).collect::<Vec<_>>().join(".")
            };
            match (event, open.last().cloned()) {
                // A topic repeats its message.
                (Event::DocumentEnd | Event::StreamEnd, _) => return Ok(Self(fields)),
                (event @ (Event::MappingStart(..) | Event::SequenceStart(..)), _) => {
                    ensure!(
                        open.len() < MAX_DEPTH,
                        "line {line}: it nests over {MAX_DEPTH} deep; {NOT_CAMERA_INFO}"
                    );
                    open.push((matches!(event, Event::MappingStart(..)), None));
                    continue;
                }
                (Event::Scalar(key, ..), Some((true, None))) => {
                    open.pop();
                    open.push((true, Some(key.to_lowercase())));
                    let earlier = fields.insert(path(&open), Vec::new());
                    ensure!(
                        earlier.is_none(),
                        "line {line}: {} is given twice; keep one",
                        path(&open)
                    );
                    continue;
                }
                (Event::Scalar(value, ..), _) => {
                    fields.entry(path(&open)).or_default().push((line, value))
                }
                (Event::MappingEnd | Event::SequenceEnd, _) => drop(open.pop()),
                (Event::Alias(_), _) => bail!("line {line}: write this alias's value out"),
                _ => continue,
            }
            if let Some((_, key)) = open.last_mut() {
                *key = None;
            }
        }
    }

    fn numbers(&self, key: &str) -> anyhow::Result<(usize, Vec<f64>)> {
        let scalars = (self.0.get(key).filter(|scalars| !scalars.is_empty()))
            .with_context(|| format!("it has no {key}; {NOT_CAMERA_INFO}"))?;
        let number = |(line, text): &(usize, String)| {
            (text.parse().ok().filter(|number: &f64| number.is_finite())).with_context(|| {
                format!("line {line}: {key} holds {text:.40?}, which is not a number")
            })
        };
        Ok((scalars[0].0, scalars.iter().map(number).collect::<Result<_, _>>()?))
    }
}
