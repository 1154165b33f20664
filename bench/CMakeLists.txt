add_executable(plait_train_step train_step.cpp)
target_link_libraries(plait_train_step PRIVATE plait::plait)
set_target_properties(plait_train_step PROPERTIES
  OUTPUT_NAME train_step
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(plait_tensor_overhead tensor_overhead.cpp)
target_link_libraries(plait_tensor_overhead PRIVATE plait::plait)
set_target_properties(plait_tensor_overhead PROPERTIES
  OUTPUT_NAME tensor_overhead
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
