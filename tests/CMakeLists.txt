find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
include(docs/samples.cmake)
add_executable(plait_tests ${test_sources})
group_by_folder(plait_tests)
target_include_directories(plait_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(plait_tests PRIVATE PLAIT_TEST_CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases")
target_link_libraries(plait_tests PRIVATE plait_objects plait_fuzz_readers GTest::gmock GTest::gtest_main)
# The time goes into the library; optimizing the tests' own code would only slow the build.
target_compile_options(plait_tests PRIVATE -O0)

# GoogleTest deals the tests out among the shards. Two for each core even out the long ones.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
math(EXPR shards "2 * ${cores}")
math(EXPR last_shard "${shards} - 1")
foreach(shard RANGE ${last_shard})
  add_test(NAME plait_tests_${shard} COMMAND plait_tests --gtest_brief=1)
  set_tests_properties(plait_tests_${shard} PROPERTIES
    ENVIRONMENT "GTEST_TOTAL_SHARDS=${shards};GTEST_SHARD_INDEX=${shard}")
endforeach()
