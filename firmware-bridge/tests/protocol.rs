//! The codec against the manual's and the SDK's packets, and the emulator against the manual.

use std::time::Duration;

use firmware_bridge::control_table::*;
use firmware_bridge::emulator::{Chain, Servo};
use firmware_bridge::packet::{BROADCAST, Damaged, Decoder, Frame, instruction, status_error};
use firmware_bridge::serial::{PortError, SerialLink, other_holder};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

type Decoded = Result<(u8, u8, Vec<u8>), Damaged>;

fn cases(kind: &str) -> Vec<Value> {
    let file: Value = serde_json::from_str(include_str!("data/packets.json")).unwrap();
    file[kind].as_array().unwrap().clone()
}

fn bytes(hex: &Value) -> Vec<u8> {
    hex.as_str()
        .unwrap()
        .split_whitespace()
        .map(|byte| u8::from_str_radix(byte, 16).unwrap())
        .collect()
}

fn byte(number: &Value) -> u8 {
    number.as_u64().unwrap() as u8
}

fn decode(wire: &[u8]) -> Vec<Decoded> {
    let mut decoder = Decoder::default();
    wire.iter()
        .filter_map(|&byte| {
            Some(
                decoder
                    .push(byte)?
                    .map(|packet| (packet.id, packet.instruction, packet.params.to_vec())),
            )
        })
        .collect()
}

#[test]
fn instructions_match_both_ways() {
    for case in cases("instructions") {
        let (id, instruction, params) =
            (byte(&case["id"]), byte(&case["instruction"]), bytes(&case["params"]));
        assert_eq!(
            Frame::new(id, instruction, params.clone()).unwrap().bytes(),
            bytes(&case["wire"]),
            "{}",
            case["name"]
        );
        assert_eq!(decode(&bytes(&case["wire"])), [Ok((id, instruction, params))]);
    }
}

#[test]
fn statuses_match_both_ways() {
    for case in cases("statuses") {
        let (id, error, data) = (byte(&case["id"]), byte(&case["error"]), bytes(&case["params"]));
        assert_eq!(
            Frame::status(id, error, &data).unwrap().bytes(),
            bytes(&case["wire"]),
            "{}",
            case["name"]
        );
        assert_eq!(
            decode(&bytes(&case["wire"])),
            [Ok((id, instruction::STATUS, [vec![error], data].concat()))]
        );
    }
}

#[test]
fn fast_sync_read_replies_match() {
    for case in cases("fast_sync_read_replies") {
        let blocks = case["blocks"].as_array().unwrap();
        let mut frame = Frame::fast_status(blocks.len(), bytes(&blocks[0]["data"]).len());
        for block in blocks {
            frame
                .append_block(byte(&block["id"]), byte(&block["error"]), &bytes(&block["data"]))
                .unwrap();
        }
        assert_eq!(frame.bytes(), bytes(&case["wire"]));
    }
}

#[test]
fn damaged_packets_are_rejected_and_noise_is_skipped() {
    let outcomes: Vec<_> =
        cases("damaged").iter().map(|case| decode(&bytes(&case["wire"]))).collect();
    assert_eq!(
        outcomes,
        [vec![Err(Damaged)], vec![], vec![Ok((1, instruction::STATUS, vec![0, 0xA6, 0, 0, 0]))]]
    );
}

#[test]
fn any_packet_is_found_after_any_damage() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for _ in 0..20_000 {
        let params: Vec<u8> = (0..random.random_range(0..24))
            .map(|_| *[0xFF, 0xFF, 0xFD, 0, 7].choose(&mut random).unwrap())
            .collect();
        let frame = Frame::new(3, instruction::WRITE, params.clone()).unwrap();
        let mut damaged = frame.bytes().to_vec();
        let at = random.random_range(0..damaged.len() - 1);
        if random.random() {
            damaged.truncate(at)
        } else {
            damaged[at] ^= 1 << random.random_range(0..8)
        }
        let found: Vec<_> =
            decode(&[&damaged, frame.bytes()].concat()).into_iter().flatten().collect();
        assert_eq!(found, [(3, instruction::WRITE, params)]);
    }
}

fn pair() -> Chain {
    let mut servos = vec![Servo::new(XM430_W350); 2];
    servos[1].set(ID, 2);
    servos[1].set(SECONDARY_ID, 1);
    Chain::new(servos, FACTORY_BAUD, 0)
}

