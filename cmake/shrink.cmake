# What keeps libplait under 45 MB, besides calling few parts of LLVM. tests/install checks the size.

# LLD merges identical functions, of which templates make 2 MB. GNU ld cannot.
find_program(PLAIT_LLD ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
cmake_path(GET PLAIT_LLD PARENT_PATH lld_folder)
set(use_lld -B${lld_folder} -fuse-ld=lld)
target_link_options(plait PRIVATE ${use_lld} "LINKER:--icf=all,-O2")

# LLVM's relocations take 4 MB of the file and of each process's memory, unless they are packed.
block()
  include(CheckSourceCompiles)
  set(CMAKE_REQUIRED_LINK_OPTIONS ${use_lld} "LINKER:-z,pack-relative-relocs,--fatal-warnings")
  check_source_compiles(C "#include <features.h>
    _Static_assert(__GLIBC_PREREQ(2, 36), \"an older loader cannot unpack them\");
    int main(void) { return 0; }" PLAIT_CAN_PACK_RELOCATIONS)
  if(PLAIT_CAN_PACK_RELOCATIONS)
    target_link_options(plait PRIVATE "LINKER:-z,pack-relative-relocs")
  endif()
endblock()

# The names of all functions take 10 MB. The library keeps those in namespace `plait`, and those
# of its C interface. The rest, with any debug information, go in a file beside it in the build
# folder, where gdb, perf and valgrind find them.
set(symbols_file $<TARGET_FILE:plait>.debug)
add_custom_command(TARGET plait POST_BUILD VERBATIM
  COMMAND ${CMAKE_OBJCOPY} --only-keep-debug $<TARGET_FILE:plait> ${symbols_file}
  COMMAND ${CMAKE_OBJCOPY} --strip-all --wildcard --keep-symbol=plait_*
    --keep-symbol=_ZN5plait* --keep-symbol=_ZNK5plait* --keep-symbol=_ZZN5plait*
    --keep-symbol=_ZZNK5plait* --keep-symbol=!*.cold
    --add-gnu-debuglink=${symbols_file} $<TARGET_FILE:plait>)
# Those commands need a library that is freshly linked.
set_property(TARGET plait APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_LIST_FILE})
