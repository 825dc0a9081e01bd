"""Builds the wheel and the archive for one platform, with their checksums.

Both contain the CLI for that platform and, next to it, the Linux x86-64 function binaries.
Unknown arguments are passed to `maturin build`.
"""

import argparse
import hashlib
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# This is `tool.maturin.data` in pyproject.toml. pip installs its `scripts` next to the CLI.
WHEEL_DATA_DIRECTORY = ROOT / "target/wheel-data"
FUNCTIONS = ["object-created", "scheduled-fetch", "zip-extract"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--functions", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument("--out", type=Path, default=ROOT / "dist", metavar="DIRECTORY")
    arguments, maturin_options = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as temporary:
        wheel = build_wheel(arguments.functions, Path(temporary), maturin_options)
        archive = build_archive(wheel)
        arguments.out.mkdir(parents=True, exist_ok=True)
        for path in (wheel, archive):
            write_checksum(Path(shutil.move(path, arguments.out / path.name)))


def build_wheel(function_directory: Path, output_directory: Path, options: list[str]) -> Path:
    scripts = WHEEL_DATA_DIRECTORY / "scripts"
    scripts.mkdir(parents=True, exist_ok=True)
    try:
        for name in FUNCTIONS:
            shutil.copyfile(function_directory / name, scripts / name)
            (scripts / name).chmod(0o755)
        command = [sys.executable, "-m", "maturin", "build", "--out", str(output_directory)]
        subprocess.run([*command, *options], cwd=ROOT, check=True)
    finally:
        # A later `maturin build` must not include these binaries once they are outdated.
        shutil.rmtree(WHEEL_DATA_DIRECTORY)
    [wheel] = output_directory.glob("*.whl")
    return wheel


def build_archive(wheel: Path) -> Path:
    """Writes the executables of `wheel` and the licence to an archive next to it."""
    name, version, *_, platform = wheel.stem.split("-")
    directory = wheel.with_name(f"{name}-{version}-{platform}")
    directory.mkdir()
    shutil.copy(ROOT / "LICENSE", directory)
    with zipfile.ZipFile(wheel) as contents:
        for script in zipfile.Path(contents, f"{name}-{version}.data/scripts/").iterdir():
            (directory / script.name).write_bytes(script.read_bytes())
            (directory / script.name).chmod(0o755)
    archive_format = "zip" if platform.startswith("win") else "gztar"
    return Path(shutil.make_archive(str(directory), archive_format, wheel.parent, directory.name))


def write_checksum(path: Path) -> None:
    """Writes PATH.sha256 in the format that `sha256sum --check` reads."""
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    path.with_name(f"{path.name}.sha256").write_bytes(f"{digest}  {path.name}\n".encode())
    print(path)


if __name__ == "__main__":
    main()
