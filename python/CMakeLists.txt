# The package is importable from <build>/python. A wheel also gets libplait and the command.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind REQUIRED CONFIG)

file(GLOB_RECURSE module_sources CONFIGURE_DEPENDS *.cpp)
# The library does not export its layer over the system, so the module has its own copy of this.
list(APPEND module_sources ${PROJECT_SOURCE_DIR}/src/platform/clock.cpp)
nanobind_add_module(plait_python NB_SUPPRESS_WARNINGS ${module_sources})
group_by_folder(plait_python)
target_include_directories(plait_python PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(plait_python PRIVATE plait::plait)
target_compile_definitions(plait_python PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")
set_target_properties(plait_python PROPERTIES
  OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plait
  INSTALL_RPATH $ORIGIN)
# The search path must be an RPATH. With a RUNPATH the loader passes over the interpreter's own, so
# conda's Python would get the system's older libstdc++, and then fail to import conda's packages.
target_link_options(plait_python PRIVATE "LINKER:--disable-new-dtags")

if(SKBUILD)
  install(TARGETS plait_python plait LIBRARY DESTINATION plait)
  add_subdirectory(${PROJECT_SOURCE_DIR}/cli ${PROJECT_BINARY_DIR}/cli)
  install(FILES _plait_command.py DESTINATION .)
else()
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plait)
  file(GLOB package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} plait/*.py plait/*.pyi)
  foreach(file IN LISTS package_files ITEMS plait/py.typed)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} SYMBOLIC)
  endforeach()
endif()
