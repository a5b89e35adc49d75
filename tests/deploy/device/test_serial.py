import os
import random
import tty
from types import SimpleNamespace

import numpy as np
import pytest

from barejax import RunError
from barejax.deploy.run import Device, serial_port
from barejax.deploy.run.frames import Decoder, Frame, Kind
from barejax.registry import all_boards
from tests.deploy.device.bench import cable, flashed
from tests.deploy.device.stand_ins import EchoQpu, add_one, asks_the_host, running_sum, with_body

EMULATED = [board.name for board in all_boards() if board.qemu]
X = np.arange(100, dtype=np.int32) * 0x17D7E  # with both of the bytes that need escaping
ZEROS = np.zeros(100, np.int32)
COUNT_CALLS = {"before": "static int calls;", "also": "*first = ++calls"}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(serial_port.SerialPort, "patience", 0.4)


@pytest.mark.parametrize("board", EMULATED)
def test_each_board_answers_through_its_uart(board, tmp_path):
    library = add_one(board=board, length=80)
    with flashed(library, tmp_path) as port:
        outcome = Device(library, port).call([np.arange(80, dtype="f4")])
    assert outcome.results[0].tolist() == list(range(1, 81))
    assert 0 <= outcome.stack_used <= 128 and outcome.cycles is not None


def noise(seed, harm):
    """Drops, flips, repeats or cuts off bytes, and counts how often."""
    generator = random.Random(seed)

    def change(data):
        changed = bytearray()
        for byte in data:
            if generator.random() > 0.004:
                changed.append(byte)
                continue
            harm.append(kind := generator.choice(["drop", "flip", "repeat", "cut"]))
            if kind == "cut":
                break
            changed += {"drop": b"", "flip": bytes([byte ^ 1 << generator.randrange(8)]), "repeat": bytes([byte] * 2)}[
                kind
            ]
        return bytes(changed)

    return change


@pytest.mark.parametrize("board", ["bbcmicrobit", "hifive1-revb"])
def test_dropped_and_damaged_bytes_change_no_result(board, tmp_path):
    library, harm, total = running_sum(board=board, **COUNT_CALLS), [], ZEROS
    with flashed(library, tmp_path) as port, cable(port, noise(1, harm), noise(2, harm)) as noisy:
        device = Device(library, noisy)
        for step in range(1, 5):
            total, calls = device.call([total, X]).results
            assert (total == step * X).all() and calls == step
    assert len(harm) >= 12 and {"drop", "flip"} <= set(harm)


def losing(kind, times):
    """Loses the first frames of this kind."""
    decoder, lost = Decoder(), []

    def change(data):
        passed = b""
        for frame in decoder.feed(data):
            if frame.kind == kind and len(lost) < times:
                lost.append(frame)
            else:
                passed += frame.encode()
        return passed

    return change, lost


def test_a_lost_result_does_not_apply_the_step_twice(tmp_path):
    library, (to_host, lost) = running_sum(board="mps2-an386", **COUNT_CALLS), losing(Kind.RESULT, 3)
    with flashed(library, tmp_path) as port, cable(port, to_host=to_host) as lossy:
        total, calls = Device(library, lossy).call([X, X]).results
    assert len(lost) == 3 and calls == 1 and (total == 2 * X).all()


def test_the_hosts_qpu_sees_each_request_once(tmp_path):
    library, qpu = asks_the_host(board="mps2-an386"), EchoQpu()
    (to_board, answers), (to_host, requests) = losing(Kind.ANSWER, 2), losing(Kind.EXCHANGE, 2)
    with flashed(library, tmp_path, qpu) as port, cable(port, to_board, to_host) as lossy:
        assert Device(library, lossy, qpu).call([]).results[0].tolist() == [1001, 5]
    assert answers and requests and qpu.requests == [bytes([n]) for n in range(5)]


def resets(times):
    """C that resets the core after the state has changed. It counts in RAM that start-up leaves alone."""
    count = "(*(volatile int *)0x20300000)"
    return f'if ({count}++ < {times}) {{ *(volatile uint32_t *)0xE000ED0C = 0x05FA0004; for (;;) __asm__(""); }}'


def test_a_reset_in_mid_call_is_retried_from_the_hosts_state(tmp_path):
    library = running_sum(board="mps2-an386", also=resets(2))
    with flashed(library, tmp_path) as port:
        assert (Device(library, port).call([X, X]).results[0] == 2 * X).all()


