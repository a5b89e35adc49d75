"""The serial wrapper in a simulator, called through a terminal by the real host code; and the way to a bitstream."""

import contextlib
import os
import select
import subprocess
import threading
import tty

import numpy as np
import pytest

import barejax
from barejax import cli
from tests.backends.verilog.simulated import module, run

# Each line of its input is a byte to send, or -1 to let time pass. It prints what it hears, and then a dot.
SERIAL_LINE = """module line;
  reg clk = 0, rx = 1; wire tx; reg [7:0] heard; integer i, j, word, count;
  f_uart #(.CLOCKS_A_BIT(8), .PATIENCE(100000)) board (.clk(clk), .rx(rx), .tx(tx));
  always #1 clk = !clk;
  always @(negedge tx) begin
    #8; for (j = 0; j < 8; j = j + 1) #16 heard[j] = tx;
    $display("%0d", heard); #16;
  end
  initial forever begin
    count = $fscanf(32'h8000_0000, "%d", word);
    if (count != 1) $finish;
    if (word < 0) #3000; else for (i = 0; i < 10; i = i + 1) #16 rx = {1'b1, word[7:0], 1'b0} >> i;
    $display("."); $fflush;
  end
endmodule"""


def total(so_far, x):
    so_far = so_far + x.sum(dtype=np.int32)
    return so_far, so_far, x[::-1] > 0


@contextlib.contextmanager
def simulated_board(program, folder, damages=lambda byte: byte):
    program.save(folder)
    (folder / "line.v").write_text(SERIAL_LINE)
    run(folder, "verilator", "--lint-only", "--top-module", "f_uart", "f.v", "f_uart.v")
    run(folder, "iverilog", "-g2012", "-o", "board", "line.v", "f_uart.v", "f.v")
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    ended = threading.Event()

    def relay(board):
        while not ended.is_set():
            if select.select([ours], [], [], 0.02)[0]:
                for word in [*map(damages, os.read(ours, 100)), -1]:
                    print(word, file=board.stdin, flush=True)
                    os.write(ours, bytes(map(int, iter(board.stdout.readline, ".\n"))))

    with subprocess.Popen(
        ["vvp", "-n", "board"], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as board:
        thread = threading.Thread(target=relay, args=(board,))
        thread.start()
        try:
            yield os.ttyname(theirs)
        finally:
            ended.set()
            thread.join()
            board.kill()
            os.close(ours), os.close(theirs)


def test_the_host_calls_the_board(tmp_path):
    x = np.int16([ord("R"), -200, 3000])
    program = module(total, np.int32(5), x, state=(0,), target=None, board="ulx3s")
    with simulated_board(program, tmp_path) as port:
        with program.connect(port, timeout=60) as board:
            assert [board(x)[0] for _ in range(2)] == [2887, 5769]
            board.reset()
            so_far, signs = board(-x)
            assert so_far == -2877 and signs.tolist() == [False, True, False]
        with pytest.raises(barejax.RunError, match="holds another design"):
            module(total, np.int32(6), x, state=(0,), target=None, board="ulx3s").connect(port, timeout=60)


def test_a_damaged_byte_is_noticed(tmp_path):
    program = module(lambda x: x + 1, np.uint8(1), target=None, board="ulx3s", interval=1)
    with (
        simulated_board(program, tmp_path, lambda byte: byte ^ (byte == 6)) as port,
        program.connect(port, timeout=60) as board,
    ):
        assert board(np.uint8(8)) == 9
        with pytest.raises(barejax.RunError, match="a byte was damaged"):
            board(np.uint8(6))


@pytest.mark.parametrize(
    "machine", [["--target", "fpga-verilog"], pytest.param(["--board", "ulx3s"], marks=pytest.mark.sweep)], ids=" ".join
)
def test_synthesis(machine, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "square.py").write_text("def f(x):\n    return x * x + 1\n")
    assert cli.main(["build", "square.py:f", *machine, "--input", "i16[]", "--check", "--synthesize"]) == 0
    output = capsys.readouterr().out
    assert "in simulation" in output and ["DSPs", "1"] in map(str.split, output.splitlines())
    assert ("highest clock rate" in output) == ("ulx3s" in machine) == (tmp_path / "build" / "f.bit").exists()
