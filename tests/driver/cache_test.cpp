// The parts of the disk cache. tests/python/test_cache.py uses it from whole processes.

#include <gmock/gmock.h>
#include <plait/error.hpp>

#include <cstdlib>
#include <numeric>
#include <set>

#include "base/text.hpp"
#include "driver/cache/draft.hpp"
#include "driver/cache/entry.hpp"
#include "driver/cache/folder.hpp"
#include "driver/cache/key.hpp"
#include "support/op_cases.hpp"
#include "support/temporary_folder.hpp"

namespace plait::driver::cache {
namespace {

namespace fs = std::filesystem;

std::string contents_of(const Array& array) {
  return {static_cast<const char*>(array.data()), array.bytes()};
}

ir::Function scaling_by(const Array& weights, const std::string& label = "x") {
  const ir::Value x = ir::parameter(label, {DType::f32, ir::to_shape(weights.shape())});
  return {{x}, {x * ir::constant(weights)}};
}

Array counting(std::int64_t size) {
  std::vector<float> values(size);
  std::iota(values.begin(), values.end(), 0.0F);
  return Array::from(values, {size});
}

/// Enough of a compiled function to be stored.
Compiled holding(const Array& weights) {
  return {.schedule = {.constants = {weights}}, .code = {{"code"}}};
}

TEST(CacheDigest, DependsOnEveryChunkButNotOnWhereThePartsAreCut) {
  std::vector<std::byte> memory(9 << 20);
  const Bytes all(memory);
  const Digest whole = digest_of({all});
  EXPECT_EQ(digest_of({all.first(5), {}, all.subspan(5, 5 << 20), all.subspan(5 + (5 << 20))}),
            whole);
  std::set digests = {whole, digest_of({all.subspan(1)}), digest_of({})};
  for (const int mebibyte : {0, 4, 8}) {
    memory[mebibyte << 20] = std::byte{1};
    digests.insert(digest_of({all}));
    memory[mebibyte << 20] = {};
  }
  EXPECT_EQ(digests.size(), 6);
}

TEST(CacheKey, ChangesWithEachOptionWeightAndLabel) {
  Array weights = counting(1000);
  const ir::Function f = scaling_by(weights);
  std::set<std::optional<Digest>> keys = {std::nullopt};
  Target other_cpu = backend::host_target();
  other_cpu.level2_bytes *= 2;
  for (const Options& options : std::vector<Options>{{},
                                                     {.target = other_cpu},
                                                     {.fuse = false},
                                                     {.optimize = false},
                                                     {.precise = true},
                                                     {.in_place = {{0, 0}}},
                                                     {.control = {.disabled = {"a"}}},
                                                     {.control = {.rewrites_left = 0}}}) {
    EXPECT_TRUE(keys.insert(key_of(f, options)).second) << keys.size();
  }
  EXPECT_TRUE(keys.insert(key_of(scaling_by(weights, "y"), {})).second);
  static_cast<float*>(weights.data())[999] = 0;
  EXPECT_TRUE(keys.insert(key_of(f, {})).second);
}

TEST(CacheKey, IsAbsentWhereTheUsersCodeHasAPart) {
  const ir::Function f = scaling_by(counting(2));
  const Pass pass = [](const ir::Function& g, rewrite::Control&) { return g; };
  EXPECT_EQ(key_of(f, {.early_passes = {pass}}), std::nullopt);
  EXPECT_EQ(key_of(f, {.late_passes = {pass}}), std::nullopt);
  EXPECT_EQ(key_of(f, {.control = {.observer = [](auto&&...) {}}}), std::nullopt);

  const ir::Value x = ir::parameter("x", {});
  const auto body = std::make_shared<const ir::Function>(
      ir::Function({x}, {ir::make(ir::Custom{"mine", {x.type()}}, {x})}));
  const ir::Value y = ir::parameter("y", {});
  EXPECT_EQ(key_of({{y}, {ir::make(ir::Composite{"custom.mine", body}, {y})}}, {}), std::nullopt);
}

TEST(CacheEntry, IsRefusedIfAnyByteIsChangedOrCutOffOrTheKeyIsAnother) {
  const Digest key = {1, 2};
  std::string file;
  for (const Array& piece : entry_body(holding(counting(20)))) file += contents_of(piece);
  const Bytes body = std::as_bytes(std::span(file));
  const Digest seal = seal_of({body}, key);
  file.append(reinterpret_cast<const char*>(seal.data()), sizeof(seal));
  const auto is_read = [](const std::string& bytes, const Digest& under) {
    return read_entry({std::as_bytes(std::span(bytes))}, under).has_value();
  };

  EXPECT_TRUE(is_read(file, key));
  EXPECT_FALSE(is_read(file, {1, 3}));
  EXPECT_FALSE(is_read(file + '\0', key));
  for (std::size_t i = 0; i < file.size(); ++i) {
    std::string damaged = file;
    damaged[i] ^= 1;
    EXPECT_FALSE(is_read(damaged, key)) << i;
    EXPECT_FALSE(is_read(file.substr(0, i), key)) << i;
  }
}

struct DiskCache : testing::Test {
  DiskCache() {
    setenv("PLAIT_CACHE_DIR", path.c_str(), 1);
    setenv("PLAIT_CACHE_MIB", "64", 1);
  }
  ~DiskCache() override { setenv("PLAIT_CACHE_MIB", "0", 1); }

