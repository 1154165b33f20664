# LLVM 19 or later. LLVM's package matches only the very version that is asked for, so none is.

# Debian's LLVM 19 comes before the system's default, which is often older. LLVM_DIR and
# CMAKE_PREFIX_PATH come before both.
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19)
if(LLVM_VERSION_MAJOR LESS 19)
  set(found "${LLVM_DIR} has ${LLVM_PACKAGE_VERSION}")
  unset(LLVM_DIR CACHE)
  message(FATAL_ERROR "Plait needs LLVM 19 or later, but ${found}. Set LLVM_DIR to a newer one.")
endif()
