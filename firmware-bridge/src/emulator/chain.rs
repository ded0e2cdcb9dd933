//! Servos on one half-duplex wire: who hears a packet, who answers, and when the bytes arrive.

use std::collections::VecDeque;
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::servo::Servo;
use super::table;
use crate::control_table::*;
use crate::packet::{BROADCAST, Decoder, Frame, MAX_PACKET, Packet, instruction, status_error};

/// Replies that a host leaves unread beyond this are lost, as in an adapter's buffer.
const UNREAD_BYTES: usize = 4096;

/// What can go wrong between the host and the servos.
#[derive(Clone, Copy, Debug, Default)]
pub struct WireFaults {
    /// The share of packets, in either direction, that get a flipped bit or are cut short.
    pub damage_rate: f64,
    /// How many of the next Sync Reads get only damaged replies.
    pub garbled_reads: u32,
    /// The adapter holds each reply this long.
    pub latency: Duration,
    /// The cable is broken after this many servos.
    pub break_after: Option<usize>,
}

/// A daisy chain of emulated servos. It allocates only when made.
pub struct Chain {
    /// The servos, in cable order.
    pub servos: Vec<Servo>,
    /// The bit rate that the host uses. Servos set to another hear nothing.
    pub host_baud: u32,
    /// The state of the cable and adapter.
    pub faults: WireFaults,
    /// How many write or reboot instructions have arrived.
    pub writes_heard: u64,
    decoder: Decoder,
    unread: VecDeque<(Duration, u8)>,
    wire_free_at: Duration,
    garbling: bool,
    noise: ChaCha8Rng,
}