  [[nodiscard]] fs::path file_of(int key, const char* extension) const {
    return path / (std::string(31, '0') + std::to_string(key) + extension);
  }

  TemporaryFolder temporary;
  fs::path path = temporary / "cache";
};

/// The results and the kernels of a call, or its error.
std::string outcome_of(const CompiledFunction& f, const std::vector<Array>& arguments) {
  try {
    std::string text;
    for (const Array& result : f.run(arguments)) text += type_text(result) + contents_of(result);
    for (const KernelTime& kernel : f.profile(arguments).kernels) {
      text += kernel.name + kernel.result + std::to_string(kernel.operations);
    }
    return text;
  } catch (const Error& error) {
    return error.what();
  }
}

TEST_F(DiskCache, GivesTheSameBitsAndProfiles) {
  constexpr std::size_t stride = 13;
  for (std::size_t i = 0; i < test::op_cases().size(); i += stride) {
    const test::OpCase& op = test::op_cases()[i];
    const test::Trial trial = op.symbolic(op.dtypes.front());
    if (!key_of(trial.function, {})) continue;
    const CompiledFunction first(trial.function, {.cache = true});
    const CompiledFunction second(op.symbolic(op.dtypes.front()).function, {.cache = true});
    EXPECT_TRUE(second.is_from_cache()) << op.name;
    for (const sym::Values& run : trial.runs) {
      const std::vector<Array> arguments = trial.arguments(run);
      EXPECT_TRUE(outcome_of(second, arguments) == outcome_of(first, arguments)) << op.name;
    }
  }
}

TEST_F(DiskCache, GivesTheSameErrors) {
  const ir::OriginScope scope({"layer"});
  const ir::Value table = ir::parameter("table", {DType::f32, {sym::Symbol::extent("n")}});
  const ir::Value other = ir::parameter("other", {DType::f32, {sym::Symbol::extent("m")}});
  const ir::Value index = ir::parameter("index", {DType::i64, {1}});
  const ir::Value count = ir::parameter("count", {DType::i64, {}});
  const sym::Symbol bound = sym::Symbol::extent("k");
  const ir::Value binder = ir::make(ir::ToExtent{bound}, {count});
  const ir::Function f({table, other, index, count},
                       {ir::make(ir::Binary{BinaryOp::add}, {table, other}),
                        ir::make(ir::Gather{0}, {table, index}), ir::make(ir::Iota{bound})},
                       {.binders = {binder.node}});
  const CompiledFunction first(f, {.cache = true});
  const CompiledFunction second(f, {.cache = true});
  ASSERT_FALSE(first.is_from_cache());
  ASSERT_TRUE(second.is_from_cache());

  const auto expect_error = [&](std::int64_t m, std::int64_t i, std::int64_t k, const char* part) {
    const std::vector arguments = {counting(3), counting(m), Array::from<std::int64_t>({i}, {1}),
                                   Array::from<std::int64_t>({k}, {})};
    EXPECT_EQ(outcome_of(second, arguments), outcome_of(first, arguments));
    EXPECT_THAT(outcome_of(second, arguments), testing::HasSubstr(part));
  };
  expect_error(4, 0, 1, "mismatch");
  expect_error(3, 3, 1, "gather: index 3 is out of range for an axis of extent 3");
  expect_error(3, 0, -1, "k is -1, but must be at least 0");
  expect_error(3, 0, std::int64_t{1} << 55, "is too large");
}

TEST_F(DiskCache, EvictsWhatWasUsedLongestAgoWithoutHurtingItsUsers) {
  const Array weights = counting(10'000);
  const Folder folder(path, weights.bytes() * 5 / 2);
  folder.store({1}, holding(weights));
  folder.store({2}, holding(weights));
  const Compiled second = folder.find({2}).value_or(Compiled{});
  const auto now = fs::file_time_type::clock::now();
  fs::last_write_time(file_of(1, ".entry"), now - std::chrono::hours(2));
  fs::last_write_time(file_of(2, ".entry"), now - std::chrono::hours(1));
  EXPECT_TRUE(folder.find({1}));

  folder.store({3}, holding(weights));
  folder.store({4}, holding(counting(30'000)));
  EXPECT_TRUE(folder.find({1}));
  EXPECT_FALSE(folder.find({2}));
  EXPECT_TRUE(folder.find({3}));
  EXPECT_FALSE(folder.find({4}));
  EXPECT_TRUE(contents_of(second.schedule.constants.at(0)) == contents_of(weights));
}

TEST_F(DiskCache, RemovesAbandonedDraftsAndNothingElse) {
  fs::create_directories(path);
  const fs::path foreign = temporary.write("cache/notes.entry", std::string(2000, 'x'));
  std::ofstream(file_of(1, ".draft")) << "what a killed process left";
  const Draft in_progress(file_of(2, ".draft"));

  const Folder folder(path, 1000);
  folder.store({1}, holding(counting(2)));
  folder.store({2}, holding(counting(2)));
  EXPECT_THAT(std::vector<fs::path>(fs::directory_iterator(path), {}),
              testing::UnorderedElementsAre(foreign, file_of(1, ".entry"), file_of(2, ".draft")));
}

}  // namespace
}  // namespace plait::driver::cache
