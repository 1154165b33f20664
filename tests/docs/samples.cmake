# Writes each C++ sample of the reference to samples/PAGE_N.inc, for the tests here to include. Whole
# programs, C and Python are left to tests/python/docs, which also checks that none is missed.

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/reference/*.md)
foreach(page IN LISTS pages)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  cmake_path(GET page STEM name)
  file(READ ${page} rest)
  set(number 0)
  while(rest MATCHES "```cpp\n([^`]*)```(.*)")
    set(sample "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
    math(EXPR number "${number} + 1")
    file(CONFIGURE OUTPUT samples/${name}_${number}.inc CONTENT "@sample@" @ONLY)
  endwhile()
endforeach()
