//! Packet framing: header, length, byte stuffing and checksum.

use crc::{CRC_16_UMTS, Crc};

/// Every servo obeys this id.
pub const BROADCAST: u8 = 254;
/// The longest packet handled, in wire bytes. A whole control table fits.
pub const MAX_PACKET: usize = 1024;

const HEADER: [u8; 4] = [0xFF, 0xFF, 0xFD, 0x00];
const STUFFED: [u8; 3] = [0xFF, 0xFF, 0xFD];
/// Header, id and length.
const PREAMBLE: usize = 7;
static CHECKSUM: Crc<u16> = Crc::<u16>::new(&CRC_16_UMTS);

/// Instruction bytes, under the protocol manual's names.
#[allow(missing_docs)]
pub mod instruction {
    pub const PING: u8 = 0x01;
    pub const READ: u8 = 0x02;
    pub const WRITE: u8 = 0x03;
    pub const REBOOT: u8 = 0x08;
    pub const STATUS: u8 = 0x55;
    pub const SYNC_READ: u8 = 0x82;
    pub const SYNC_WRITE: u8 = 0x83;
    pub const FAST_SYNC_READ: u8 = 0x8A;
}

/// Values of a status packet's error byte, under the protocol manual's names.
#[allow(missing_docs)]
pub mod status_error {
    pub const INSTRUCTION: u8 = 2;
    pub const DATA_RANGE: u8 = 4;
    pub const DATA_LENGTH: u8 = 5;
    pub const DATA_LIMIT: u8 = 6;
    pub const ACCESS: u8 = 7;
    /// A flag beside the number: Hardware Error Status is set, and the data is still valid.
    pub const ALERT: u8 = 0x80;
}

/// The packet would exceed [`MAX_PACKET`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the packet would be longer than {MAX_PACKET} bytes")]
pub struct TooLong;

/// A packet's wire bytes, on the stack.
#[derive(Clone)]
pub struct Frame {
    bytes: [u8; MAX_PACKET],
    len: usize,
}

impl Frame {
    /// An instruction packet.
    pub fn new(
        id: u8,
        instruction: u8,
        params: impl IntoIterator<Item = u8>,
    ) -> Result<Self, TooLong> {
        let mut frame = Self::begin(id, instruction);
        for byte in params {
            frame.extend(&[byte])?;
            if frame.bytes[PREAMBLE..frame.len].ends_with(&STUFFED) {
                frame.extend(&[0xFD])?;
            }
        }
        frame.set_length(frame.len - PREAMBLE + 2);
        frame.append_checksum()?;
        Ok(frame)
    }

    /// A servo's reply.
    pub fn status(id: u8, error: u8, data: &[u8]) -> Result<Self, TooLong> {
        Self::new(id, instruction::STATUS, [error].into_iter().chain(data.iter().copied()))
    }

    /// The start of the joint reply to a Fast Sync Read of `count` bytes from each of `servos`.
    pub fn fast_status(servos: usize, count: usize) -> Self {
        let mut frame = Self::begin(BROADCAST, instruction::STATUS);
        frame.set_length(1 + servos * (count + 4));
        frame
    }

    /// Adds one servo's part to a [`Frame::fast_status`], which is never stuffed.
    pub fn append_block(&mut self, id: u8, error: u8, data: &[u8]) -> Result<(), TooLong> {
        self.extend(&[error, id])?;
        self.extend(data)?;
        self.append_checksum()
    }

    /// The bytes to put on the wire.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    fn begin(id: u8, instruction: u8) -> Self {
        let mut bytes = [0; MAX_PACKET];
        bytes[..4].copy_from_slice(&HEADER);
        bytes[4] = id;
        bytes[PREAMBLE] = instruction;
        Self { bytes, len: PREAMBLE + 1 }
    }

    fn set_length(&mut self, length: usize) {
        self.bytes[5..PREAMBLE].copy_from_slice(&(length as u16).to_le_bytes());
    }

    fn append_checksum(&mut self) -> Result<(), TooLong> {
        self.extend(&CHECKSUM.checksum(self.bytes()).to_le_bytes())
    }

    fn extend(&mut self, more: &[u8]) -> Result<(), TooLong> {
        self.bytes.get_mut(self.len..self.len + more.len()).ok_or(TooLong)?.copy_from_slice(more);
        self.len += more.len();
        Ok(())
    }
}

/// A received packet whose checksum matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet<'a> {
    /// The servo addressed, or the one replying.
    pub id: u8,
    /// One of [`instruction`].
    pub instruction: u8,
    /// The parameters, unstuffed. A status packet's start with its error byte.
    pub params: &'a [u8],
}

/// A packet began but failed its checksum, had an impossible length, or was cut short by the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damaged;

/// Finds packets in a byte stream, in constant time per byte.
pub struct Decoder {
    wire: [u8; MAX_PACKET],
    /// Bytes held of the current packet; zero between packets.
    len: usize,
    last_four: u32,
}

impl Default for Decoder {
    fn default() -> Self {
        Self { wire: [0; MAX_PACKET], len: 0, last_four: 0 }
    }
}

impl Decoder {
    /// Forgets a partly received packet.
    pub fn reset(&mut self) {
        self.len = 0;
        self.last_four = 0;
    }

    /// Takes one byte, and returns the packet that it ends, if any.
    pub fn push(&mut self, byte: u8) -> Option<Result<Packet<'_>, Damaged>> {
        self.last_four = self.last_four << 8 | u32::from(byte);
        let at_header = self.last_four.to_be_bytes() == HEADER;
        if self.len > 0 {
            self.wire[self.len] = byte;
            self.len += 1;
            if self.len >= PREAMBLE {
                let total =
                    PREAMBLE + usize::from(u16::from_le_bytes([self.wire[5], self.wire[6]]));
                let possible = (PREAMBLE + 3..=MAX_PACKET).contains(&total);
                if possible && self.len == total && self.checksum_matches() {
                    return Some(Ok(self.finish()));
                }
                if !at_header && (!possible || self.len == total) {
                    self.len = 0;
                    return Some(Err(Damaged));
                }
            }
        }
        // Stuffing keeps the header out of a packet's body, so it always starts a new packet.
        if at_header {
            let interrupted = self.len > 0;
            self.wire[..4].copy_from_slice(&HEADER);
            self.len = 4;
            return interrupted.then_some(Err(Damaged));
        }
        None
    }

    fn checksum_matches(&self) -> bool {
        let (covered, checksum) = self.wire[..self.len].split_at(self.len - 2);
        CHECKSUM.checksum(covered).to_le_bytes() == checksum
    }

    fn finish(&mut self) -> Packet<'_> {
        let body_end = self.len - 2;
        self.reset();
        let (mut from, mut to) = (PREAMBLE, PREAMBLE);
        while from < body_end {
            self.wire[to] = self.wire[from];
            to += 1;
            from += if self.wire[PREAMBLE..to].ends_with(&STUFFED) { 2 } else { 1 };
        }
        Packet {
            id: self.wire[4],
            instruction: self.wire[PREAMBLE],
            params: &self.wire[PREAMBLE + 1..to],
        }
    }
}
