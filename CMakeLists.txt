cmake_minimum_required(VERSION 3.25)
project(plait VERSION 0.1.0 DESCRIPTION "A tensor compiler" LANGUAGES C CXX)

option(PLAIT_PROGRAMS "Build the command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(PLAIT_PYTHON "Build the Python package" OFF)
option(PLAIT_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PLAIT_WERROR "Treat warnings as errors" OFF)
set(PLAIT_SANITIZE "" CACHE STRING "What to build with -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/settings.cmake)
include(cmake/conda.cmake)
include(cmake/library.cmake)

# A wheel holds the library and the Python package, and nothing else.
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(PLAIT_PROGRAMS)
  add_subdirectory(cli)
  add_subdirectory(examples)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()

if(PLAIT_PROGRAMS AND PROJECT_IS_TOP_LEVEL)
  include(cmake/package.cmake)
endif()

if(PLAIT_PYTHON)
  add_subdirectory(python)
endif()

if(PLAIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(fuzz)
endif()
