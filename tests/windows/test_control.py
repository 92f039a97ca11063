"""Jobs, pauses, Ctrl-C and kills. A command that runs adds to the file `ticks`."""

import fcntl
import os
import pty
import struct
import termios
import threading
import time
from contextlib import contextmanager

import pytest
from processes import wait_until

TICKING = ["--", "stand-in", "tick", "ticks"]


def ticks(wine):
    file = wine.folder / "ticks"
    return file.stat().st_size if file.exists() else 0


def is_ticking(wine, seconds=0.5):
    before = ticks(wine)
    time.sleep(seconds)
    return ticks(wine) > before


@contextmanager
def running(wine, *arguments, **options):
    with wine.start(*arguments, **options) as process:
        try:
            yield process
        finally:
            process.kill()
            (wine.folder / "ticks.stop").touch()


@contextmanager
def in_console(wine, *arguments):
    """Wine gives a console to a program that is started on a terminal."""
    leader, follower = pty.openpty()
    fcntl.ioctl(follower, termios.TIOCSWINSZ, struct.pack("4H", 50, 120, 0, 0))
    screen = bytearray()

    def read_screen():
        try:
            while chunk := os.read(leader, 4096):
                screen.extend(chunk)
        except OSError:
            return

    streams = dict.fromkeys(["stdin", "stdout", "stderr"], follower)
    take_terminal = {
        "start_new_session": True,
        "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    }
    with running(wine, *arguments, **streams, **take_terminal) as process:
        os.close(follower)
        threading.Thread(target=read_screen, daemon=True).start()
        yield process, screen, lambda: os.write(leader, b"\x03")


def sensor(wine, celsius):
    (wine.folder / "new").write_text(f"{celsius}\n")
    (wine.folder / "new").replace(wine.folder / "température")
    return ["--sensor", ".\\température"]


def test_jobs_run_with_their_paths_logs_and_codes(wine):
    lines = ["mésange: stand-in list C:\\a\\b 'two words'", "stand-in warn no exit 3"]
    (wine.folder / "jobs.txt").write_text("\r\n".join(lines), encoding="utf-16")
    summary = wine("jobs", "jobs.txt", "--settle-time", 0, "--log-dir", "logs", *sensor(wine, 40))
    assert summary.returncode == 1, summary.stderr
    logs = {log.stem: log.read_text() for log in (wine.folder / "logs").glob("*.log")}
    assert logs == {"mésange": "<C:\\a\\b>\n<two words>\n", "stand-in-warn-no-exit-3": "no\n"}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [("aux: stand-in", "on Windows"), ("a: stand-in\nA: stand-in", "duplicate")],
)
def test_a_name_that_windows_cannot_keep_is_refused(wine, lines, cause):
    (wine.folder / "jobs.txt").write_text(lines)
    done = wine("jobs", "jobs.txt", *sensor(wine, 40))
    assert done.returncode == 2
    assert cause in " ".join(done.stderr.split())


def test_without_a_sensor_the_other_ways_are_named(wine):
    done = wine("govern", *TICKING)
    message = " ".join(done.stderr.split())
    assert done.returncode == 4
    assert "Windows has no CPU temperature sensor that an ordinary user can read" in message
    assert "--sensor-command" in message
    assert "gpu" in message
    assert ticks(wine) == 0


def test_govern_passes_on_the_streams_and_the_code(wine):
    command = ["--", "stand-in", "say", "音", "warn", "no", "exit", 7]
    done = wine("govern", "--sensor-command", "echo 40", *command)
    assert (done.stdout, done.stderr, done.returncode) == ("音\n", "no\n", 7)


def test_a_command_that_govern_has_paused_goes_on_when_govern_is_killed(wine):
    slowly = ["--period", "10s", "--target-temp", 50]
    with running(wine, "govern", *slowly, *sensor(wine, 99), *TICKING) as process:
        wait_until(lambda: ticks(wine) > 0 and not is_ticking(wine, 1))
        process.kill()
        process.wait()
        wait_until(lambda: is_ticking(wine))


def test_a_trial_ends_when_batchfit_is_killed(wine):
    with running(wine, "max", *TICKING, "say", "__BATCH__") as process:
        wait_until(lambda: ticks(wine) > 0)
        process.kill()
        wait_until(lambda: not is_ticking(wine, 1))


def test_ctrl_c_ends_the_trial_and_then_batchfit(wine):
    with in_console(wine, "max", *TICKING, "say", "__BATCH__") as (process, screen, press_ctrl_c):
        wait_until(lambda: ticks(wine) > 0)
        press_ctrl_c()
        assert process.wait(60) == 130
        assert not is_ticking(wine)
        wait_until(lambda: b"nterrupted" in screen)


def test_ctrl_c_is_left_to_a_governed_command(wine):
    command = ["--", "stand-in", "catch", "write", "ticks", "x", "await-interrupt", "exit", 5]
    with in_console(wine, "govern", *sensor(wine, 40), *command) as (process, _, press_ctrl_c):
        wait_until(lambda: ticks(wine) > 0)
        press_ctrl_c()
        assert process.wait(60) == 5


def test_a_console_gets_colours_and_unicode(wine):
    with in_console(wine, "report", "音.json") as (process, screen, _):
        assert process.wait(60) == 2
        wait_until(lambda: "音".encode() in screen)
    assert b"[31m" in screen
