#include <gmock/gmock.h>
#include <plait/error.hpp>

#include <algorithm>
#include <array>

#include "support/lanewise.hpp"

namespace plait::testing {
namespace {

/// A kernel's file, and then the host's.
backend::ObjectCode copying_code() {
  const auto copy = [](loop::Builder&, const Registers& operands) { return operands; };
  return backend::generate_objects(lanewise_program({DType::f32}, 4, 4, copy),
                                   backend::host_target());
}

TEST(Loader, LinksFilesInEitherOrder) {
  backend::ObjectCode code = copying_code();
  for (int order = 0; order < 2; ++order) {
    std::array<float, 4> source = {1, 2, 3, 4};
    std::array<float, 4> copied = {};
    const std::array<void*, 2> buffers = {source.data(), copied.data()};
    const backend::LoadedCode loaded = backend::load_code(code);
    runtime::Caller(loaded.entry).call(buffers.data(), nullptr, {});
    EXPECT_EQ(copied, source);
    std::ranges::reverse(code.files);
  }
}

TEST(Loader, NamesARoutineThatNoFileDefines) {
  const backend::ObjectCode code = copying_code();
  const auto fails_for = [](const std::string& name) {
    return ::testing::ThrowsMessage<Error>(::testing::HasSubstr("nothing defines " + name));
  };
  EXPECT_THAT([&] { backend::load_code({{code.files.back()}}); }, fails_for("lanewise"));
  EXPECT_THAT([&] { backend::load_code({{code.files.front()}}); }, fails_for("plait_entry"));
}

TEST(Assembly, RoundsA64BitIntegerToF32OnceOnAArch64) {
  const auto to_f32 = [](loop::Builder& builder, const Registers& x) {
    return Registers{builder.cast(x[0], DType::f32)};
  };
  for (const DType dtype : {DType::i64, DType::u64}) {
    const std::string text =
        backend::generate_assembly(lanewise_program({dtype}, 64, 4, to_f32), neon_target());
    EXPECT_THAT(text, ::testing::ContainsRegex("cvtf\ts[0-9]+, x"));
    EXPECT_THAT(text, ::testing::Not(::testing::HasSubstr("fcvtn")));
  }
}

}  // namespace
}  // namespace plait::testing
