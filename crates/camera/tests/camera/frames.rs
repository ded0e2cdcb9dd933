//! Files, loopback streams and drawn markers.

use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use image::{ImageFormat, Rgb, RgbImage};
use tendon_camera::{
    CameraStream, Frame, Video, decode_image, detect_marker, prompt_pixel, read_image,
};

const STREAM: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=\"edge\"\r\n\r\n";

fn encoded(width: u32, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let image = RgbImage::from_fn(width, (width * 3 / 4).min(48), |x, y| {
        Rgb([(x * y % 256) as u8, x as u8, 90])
    });
    image.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn part(width: u32) -> Vec<u8> {
    part_of(&encoded(width, ImageFormat::Jpeg))
}

fn part_of(jpeg: &[u8]) -> Vec<u8> {
    [format!("--edge\r\nContent-Length: {}\r\n\r\n", jpeg.len()).as_bytes(), jpeg, b"\r\n"].concat()
}

fn with_segment(jpeg: &[u8], marker: u8, contents: &[u8]) -> Vec<u8> {
    let length = (contents.len() as u16 + 2).to_be_bytes();
    [&jpeg[..2], &[0xFF, marker], &length, contents, &jpeg[2..]].concat()
}

/// Answers one request with `first`, then with whatever is sent, and hangs up with the sender.
fn serve(first: Vec<u8>) -> (String, Sender<Vec<u8>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/stream", listener.local_addr().unwrap());
    let (sender, more) = mpsc::channel();
    thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
        std::iter::once(first).chain(more).try_for_each(|bytes| socket.write_all(&bytes))
    });
    (url, sender)
}

fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let pause = || thread::sleep(Duration::from_millis(2));
    (0..30_000)
        .find_map(|_| {
            probe().or_else(|| {
                pause();
                None
            })
        })
        .expect("it never happened")
}

fn frame(camera: &CameraStream, number: u64) -> Frame {
    eventually(|| camera.newest().filter(|frame| frame.number == number))
}

#[test]
fn a_repeated_frame_does_not_make_the_camera_younger_and_a_new_one_does() {
    let (url, server) = serve([STREAM.as_bytes(), &part(64)].concat());
    let camera = CameraStream::open(&url).unwrap();
    let first = frame(&camera, 0);
    server.send(part(64)).unwrap();
    frame(&camera, 1);
    let since_first = first.received.elapsed();
    assert!(camera.age() >= since_first);

    let before_change = Instant::now();
    server.send(part(32)).unwrap();
    assert_eq!(frame(&camera, 2).decode().unwrap().dimensions(), (32, 24));
    assert!(camera.age() <= before_change.elapsed());

    assert_eq!(camera.failure(), None);
    drop(server);
    assert_eq!(eventually(|| camera.failure()), "the stream ended");
}

#[test]
fn a_counter_in_a_comment_is_no_new_picture() {
    let jpeg = encoded(64, ImageFormat::Jpeg);
    let (url, server) = serve([STREAM.as_bytes(), &part_of(&jpeg)].concat());
    let camera = CameraStream::open(&url).unwrap();
    thread::sleep(Duration::from_millis(100));
    for number in 1..4 {
        server.send(part_of(&with_segment(&jpeg, 0xFE, &[number]))).unwrap();
        frame(&camera, number.into());
        assert!(camera.age() >= Duration::from_millis(100));
    }
}

#[test]
fn a_change_of_shape_ends_the_frames_and_is_named() {
    let (url, server) = serve([STREAM.as_bytes(), &part(64)].concat());
    let camera = CameraStream::open(&url).unwrap();
    thread::sleep(Duration::from_millis(100));
    server.send(part(96)).unwrap();
    assert_eq!(eventually(|| camera.failure()), "its frames changed shape, from 64×48 to 96×48");
}

#[test]
fn damaged_frames_at_the_start_are_skipped() {
    let jpeg = encoded(64, ImageFormat::Jpeg);
    let damaged = part_of(&jpeg[..jpeg.len() - 60]);
    let (url, _server) = serve([STREAM.as_bytes(), &damaged, &part_of(b"hi"), &part(32)].concat());
    assert_eq!(
        frame(&CameraStream::open(&url).unwrap(), 0).decode().unwrap().dimensions(),
        (32, 24)
    );
}

#[test]
fn a_phones_picture_is_turned_upright_and_what_follows_it_is_ignored() {
    let jpeg = encoded(64, ImageFormat::Jpeg);
    let plain = decode_image(&jpeg).unwrap();
    let turned = |orientation: u8| {
        let exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
        let exif = [exif, &[orientation][..], &[0; 6]].concat();
        decode_image(&with_segment(&jpeg, 0xE1, &exif)).unwrap()
    };
    assert_eq!(turned(1), plain);
    assert_eq!(turned(3), image::imageops::rotate180(&plain));
    assert_eq!(turned(6), image::imageops::rotate90(&plain));

    let video = b"\0\0\0\x18ftypmp42\xFF\xD9\x07\xFF\x10\xFF\xDA\x01";
    assert_eq!(decode_image(&[&jpeg[..], video].concat()).unwrap(), plain);
    // Neither a thumbnail's end nor the next picture's is this one's.
    let cut = &jpeg[..jpeg.len() - 60];
    for bytes in [with_segment(cut, 0xE2, &jpeg), [cut, &jpeg].concat()] {
        assert_eq!(decode_image(&bytes).unwrap_err().to_string(), "it is cut off");
    }
}