@pytest.mark.parametrize(
    ("times", "external", "message"), [(3, (), "was reset.*3 times in a row"), (1, ("motor",), "was not repeated")]
)
def test_resets_that_cannot_be_retried_are_reported(times, external, message, tmp_path):
    library = running_sum(board="mps2-an386", also=resets(times), external=external)
    with flashed(library, tmp_path) as port:
        device = Device(library, port)
        with pytest.raises(RunError, match=message):
            device.call([X, X])
        assert (device.call([X, X]).results[0] == 2 * X).all()


@pytest.mark.parametrize("board", ["netduinoplus2", "hifive1-revb"])
def test_a_board_reports_a_fault_and_recovers_but_not_from_a_hang(board, tmp_path):
    body = 'if (x[0] == 1) return *(volatile int *)0xD0000000; while (x[0] == 2) __asm__(""); y[0] = 3'
    library = with_body(body, board=board)
    with flashed(library, tmp_path) as port:
        device = Device(library, port, timeout=1.5)
        with pytest.raises(RunError, match=r"no memory \(0xd0000000\)"):
            device.call([np.full(4, 1, "i4")])
        assert device.call([np.zeros(4, "i4")]).results[0][0] == 3
        with pytest.raises(RunError, match="did not return within 1.5 s"):
            device.call([np.full(4, 2, "i4")])


def test_only_the_build_on_the_board_is_called(tmp_path):
    library = add_one(board="mps2-an385")
    with flashed(library, tmp_path) as port:
        with pytest.raises(RunError, match="holds another build of probe"):
            Device(add_one(board="mps2-an385", length=3), port)
        with pytest.raises(RunError, match="holds the program probe, not other"):
            Device(add_one(board="mps2-an385", name="other"), port)
        device = Device(library, port)
        with pytest.raises(RunError, match="it is busy"):
            Device(library, port)
    with pytest.raises(RunError, match="went away"):
        device.call([np.zeros(4, "f4")])


def test_another_version_of_the_protocol_is_refused_by_both_ends(tmp_path):
    library, decoder, replies = add_one(board="mps2-an385"), Decoder(), Decoder()
    seen = []

    def from_the_future(data):
        return b"".join(frame._replace(version=2).encode() for frame in decoder.feed(data))

    def answer(data):
        seen.extend(frames := replies.feed(data))
        return b"".join(frame._replace(version=9).encode() for frame in frames)

    with flashed(library, tmp_path) as port, cable(port, from_the_future, answer) as changed:  # noqa: SIM117
        with pytest.raises(RunError, match="speaks version 9 of the serial protocol"):
            Device(library, changed)
    assert (seen[0].kind, seen[0].payload) == (Kind.REFUSED, b"\x01")


@pytest.mark.parametrize(
    ("reply", "message"),
    [(lambda _: b"", "it is silent"), (lambda _: b"blink\r\n", "bytes of something else"), (bytes, "something else")],
)
def test_a_port_without_the_firmware_is_given_up(reply, message, impatient):
    board, port = os.openpty()
    tty.setraw(port)
    with cable(os.ttyname(port), to_board=lambda data: os.write(board, reply(data)) * b"") as changed:  # noqa: SIM117
        with pytest.raises(RunError, match=f"no barejax firmware answers on .*{message}"):
            Device(add_one("cortex-m3"), changed)
    os.close(board)
    os.close(port)


def test_the_port_must_be_one_board(monkeypatch, tmp_path):
    library = add_one("cortex-m3")
    ports = [SimpleNamespace(device=f"/dev/ttyACM{n}", description="a board", vid=1) for n in range(2)]
    for found, message in (([], "no board is connected"), (ports, "several boards.*\n.*ttyACM0.*\n.*ttyACM1")):
        monkeypatch.setattr(serial_port.list_ports, "comports", found.copy)
        with pytest.raises(RunError, match=message):
            Device(library)
    (tmp_path / "file").touch()
    for name, message in (("absent", "there is no such port"), ("file", "does not work as a serial port")):
        with pytest.raises(RunError, match=message):
            Device(library, tmp_path / name)


def test_frames_survive_any_split_and_no_single_bit_error():
    frame = Frame(Kind.DATA, 0x7E7D, 0x7D5E7E7D, bytes(range(0x78, 0x82)))
    wire, decoder = frame.encode(), Decoder()
    assert [found for byte in b"noise" + wire * 2 for found in decoder.feed(bytes([byte]))] == [frame] * 2
    for bit in range(8 * len(wire)):
        damaged = (int.from_bytes(wire, "little") ^ 1 << bit).to_bytes(len(wire), "little")
        assert Decoder().feed(damaged) == []
