// The parts of the disk cache. tests/python/sessions/test_cache.py uses it from whole processes.

#include <gmock/gmock.h>
#include <plait/error.hpp>

#include <cstdlib>
#include <numeric>
#include <set>

#include "base/text.hpp"
#include "driver/cache/draft.hpp"
#include "driver/cache/folder.hpp"
#include "driver/cache/key.hpp"
#include "driver/run/compiled_function.hpp"
#include "support/op_cases/op_cases.hpp"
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

std::optional<Digest> digest_for(const ir::Function& f, const Options& options = {}) {
  const std::optional<Key> key = key_of(f, optimize::StoredWeights(f), options);
  return key ? std::optional(key->digest) : std::nullopt;
}

TEST(CacheKey, ChangesWithEachOptionTypeAndLabelButNoWeight) {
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
                                                     {.weight_parameters = {0}},
                                                     {.control = {.disabled = {"a"}}},
                                                     {.control = {.rewrites_left = 0}}}) {
    EXPECT_TRUE(keys.insert(digest_for(f, options)).second) << keys.size();
  }
  EXPECT_TRUE(keys.insert(digest_for(scaling_by(weights, "y"), {})).second);
  EXPECT_TRUE(keys.insert(digest_for(scaling_by(counting(999)))).second);
  for (const float literal : {2, 3}) {
    EXPECT_TRUE(keys.insert(digest_for(scaling_by(Array::from<float>({literal}, {})))).second);
  }
  static_cast<float*>(weights.data())[999] = 0;
  EXPECT_FALSE(keys.insert(digest_for(f)).second);
}

TEST(CacheKey, IsAbsentWhereTheUsersCodeHasAPart) {
  const ir::Function f = scaling_by(counting(2));
  const Pass pass = [](const ir::Function& g, rewrite::Control&) { return g; };
  EXPECT_EQ(digest_for(f, {.early_passes = {pass}}), std::nullopt);
  EXPECT_EQ(digest_for(f, {.late_passes = {pass}}), std::nullopt);
  EXPECT_EQ(digest_for(f, {.control = {.observer = [](auto&&...) {}}}), std::nullopt);

  const ir::Value x = ir::parameter("x", {});
  const auto body = std::make_shared<const ir::Function>(
      ir::Function({x}, {ir::make(ir::Custom{"mine", {x.type()}}, {x})}));
  const ir::Value y = ir::parameter("y", {});
  EXPECT_EQ(digest_for({{y}, {ir::make(ir::Composite{"custom.mine", body}, {y})}}, {}),
            std::nullopt);
}

struct DiskCache : testing::Test {
  DiskCache() {
    setenv("PLAIT_CACHE_DIR", path.c_str(), 1);
    setenv("PLAIT_CACHE_MIB", "64", 1);
  }
  ~DiskCache() override { setenv("PLAIT_CACHE_MIB", "0", 1); }

  [[nodiscard]] fs::path file_of(std::uint64_t key, const char* extension) const {
    return path / ("plait-" + to_hex({key}) + extension);
  }
  [[nodiscard]] std::vector<fs::path> files() const { return {fs::directory_iterator(path), {}}; }
  [[nodiscard]] std::ptrdiff_t count_files_of_kernels() const {
    return std::ranges::count(files(), ".kernels", &fs::path::extension);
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
    if (!digest_for(trial.function, {})) continue;
    const CompiledFunction first(trial.function, {.cache = true});
    const CompiledFunction second(op.symbolic(op.dtypes.front()).function, {.cache = true});
    EXPECT_TRUE(second.is_from_cache()) << op.name;
    for (const sym::Values& run : trial.runs) {
      const std::vector<Array> arguments = trial.arguments(run);
      EXPECT_TRUE(outcome_of(second, arguments) == outcome_of(first, arguments)) << op.name;
    }
  }
}

TEST_F(DiskCache, WeightsShareAnEntryJustIfTheyAnswerAlike) {
  // The scale is folded into the matrix only if it is finite.
  const auto scaled_by = [](float scale, bool is_from_cache) {
    const ir::Value x = ir::parameter("x", {DType::f32, {1, 2}});
    const ir::Value matrix = ir::constant(Array::from<float>({0, 1, 1, 0}, {2, 2}));
    const ir::Value scales = ir::constant(Array::from<float>({scale, 1}, {2}));
    const CompiledFunction f({{x}, {ir::matmul(x, matrix) * scales}}, {.cache = true});
    EXPECT_EQ(f.is_from_cache(), is_from_cache) << scale;
    return f.run({Array::from<float>({5, 7}, {1, 2})})[0].to_vector<float>();
  };
  EXPECT_THAT(scaled_by(2, false), testing::ElementsAre(14, 5));
  EXPECT_THAT(scaled_by(-3, true), testing::ElementsAre(-21, 5));
  EXPECT_THAT(scaled_by(HUGE_VALF, false), testing::ElementsAre(HUGE_VALF, 5));
  EXPECT_THAT(scaled_by(-HUGE_VALF, true), testing::ElementsAre(-HUGE_VALF, 5));
  EXPECT_THAT(scaled_by(4, true), testing::ElementsAre(28, 5));
}