#[test]
fn a_video_gives_each_frame_once_and_a_bad_one_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("-a: video.mkv");
    // Five frames at uneven times, each lighter than the last.
    let frames = "color=size=64x48,format=gray,geq=lum=40*N,setpts=N*N*10,trim=end_frame=5";
    let mut ffmpeg = std::process::Command::new("ffmpeg");
    ffmpeg.args(["-v", "error", "-f", "lavfi", "-i", frames, "-vsync", "vfr", "-c:v", "ffv1"]);
    assert!(ffmpeg.arg(&path).status().unwrap().success());
    let levels = Video::open(&path).unwrap().map(|frame| frame.unwrap()[(9, 9)][0]);
    assert_eq!(levels.collect::<Vec<_>>(), [0, 40, 80, 120, 160]);

    let bytes = std::fs::read(&path).unwrap();
    for damaged in [&bytes[..bytes.len() * 3 / 4], b"hello"] {
        std::fs::write(&path, damaged).unwrap();
        let message = Video::open(&path).unwrap().last().unwrap().unwrap_err().to_string();
        assert!(message.contains("video.mkv: ffmpeg says"), "{message}");
    }
    assert!(Video::open("none.mp4").unwrap_err().to_string().contains("No such file"));
}

#[test]
fn parts_need_no_length() {
    let bare = |width| {
        [
            b"Content-Type: image/jpeg\r\n\r\n",
            &*encoded(width, ImageFormat::Jpeg),
            b"\r\n--edge\r\n",
        ]
        .concat()
    };
    let (url, _server) = serve([STREAM.as_bytes(), b"--edge\r\n", &bare(64), &bare(32)].concat());
    let camera = CameraStream::open(&url).unwrap();
    assert_eq!(frame(&camera, 1).decode().unwrap().dimensions(), (32, 24));
}

#[test]
fn a_server_that_is_no_camera_is_refused_with_the_reason() {
    for (reply, reason) in [
        ("HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n".to_owned(), "404"),
        ("HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>".to_owned(), "text/html"),
        (STREAM.to_owned(), "the stream ended"),
        (format!("{STREAM}--edge\r\nContent-Length: 99999999999\r\n\r\n"), "larger than 32 MiB"),
        (format!("{STREAM}--edge\r\nContent-Length: many\r\n\r\n"), "not a number"),
        (format!("{STREAM}--edge\r\nContent-Length: 2\r\n\r\nhi"), "neither JPEG nor PNG"),
        (format!("{STREAM}--edge\r\n\r\n{}", "x".repeat(33 << 20)), "larger than 32 MiB"),
    ] {
        let (url, _) = serve(reply.into_bytes());
        let message = CameraStream::open(&url).unwrap_err().to_string();
        assert!(message.contains(reason) && message.contains(&url), "{message}");
    }
    assert!(CameraStream::open("not an address").unwrap_err().to_string().contains("http://"));
}

#[test]
fn files_are_read_by_content_and_bad_ones_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("frame.dat");
    assert!(read_image(&path).unwrap_err().to_string().contains("No such file"));
    let (jpeg, png) = (encoded(64, ImageFormat::Jpeg), encoded(64, ImageFormat::Png));
    for bytes in [&jpeg, &png] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(read_image(&path).unwrap().dimensions(), (64, 48));
    }
    for (bytes, reason) in [
        (&jpeg[..jpeg.len() - 100], "cut off"),
        (&png[..png.len() / 2], "end of file"),
        (b"", "neither JPEG nor PNG"),
        (&encoded(8193, ImageFormat::Png), "8193 by 48"),
    ] {
        std::fs::write(&path, bytes).unwrap();
        let message = read_image(&path).unwrap_err().to_string();
        assert!(message.contains(reason) && message.contains("frame.dat"), "{message}");
    }
}

fn discs(colour: [u8; 3], discs: &[(f64, f64, f64)]) -> RgbImage {
    RgbImage::from_fn(320, 240, |x, y| {
        let covers = |&(cx, cy, radius): &(f64, f64, f64)| {
            (f64::from(x) + 0.5 - cx).hypot(f64::from(y) + 0.5 - cy) <= radius
        };
        Rgb(if discs.iter().any(covers) { colour } else { [170, 150, 120] })
    })
}

const MAGENTA: [u8; 3] = [220, 40, 200];

#[test]
fn the_marker_is_found_despite_speckle_but_not_beside_a_rival() {
    let found = detect_marker(&discs(MAGENTA, &[(100.0, 60.0, 7.0), (20.0, 20.0, 2.0)])).unwrap();
    assert_eq!(found.pixel, [100.0, 60.0]);
    assert!(found.score > 0.85);
    assert_eq!(prompt_pixel(found.pixel, 320, 240), [70, 56]);
    assert_eq!(detect_marker(&discs(MAGENTA, &[(100.0, 60.0, 7.0), (20.0, 20.0, 5.0)])), None);
}

#[test]
fn other_colours_sizes_and_shapes_are_not_the_marker() {
    for colour in [[220, 30, 30], [30, 30, 220], [230, 20, 90], [255, 255, 255]] {
        assert_eq!(detect_marker(&discs(colour, &[(100.0, 60.0, 7.0)])), None, "{colour:?}");
    }
    let streak: Vec<_> = (50..150).map(|x| (f64::from(x), 60.0, 2.0)).collect();
    for shape in [&[(100.0, 60.0, 1.0)], &[(100.0, 100.0, 60.0)], streak.as_slice()] {
        assert_eq!(detect_marker(&discs(MAGENTA, shape)), None);
    }
    assert_eq!(detect_marker(&RgbImage::new(0, 0)), None);
}

#[test]
fn the_prompts_pixel_stays_inside_the_square_and_off_its_origin() {
    let scaled = |pixel| prompt_pixel(pixel, 640, 480);
    assert_eq!(scaled([0.5, 0.5]), [1, 1]);
    assert_eq!(scaled([640.0, 480.0]), [223, 223]);
}