impl Chain {
    /// `seed` fixes which packets [`WireFaults::damage_rate`] hits.
    pub fn new(servos: Vec<Servo>, host_baud: u32, seed: u64) -> Self {
        Self {
            servos,
            host_baud,
            faults: WireFaults::default(),
            writes_heard: 0,
            decoder: Decoder::default(),
            unread: VecDeque::with_capacity(UNREAD_BYTES),
            wire_free_at: Duration::ZERO,
            garbling: false,
            noise: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    /// Takes bytes that the host sends at `now`.
    pub fn hear(&mut self, now: Duration, bytes: &[u8]) {
        self.wire_free_at = self.wire_free_at.max(now) + self.wire_time(bytes.len());
        let mut params = [0; MAX_PACKET];
        for &byte in bytes {
            let Some(Ok(packet)) = self.decoder.push(byte) else { continue };
            let params = &mut params[..packet.params.len()];
            params.copy_from_slice(packet.params);
            let packet = Packet { id: packet.id, instruction: packet.instruction, params };
            if !self.is_unlucky() {
                self.obey(packet);
            }
        }
    }

    /// When the next reply reaches the host.
    pub fn next_reply_at(&self) -> Option<Duration> {
        self.unread.front().map(|(due, _)| *due)
    }

    /// Moves the reply bytes that have arrived by `now` into `buffer`, and counts them.
    pub fn take_replies(&mut self, now: Duration, buffer: &mut [u8]) -> usize {
        let count =
            self.unread.iter().take(buffer.len()).take_while(|(due, _)| *due <= now).count();
        for (slot, (_, byte)) in buffer.iter_mut().zip(self.unread.drain(..count)) {
            *slot = byte;
        }
        count
    }

    fn obey(&mut self, packet: Packet) {
        let is_write = [instruction::WRITE, instruction::SYNC_WRITE, instruction::REBOOT]
            .contains(&packet.instruction);
        self.writes_heard += u64::from(is_write);
        self.garbling =
            packet.instruction == instruction::SYNC_READ && self.faults.garbled_reads > 0;
        self.faults.garbled_reads -= u32::from(self.garbling);
        for index in 0..self.servos.len() {
            if self.listens(index) {
                self.servos[index].hear();
            }
        }
        match (packet.instruction, span(packet.params)) {
            (instruction::STATUS, _) => {}
            (instruction::SYNC_READ, Some((address, count, ids))) => {
                for &id in ids {
                    let Some(index) = self.answerer(id) else { break };
                    self.answer_read(id, index, address, count);
                }
            }
            (instruction::FAST_SYNC_READ, Some((address, count, ids))) => {
                self.fast_sync_read(address, count, ids)
            }
            (instruction::SYNC_WRITE, Some((address, count, entries))) => {
                for entry in entries.chunks_exact(count + 1) {
                    self.write(entry[0], address, &entry[1..], false);
                }
            }
            _ => self.obey_single(packet),
        }
    }

    fn obey_single(&mut self, packet: Packet) {
        if let (instruction::WRITE, [low, high, data @ ..]) = (packet.instruction, packet.params) {
            let address = u16::from_le_bytes([*low, *high]).into();
            return self.write(packet.id, address, data, packet.id != BROADCAST);
        }
        for index in 0..self.servos.len() {
            let id = self.servos[index].get(ID) as u8;
            let named = id == packet.id;
            if !self.listens(index) || !(named || packet.id == BROADCAST) {
                continue;
            }
            match (packet.instruction, span(packet.params)) {
                (instruction::PING, _) => {
                    let [low, high, ..] = self.servos[index].get(MODEL_NUMBER).to_le_bytes();
                    let version = self.servos[index].get(FIRMWARE_VERSION) as u8;
                    self.reply(id, index, 0, Ok(&[low, high, version]));
                }
                (instruction::REBOOT, _) => {
                    if named {
                        self.reply(id, index, 2, Ok(&[]));
                    }
                    self.servos[index].restart();
                }
                (instruction::READ, Some((address, count, []))) if named => {
                    self.answer_read(id, index, address, count)
                }
                _ if named => self.reply(id, index, 2, Err(status_error::INSTRUCTION)),
                _ => {}
            }
        }
    }

    fn write(&mut self, id: u8, address: usize, data: &[u8], acknowledge: bool) {
        for index in 0..self.servos.len() {
            let servo = &self.servos[index];
            let named = servo.get(ID) == i32::from(id);
            let shadows =
                id < 253 && servo.get(SECONDARY_ID) == i32::from(id) && address >= RAM_START.into();
            if (named || shadows || id == BROADCAST) && self.listens(index) {
                let outcome = self.servos[index].write(address, data);
                if named && acknowledge {
                    self.reply(id, index, 2, outcome.map(|()| &[][..]));
                }
            }
        }
    }

    fn answer_read(&mut self, id: u8, index: usize, address: usize, count: usize) {
        let mut block = [0; table::SIZE];
        let outcome = match block.get_mut(..count) {
            Some(block) => self.servos[index].read(address, block).map(|()| &*block),
            None => Err(status_error::ACCESS),
        };
        self.reply(id, index, 1, outcome);
    }

    fn fast_sync_read(&mut self, address: usize, count: usize, ids: &[u8]) {
        let mut frame = Frame::fast_status(ids.len(), count);
        let mut block = [0; table::SIZE];
        let Some(block) = block.get_mut(..count) else { return };
        for &id in ids {
            let Some(index) = self.answerer(id) else { break };
            let error = self.servos[index].read(address, block).err().unwrap_or(0);
            if frame.append_block(id, error | self.alert(index), block).is_err() {
                return;
            }
        }
        self.transmit(Duration::ZERO, frame.bytes());
    }

    /// Sends a status packet, if the servo's Status Return Level is at least `level`.
    fn reply(&mut self, id: u8, index: usize, level: i32, outcome: Result<&[u8], u8>) {
        let servo = &self.servos[index];
        if servo.mute || servo.get(STATUS_RETURN_LEVEL) < level {
            return;
        }
        let delay = Duration::from_micros(2 * servo.get(RETURN_DELAY_TIME) as u64);
        let error = outcome.err().unwrap_or(0) | self.alert(index);
        if let Ok(frame) = Frame::status(id, error, outcome.unwrap_or(&[])) {
            self.transmit(delay, frame.bytes());
        }
    }

    fn transmit(&mut self, delay: Duration, bytes: &[u8]) {
        self.wire_free_at += delay + self.wire_time(bytes.len());
        if self.unread.len() + bytes.len() > UNREAD_BYTES {
            return;
        }
        let (due, start) = (self.wire_free_at + self.faults.latency, self.unread.len());
        self.unread.extend(bytes.iter().map(|&byte| (due, byte)));
        if self.garbling || self.is_unlucky() {
            let at = start + self.noise.random_range(0..bytes.len());
            if self.noise.random_bool(0.25) {
                self.unread.truncate(at);
            } else {
                self.unread[at].1 ^= 1 << self.noise.random_range(0..8);
            }
        }
    }

    fn is_unlucky(&mut self) -> bool {
        self.faults.damage_rate > 0.0 && self.noise.random::<f64>() < self.faults.damage_rate
    }

    fn alert(&self, index: usize) -> u8 {
        if self.servos[index].get(HARDWARE_ERROR_STATUS) == 0 { 0 } else { status_error::ALERT }
    }

    fn listens(&self, index: usize) -> bool {
        let baud = BAUD_RATES.get(self.servos[index].get(BAUD_RATE) as usize);
        self.faults.break_after.is_none_or(|last| index < last) && baud == Some(&self.host_baud)
    }

    fn answerer(&self, id: u8) -> Option<usize> {
        let index = self.servos.iter().position(|servo| servo.get(ID) == i32::from(id))?;
        let servo = &self.servos[index];
        (self.listens(index) && !servo.mute && servo.get(STATUS_RETURN_LEVEL) >= 1).then_some(index)
    }

    /// Ten bits a byte: start, eight of data, stop.
    fn wire_time(&self, bytes: usize) -> Duration {
        Duration::from_nanos(bytes as u64 * 10_000_000_000 / u64::from(self.host_baud.max(1)))
    }
}

/// Splits parameters that start with an address and a count.
fn span(params: &[u8]) -> Option<(usize, usize, &[u8])> {
    let [a, b, c, d, rest @ ..] = params else { return None };
    Some((u16::from_le_bytes([*a, *b]).into(), u16::from_le_bytes([*c, *d]).into(), rest))
}
