# The programs and drivers that the tests run. `make test` creates this in .conda/test. It is apart
# from environment.yml because PoCL would hold the build to its own, older LLVM.
name: plait-test
channels: [conda-forge, nodefaults]
dependencies:
  - pocl-cpu 6.*
  - openmpi
  - graphviz
  - pkgconf
  - gcc_impl_linux-aarch64
  - qemu-execve-aarch64
