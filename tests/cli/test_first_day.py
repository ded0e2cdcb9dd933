"""A first day at the bench, in a real terminal."""

import math

from terminal import Terminal


def test_doctor_calibrate_jog_run_stop_reset_park(tendon, server):
    arm = server()
    doctor = Terminal(tendon, "doctor", "--port", arm.link, "--camera", arm.camera)
    doctor.wait_for("ok   camera")
    doctor.status()

    calibrate = Terminal(tendon, "calibrate", "gripper", *arm.arm)
    calibrate.wait_for("press Enter")
    assert arm.state()["writes"] == 0
    calibrate.watch(1.5)
    calibrate.press("\r")
    for asked in range(1, 6):
        calibrate.wait_for("pads:", times=asked)
        calibrate.press(f"9\x7f{2e3 * (arm.state()['finger_offset'] - 0.01):.1f}\r")
    calibrate.wait_for("Residual")
    assert calibrate.status() == 0

    jog = Terminal(tendon, "jog", *arm.arm)
    jog.wait_for("wrist_rotate")
    jog.hold("f", until=lambda: arm.state()["tool"][2] < 0.23)
    resting = arm.state()["tool"]
    jog.press("\x1b[A", 0.5)
    assert math.dist(arm.state()["tool"], resting) < 0.001, "only a held key moves the arm"
    assert resting[2] > 0.2
    jog.hold("r", until=lambda: "Held at the workspace" in "\n".join(jog.screen.display))
    assert arm.state()["tool"][2] < 0.303
    jog.press(" ")
    jog.wait_for("STOPPED (stop_key)")
    jog.answer("0", until="Reset.")
    jog.press("6")
    jog.hold("=", until=lambda: arm.state()["joints"][5] > -0.2)
    jog.press("q")
    assert jog.status() == 0

    source = ["--camera", arm.camera, "--model", tendon.demo_model]
    run = Terminal(tendon, "run", arm.task, *arm.arm, *source)
    run.wait_for("  2  ")
    run.press(" ")
    run.wait_for("Safety stop (stop_key)")
    run.wait_for("[r] reset")
    held = arm.state()
    run.answer("r", until="Reset.")
    assert all(arm.state()["torque_on"]) and abs(arm.state()["tool"][2] - held["tool"][2]) < 0.001
    run.watch(1)
    run.press("p")
    run.wait_for("parked")
    assert run.status() == 3
    assert not any(arm.state()["torque_on"]) and arm.state()["joints"][1] < -1.78
