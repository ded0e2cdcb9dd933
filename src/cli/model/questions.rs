//! Frames with a question each, from a folder or a recording.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use image::RgbImage;
use tendon_camera::read_image;
use tendon_policy::Question;
use tendon_record::recording::{self, Entry, Picture};

use super::{Output, frames};

pub struct Posed {
    pub name: String,
    pub question: Question,
    source: Source,
}

enum Source {
    File(PathBuf),
    Recorded(Picture),
}

impl Posed {
    pub fn frame(&self) -> anyhow::Result<RgbImage> {
        Ok(match &self.source {
            Source::File(path) => read_image(path)?,
            Source::Recorded(picture) => picture.pixels()?.into_owned(),
        })
    }
}

/// `instruction` and `gripper` replace a recording's own.
pub fn gather(
    path: &Path,
    instruction: Option<&str>,
    gripper: Option<[i32; 2]>,
    output: &Output,
) -> anyhow::Result<Vec<Posed>> {
    if path.is_file() {
        return recorded(path, instruction, gripper);
    }
    let files = frames::images_in(path)?;
    let instruction = instruction.context("a folder of frames needs --instruction")?;
    let (mut questions, mut centred) = (Vec::new(), 0);
    for file in files {
        let (gripper, source) = frames::gripper(gripper, &read_image(&file)?);
        centred += usize::from(source == "centre");
        let question = Question { instruction: instruction.into(), gripper, ..Question::default() };
        questions.push(Posed {
            name: file.display().to_string(),
            question,
            source: Source::File(file),
        });
    }
    if centred > 0 {
        output.note(format_args!("{centred} frames have no marker; their gripper is the centre"));
    }
    Ok(questions)
}

fn recorded(
    path: &Path,
    instruction: Option<&str>,
    gripper: Option<[i32; 2]>,
) -> anyhow::Result<Vec<Posed>> {
    let (mut questions, mut frame) = (Vec::new(), None);
    recording::read(path, |_, entry| {
        match entry {
            Entry::Frame(picture) => frame = Some(picture),
            // The frame that a prompt belongs to may be in the gap.
            Entry::Note(note) if note.kind == recording::NoteKind::Gap => frame = None,
            Entry::Prompt(prompt) => questions.extend(frame.take().map(|picture| Posed {
                name: format!("step {}", prompt.step),
                question: Question {
                    instruction: instruction.map_or(prompt.instruction, Into::into),
                    gripper: gripper.unwrap_or(prompt.gripper),
                    ..Question::default()
                },
                source: Source::Recorded(picture),
            })),
            _ => {}
        }
        Ok(())
    })?;
    ensure!(
        !questions.is_empty(),
        "no model saw a frame in {}; give a recording of `tendon run`",
        path.display()
    );
    Ok(questions)
}
