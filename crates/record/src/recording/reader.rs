//! Reads a recording from its start, in little memory, whether or not it was closed.

use std::collections::HashMap;
use std::error::Error;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::*;
use mcap::McapError;
use mcap::records::Record;
use mcap::sans_io::{LinearReadEvent, LinearReader, LinearReaderOptions};
use serde_json::from_slice;

use super::foxglove::CompressedImage;
use super::topics::Topic;
use super::{Entry, Picture, VERSION};

/// Room for a 4K frame.
const MAX_RECORD_BYTES: usize = 64 << 20;

/// A recording could not be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the recording {}: {cause}", path.display())]
pub struct ReadError {
    path: PathBuf,
    cause: String,
}

/// Whether the file begins as an MCAP does.
pub fn is_recording(path: &Path) -> bool {
    let mut start = [0; 8];
    // Reading from a pipe would take those bytes from its real reader.
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == mcap::MAGIC
}

/// Gives `visit` each entry with its time since 1970, the setup first. Returns whether the
/// recording was closed: if not, its run was killed, is still going, or filled the disk.
pub fn read(
    path: &Path,
    visit: impl FnMut(Duration, Entry) -> Result<(), Box<dyn Error>>,
) -> Result<bool, ReadError> {
    read_entries(path, visit)
        .map_err(|cause| ReadError { path: path.to_owned(), cause: cause.to_string() })
}

fn read_entries(
    path: &Path,
    mut visit: impl FnMut(Duration, Entry) -> Result<(), Box<dyn Error>>,
) -> Result<bool, Box<dyn Error>> {
    let file = File::open(path).map_err(|cause| format!("{cause}; check the path"))?;
    if !is_recording(path) {
        return Err("it is not an MCAP file; give one that `tendon run` wrote".into());
    }
    let mut file = BufReader::new(file);
    let mut reader = LinearReader::new_with_options(
        LinearReaderOptions::default()
            .with_prevalidate_chunk_crcs(true)
            .with_record_length_limit(MAX_RECORD_BYTES),
    );
    let (mut topics, mut has_setup, mut is_closed) = (HashMap::new(), false, false);
    while let Some(event) = reader.next_event() {
        let record = match event {
            Ok(LinearReadEvent::ReadRequest(wanted)) => {
                let count = file.read(reader.insert(wanted))?;
                reader.notify_read(count);
                continue;
            }
            Ok(LinearReadEvent::Record { opcode, data }) => mcap::parse_record(opcode, data),
            Err(McapError::UnexpectedEof) => break,
            Err(error) => Err(error),
        };
        match record.map_err(damaged)? {
            Record::Channel(channel) => {
                topics.insert(channel.id, Topic::named(&channel.topic));
            }
            Record::Footer(footer) => is_closed = footer.summary_start != 0,
            Record::Message { header, data } => {
                let Some(&Some(topic)) = topics.get(&header.channel_id) else { continue };
                if topic == Topic::Setup {
                    check_version(&data)?;
                    has_setup = true;
                }
                if let Some(entry) = parse(topic, &data).map_err(damaged)?.filter(|_| has_setup) {
                    visit(Duration::from_nanos(header.log_time), entry)?;
                }
            }
            _ => {}
        }
    }
    match has_setup {
        true => Ok(is_closed),
        false => Err("it holds no run of Tendon's; give one that `tendon run` wrote".into()),
    }
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("it is damaged ({cause}); copy it again, or try `mcap recover`")
}

fn check_version(setup: &[u8]) -> Result<(), String> {
    match &from_slice::<serde_json::Value>(setup).map_err(damaged)?["version"] {
        version if *version == VERSION => Ok(()),
        version => {
            Err(format!("it is version {version}, and this Tendon reads {VERSION}; upgrade Tendon"))
        }
    }
}

/// `None` for the topics that only repeat others for Foxglove.
fn parse(topic: Topic, data: &[u8]) -> Result<Option<Entry>, Box<dyn Error>> {
    let picture = || -> Result<_, Box<dyn Error>> {
        Ok(Picture::Png(BASE64_STANDARD.decode(from_slice::<CompressedImage>(data)?.data)?))
    };
    Ok(Some(match topic {
        Topic::Setup => Entry::Setup(from_slice(data)?),
        Topic::Episode => Entry::Episode(from_slice(data)?),
        Topic::Outcome => Entry::Outcome(from_slice(data)?),
        Topic::Detection => Entry::Detection(from_slice(data)?),
        Topic::Prompt => Entry::Prompt(from_slice(data)?),
        Topic::Answer => Entry::Answer(from_slice(data)?),
        Topic::Command => Entry::Command(from_slice(data)?),
        Topic::Done => Entry::Done(from_slice(data)?),
        Topic::Servos => Entry::Tick(from_slice(data)?),
        Topic::Log => Entry::Note(from_slice(data)?),
        Topic::Image => Entry::Frame(picture()?),
        Topic::WristImage => Entry::WristFrame(picture()?),
        Topic::Annotations | Topic::Joints | Topic::Tool => return Ok(None),
    }))
}
