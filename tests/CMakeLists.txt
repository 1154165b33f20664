find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(plait_tests ${test_sources})
target_include_directories(plait_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(plait_tests PRIVATE plait_objects GTest::gmock GTest::gtest_main)
# The time goes into the library; optimizing the tests' own code would only slow the build.
target_compile_options(plait_tests PRIVATE -O0)

add_test(NAME plait_tests COMMAND plait_tests)
