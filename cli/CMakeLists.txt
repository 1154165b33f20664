find_package(CLI11 REQUIRED)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS *.cpp)
# The library does not export its layer over the system, so the command has its own copy of these.
foreach(name paths process terminal)
  list(APPEND cli_sources ${PROJECT_SOURCE_DIR}/src/platform/${name}.cpp)
endforeach()
add_executable(plait_cli ${cli_sources})
group_by_folder(plait_cli)
target_include_directories(plait_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(plait_cli
  PRIVATE plait::plait CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(plait_cli PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")
# These hold little but CLI11 and JSON, which are slow to optimize and run once.
set_source_files_properties(main.cpp bench/report.cpp PROPERTIES COMPILE_OPTIONS -O0)

file(RELATIVE_PATH library_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(plait_cli PROPERTIES
  OUTPUT_NAME plait
  INSTALL_RPATH "$ORIGIN/${library_from_command}")
install(TARGETS plait_cli)
