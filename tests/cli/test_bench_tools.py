"""`doctor` and `servo`, against `sim serve`."""

import fcntl
import json
import os

import pytest


def failures(tendon, *args):
    """The failed checks' remedies by name. Real-time rights depend on who runs the tests."""
    done = tendon.start("doctor", *args)
    checks = json.loads(done.communicate(timeout=60)[0])["checks"]
    assert done.returncode == (0 if all(check["ok"] for check in checks) else 1)
    failed = {check["name"]: check["remedy"] for check in checks if not check["ok"]}
    failed.pop("realtime", None)
    return failed


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_doctor_passes_a_healthy_arm_and_writes_nothing(tendon, server):
    arm = server()
    assert failures(tendon, "--port", arm.link, "--camera", arm.camera) == {}
    assert arm.state()["writes"] == 0


@pytest.mark.parametrize(
    "fault, check, words",
    [
        ("no_power", "servos", "12 V"),
        ("chain_break", "servos", "cable after servo 3"),
        ("wrong_model", "servos", "expected 1020"),
        ("wrong_baud", "servos", "57600"),
        ("wrong_mode", "servo_settings", "Operating Mode is 3"),
        ("wrong_offset", "servo_settings", "Homing Offset is 200"),
        ("twins_disagree", "twins", "provision shoulder_shadow"),
        ("voltage", "voltage", "9.7 V"),
        ("overheat", "heat", "servo 2"),
        ("servo_error", "servo_errors", "servo reboot 6"),
        ("slow_link", "round_trip", "latency_timer"),
        ("return_delay", "round_trip", "Return Delay Time is 250"),
        ("camera_frozen", "camera", "does not change"),
    ],
)
def test_doctor_names_a_fault_in_the_arm(tendon, server, fault, check, words):
    arm = server("--fault", f"{fault}@0")
    camera = ["--camera", arm.camera] if check == "camera" else []
    failed = failures(tendon, "--port", arm.link, *camera)
    assert list(failed) == [check] and words in failed[check], str(failed)


def test_doctor_names_faults_in_the_set_up(tendon, server, tmp_path):
    arm, root = server(), tmp_path / "root"
    assert "plug in" in failures(tendon, "--port", tmp_path / "none")["adapter"]
    with open(os.open(arm.link, os.O_RDWR | os.O_NOCTTY)) as port:
        fcntl.flock(port, fcntl.LOCK_EX)
        assert "in use" in failures(tendon, "--port", arm.link)["port_free"]
    assert "GGUF" in failures(tendon, "--port", arm.link, "--model", __file__)["model"]

    device = os.path.basename(os.path.realpath(arm.link))
    modes = "< POWER_MODEL ID=0 NAME=MAXN >\n< POWER_MODEL ID=2 NAME=MODE_30W >\n"
    files = {
        f"sys/bus/usb-serial/devices/{device}/latency_timer": "16\n",
        "proc/meminfo": "MemTotal: 8000000 kB\nMemAvailable: 1000 kB\n",
        "etc/nv_tegra_release": "# R36\n",
        "etc/nvpmodel.conf": modes,
        "var/lib/nvpmodel/status": "pmode:0002 fmode:quiet",
        "rig.toml": "version = 1\n[stop_button]\nchip = '/dev/no-gpio'\nline = 3\n",
    }
    write_files(root, files)
    flags = ["--root", root, "--rig", root / "rig.toml", "--model", tendon.demo_model]
    failed = failures(tendon, "--port", arm.link, *flags)
    assert set(failed) == {"usb_latency", "memory", "cuda", "power_mode", "rig"}
    assert "nvpmodel -m 0" in failed["power_mode"] and "gpioinfo" in failed["rig"]


