//! The host's side of the protocol: requests, and replies awaited until a deadline.

use std::time::Duration;

use crate::control_table::Register;
use crate::link::{Link, LinkLost};
use crate::packet::{BROADCAST, Decoder, Frame, TooLong, instruction, status_error};

/// Why a request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum BusError {
    #[error(transparent)]
    Link(#[from] LinkLost),
    #[error(transparent)]
    TooLong(#[from] TooLong),
    #[error("servo {id} did not answer; check its cable")]
    Silent { id: u8 },
    #[error(
        "servo {id} refused the request with error {code}; see Status Packet in the ROBOTIS manual"
    )]
    Refused { id: u8, code: u8 },
}

/// One servo's reply.
#[derive(Clone, Copy, Debug)]
pub struct Status<'a> {
    /// Who sent it.
    pub id: u8,
    /// The servo has a hardware error; the data is still valid.
    pub alert: bool,
    /// Zero, or one of [`status_error`].
    pub error: u8,
    /// What was read.
    pub data: &'a [u8],
}

/// A chain of servos behind a link. Nothing here allocates.
pub struct Bus<L> {
    /// The link underneath.
    pub link: L,
    decoder: Decoder,
}

impl<L: Link> Bus<L> {
    /// Takes over `link`.
    pub fn new(link: L) -> Self {
        Self { link, decoder: Decoder::default() }
    }

    /// The link's time.
    pub fn now(&self) -> Duration {
        self.link.now()
    }

    /// Discards what has arrived, and what arrives until `deadline`.
    pub fn discard_until(&mut self, deadline: Duration) -> Result<(), LinkLost> {
        // A babbling link must not hold the caller past its deadline for long.
        let mut late_reads = 0;
        while late_reads < 16 && self.link.receive(&mut [0; 512], deadline)? > 0 {
            late_reads += u32::from(self.now() >= deadline);
        }
        self.decoder.reset();
        Ok(())
    }

    /// Returns the servo's model number.
    pub fn ping(&mut self, id: u8, deadline: Duration) -> Result<u16, BusError> {
        let mut reply = [0; 3];
        self.ask(id, instruction::PING, [], &mut reply, deadline)?;
        Ok(u16::from_le_bytes([reply[0], reply[1]]))
    }

    /// Calls `on_reply` with the id and model number of every servo that answers before `deadline`.
    /// They answer in order of id, about 3 ms apart.
    pub fn ping_all(
        &mut self,
        deadline: Duration,
        mut on_reply: impl FnMut(u8, u16),
    ) -> Result<(), BusError> {
        self.exchange(&Frame::new(BROADCAST, instruction::PING, [])?, deadline, |reply| {
            if let Some(Status { id, data: [low, high, _], .. }) = reply {
                on_reply(id, u16::from_le_bytes([*low, *high]));
            }
            false
        })
    }

    /// Fills `block` from the control table, starting at `address`.
    pub fn read(
        &mut self,
        id: u8,
        address: u16,
        block: &mut [u8],
        deadline: Duration,
    ) -> Result<(), BusError> {
        self.ask(id, instruction::READ, span(address, block.len()), block, deadline)
    }

    /// Restarts a servo, which turns its torque off.
    pub fn reboot(&mut self, id: u8, deadline: Duration) -> Result<(), BusError> {
        self.ask(id, instruction::REBOOT, [], &mut [], deadline)
    }

    /// Writes one register of several servos, given as (id, value). No servo replies, even to refuse.
    pub fn sync_write(
        &mut self,
        register: Register,
        values: impl IntoIterator<Item = (u8, i32)>,
    ) -> Result<(), BusError> {
        let entries = values
            .into_iter()
            .flat_map(|(id, value)| [id].into_iter().chain(register.encode(value)));
        let params = span(register.address, register.size).chain(entries);
        Ok(self.link.send(Frame::new(BROADCAST, instruction::SYNC_WRITE, params)?.bytes())?)
    }

    /// Reads `count` bytes at `address` from each of `ids`, calling `on_reply` for each whole reply.
    /// A silent servo silences those listed after it. Returns how many came, damaged ones included.
    pub fn sync_read(
        &mut self,
        address: u16,
        count: usize,
        ids: &[u8],
        deadline: Duration,
        mut on_reply: impl FnMut(Status),
    ) -> Result<usize, BusError> {
        let params = span(address, count).chain(ids.iter().copied());
        let frame = Frame::new(BROADCAST, instruction::SYNC_READ, params)?;
        let is_wanted = |status: Status| {
            status.error == 0 && status.data.len() == count && ids.contains(&status.id)
        };
        let mut heard = 0;
        self.exchange(&frame, deadline, |reply| {
            match reply {
                Some(status) if is_wanted(status) => on_reply(status),
                Some(_) => return false,
                // A damaged reply still took its turn: waiting for it would waste the time for a retry.
                None => {}
            }
            heard += 1;
            heard >= ids.len() || reply.is_some_and(|status| ids.last() == Some(&status.id))
        })?;
        Ok(heard)
    }

    fn ask(
        &mut self,
        id: u8,
        instruction: u8,
        params: impl IntoIterator<Item = u8>,
        data: &mut [u8],
        deadline: Duration,
    ) -> Result<(), BusError> {
        let mut outcome = Err(BusError::Silent { id });
        self.exchange(&Frame::new(id, instruction, params)?, deadline, |reply| {
            match reply.filter(|status| status.id == id) {
                Some(status) if status.error != 0 => {
                    outcome = Err(BusError::Refused { id, code: status.error })
                }
                Some(status) if status.data.len() == data.len() => {
                    data.copy_from_slice(status.data);
                    outcome = Ok(());
                }
                _ => return false,
            }
            true
        })?;
        outcome
    }

    /// Sends `frame` and shows replies (`None` if damaged) to `is_last` until it says so.
    fn exchange(
        &mut self,
        frame: &Frame,
        deadline: Duration,
        mut is_last: impl FnMut(Option<Status>) -> bool,
    ) -> Result<(), BusError> {
        self.discard_until(Duration::ZERO)?;
        self.link.send(frame.bytes())?;
        let mut buffer = [0; 512];
        loop {
            let expired = self.now() >= deadline;
            let count = self.link.receive(&mut buffer, deadline)?;
            for &byte in buffer.iter().take(count) {
                let reply = match self.decoder.push(byte) {
                    Some(Ok(packet)) => match (packet.instruction, packet.params) {
                        (instruction::STATUS, [error, data @ ..]) => Some(Status {
                            id: packet.id,
                            alert: error & status_error::ALERT != 0,
                            error: error & !status_error::ALERT,
                            data,
                        }),
                        _ => continue,
                    },
                    Some(Err(_)) => None,
                    None => continue,
                };
                if is_last(reply) {
                    return Ok(());
                }
            }
            if count == 0 || expired {
                return Ok(());
            }
        }
    }
}

fn span(address: u16, count: usize) -> impl Iterator<Item = u8> {
    address.to_le_bytes().into_iter().chain((count as u16).to_le_bytes())
}
