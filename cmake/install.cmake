# The headers, the library, and what find_package(plait) and pkg-config read.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/plait)

set_target_properties(plait PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
target_link_libraries(plait INTERFACE $<INSTALL_INTERFACE:${plait_cxx_runtime}>)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/plait TYPE INCLUDE)
install(TARGETS plait EXPORT plait INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

# No dependency shows in the public headers, so the exported target is the whole package.
install(EXPORT plait NAMESPACE plait:: FILE plaitConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(plaitConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/plaitConfigVersion.cmake DESTINATION ${package_folder})

# Relative to the file itself, so that an installation can be moved.
set(pkgconfig_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH headers_from_pkgconfig ${pkgconfig_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/plait.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${pcfiledir}/@headers_from_pkgconfig@

Name: plait
Description: @PROJECT_DESCRIPTION@, for C++20 and C99
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -Wl,-rpath,${libdir} -lplait@plait_cxx_runtime_flags@
]])
install(FILES ${PROJECT_BINARY_DIR}/plait.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)
install(FILES ${PROJECT_SOURCE_DIR}/THIRD_PARTY_LICENSES TYPE DOC)
