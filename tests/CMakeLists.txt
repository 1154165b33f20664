find_package(GTest REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
file(GLOB mock_sources CONFIGURE_DEPENDS mock_cuda/*.cpp)
file(GLOB onnx_case_sources CONFIGURE_DEPENDS onnx_cases/*.cpp)
file(GLOB case_sources CONFIGURE_DEPENDS
  support/op_cases/*.cpp support/random_graph.cpp support/samples.cpp support/trial.cpp)
list(REMOVE_ITEM test_sources ${mock_sources} ${onnx_case_sources} ${case_sources})

# The op cases and the random graphs, which the Python tests also run on ONNX Runtime.
add_library(plait_cases STATIC ${case_sources})
group_by_folder(plait_cases)
target_include_directories(plait_cases PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(plait_cases PUBLIC plait_objects)
target_compile_options(plait_cases PUBLIC -O0)
add_executable(plait_onnx_cases ${onnx_case_sources})
target_link_libraries(plait_onnx_cases PRIVATE plait_cases)

include(docs/samples.cmake)
add_executable(plait_tests ${test_sources})
group_by_folder(plait_tests)
target_include_directories(plait_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(plait_tests PRIVATE PLAIT_TEST_CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases")
target_link_libraries(plait_tests PRIVATE plait_cases plait_objects plait_fuzz_readers GTest::gmock GTest::gtest_main)
# The time goes into the library; optimizing the tests' own code would only slow the build.
target_compile_options(plait_tests PRIVATE -O0)

set(mock_folder ${PROJECT_BINARY_DIR}/mock_cuda)
add_library(plait_mock_cuda MODULE ${mock_sources})
group_by_folder(plait_mock_cuda)
target_include_directories(plait_mock_cuda PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(plait_mock_cuda PRIVATE MOCK_CUDA_COMPILER="${CMAKE_CXX_COMPILER}")
set_target_properties(plait_mock_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${mock_folder})
file(MAKE_DIRECTORY ${mock_folder})
foreach(name libcuda.so.1 libnvrtc.so.13 libcublas.so.13)
  file(CREATE_LINK libplait_mock_cuda.so ${mock_folder}/${name} SYMBOLIC)
endforeach()

# GoogleTest deals the tests out among the shards. Two for each core even out the long ones.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
function(add_shards name filter)
  math(EXPR shards "2 * ${cores}")
  math(EXPR last_shard "${shards} - 1")
  foreach(shard RANGE ${last_shard})
    add_test(NAME ${name}_${shard} COMMAND plait_tests --gtest_brief=1 --gtest_filter=${filter})
    set_tests_properties(${name}_${shard} PROPERTIES
      ENVIRONMENT "GTEST_TOTAL_SHARDS=${shards};GTEST_SHARD_INDEX=${shard};${ARGN}")
  endforeach()
endfunction()

# These also compile their kernels with NVRTC: the toolkit's, or else the wheel's in the virtual environment.
set(PLAIT_VENV ${PROJECT_SOURCE_DIR}/.venv CACHE PATH "The tests' virtual environment")
add_shards(gpu Gpu* VIRTUAL_ENV=${PLAIT_VENV})
add_shards(cpu -Gpu*:MockedCuda.*:TwoRanks.*)

# The sanitizers do not follow the mock's fibers, and would report Open MPI's own leaks.
if(NOT PLAIT_SANITIZE)
  add_shards(mocked_cuda MockedCuda.*:GpuKernels.*:GpuPrograms.*:Gpu/GpuOpCase.*AtAllSizes*:Gpu/GpuGradient.*contract_*:Gpu/GpuGradient.*attention*
    PLAIT_TEST_GPU=cuda LD_LIBRARY_PATH=${mock_folder})
  add_test(NAME two_ranks COMMAND ${PROJECT_SOURCE_DIR}/scripts/mpirun_here.sh -n 2
    $<TARGET_FILE:plait_tests> --gtest_brief=1 --gtest_filter=TwoRanks.*)
  set_tests_properties(two_ranks PROPERTIES PROCESSORS 2 TIMEOUT 600)
endif()
