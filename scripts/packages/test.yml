# The programs and drivers that the tests run. `make test` creates this in .conda/test. It is apart
# from environment.yml because PoCL would hold the build to its own, older LLVM.
name: plait-test
channels: [conda-forge, nodefaults]
dependencies:
  # PoCL 6.0 gets a gradient of convolution wrong, whatever its method.
  - pocl-cpu 7.*
  - openmpi
  - graphviz
  - pkgconf
  - gcc_impl_linux-aarch64
  - qemu-execve-aarch64
