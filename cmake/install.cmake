# The headers, the library, and the package that find_package(plait) reads.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/plait)

set_target_properties(plait PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/plait TYPE INCLUDE)
install(TARGETS plait EXPORT plait INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

# No dependency shows in the public headers, so the exported target is the whole package.
install(EXPORT plait NAMESPACE plait:: FILE plaitConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(plaitConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/plaitConfigVersion.cmake DESTINATION ${package_folder})
