//! A line of text, typed or piped.

use std::io::{BufRead, IsTerminal, Read};
use std::sync::mpsc::{Receiver, sync_channel};
use std::task::Poll;

use anyhow::anyhow;
use encoding_rs::{Decoder, UTF_8};
use tendon_record::text::printable;
use unicode_width::UnicodeWidthStr;

const MAX_BYTES: usize = 4096;
const ESCAPE: u8 = 0x1B;
const CTRL_D: char = '\x04';
const CTRL_U: char = '\x15';

/// The terminal does not edit lines itself, because a stop key must arrive at once.
pub struct Line {
    text: String,
    /// A letter's bytes may come in two reads.
    decoder: Decoder,
}

impl Default for Line {
    fn default() -> Self {
        Self { text: String::new(), decoder: UTF_8.new_decoder_with_bom_removal() }
    }
}

impl Line {
    /// Applies `reads` of the terminal until one ends the line. `None` for the end of input.
    pub fn edit(
        &mut self,
        reads: impl Iterator<Item = Vec<u8>>,
        echo: &mut impl FnMut(String),
    ) -> Poll<Option<String>> {
        for read in reads.filter(|read| read[0] != ESCAPE) {
            let room = self.decoder.max_utf8_buffer_length(read.len()).unwrap_or_default();
            let mut typed = String::with_capacity(room);
            let _ = self.decoder.decode_to_string(&read, &mut typed, false);
            for key in typed.replace('\t', " ").chars() {
                match key {
                    '\n' | '\r' => {
                        echo("\n".into());
                        return Poll::Ready(Some(std::mem::take(&mut self.text)));
                    }
                    CTRL_D if self.text.is_empty() => {
                        echo("\n".into());
                        return Poll::Ready(None);
                    }
                    '\x7f' | '\x08' => echo(self.erase(|text| _ = text.pop())),
                    CTRL_U => echo(self.erase(String::clear)),
                    _ if key.is_control() || self.text.len() >= MAX_BYTES => {}
                    _ => {
                        self.text.push(key);
                        echo(printable(&key.to_string()));
                    }
                }
            }
        }
        Poll::Pending
    }

    /// Returns what rubs it off the screen too.
    fn erase(&mut self, shorten: impl FnOnce(&mut String)) -> String {
        let before = printable(&self.text).width();
        shorten(&mut self.text);
        "\x08 \x08".repeat(before.saturating_sub(printable(&self.text).width()))
    }
}

/// The lines of standard input. One that cannot be read whole ends them: half an instruction is
/// another instruction.
pub fn read_piped() -> Receiver<anyhow::Result<String>> {
    let (sender, lines) = sync_channel(1);
    // Reading a terminal from the background would freeze the program, control thread and all.
    if std::io::stdin().is_terminal() {
        return lines;
    }
    std::thread::spawn(move || {
        loop {
            let mut line = String::new();
            let read = std::io::stdin().lock().take(MAX_BYTES as u64 + 1).read_line(&mut line);
            let line = match read {
                Ok(0) => return,
                Ok(..=MAX_BYTES) => Ok(line),
                Ok(_) => Err(anyhow!("a line of input is too long; keep it to {MAX_BYTES} bytes")),
                Err(cause) => Err(anyhow!("cannot read a line of input: {cause}; send UTF-8 text")),
            };
            let is_last = line.is_err();
            if sender.send(line).is_err() || is_last {
                return;
            }
        }
    });
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The line, and what was echoed.
    fn typed(reads: &[&[u8]]) -> (Poll<Option<String>>, String) {
        let mut shown = String::new();
        let reads = reads.iter().map(|read| read.to_vec());
        (Line::default().edit(reads, &mut |text| shown += &text), shown)
    }

    #[test]
    fn every_letter_arrives_however_the_reads_split_it() {
        let text = "crème −1.5 碗\n";
        let bytes: Vec<_> = text.as_bytes().chunks(1).collect();
        for reads in [&bytes[..], &[text.as_bytes()]] {
            assert_eq!(typed(reads), (Poll::Ready(Some(text.trim().into())), text.into()));
        }
    }

    #[test]
    fn backspace_takes_a_whole_letter_and_arrows_are_not_text() {
        let (line, shown) = typed(&["é碗".as_bytes(), b"\x1b[A", b"\x7f\r"]);
        assert_eq!(line, Poll::Ready(Some("é".into())));
        assert_eq!(shown, "é碗\x08 \x08\x08 \x08\n");
        assert_eq!(typed(&[b"go\x04\x15\x04"]).0, Poll::Ready(None));
    }
}
