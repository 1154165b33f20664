foreach(name jit_arguments rewrite_scaling scalar_loop small_call tensor_overhead train_step)
  add_executable(plait_${name} native/${name}.cpp)
  target_link_libraries(plait_${name} PRIVATE plait::plait)
  set_target_properties(plait_${name} PROPERTIES
    OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_link_libraries(plait_small_call PRIVATE ${CMAKE_DL_LIBS})

add_library(plait_interfaces MODULE native/interfaces.cpp)
target_link_libraries(plait_interfaces PRIVATE plait::plait)
set_target_properties(plait_interfaces PROPERTIES
  OUTPUT_NAME interfaces
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
