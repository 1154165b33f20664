#pragma once

#include <plait/error.hpp>

#include <new>

namespace plait {

/// Gives the result of `compile`, or throws `Error` if memory runs out on the way.
auto compile_within_memory(const auto& compile) {
  // Made beforehand: copying it takes no memory.
  static const Error error("out of memory: there is too little to compile");
  try {
    return compile();
  } catch (const std::bad_alloc&) {
    throw Error(error);
  }
}

}  // namespace plait
