"""Writes compile_commands.json for a freshly configured build folder, without compiling.

It prints the source files, for clang-tidy. One that is compiled several ways is listed once.
"""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

MARK = "COMPILER"
# Automake spells a source's path so that it works in and out of the source tree.
SOURCE_LOOKUP = re.compile(r"`test -f '[^']*' \|\| echo '([^']*)'`")


def make(build: Path, *arguments: str) -> str:
    command = ["make", "-C", str(build), *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    make(build, "--eval=built-sources: ; $(MAKE) Makefile $(BUILT_SOURCES)", "built-sources")
    commands: dict[Path, list[str]] = {}
    for line in make(build, "-n", f"CC={MARK}", "test-programs").splitlines():
        if f"{MARK} " not in line or " -c -o " not in line:
            continue
        words = shlex.split(SOURCE_LOOKUP.sub(r"\1", line.split(MARK, 1)[1]))
        source = (build / words[-1]).resolve()
        generated = source.is_relative_to(build) or not source.exists()
        # Of the instruction sets, AVX2 is the one that most users run.
        if not generated and (source not in commands or "-mavx2" in words):
            commands[source] = ["cc", *words[:-1], str(source)]
    if not commands:
        sys.exit("make names no source files")
    entries = [
        {"directory": str(build), "file": str(source), "arguments": arguments}
        for source, arguments in commands.items()
    ]
    (build / "compile_commands.json").write_text(json.dumps(entries, indent=1))
    print(*commands, sep="\n")


if __name__ == "__main__":
    main()
