"""The Arm machines that qemu stands in for."""

from dataclasses import dataclass
from pathlib import Path

from harness.workers import BENCH

BUILD = BENCH.parent / "build-aarch64"
# qemu keeps a record of each mapped page, so a huge mapping would take all of the host's memory.
QEMU = ("prlimit", f"--as={4 << 30}", "qemu-aarch64")
ARMV8 = "fp asimd aes pmull sha1 sha2 crc32"
ARMV8_2 = f"{ARMV8} atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"


@dataclass(frozen=True)
class Machine:
    name: str
    qemu_cpu: str
    page_bytes: int
    # What /proc/cpuinfo says, from which LLVM learns the CPU.
    part: str
    features: str

    def prepare(self) -> None:
        """qemu looks for each file in this folder first. It would show the host's cpuinfo."""
        (self.root / "proc").mkdir(parents=True, exist_ok=True)
        for folder in (self.root / "lib", self.root / "usr"):
            if not folder.is_symlink():
                folder.symlink_to(Path("..", "..", "sysroot", folder.name))
        lines = f"processor\t: 0\nFeatures\t: {self.features}\nCPU implementer\t: 0x41\n"
        (self.root / "proc" / "cpuinfo").write_text(f"{lines}CPU part\t: {self.part}\n")

    @property
    def root(self) -> Path:
        return BUILD / "machines" / self.name

    def command(self, program: str) -> list[str | Path]:
        options = ["-cpu", self.qemu_cpu, "-p", str(self.page_bytes)]
        return [*QEMU, "-L", self.root, *options, BUILD / "bin" / program]


# It has no dot products.
CORTEX_A72 = Machine("cortex-a72", "cortex-a72", 64 << 10, "0xd08", ARMV8)
NEOVERSE_N1 = Machine("neoverse-n1", "neoverse-n1", 4 << 10, "0xd0c", ARMV8_2)
# It names SVE, but an SVE instruction would end the process: Plait must generate none.
NEOVERSE_V1 = Machine(
    "neoverse-v1", "max,sve=off,sme=off,pauth=off", 16 << 10, "0xd40", f"{ARMV8_2} sve i8mm bf16"
)
MACHINES = (CORTEX_A72, NEOVERSE_N1, NEOVERSE_V1)