TEST_F(DiskCache, BranchesThatShareANumberBothSeeItChange) {
  for (const float number : {0.7312F, 0.4123F}) {
    const ir::Value shared = ir::constant(Array::from<float>({number}, {1}));
    const ir::Type& type = shared.type();
    const auto branch = [&](BinaryOp op) {
      const ir::Value y = ir::parameter("y", type);
      return std::make_shared<const ir::Function>(ir::Function({y}, {binary(op, y, shared)}));
    };
    const ir::Value adds = ir::parameter("adds", {DType::boolean});
    const ir::Value x = ir::parameter("x", type);
    const ir::If choice = {branch(BinaryOp::add), branch(BinaryOp::div), {type}};
    const CompiledFunction f({{adds, x}, {ir::make(choice, {adds, x})}}, {.cache = true});
    const auto result = [&](bool condition) {
      const Array flag = to_array(Scalar::from_integer(DType::boolean, condition ? 1 : 0));
      return f.run({flag, Array::from<float>({1}, {1})})[0].to_vector<float>()[0];
    };
    EXPECT_FLOAT_EQ(result(true), 1 + number);
    EXPECT_FLOAT_EQ(result(false), 1 / number);
  }
}

TEST_F(DiskCache, AProgramThatHasMovedQuotesItsNewLines) {
  const auto compiled_at = [](const char* file, int first_line, int second_line) {
    const ir::Value table = ir::parameter("table", {DType::f32, {sym::Symbol::extent("n")}});
    const ir::Value other = ir::parameter("other", {DType::f32, {sym::Symbol::extent("m")}});
    const ir::Value index = ir::parameter("index", {DType::i64, {1}});
    const ir::OriginScope first({"", {file, first_line}});
    const ir::Value sum = ir::make(ir::Binary{BinaryOp::add}, {table, other});
    const ir::OriginScope second({"pick", {file, second_line}});
    return CompiledFunction({{table, other, index}, {ir::make(ir::Gather{0}, {sum, index})}},
                            {.cache = true});
  };
  compiled_at("old.cpp", 1, 12);
  const CompiledFunction moved = compiled_at("new.cpp", 12, 13);
  ASSERT_TRUE(moved.is_from_cache());
  const auto outcome = [&](std::int64_t m, std::int64_t i) {
    return outcome_of(moved, {counting(3), counting(m), Array::from<std::int64_t>({i}, {1})});
  };
  EXPECT_THAT(outcome(4, 0), testing::HasSubstr("new.cpp:12: add"));
  EXPECT_THAT(outcome(3, 3), testing::StartsWith("new.cpp:13: node \"pick\""));
  EXPECT_THAT(outcome(3, 0), testing::HasSubstr("\"pick\" new.cpp:13"));
}

