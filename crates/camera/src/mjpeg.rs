//! A camera that streams MJPEG over HTTP.

use std::io::{self, BufReader};

use crate::frames::Sink;
use crate::multipart::Parts;
use crate::picture::Encoded;

pub(crate) fn receive(url: &str, sink: &Sink) -> io::Result<()> {
    // A camera is on the local network: a proxy meant for the web would not reach it.
    let request = ureq::get(url).config().proxy(None).build();
    let (head, body) = request.call().map_err(ureq::Error::into_io)?.into_parts();
    let content_type = head.headers.get("content-type").and_then(|value| value.to_str().ok());
    let mut parts =
        Parts::new(content_type.unwrap_or_default(), BufReader::new(body.into_reader()))?;
    sink.fill(|| Ok(Some(Encoded::Compressed(parts.next_picture()?))))
}
