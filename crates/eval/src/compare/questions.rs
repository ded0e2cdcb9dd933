//! Frames with a question each, from a folder or a recording.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use image::RgbImage;
use tendon_camera::read_image;
use tendon_record::recording::{self, Entry, Picture};
use tendon_types::NO_PIXEL;

/// A frame and its question.
#[allow(missing_docs)]
pub struct Posed {
    pub name: String,
    pub instruction: String,
    /// The pixel that a recorded prompt held.
    pub gripper: Option<[i32; 2]>,
    source: Source,
}

enum Source {
    File(PathBuf),
    Recorded(Picture),
}

impl Posed {
    pub(super) fn frame(&self) -> anyhow::Result<RgbImage> {
        Ok(match &self.source {
            Source::File(path) => read_image(path)?,
            Source::Recorded(picture) => picture.pixels()?.into_owned(),
        })
    }
}

/// The frames of a folder or a recording. `instruction` replaces a recording's own.
pub fn gather(path: &Path, instruction: Option<&str>) -> anyhow::Result<Vec<Posed>> {
    if path.is_file() {
        return recorded(path, instruction);
    }
    let files = tendon_host::files_in(path, &["jpg", "jpeg", "png"])?;
    let instruction = instruction.context("a folder of frames needs --instruction")?;
    let pose = |file: PathBuf| {
        read_image(&file)?;
        Ok(Posed {
            name: file.display().to_string(),
            instruction: instruction.into(),
            gripper: None,
            source: Source::File(file),
        })
    };
    files.into_iter().map(pose).collect()
}

fn recorded(path: &Path, instruction: Option<&str>) -> anyhow::Result<Vec<Posed>> {
    let mut questions = Vec::new();
    let mut frame = None;
    recording::read(path, |_, entry| {
        match entry {
            Entry::Frame(picture) => frame = Some(picture),
            // The frame that a prompt belongs to may be in the gap.
            Entry::Note(note) if note.kind == recording::NoteKind::Gap => frame = None,
            Entry::Prompt(prompt) => questions.extend(frame.take().map(|picture| Posed {
                name: format!("step {}", prompt.step),
                instruction: instruction.map_or(prompt.instruction, Into::into),
                gripper: Some(prompt.gripper).filter(|pixel| *pixel != NO_PIXEL),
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
