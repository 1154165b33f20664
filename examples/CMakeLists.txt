find_package(ZLIB REQUIRED)

add_executable(plait_classify fashion_mnist/classify.cpp)
target_link_libraries(plait_classify PRIVATE plait::plait fmt::fmt ZLIB::ZLIB)
set_target_properties(plait_classify PROPERTIES
  OUTPUT_NAME classify
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(plait_fine_tune fine_tune.cpp)
target_link_libraries(plait_fine_tune PRIVATE plait::plait)
set_target_properties(plait_fine_tune PROPERTIES
  OUTPUT_NAME fine_tune
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
