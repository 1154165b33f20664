#include "platform/dynamic_library.hpp"

#include <gmock/gmock.h>
#include <plait/error.hpp>

namespace plait::platform {
namespace {

TEST(PlatformLibraries, TheFirstFileThatLoadsIsTaken) {
  const DynamicLibrary library("Mathematics", {"libabsent.so", "libm.so.6"});
  double (*const root)(double) = library["sqrt"];
  EXPECT_EQ(root(9), 3);
  EXPECT_THAT([&] { library["absent"]; },
              testing::ThrowsMessage<Error>("Mathematics is too old: it lacks absent"));
}

TEST(PlatformLibraries, TheErrorIsThatOfTheFirstFile) {
  const auto load = [] { return DynamicLibrary("It", {"libabsent.so", "libmissing.so"}); };
  EXPECT_THAT(load, testing::ThrowsMessage<Error>(
                        testing::StartsWith("It cannot be loaded: libabsent.so")));
}

}  // namespace
}  // namespace plait::platform
