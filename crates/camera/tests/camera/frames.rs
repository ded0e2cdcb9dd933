//! Files, loopback streams and drawn markers.

use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use image::{ImageFormat, Rgb, RgbImage};
use tendon_camera::{Detection, Feed, Frame, detect_marker, read_image};

const STREAM: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=\"edge\"\r\n\r\n";

fn encoded(width: u32, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let image = RgbImage::from_fn(width, 48, |x, y| Rgb([(x * y % 256) as u8, x as u8, 90]));
    image.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn part(width: u32) -> Vec<u8> {
    let jpeg = encoded(width, ImageFormat::Jpeg);
    [format!("--edge\r\nContent-Length: {}\r\n\r\n", jpeg.len()).as_bytes(), &jpeg, b"\r\n"]
        .concat()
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

fn frame(camera: &Feed, number: u64) -> Frame {
    eventually(|| camera.newest().filter(|frame| frame.number == number))
}

#[test]
fn a_repeated_frame_does_not_make_the_camera_younger_and_a_new_one_does() {
    let (url, server) = serve([STREAM.as_bytes(), &part(64)].concat());
    let camera = Feed::open(&url).unwrap();
    let first = frame(&camera, 0);
    server.send(part(64)).unwrap();
    frame(&camera, 1);
    let since_first = first.received.elapsed();
    assert!(camera.age() >= since_first);

    let before_change = Instant::now();
    server.send(part(32)).unwrap();
    assert_eq!(frame(&camera, 2).decode().unwrap().dimensions(), (32, 48));
    assert!(camera.age() <= before_change.elapsed());

    assert_eq!(camera.failure(), None);
    drop(server);
    assert_eq!(eventually(|| camera.failure()), "the stream ended");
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
    let camera = Feed::open(&url).unwrap();
    assert_eq!(frame(&camera, 1).decode().unwrap().dimensions(), (32, 48));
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
        let message = Feed::open(&url).unwrap_err().to_string();
        assert!(message.contains(reason) && message.contains(&url), "{message}");
    }
    assert!(Feed::open("not an address").unwrap_err().to_string().contains("http://"));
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
    assert_eq!(found.prompt_pixel(320, 240), [70, 56]);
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
    let scaled = |pixel| Detection { pixel, score: 1.0 }.prompt_pixel(640, 480);
    assert_eq!(scaled([0.5, 0.5]), [1, 1]);
    assert_eq!(scaled([640.0, 480.0]), [223, 223]);
}
