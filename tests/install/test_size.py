"""The size of the library, as Debian's toolchain builds it. A newer LLVM is larger."""

import re
import zlib
from pathlib import Path

import pytest

from consumer import run
from folders import BUILD


@pytest.mark.debian
def test_the_installed_library_is_small_and_names_its_own_functions(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path)
    (library,) = tmp_path.rglob("libplait.so")
    assert library.stat().st_size < 45_000_000
    names = run("nm", "--demangle", "--just-symbols", library)
    assert "plait::backend::load_code(" in names
    assert "llvm::TargetLowering::" not in names


def test_the_build_folder_has_the_names_of_all_functions():
    library = (BUILD / "lib" / "libplait.so").resolve()
    # A debugger takes the file that the library names, if it has the checksum that follows.
    checksum = zlib.crc32(Path(f"{library}.debug").read_bytes()).to_bytes(4, "little")
    link = re.escape(f"{library.name}.debug".encode()) + b"\0+" + re.escape(checksum)
    assert re.search(link, library.read_bytes())
    assert "llvm::TargetLowering::" in run("nm", "--demangle", f"{library}.debug")