def test_doctor_finds_the_adapter_by_its_usb_id(tendon, tmp_path):
    assert "no U2D2" in failures(tendon, "--root", tmp_path)["adapter"]
    usb = tmp_path / "sys/devices/1-2"
    write_files(usb, {"idVendor": "0403\n", "idProduct": "6014\n", "1-2:1.0/ttyUSB77/port": ""})
    (tmp_path / "sys/bus/usb-serial/devices").mkdir(parents=True)
    (tmp_path / "sys/bus/usb-serial/devices/ttyUSB77").symlink_to(usb / "1-2:1.0/ttyUSB77")
    assert "/dev/ttyUSB77" in failures(tendon, "--root", tmp_path)["adapter"]


def test_a_replacement_shadow_is_found_and_provisioned(tendon, server):
    arm = server("--fault", "new_servo@0")
    port = ["--port", arm.link]
    found = [(servo["id"], servo["baud"]) for servo in tendon("servo", "scan", *port)["servos"]]
    assert found == [(1, 57600)] + [(id, 1_000_000) for id in (1, 2, 3, 4, 6, 7, 8, 9)]

    declined = tendon("servo", "provision", "elbow_shadow", *port, input="n\n", status=1)
    assert "ID 1 → 5" in declined["stderr"] and arm.state()["writes"] == 0
    tendon("servo", "provision", "elbow_shadow", *port, input="y\n")
    assert failures(tendon, *port) == {}


def test_provision_finds_a_servo_at_the_bit_rate_that_is_given(tendon, server):
    port = ["--port", server().link, "--yes"]
    tendon("servo", "write", "elbow_shadow", "baud_rate", 2, *port)
    # The waist has id 1 at this rate, and must not be taken for a new servo.
    missed = tendon("servo", "provision", "elbow_shadow", "--baud", 1_000_000, *port, status=1)
    assert "tendon servo scan" in missed["error"]
    done = tendon("servo", "provision", "elbow_shadow", "--baud", 115_200, *port)
    assert done["changes"] == [{"register": "Baud Rate", "from": 2, "to": 3}]


def test_provision_aligns_a_pair_and_the_backup_restores_it(tendon, server):
    port = ["--port", server("--fault", "twins_disagree@0").link]
    done = tendon("servo", "provision", 3, *port, "--yes")
    assert done["changes"] == [{"register": "Homing Offset", "from": 30, "to": 0}]
    tendon("servo", "restore", 3, done["backup"], *port, "--yes")
    assert tendon("servo", "read", 3, "homing_offset", *port)["registers"] == {"Homing Offset": 30}


def test_nothing_drops_or_moves_a_holding_arm_unasked(tendon, server):
    arm = server()
    tendon("jog", *arm.arm, "--gripper", 1)
    port, writes = ["--port", arm.link, "--yes"], arm.state()["writes"]
    for command, words in [
        (["write", "shoulder", "torque-enable", 0], "--supported"),
        (["write", 2, "Position P Gain", 0], "--supported"),
        (["write", 2, "operating_mode", 16], "tendon park"),
        (["write", 1, "goal_position", 3000, "--supported"], "tendon jog"),
        (["write", "gripper", "goal-pwm", 885, "--supported"], "tendon jog"),
        (["write", 1, "led", 256], "does not fit"),
        (["reboot", 4], "--supported"),
        (["provision", 3], "tendon park"),
    ]:
        assert words in tendon("servo", *command, *port, status=1)["error"]
    assert arm.state()["writes"] == writes
    tendon("servo", "write", 1, "led", 1, *port)
    tendon("servo", "reboot", "gripper", *port, "--supported")
    assert arm.state()["torque_on"] == [True] * 8 + [False]


def test_an_id_that_is_taken_is_refused_and_a_reboot_clears_an_error(tendon, server):
    port = ["--port", server("--fault", "servo_error@0").link]
    assert (
        "already has id 2"
        in tendon("servo", "write", 1, "id", 2, *port, "--yes", status=1)["error"]
    )
    tendon("servo", "reboot", 6, *port)
    assert failures(tendon, *port) == {}
