# libplait. Its objects are a target of their own, so that tests can reach the internals.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(libzip REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/find_llvm.cmake)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
llvm_map_components_to_libnames(plait_llvm_libraries runtimedyld scalaropts instcombine irreader
  object x86codegen x86desc x86info aarch64codegen aarch64desc aarch64info)

file(GLOB_RECURSE plait_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cpp)

# Each of these texts becomes `plait::embedded::NAME`, in "embedded/FILE.hpp".
file(GLOB_RECURSE plait_texts CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/src/*.ll ${PROJECT_SOURCE_DIR}/src/*.h
  ${PROJECT_SOURCE_DIR}/src/*.cl ${PROJECT_SOURCE_DIR}/src/*.cu)
foreach(path IN LISTS plait_texts)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  cmake_path(GET path FILENAME file)
  string(MAKE_C_IDENTIFIER ${file} name)
  file(READ ${path} text)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/embedded/${file}.hpp @ONLY CONTENT [[
#pragma once
#include <string_view>
namespace plait::embedded {
inline constexpr std::string_view @name@ = R"text(@text@)text";
}
]])
endforeach()

add_library(plait_objects STATIC ${plait_sources})
target_include_directories(plait_objects
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(plait_objects SYSTEM PUBLIC ${XXHASH_INCLUDE_DIR})
target_include_directories(plait_objects SYSTEM
  PRIVATE ${LLVM_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/generated)
group_by_folder(plait_objects)
target_link_libraries(plait_objects
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE libzip::zip nlohmann_json::nlohmann_json ${XXHASH_LIBRARY} ${plait_llvm_libraries}
    ${CMAKE_DL_LIBS})
# The disk cache tells builds apart by this.
target_link_options(plait_objects INTERFACE "LINKER:--build-id")

add_library(plait SHARED $<TARGET_OBJECTS:plait_objects>)
add_library(plait::plait ALIAS plait)
target_compile_features(plait PUBLIC cxx_std_20)
target_include_directories(plait PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(plait PRIVATE plait_objects)
# Other libraries in the process bring an LLVM of their own; none of ours may be visible to them.
target_link_options(plait PRIVATE "LINKER:--exclude-libs,ALL,--gc-sections"
  "LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/hide_llvm.map")
if(NOT PLAIT_SANITIZE)
  target_link_options(plait PRIVATE "LINKER:--no-undefined")
  include(${CMAKE_CURRENT_LIST_DIR}/shrink.cmake)
endif()
