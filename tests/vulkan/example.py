"""Plays examples/vulkan on an X server of its own, and checks the pixels that the server shows.

example.py BUILD
"""

import os
import re
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT = 48, 24
PATIENCE_SECONDS = 120
GRAPH = Path(__file__).resolve().parents[2] / "graphs" / "upscale.json"
ON_GPU, ON_CPU = r"[1-9]\d* nodes on vulkan, and 0 on", r"^0 nodes on vulkan, and [1-9]"


def expected_at(frame: int, graft: Path, folder: Path) -> NDArray[np.float32]:
    """What scene.frag draws, upscaled by the reference backend, as [height, width, RGB] levels."""
    y, x = np.mgrid[:HEIGHT, :WIDTH, 0:1][:2]
    floor = np.where((x ^ y) & 8 == 0, (0.2, 0.4, 0.8), (0, 0.2, 0.4))
    in_ball = (x - frame % WIDTH) ** 2 + (y - HEIGHT // 2) ** 2 < (HEIGHT // 3) ** 2
    scene = np.where(in_ball, (1, 0.6, 0.2), floor)
    small, big = folder / "small.npy", folder / "big.npy"
    np.save(small, np.ascontiguousarray(scene.transpose(2, 0, 1)[None], np.float32))
    command: list[str | Path] = [graft, "run", GRAPH, "--in", small, "--out", big]
    subprocess.run([*command, "--backends", "cpu_ref"], check=True, stdout=subprocess.DEVNULL)
    levels: NDArray[np.float32] = 255 * np.load(big)[0].transpose(1, 2, 0).clip(0, 1)
    return levels


def shown(folder: Path) -> NDArray[np.uint8]:
    """Xvfb keeps its screen in an XWD file, whose last bytes are the pixels, as BGRX."""
    dump = (folder / "Xvfb_screen0").read_bytes()
    assert struct.unpack_from(">II", dump, 16) == (2 * WIDTH, 2 * HEIGHT)
    pixels = np.frombuffer(dump[-16 * WIDTH * HEIGHT :], np.uint8)
    return pixels.reshape(2 * HEIGHT, 2 * WIDTH, 4)[..., 2::-1]


class Player:
    def __init__(self, game: subprocess.Popen[str], graft: Path, folder: Path) -> None:
        self.game, self.graft, self.folder = game, graft, folder
        self.paused = False

    def press(self, key: str) -> None:
        subprocess.run(["xdotool", "mousemove", "8", "8", "key", key], check=True)

    def read_until(self, words: str) -> str:
        assert self.game.stdout
        for line in map(str, self.game.stdout):
            print(line, end="", flush=True)
            if words in line:
                return line
        sys.exit(f"the example ended without saying '{words}'")

    def check_next_plan(self, placement: str) -> None:
        """The scene moves on first, so that only the new plan can have drawn what is checked."""
        if not re.search(placement, self.read_until("nodes on vulkan")):
            sys.exit(f"the placement does not match '{placement}'")
        before, is_first = shown(self.folder), not self.paused
        while True:
            if self.paused:
                self.press("space")
                self.read_until("Resumed")
            self.press("space")
            self.paused = True
            frame = int(self.read_until("Paused").split()[-1])
            expected = expected_at(frame, self.graft, self.folder)
            if is_first or np.abs(before - expected).max() > 50:
                break
        deadline = time.monotonic() + PATIENCE_SECONDS / 4
        while (error := np.abs(shown(self.folder) - expected).max()) > 0.6:
            if time.monotonic() > deadline:
                sys.exit(f"a pixel of frame {frame} is {error:.1f} levels off")
            time.sleep(0.05)


def play(build: Path, folder: Path, stack: ExitStack) -> int:
    def start(*command: str | Path) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            ["timeout", str(PATIENCE_SECONDS), *command], stdout=subprocess.PIPE, text=True
        )
        stack.enter_context(process)
        stack.callback(process.terminate)
        return process

    screen = f"{2 * WIDTH}x{2 * HEIGHT}x24"
    server = start(
        "Xvfb", "-displayfd", "1", "-nocursor", "-screen", "0", screen, "-fbdir", folder
    ).stdout
    assert server
    os.environ |= {"DISPLAY": f":{int(server.readline())}", "SDL_VIDEODRIVER": "x11"}
    game = start(build / "examples/vulkan/upscale", GRAPH, str(WIDTH), str(HEIGHT))
    player = Player(game, build / "tools/graft", folder)
    player.read_until("Escape quits")
    player.check_next_plan(ON_GPU)
    for key, placement in ("b", ON_CPU), ("b", ON_GPU), ("t", "nodes"):
        player.press(key)
        player.check_next_plan(placement)
    player.press("Escape")
    print(game.communicate()[0], end="")
    return game.returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, ExitStack() as processes:
        sys.exit(play(Path(sys.argv[1]), Path(name), processes))
