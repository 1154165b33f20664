#include "base/error.hpp"
#include "driver/compile.hpp"

namespace plait::driver {

Options options_of(const CompileOptions& options) {
  if (options.threads < 0) {
    fail("the number of threads is {}, but cannot be negative", options.threads);
  }
  return {.precise = options.precise};
}

}  // namespace plait::driver
