//! Recordings on disks that work, stall and fill up.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use image::{Rgb, RgbImage};
use tendon_record::recording::*;

/// A file that takes at most `room` bytes, and nothing while `gate` is locked.
struct TestDisk {
    file: File,
    room: u64,
    gate: Mutex<()>,
    /// Whether it says how much of `room` is free.
    tells_space: bool,
}

impl Disk for TestDisk {
    fn end_with(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let _open = self.gate.lock().unwrap();
        let fits = bytes.len().min((self.room - offset) as usize);
        self.file.end_with(&bytes[..fits], offset)?;
        if fits < bytes.len() { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn space(&self) -> Option<[u64; 2]> {
        self.tells_space.then(|| [self.room - self.file.metadata().unwrap().len(), self.room])
    }
}

fn start(path: &Path, room: u64, version: u32) -> (Recorder, Arc<TestDisk>) {
    start_on(
        TestDisk {
            file: File::create(path).unwrap(),
            room,
            gate: Mutex::new(()),
            tells_space: false,
        },
        version,
    )
}

fn start_on(disk: TestDisk, version: u32) -> (Recorder, Arc<TestDisk>) {
    let disk = Arc::new(disk);
    let mut recorder = Recorder::on(disk.clone());
    recorder.record(Duration::ZERO, Entry::Setup(Box::new(Setup { version, ..Setup::default() })));
    (recorder, disk)
}

fn record_ticks(recorder: &mut Recorder, ticks: std::ops::Range<u64>) {
    for tick in ticks {
        let entry = Entry::Tick(Box::new(Tick { tick, ..Tick::default() }));
        recorder.record(Duration::from_millis(10 * tick), entry);
    }
}

fn entries(path: &Path) -> Result<(Vec<Entry>, bool), ReadError> {
    let mut entries = Vec::new();
    let is_closed = read(path, |_, entry| {
        entries.push(entry);
        Ok(())
    })?;
    Ok((entries, is_closed))
}

fn ticks(path: &Path) -> Vec<u64> {
    let number = |entry| if let Entry::Tick(tick) = entry { Some(tick.tick) } else { None };
    entries(path).into_iter().flat_map(|read| read.0).filter_map(number).collect()
}

fn wait_for_ticks(path: &Path, count: usize) {
    let give_up = Instant::now() + Duration::from_secs(60);
    while ticks(path).len() < count {
        assert!(Instant::now() < give_up, "the ticks were never flushed");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_frame_comes_back_pixel_for_pixel() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let frame = RgbImage::from_fn(37, 21, |x, y| Rgb([(x * y) as u8, (7 * x) as u8, y as u8]));
    let (mut recorder, _) = start(file.path(), u64::MAX, VERSION);
    recorder.record(Duration::ZERO, Entry::Frame(Picture::Pixels(Arc::new(frame.clone()))));
    assert_eq!(recorder.close(), Closed::default());
    let (entries, is_closed) = entries(file.path()).unwrap();
    let [Entry::Setup(_), Entry::Frame(picture)] = &entries[..] else { panic!("{entries:?}") };
    assert!(is_closed && *picture.pixels().unwrap() == frame);
}

#[test]
fn a_stalled_disk_holds_nobody_up_and_loses_frames_before_ticks() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut recorder, disk) = start(file.path(), u64::MAX, VERSION);
    // If recording waited for the disk, this test would never end.
    let stall = disk.gate.lock().unwrap();
    std::thread::sleep(Duration::from_secs(1));
    record_ticks(&mut recorder, 0..1);
    std::thread::sleep(Duration::from_secs(1));
    let frame = Arc::new(RgbImage::new(2000, 2000));
    for tick in 1..30 {
        recorder.record(Duration::ZERO, Entry::Frame(Picture::Pixels(frame.clone())));
        record_ticks(&mut recorder, tick..tick + 1);
    }
    drop(stall);
    let Closed { dropped, failure } = recorder.close();

    let (entries, _) = entries(file.path()).unwrap();
    let frames = entries.iter().filter(|entry| matches!(entry, Entry::Frame(_))).count();
    assert!(dropped > 0 && frames + dropped == 29 && failure.is_none());
    assert_eq!(ticks(file.path()), Vec::from_iter(0..30));
    assert!(
        entries
            .iter()
            .any(|entry| matches!(entry, Entry::Note(note) if note.kind == NoteKind::Gap))
    );
}

#[test]
fn entries_lost_at_the_very_end_are_admitted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut recorder, _) = start(file.path(), u64::MAX, VERSION);
    let larger_than_the_queue = Arc::new(RgbImage::new(5000, 5000));
    recorder.record(Duration::ZERO, Entry::Frame(Picture::Pixels(larger_than_the_queue)));
    assert_eq!(recorder.close().dropped, 1);
    let (entries, _) = entries(file.path()).unwrap();
    assert!(matches!(entries.last(), Some(Entry::Note(note)) if note.kind == NoteKind::Gap));
}

#[test]
fn a_disk_that_never_answers_is_given_up_on() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (recorder, disk) = start(file.path(), u64::MAX, VERSION);
    let _stall = disk.gate.lock().unwrap();
    assert_eq!(recorder.close().failure.unwrap(), "the disk stopped responding");
}

#[test]
fn a_full_disk_leaves_a_whole_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut recorder, _) = start(file.path(), 50_000, VERSION);
    record_ticks(&mut recorder, 0..10);
    wait_for_ticks(file.path(), 10);
    record_ticks(&mut recorder, 10..5000);
    assert!(recorder.close().failure.unwrap().contains("storage"));

    let (bytes, kept) = (fs::read(file.path()).unwrap(), ticks(file.path()));
    assert!(kept.len() >= 10 && kept == Vec::from_iter(0..kept.len() as u64));
    // This reader insists on the ending.
    assert!(mcap::MessageStream::new(&bytes).unwrap().all(|message| message.is_ok()));
    assert!(!entries(file.path()).unwrap().1, "it must not pass for closed");
}

#[test]
fn a_recording_leaves_room_for_stop_reports_and_scores() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let disk = TestDisk {
        file: file.reopen().unwrap(),
        room: 100_000,
        gate: Mutex::new(()),
        tells_space: true,
    };
    let (mut recorder, _) = start_on(disk, VERSION);
    record_ticks(&mut recorder, 0..10);
    wait_for_ticks(file.path(), 10);
    record_ticks(&mut recorder, 10..5000);
    assert!(recorder.close().failure.unwrap().contains("kept for stop reports"));
    assert!(fs::metadata(file.path()).unwrap().len() <= 75_000);
    assert!(!entries(file.path()).unwrap().1, "it must not pass for closed");
}

#[test]
fn a_cut_off_file_gives_what_it_has_and_a_damaged_one_says_so() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut recorder, _) = start(file.path(), u64::MAX, VERSION);
    record_ticks(&mut recorder, 0..10);
    wait_for_ticks(file.path(), 10);
    let first_part = fs::read(file.path()).unwrap().len();
    record_ticks(&mut recorder, 10..500);
    recorder.close();
    let mut bytes = fs::read(file.path()).unwrap();

    fs::write(file.path(), &bytes[..first_part + 200]).unwrap();
    assert!((10..500).contains(&ticks(file.path()).len()));
    bytes[first_part + 200] ^= 0x55;
    fs::write(file.path(), &bytes).unwrap();
    assert!(entries(file.path()).unwrap_err().to_string().contains("damaged"));
}

#[test]
fn a_later_version_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    start(file.path(), u64::MAX, VERSION + 1).0.close();
    assert!(entries(file.path()).unwrap_err().to_string().contains("upgrade Tendon"));
}