TEST_F(DiskCache, ParametersThatAreWeightsArePackedAhead) {
  const ir::Value x = ir::parameter("x", {DType::f32, {3, 4}});
  const ir::Value w = ir::parameter("w", {DType::f32, {4, 4}});
  const ir::Value b = ir::parameter("b", {DType::f32, {4}});
  const ir::Function f({x, w, b}, {ir::matmul(x, w) + b});
  const UnpreparedFunction code(f, {.cache = true, .weight_parameters = {1, 2}});
  for (const std::int64_t start : {0, 5}) {
    const Array numbers = counting(21);
    const float* first = static_cast<const float*>(numbers.data()) + start;
    const std::vector arguments = {Array::view(DType::f32, {3, 4}, first),
                                   Array::view(DType::f32, {4, 4}, first), counting(4)};
    const CompiledFunction prepared = code.prepare(arguments, 1);
    EXPECT_EQ(contents_of(prepared.run(arguments)[0]),
              contents_of(CompiledFunction(f).run(arguments)[0]));
    EXPECT_EQ(prepared.profile(arguments).kernels.size(), 1);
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

TEST_F(DiskCache, AProgramWithTheUsersPassReusesKernelsAndKeepsItsOwnErrors) {
  const ir::Value table = ir::parameter("table", {DType::f32, {3}});
  const ir::Value first = ir::parameter("first", {DType::i64, {2}});
  const ir::Value second = ir::parameter("second", {DType::i64, {2}});
  const auto look_up = [&](const ir::Value& index, const char* label) {
    const ir::OriginScope scope({label});
    return ir::make(ir::Gather{0}, {table, index});
  };
  const Pass pass = [](const ir::Function& g, rewrite::Control&) { return g; };
  const Options options = {.cache = true, .late_passes = {pass}};
  const CompiledFunction one({{table, first}, {look_up(first, "only")}}, options);
  ASSERT_EQ(count_files_of_kernels(), 1);
  const CompiledFunction two(
      {{table, first, second}, {look_up(first, "upper"), look_up(second, "lower")}}, options);
  EXPECT_EQ(count_files_of_kernels(), 1);

  const Array good = Array::from<std::int64_t>({2, 1}, {2});
  const Array bad = Array::from<std::int64_t>({0, 7}, {2});
  EXPECT_THAT(two.run({counting(3), good, good})[1].to_vector<float>(), testing::ElementsAre(2, 1));
  EXPECT_THAT(outcome_of(two, {counting(3), bad, good}), testing::ContainsRegex("upper.*index 7"));
  EXPECT_THAT(outcome_of(two, {counting(3), good, bad}), testing::ContainsRegex("lower.*index 7"));
}

TEST_F(DiskCache, AFileIsRefusedIfAnyByteIsChangedOrCutOffOrTheKeyIsAnother) {
  const Folder folder(path, 1000);
  folder.store({1}, "some code");
  std::string whole(fs::file_size(file_of(1, ".entry")), ' ');
  std::ifstream(file_of(1, ".entry")).read(whole.data(), std::ssize(whole));
  const auto found_in = [&](const std::string& bytes, std::uint64_t key = 1) {
    std::ofstream(file_of(key, ".entry")) << bytes;
    return folder.find({key});
  };

  EXPECT_EQ(found_in(whole), "some code");
  EXPECT_FALSE(found_in(whole, 2));
  EXPECT_FALSE(found_in(whole + '\0'));
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string damaged = whole;
    damaged[i] ^= 1;
    EXPECT_FALSE(found_in(damaged)) << i;
    EXPECT_FALSE(found_in(whole.substr(0, i))) << i;
  }
}

TEST_F(DiskCache, EvictsWhatWasUsedLongestAgoOfEveryKind) {
  const std::string code(1000, 'x');
  const Folder folder(path, 2500);
  folder.store({1}, code);
  folder.store({2}, code, Folder::Kind::kernels);
  const auto now = fs::file_time_type::clock::now();
  fs::last_write_time(file_of(1, ".entry"), now - std::chrono::hours(2));
  fs::last_write_time(file_of(2, ".kernels"), now - std::chrono::hours(1));
  EXPECT_TRUE(folder.find({1}));

  folder.store({3}, code);
  folder.store({4}, code + code + code);
  EXPECT_THAT(files(), testing::UnorderedElementsAre(file_of(1, ".entry"), file_of(3, ".entry")));
}

TEST_F(DiskCache, AnIndexDropsATornRecordAndItsOldestOnes) {
  const Folder folder(path, 16 * 12);
  folder.add_to_index({1}, "aaabbb", 3);
  fs::resize_file(file_of(1, ".index"), 5);
  folder.add_to_index({1}, "ccc", 3);
  folder.add_to_index({1}, "dddeee", 3);
  EXPECT_EQ(folder.read_index({1}), "aaacccdddeee");
  folder.add_to_index({1}, "fff", 3);
  EXPECT_EQ(folder.read_index({1}), "dddeeefff");
}

TEST_F(DiskCache, RemovesAbandonedDraftsAndNothingElse) {
  fs::create_directories(path);
  const fs::path foreign = temporary.write("cache/plait-notes.entry", std::string(2000, 'x'));
  std::ofstream(file_of(1, ".draft")) << "what a killed process left";
  std::ofstream(file_of(3, ".draft")) << "and another";
  const Draft in_progress(file_of(2, ".draft"));

  const Folder folder(path, 1000);
  folder.store({1}, "code");
  folder.store({2}, "code");
  EXPECT_THAT(files(),
              testing::UnorderedElementsAre(foreign, file_of(1, ".entry"), file_of(2, ".draft")));
}

}  // namespace
}  // namespace plait::driver::cache
