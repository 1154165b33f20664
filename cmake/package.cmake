# `cpack` makes a Debian package of all that is installed. LLVM is linked in, so it depends on none of it.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Plait maintainers")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_SOURCE_DIR}/dist)
set(CPACK_PACKAGE_DESCRIPTION "Runs and trains neural networks inside native programs.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
include(CPack)