/// The id and the error byte, then the data, of each reply.
fn ask(chain: &mut Chain, id: u8, instruction: u8, params: &[u8]) -> Vec<(u8, Vec<u8>)> {
    chain
        .hear(Duration::ZERO, Frame::new(id, instruction, params.iter().copied()).unwrap().bytes());
    let mut buffer = [0; 512];
    let count = chain.take_replies(Duration::MAX, &mut buffer);
    decode(&buffer[..count]).into_iter().flatten().map(|(id, _, params)| (id, params)).collect()
}

fn write(chain: &mut Chain, register: Register, value: i32) -> u8 {
    let params: Vec<_> =
        register.address.to_le_bytes().into_iter().chain(register.encode(value)).collect();
    ask(chain, 1, instruction::WRITE, &params)[0].1[0]
}

#[test]
fn writes_obey_locks_and_limits_and_shadows_follow_only_ram() {
    let mut chain = pair();
    assert_eq!(write(&mut chain, MAX_POSITION_LIMIT, 3000), 0);
    assert_eq!(write(&mut chain, TORQUE_ENABLE, 1), 0);
    assert_eq!(
        (chain.servos[1].get(MAX_POSITION_LIMIT), chain.servos[1].has_torque()),
        (4095, true)
    );
    assert_eq!(write(&mut chain, OPERATING_MODE, 16), status_error::ACCESS);
    assert_eq!(write(&mut chain, PRESENT_POSITION, 0), status_error::ACCESS);
    assert_eq!(write(&mut chain, GOAL_POSITION, 3001), status_error::DATA_LIMIT);
    assert_eq!(write(&mut chain, TORQUE_ENABLE, 2), status_error::DATA_RANGE);
    assert_eq!(
        ask(&mut chain, 1, instruction::WRITE, &[116, 0, 1])[0].1,
        [status_error::DATA_LENGTH]
    );
}

#[test]
fn a_silent_servo_silences_those_after_it() {
    let mut chain = pair();
    chain.servos[0].mute = true;
    assert_eq!(ask(&mut chain, BROADCAST, instruction::SYNC_READ, &[7, 0, 1, 0, 1, 2]), []);
    assert_eq!(
        ask(&mut chain, BROADCAST, instruction::SYNC_READ, &[7, 0, 1, 0, 2, 1]),
        [(2, vec![0, 2])]
    );
}

#[test]
fn a_hard_stall_shuts_a_servo_down_until_it_is_rebooted() {
    for (pwm, survives) in [(350, true), (600, true), (700, false)] {
        let mut chain = pair();
        for (register, value) in [(OPERATING_MODE, 16), (GOAL_PWM, pwm), (TORQUE_ENABLE, 1)] {
            assert_eq!(write(&mut chain, register, value), 0);
        }
        for _ in 0..4000 {
            chain.servos[0].run(0.001);
        }
        assert_eq!(
            write(&mut chain, TORQUE_ENABLE, 1),
            if survives { 0 } else { status_error::ALERT }
        );
        assert_eq!(chain.servos[0].has_torque(), survives);
        ask(&mut chain, 1, instruction::REBOOT, &[]);
        assert_eq!((write(&mut chain, TORQUE_ENABLE, 1), chain.servos[0].has_torque()), (0, true));
    }
}

#[test]
fn indirect_addresses_gather_bytes() {
    let mut chain = pair();
    ask(&mut chain, 1, instruction::WRITE, &[168, 0, 146, 0, 7, 0]);
    assert_eq!(ask(&mut chain, 1, instruction::READ, &[224, 0, 2, 0]), [(1, vec![0, 25, 1])]);
}

#[test]
fn each_unusable_port_has_its_own_remedy() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let message = |path: &str| SerialLink::open(path.as_ref(), 9600).err().unwrap().to_string();
    assert!(message("/dev/no-such-port").contains("plug in"));
    assert!(message(file.path().to_str().unwrap()).contains("not a serial port"));
    assert!(
        PortError::from_errno(file.path(), rustix::io::Errno::ACCESS)
            .to_string()
            .contains("dialout")
    );

    assert_eq!(other_holder(file.path()), None);
    let mut holder = std::process::Command::new("sleep")
        .arg("60")
        .stdin(file.reopen().unwrap())
        .spawn()
        .unwrap();
    let found = other_holder(file.path());
    holder.kill().unwrap();
    holder.wait().unwrap();
    assert!(found.unwrap().ends_with(&format!("(pid {})", holder.id())));
}
