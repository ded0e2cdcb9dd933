//! Turns entries into MCAP messages.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use mcap::records::MessageHeader;
use mcap::write::NoSeek;
use mcap::{Compression, McapError, WriteOptions};
use serde::Serialize;

use super::Entry;
use super::file::{Disk, SealedFile};
use super::foxglove::{self, Time};
use super::topics::{TOPICS, Topic};

pub struct Writer {
    mcap: mcap::Writer<NoSeek<SealedFile>>,
    /// By topic: that of its last message.
    headers: Vec<MessageHeader>,
    /// The last frame's time and size, which its annotations need.
    frame: (Duration, (u32, u32)),
    gripper: [i32; 2],
}

impl Writer {
    pub fn new(disk: Arc<dyn Disk>) -> io::Result<Self> {
        let options = WriteOptions::new().compression(Some(Compression::Lz4)).disable_seeking(true);
        let mut mcap = options.create(NoSeek::new(SealedFile::new(disk))).map_err(plain)?;
        let add = |(topic, name, schema_name): &(Topic, &str, &str)| {
            let schema = topic.schema().to_string();
            let schema = mcap.add_schema(schema_name, "jsonschema", schema.as_bytes())?;
            let channel_id = mcap.add_channel(schema, name, "json", &BTreeMap::new())?;
            Ok(MessageHeader { channel_id, sequence: 0, log_time: 0, publish_time: 0 })
        };
        let headers = TOPICS.iter().map(add).collect::<Result<_, _>>().map_err(plain)?;
        Ok(Self { mcap, headers, frame: Default::default(), gripper: [0; 2] })
    }

    /// `time` is since 1970.
    pub fn write(&mut self, time: Duration, entry: &Entry) -> io::Result<()> {
        match entry {
            Entry::Setup(setup) => self.put(Topic::Setup, time, setup),
            Entry::Episode(episode) => self.put(Topic::Episode, time, episode),
            Entry::Outcome(outcome) => self.put(Topic::Outcome, time, outcome),
            Entry::Detection(detection) => self.put(Topic::Detection, time, detection),
            Entry::Command(command) => self.put(Topic::Command, time, command),
            Entry::Done(done) => self.put(Topic::Done, time, done),
            Entry::Note(note) => self.put(Topic::Log, time, &foxglove::log(note)),
            Entry::Frame(picture) => {
                let pixels = picture.pixels().map_err(io::Error::other)?;
                self.frame = (time, pixels.dimensions());
                self.put(Topic::Image, time, &foxglove::image(&pixels).map_err(io::Error::other)?)
            }
            Entry::WristFrame(picture) => {
                let image = picture.pixels().and_then(|pixels| foxglove::image(&pixels));
                self.put(Topic::WristImage, time, &image.map_err(io::Error::other)?)
            }
            Entry::Prompt(prompt) => {
                self.gripper = prompt.gripper;
                self.put(Topic::Prompt, time, prompt)
            }
            Entry::Answer(answer) => {
                let ((seen_at, size), plan) = (self.frame, answer.plan.as_ref());
                let next_gripper = plan.and_then(|plan| plan.next_gripper);
                let rings = foxglove::annotations(seen_at, size, self.gripper, next_gripper);
                self.put(Topic::Annotations, time, &rings)?;
                self.put(Topic::Answer, time, answer)
            }
            Entry::Tick(tick) => {
                self.put(Topic::Servos, time, tick)?;
                self.put(Topic::Joints, time, &foxglove::joint_states(tick))?;
                self.put(Topic::Tool, time, &foxglove::pose_in_frame(tick))
            }
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.mcap.flush().map_err(plain)
    }

    /// Adds the summary, with which readers can seek.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.mcap.finish().map_err(plain)?;
        io::Write::flush(&mut self.mcap.into_inner())
    }

    fn put(&mut self, topic: Topic, time: Duration, fields: &impl Serialize) -> io::Result<()> {
        #[derive(Serialize)]
        struct Stamped<T> {
            timestamp: Time,
            #[serde(flatten)]
            fields: T,
        }
        let bytes = serde_json::to_vec(&Stamped { timestamp: time.into(), fields })?;
        let header = &mut self.headers[topic as usize];
        header.sequence = header.sequence.wrapping_add(1);
        header.log_time = time.as_nanos() as u64;
        header.publish_time = header.log_time;
        self.mcap.write_to_known_channel(header, &bytes).map_err(plain)
    }
}

/// Keeps the system's own words, such as "No space left on device".
fn plain(error: McapError) -> io::Error {
    match error {
        McapError::Io(error) => error,
        error => io::Error::other(error),
    }
}
