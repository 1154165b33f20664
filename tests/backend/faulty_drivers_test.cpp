#include "backend/opencl/faulty_drivers.hpp"

#include <gmock/gmock.h>
#include <plait/error.hpp>

namespace plait::backend::opencl {
namespace {

TEST(OpenClDrivers, NewerPoclIsRefusedUnlessItUsesTheMethodThatWorks) {
  const std::string_view pocl = "OpenCL 3.0 PoCL HSTR: cpu-x86_64-pc-linux-gnu-znver4";
  for (const char* method : {"", "loopvec"}) {
    EXPECT_THAT([&] { require_sound_driver(pocl, "7.1+debian", method); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("POCL_WORK_GROUP_METHOD=cbs")));
  }
  EXPECT_NO_THROW(require_sound_driver(pocl, "7.1", "cbs"));
  EXPECT_THROW(require_sound_driver(pocl, "6.0", "cbs"), Error);
  EXPECT_NO_THROW(require_sound_driver(pocl, "3.1+debian", ""));
  EXPECT_NO_THROW(require_sound_driver("OpenCL 3.0 CUDA", "580.65.06", ""));
}

}  // namespace
}  // namespace plait::backend::opencl
