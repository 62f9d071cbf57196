"""Puts Graft's libraries and plugins into the wheel. They are built with CMake, unless
GRAFT_LIBRARIES names a folder that has them: the lib/ of an installation, or the bin/ of the
Windows package."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIBRARIES = re.compile(r"(lib)?graft(-onnx)?(\.so\.1|\.1\.dylib|\.dll)")
DEPENDENCIES = re.compile(r"^\s*(lib(?:cjson|protobuf-c)\S*) => (/.*) \(", re.MULTILINE)


def build(source: Path, scratch: Path) -> Path:
    folder, prefix = str(scratch / "build"), scratch / "prefix"
    settings = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_INSTALL_LIBDIR=lib", "-DGRAFT_ONNX=ON"]
    subprocess.run(["cmake", "-S", str(source), "-B", folder, "-GNinja", *settings], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    subprocess.run(["cmake", "--install", folder, "--strip", "--prefix", str(prefix)], check=True)
    return prefix / ("bin" if os.name == "nt" else "lib")


def contents(folder: Path) -> dict[Path, str]:
    """Each file's place in graft/lib. The libraries look for their dependencies beside them."""
    files = {
        file.resolve(): file.name for file in folder.iterdir() if LIBRARIES.fullmatch(file.name)
    }
    if len(files) != 2:
        raise FileNotFoundError(f"{folder} does not hold both libgraft and libgraft-onnx")
    for library in [file for file, name in files.items() if ".so" in name]:
        for name, path in DEPENDENCIES.findall(
            subprocess.check_output(["ldd", library], text=True)
        ):
            files[Path(path).resolve()] = name
    notices = [Path(f"/usr/share/doc/lib{name}1/copyright") for name in ("cjson", "protobuf-c")]
    files |= {file: f"licenses/{file.parent.name}.txt" for file in notices if file.exists()}
    plugins = (file for file in (folder / "graft").iterdir() if file.suffix in (".so", ".dll"))
    return files | {file.resolve(): f"graft/{file.name}" for file in plugins}


class Libraries(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("Graft cannot be installed in editable mode: leave out -e")
        self.scratch = Path(tempfile.mkdtemp())
        given = os.environ.get("GRAFT_LIBRARIES")
        files = contents(Path(given) if given else build(Path(self.root), self.scratch))
        build_data["force_include"] |= {
            str(file): f"graft/lib/{name}" for file, name in files.items()
        }
        platform = "win_amd64" if "graft.dll" in files.values() else sysconfig.get_platform()
        build_data["tag"] = "py3-none-" + re.sub("[-.]", "_", platform)
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.scratch)
