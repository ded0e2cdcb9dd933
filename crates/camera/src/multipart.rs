//! Splits a `multipart/x-mixed-replace` body into its pictures.

use std::io::{self, BufRead, Read};

use crate::picture::{MAX_BYTES, too_large};

pub(crate) struct Parts<R> {
    body: R,
    /// Without its dashes, on whose number cameras disagree.
    boundary: Vec<u8>,
    is_at_headers: bool,
}

impl<R: BufRead> Parts<R> {
    pub fn new(content_type: &str, body: R) -> io::Result<Self> {
        let boundary = (content_type.split(';').filter_map(|field| field.split_once('=')))
            .find(|(name, _)| name.trim().eq_ignore_ascii_case("boundary"))
            .map(|(_, value)| value.trim().trim_matches('"').trim_start_matches('-'))
            .ok_or_else(|| io::Error::other(format!("it sends {content_type:?}, not a stream")))?;
        Ok(Self { body, boundary: boundary.into(), is_at_headers: false })
    }

    pub fn next_picture(&mut self) -> io::Result<Vec<u8>> {
        if !self.is_at_headers {
            self.read_to_boundary()?;
        }
        let length = self.read_headers()?;
        self.is_at_headers = length.is_none();
        match length {
            // With a length, the picture is ready without waiting for the next one to begin.
            Some(length) if length <= MAX_BYTES => {
                let mut picture = vec![0; length];
                self.body.read_exact(&mut picture)?;
                Ok(picture)
            }
            Some(_) => Err(too_large()),
            None => self.read_to_boundary(),
        }
    }

    /// Returns the Content-Length, if there is one.
    fn read_headers(&mut self) -> io::Result<Option<usize>> {
        let mut headers = Vec::new();
        let mut length = None;
        loop {
            let line = String::from_utf8_lossy(self.append_line(&mut headers)?);
            if line.trim().is_empty() {
                return Ok(length);
            }
            if let Some((name, value)) = line.split_once(':')
                && name.eq_ignore_ascii_case("content-length")
            {
                let unreadable = |_| io::Error::other("a frame's Content-Length is not a number");
                length = Some(value.trim().parse().map_err(unreadable)?);
            }
        }
    }

    /// Returns all that comes before the boundary's line.
    fn read_to_boundary(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            let start = bytes.len();
            let line = self.append_line(&mut bytes)?.trim_ascii_end();
            let dashes = line.strip_suffix(self.boundary.as_slice());
            if dashes.is_some_and(|d| d.len() >= 2 && d.iter().all(|&byte| byte == b'-')) {
                bytes.truncate(bytes[..start].trim_ascii_end().len());
                return Ok(bytes);
            }
        }
    }

    fn append_line<'a>(&mut self, bytes: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        let start = bytes.len();
        let room = (MAX_BYTES + 1 - start) as u64;
        if self.body.by_ref().take(room).read_until(b'\n', bytes)? == 0 {
            return Err(io::Error::other("the stream ended"));
        }
        if bytes.len() > MAX_BYTES { Err(too_large()) } else { Ok(&bytes[start..]) }
    }
}
