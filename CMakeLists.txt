cmake_minimum_required(VERSION 3.25)
project(plait VERSION 0.1.0 DESCRIPTION "A tensor compiler" LANGUAGES C CXX)

option(PLAIT_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PLAIT_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/settings.cmake)
include(cmake/library.cmake)

if(PLAIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
