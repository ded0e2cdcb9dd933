//! Any bytes at all, and then the same bytes inside a sound packet, through the decoder and the emulator.
#![no_main]

use std::time::Duration;

use firmware_bridge::control_table::{FACTORY_BAUD, XM430_W350};
use firmware_bridge::emulator::{Chain, Servo};
use firmware_bridge::packet::{Decoder, Frame, Packet};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut decoder = Decoder::default();
    for &byte in bytes {
        decoder.push(byte);
    }

    let [id @ (0..=252 | 254), instruction @ 0..=0xFC, params @ ..] = bytes else { return };
    let Ok(frame) = Frame::new(*id, *instruction, params.iter().copied()) else { return };
    decoder.reset();
    let (last, rest) = frame.bytes().split_last().unwrap();
    assert!(rest.iter().all(|&byte| decoder.push(byte).is_none()), "a sound packet was cut short");
    assert_eq!(
        decoder.push(*last),
        Some(Ok(Packet { id: *id, instruction: *instruction, params }))
    );

    let mut chain = Chain::new(vec![Servo::new(XM430_W350)], FACTORY_BAUD, 0);
    chain.hear(Duration::ZERO, frame.bytes());
    assert!(chain.servos[0].run(0.001).is_finite());
});
