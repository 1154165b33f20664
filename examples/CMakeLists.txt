find_package(ZLIB REQUIRED)

# Each source file is a program of its own name in build/examples.
file(GLOB_RECURSE example_sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${example_sources})
  cmake_path(GET source STEM name)
  add_executable(plait_${name} ${source})
  target_link_libraries(plait_${name} PRIVATE plait::plait fmt::fmt ZLIB::ZLIB)
  set_target_properties(plait_${name} PROPERTIES
    OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
