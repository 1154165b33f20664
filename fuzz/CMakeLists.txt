# The tests replay what the fuzzers have found, so the readers are in every build.

add_library(plait_fuzz_readers STATIC readers.cpp entry.cpp)
target_include_directories(plait_fuzz_readers PUBLIC .)
target_link_libraries(plait_fuzz_readers PUBLIC plait_objects)
group_by_folder(plait_fuzz_readers)

if(PLAIT_SANITIZE MATCHES fuzzer)
  add_executable(plait_fuzz $<TARGET_OBJECTS:plait_fuzz_readers>)
  target_link_libraries(plait_fuzz PRIVATE plait_objects)
  target_link_options(plait_fuzz PRIVATE -fsanitize=fuzzer)
endif()
