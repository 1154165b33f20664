"""Puts Fashion-MNIST, by Zalando Research, in a folder. conda-forge has no package of it.

A system with apt gets it from the package dataset-fashion-mnist, which is unpacked and not
installed. Any other downloads Zalando's own files.
"""

import argparse
import gzip
import hashlib
import shutil
import subprocess
import sys
import tempfile
import urllib.request
import zlib
from http.client import HTTPException
from pathlib import Path

ZALANDO = "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion"
# Of the uncompressed contents, as Debian compresses the files anew.
SHA256 = {
    "t10k-images-idx3": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    "train-images-idx3": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
}
FILES = {f"{name}-ubyte.gz": checksum for name, checksum in SHA256.items()}


def unpack_debian_package(scratch: Path) -> str:
    """Gives the URL of the files. apt gets lists of its own, so that it needs no root."""
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}", f"-oDir::Cache={scratch}"]
    apt.append("-oAPT::Sandbox::User=root")  # Its own user could not enter the folder.
    subprocess.run([*apt, "update"], check=False)  # One unreachable source need not stop it.
    subprocess.run([*apt, "download", "dataset-fashion-mnist"], cwd=scratch, check=True)
    subprocess.run(["dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch], check=True)
    return (scratch / "usr/share/datasets/fashion-mnist").as_uri()


def download(url: str, path: Path) -> None:
    with urllib.request.urlopen(f"{url}/{path.name}", timeout=60) as response:
        contents = response.read()
    if hashlib.sha256(gzip.decompress(contents)).hexdigest() != FILES[path.name]:
        raise ValueError(f"{url}/{path.name} has the wrong checksum")
    partial = path.with_suffix(".partial")
    partial.write_bytes(contents)
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--url", help="of another folder that has the four files")
    arguments = parser.parse_args()
    missing = [path for name in FILES if not (path := arguments.folder / name).exists()]
    if not missing:
        return
    print(f"Downloading Fashion-MNIST (30 MB) to {arguments.folder}", file=sys.stderr)
    try:
        arguments.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            url = arguments.url or (
                unpack_debian_package(Path(scratch)) if shutil.which("apt-get") else ZALANDO
            )
            for path in missing:
                download(url, path)
    except (
        OSError,
        EOFError,
        ValueError,
        HTTPException,
        subprocess.SubprocessError,
        zlib.error,
    ) as error:
        sys.exit(
            f"Cannot get Fashion-MNIST: {error}\n"
            f"Put the four .gz files of {ZALANDO} in {arguments.folder}."
        )


if __name__ == "__main__":
    main()
