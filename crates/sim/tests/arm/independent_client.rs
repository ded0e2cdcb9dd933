//! The `dynamixel2` crate, which shares no code with ours, against the emulator on a pty.

use std::time::{Duration, Instant};

use dynamixel2::Bus;
use dynamixel2::instructions::SyncWriteData;
use firmware_bridge::serial::{PortError, SerialLink};
use tendon_sim::{Physics, PtyArm, World};
use tendon_tabletop::Tabletop;

fn served() -> PtyArm {
    PtyArm::start(World::new(Tabletop::empty(), Physics::default(), 0)).unwrap()
}

#[test]
fn dynamixel2_pings_reads_and_moves_the_emulator() {
    let arm = served();
    let mut bus = Bus::open(arm.path(), 1_000_000).unwrap();
    let models: Vec<_> = (1..=9).map(|id| bus.ping(id).unwrap().data.model).collect();
    assert_eq!(models, [1020, 1020, 1020, 1020, 1020, 1020, 1020, 1060, 1060]);
    let positions: Vec<_> = bus
        .sync_read_u32(&[1, 2, 3, 4, 5, 6, 7, 8], 132)
        .unwrap()
        .iter()
        .map(|reply| reply.data)
        .collect();
    assert_eq!(positions, [2048, 875, 875, 3058, 3058, 2048, 2570, 2048]);

    bus.write_u8(1, 64, 1).unwrap();
    assert!(bus.write_u8(1, 11, 1).is_err(), "EEPROM is locked under torque");
    bus.sync_write_u32(116, [SyncWriteData { motor_id: 1, data: 2150 }]).unwrap();
    let give_up = Instant::now() + Duration::from_secs(20);
    while bus.read_u32(1, 132).unwrap().data.abs_diff(2150) > 2 {
        assert!(Instant::now() < give_up, "the waist did not arrive");
    }
}

#[test]
fn a_second_client_is_refused_until_the_first_has_gone() {
    let arm = served();
    let first = SerialLink::open(arm.path(), 1_000_000).unwrap();
    assert!(matches!(SerialLink::open(arm.path(), 1_000_000), Err(PortError::Busy { .. })));
    drop(first);
    assert!(SerialLink::open(arm.path(), 1_000_000).is_ok());
}
