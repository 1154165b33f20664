# A toolchain file that cross-builds for AArch64 Linux on Debian 12. Set CMAKE_SYSROOT to a folder
# that scripts/unpack_aarch64_packages.sh has filled.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${CMAKE_SYSROOT})

# Programs are this machine's, and all else is the sysroot's.
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(PLAIT_LLD /usr/lib/llvm-19/bin/ld.lld CACHE FILEPATH "The linker of libplait")

# g++ would remark on each function whose calling convention changed in its version 10.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)
