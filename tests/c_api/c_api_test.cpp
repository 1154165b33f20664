// The C API, where the sanitizers see into the library. tests/python/test_c_api.py uses it from C.

#include <gmock/gmock.h>
#include <plait/c_api.h>
#include <plait/plait.hpp>

#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <limits>
#include <map>
#include <thread>

#include "base/dtype.hpp"
#include "support/temporary_folder.hpp"

namespace plait {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Programs that were compiled for an earlier release rely on these.
static_assert(sizeof(plait_tensor) == 64);
static_assert(offsetof(plait_session_options, kept_inputs) == 64);
static_assert(offsetof(plait_run_options, context) == 72);
static_assert(offsetof(plait_trainer_options, data_parallel) == 94);
static_assert(offsetof(plait_trainer_options, memory) == 192);
static_assert(sizeof(plait_examples) == 32);
static_assert(offsetof(plait_port, shape_texts) == 32);

template <class Handle, void (*release)(Handle*)>
struct Owner {
  Owner() = default;
  Owner(Owner&& other) noexcept : handle(std::exchange(other.handle, nullptr)) {}
  ~Owner() { release(handle); }

  Handle* handle = nullptr;
};
using OwnedSession = Owner<plait_session, plait_session_close>;
using OwnedOutputs = Owner<plait_outputs, plait_outputs_free>;
using OwnedTrainer = Owner<plait_trainer, plait_trainer_close>;

MATCHER_P2(fails_with, status, cause, "") {
  *result_listener << "and the message is: " << plait_last_error();
  return arg == status && std::string_view(plait_last_error()).find(cause) != std::string::npos;
}
MATCHER(succeeds, "") {
  *result_listener << "and the message is: " << plait_last_error();
  return arg == PLAIT_OK;
}
auto is_invalid(const std::string& cause) { return fails_with(PLAIT_INVALID_ARGUMENT, cause); }
auto has_failed(const std::string& cause) { return fails_with(PLAIT_FAILED, cause); }

struct CApi : testing::Test {
  static constexpr Axis row{"row"};
  static constexpr Axis column{"column"};
  static constexpr Axis position{"position"};

  std::string saved(const Model& model) const {
    save(folder / "model.plait", model);
    return folder / "model.plait";
  }

  OwnedSession open(const Model& model, const plait_session_options* options = nullptr) const {
    OwnedSession session;
    EXPECT_THAT(plait_session_open(saved(model).c_str(), options, &session.handle), succeeds());
    return session;
  }

  /// From a and b, of [row, 2], to a - b and a * b.
  static Model arithmetic() {
    const auto f = [](const Tensor& a, const Tensor& b) { return std::pair(a - b, a * b); };
    const Tensor example = zeros({row(3), column(2)});
    return trace(f, {.dynamic = {row}, .names = {"a", "b"}}, example, example);
  }

  /// Appends x to the state "past", and gives the sum of all.
  OwnedSession open_adder() const {
    const Axis fresh{"fresh"};
    const auto f = [&](const Tensor& x, const Tensor& past) {
      const Tensor present = concat({past, rename(x, fresh, position)}, position);
      return std::pair(sum(present, {position}), present);
    };
    const char* output = "output1";
    const char* input = "past";
    const plait_session_options options = {.struct_size = sizeof(options),
                                           .kept_count = 1,
                                           .kept_outputs = &output,
                                           .kept_inputs = &input};
    return open(trace(f, {.dynamic = {position}, .names = {"x", "past"}}, zeros({fresh(1)}),
                      zeros({position(3)})),
                &options);
  }

  static plait_tensor tensor_of(const Array& array, const char* name = nullptr) {
    return {.dtype = PLAIT_BOOL + static_cast<int>(array.dtype()),
            .rank = static_cast<int>(array.shape().size()),
            .shape = array.shape().data(),
            .data = array.data(),
            .name = name};
  }

  static std::vector<float> values(const OwnedOutputs& outputs, int index) {
    const plait_tensor tensor = plait_outputs_get(outputs.handle, index);
    EXPECT_EQ(tensor.dtype, PLAIT_F32);
    return Array::view(DType::f32, {tensor.shape, tensor.shape + tensor.rank}, tensor.data)
        .to_vector<float>();
  }

  static OwnedOutputs run(const OwnedSession& session, const std::vector<plait_tensor>& given) {
    OwnedOutputs outputs;
    EXPECT_THAT(plait_session_run(session.handle, given.data(), std::ssize(given), &outputs.handle),
                succeeds());
    return outputs;
  }

  static float add(const OwnedSession& adder, float x) {
    return values(run(adder, {tensor_of(Array::from<float>({x}, {1}))}), 0).at(0);
  }

  /// With `inputs`. The outputs are dropped.
  plait_status run_with(const OwnedSession& session, const plait_run_options& options) const {
    OwnedOutputs outputs;
    return plait_session_run_with(session.handle, inputs.data(), 2, &options, &outputs.handle);
  }

  const TemporaryFolder folder;
  const Array a = Array::from<float>({5, 6, 7, 8}, {2, 2});
  const Array b = Array::from<float>({1, 2, 3, 4}, {2, 2});
  std::vector<plait_tensor> inputs = {tensor_of(a), tensor_of(b)};
};

TEST_F(CApi, OutputsOutliveTheirSessionAndItsBytes) {
  const OwnedOutputs outputs = [&] {
    saved(arithmetic());
    std::string bytes = folder.read("model.plait");
    OwnedSession session;
    EXPECT_THAT(plait_session_open_bytes(bytes.data(), std::ssize(bytes), nullptr, &session.handle),
                succeeds());
    std::ranges::fill(bytes, '\0');
    return run(session, inputs);
  }();
  EXPECT_EQ(plait_outputs_count(outputs.handle), 2);
  EXPECT_THAT(values(outputs, 0), ElementsAre(4, 4, 4, 4));
  EXPECT_THAT(values(outputs, 1), ElementsAre(5, 12, 21, 32));
  EXPECT_STREQ(plait_outputs_get(outputs.handle, 1).name, "output1");
  for (const int index : {-1, 2}) {
    EXPECT_EQ(plait_outputs_get(outputs.handle, index).dtype, 0);
    EXPECT_THAT(plait_last_error(), HasSubstr("the number of outputs is 2"));
  }
}

TEST_F(CApi, EachDtypeIsTheOneOfItsName) {
  const std::map<std::string_view, plait_dtype> constants = {
      {"bool", PLAIT_BOOL}, {"i8", PLAIT_I8},   {"i16", PLAIT_I16},   {"i32", PLAIT_I32},
      {"i64", PLAIT_I64},   {"u8", PLAIT_U8},   {"u16", PLAIT_U16},   {"u32", PLAIT_U32},
      {"u64", PLAIT_U64},   {"f16", PLAIT_F16}, {"bf16", PLAIT_BF16}, {"f32", PLAIT_F32},
      {"f64", PLAIT_F64}};
  const auto casts = [](const Tensor& x) {
    std::vector<Tensor> all;
    all.reserve(all_dtypes.size());
    for (const DType dtype : all_dtypes) all.push_back(cast(x, dtype));
    return all;
  };
  const OwnedOutputs outputs = run(open(trace(casts, zeros({2, 2}))), {inputs[0]});
  for (int i = 0; const DType dtype : all_dtypes) {
    const plait_dtype constant = constants.at(to_string(dtype));
    EXPECT_EQ(plait_outputs_get(outputs.handle, i++).dtype, constant);
    EXPECT_EQ(plait_dtype_bytes(constant), byte_size(dtype));
  }
  EXPECT_EQ(plait_dtype_bytes(0) + plait_dtype_bytes(PLAIT_F64 + 1), 0);
}

TEST_F(CApi, InputsGoByNameOrByPositionAndMayBeEmpty) {
  const OwnedSession session = open(arithmetic());
  EXPECT_THAT(values(run(session, {tensor_of(a, "b"), tensor_of(b, "a")}), 0), testing::Each(-4));
  const Array empty = Array::view(DType::f32, {0, 2}, nullptr);
  EXPECT_THAT(values(run(session, {tensor_of(empty), tensor_of(empty)}), 0), ElementsAre());

  inputs = {tensor_of(a, "a"), tensor_of(b)};
  EXPECT_THAT(run_with(session, {sizeof(plait_run_options)}), is_invalid("inputs[1] has no name"));
  inputs = {tensor_of(a), tensor_of(b, "b")};
  EXPECT_THAT(run_with(session, {sizeof(plait_run_options)}), is_invalid("inputs[1] has a name"));
  inputs = {tensor_of(a, "a"), tensor_of(b, "c")};
  EXPECT_THAT(run_with(session, {sizeof(plait_run_options)}), has_failed("unknown input \"c\""));
}

TEST_F(CApi, PortsHaveTheirNamesAndExtents) {
  const OwnedSession session = open(arithmetic());
  std::int64_t count = -1;
  for (const auto& [kind, expected] : {std::pair{PLAIT_INPUTS, 2},
                                       {PLAIT_OUTPUTS, 2},
                                       {PLAIT_STATES, 0},
                                       {PLAIT_OPTIONAL_INPUTS, 0}}) {
    ASSERT_THAT(plait_session_port_count(session.handle, kind, &count), succeeds());
    EXPECT_EQ(count, expected);
  }
  plait_port port = {.struct_size = sizeof(port)};
  ASSERT_THAT(plait_session_port(session.handle, PLAIT_INPUTS, 1, &port), succeeds());
  EXPECT_STREQ(port.name, "b");
  EXPECT_EQ(port.dtype, PLAIT_F32);
  EXPECT_THAT(std::vector(port.shape, port.shape + port.rank), ElementsAre(-1, 2));
  EXPECT_THAT(std::vector<std::string>(port.shape_texts, port.shape_texts + 2),
              ElementsAre("row", "2"));
  EXPECT_THAT(plait_session_port(session.handle, PLAIT_INPUTS, 2, &port), is_invalid("index 2"));
  EXPECT_THAT(plait_session_port(session.handle, 4, 0, &port), is_invalid("kind is 4"));
}

TEST_F(CApi, ACallerOwnsTheOutputsAndTheWorkspace) {
  const OwnedSession session = open(arithmetic());
  OwnedOutputs shapes;
  std::int64_t workspace_bytes = -1;
  ASSERT_THAT(
      plait_session_needs(session.handle, inputs.data(), 2, &shapes.handle, &workspace_bytes),
      succeeds());
  const plait_tensor first = plait_outputs_get(shapes.handle, 0);
  EXPECT_THAT(std::vector(first.shape, first.shape + first.rank), ElementsAre(2, 2));
  EXPECT_EQ(first.data, nullptr);

  Array workspace = Array::allocate(DType::u8, {workspace_bytes + 1});
  std::array<float, 4> difference = {};
  std::array<char, 20> unaligned = {};
  std::array<void*, 2> rooms = {difference.data(), unaligned.data() + 1};
  std::array<std::int64_t, 2> bytes = {16, 19};
  plait_run_options options = {.struct_size = sizeof(options),
                               .output_count = 2,
                               .output_data = rooms.data(),
                               .output_bytes = bytes.data(),
                               .workspace = workspace.data(),
                               .workspace_bytes = workspace_bytes,
                               .memory_limit = 1};
  const auto run_into = [&](plait_outputs** outputs) {
    return plait_session_run_with(session.handle, inputs.data(), 2, &options, outputs);
  };
  ASSERT_THAT(run_into(nullptr), succeeds());
  EXPECT_THAT(difference, testing::Each(4));
  EXPECT_THAT(Array::view(DType::f32, {4}, rooms[1]).to_vector<float>(),
              ElementsAre(5, 12, 21, 32));

  bytes[1] = 15;
  EXPECT_THAT(run_into(nullptr), has_failed("output 1 needs 16 bytes, but was given 15"));
  rooms[1] = nullptr;
  EXPECT_THAT(run_into(nullptr), is_invalid("output 1: output_data is null"));
  bytes[1] = 0;
  EXPECT_THAT(run_into(nullptr), is_invalid("not every output is given room"));
  EXPECT_THAT(run_with(session, options), has_failed("its limit is 1"));
  options.memory_limit = std::numeric_limits<std::int64_t>::max();
  OwnedOutputs outputs;
  ASSERT_THAT(run_into(&outputs.handle), succeeds());
  EXPECT_EQ(plait_outputs_get(outputs.handle, 0).data, difference.data());
  EXPECT_THAT(values(outputs, 1), ElementsAre(5, 12, 21, 32));
}

TEST_F(CApi, StateIsKeptCopiedAndReset) {
  const OwnedSession adder = open_adder();
  plait_port port = {.struct_size = sizeof(port)};
  ASSERT_THAT(plait_session_port(adder.handle, PLAIT_STATES, 0, &port), succeeds());
  EXPECT_STREQ(port.name, "past");
  EXPECT_EQ(add(adder, 1), 1);
  EXPECT_EQ(add(adder, 2), 3);
  OwnedSession copy;
  ASSERT_THAT(plait_session_fork(adder.handle, &copy.handle), succeeds());
  EXPECT_EQ(add(copy, 10), 13);

  const std::int32_t stop = 1;
  const plait_run_options stopped = {.struct_size = sizeof(stopped), .stop_flag = &stop};
  const Array x = Array::from<float>({100}, {1});
  const plait_tensor input = tensor_of(x);
  OwnedOutputs state;
  EXPECT_EQ(plait_session_run_with(adder.handle, &input, 1, &stopped, &state.handle),
            PLAIT_STOPPED);
  EXPECT_THAT(plait_session_needs(adder.handle, &input, 1, &state.handle, nullptr),
              has_failed("keeps state"));
  EXPECT_THAT(plait_session_get_state(adder.handle, "x", &state.handle), has_failed("no state"));
  ASSERT_THAT(plait_session_get_state(adder.handle, "past", &state.handle), succeeds());
  EXPECT_THAT(values(state, 0), ElementsAre(1, 2));

  ASSERT_THAT(plait_session_reset_state(adder.handle), succeeds());
  EXPECT_EQ(add(adder, 4), 4);
  const plait_tensor earlier = plait_outputs_get(state.handle, 0);
  ASSERT_THAT(plait_session_set_state(adder.handle, &earlier), succeeds());
  EXPECT_EQ(add(adder, 4), 7);
  EXPECT_THAT(plait_session_set_state(adder.handle, &input), is_invalid("value has no name"));
  EXPECT_THAT(plait_session_set_state(open(arithmetic()).handle, &earlier),
              has_failed("the session keeps no outputs"));
}

TEST_F(CApi, NoOutputOrStatePointsToAnInput) {
  const auto delay = [](const Tensor& x, const Tensor& last) { return std::tuple(last, x, x); };
  const char* output = "output2";
  const char* input = "input1";
  const plait_session_options options = {.struct_size = sizeof(options),
                                         .kept_count = 1,
                                         .kept_outputs = &output,
                                         .kept_inputs = &input};
  const OwnedSession session = open(trace(delay, zeros({1}), zeros({1})), &options);
  float x = 3;
  const Array view = Array::view(DType::f32, {1}, &x);
  const OwnedOutputs first = run(session, {tensor_of(view)});
  x = 4;
  EXPECT_THAT(values(first, 1), ElementsAre(3));
  EXPECT_THAT(values(run(session, {tensor_of(view)}), 0), ElementsAre(3));
}

TEST_F(CApi, AnotherThreadOrAFunctionStopsAnEndlessCall) {
  const auto f = [](const Tensor& x, const Tensor& step) {
    return while_loop([](const Tensor& y) { return sum(y, {0, 1}) > 0; },
                      [&](const Tensor& y) { return y + step; }, x);
  };
  const OwnedSession session = open(trace(f, zeros({2, 2}), zeros({2, 2})));
  std::int32_t flag = 0;
  std::jthread other;
  // The thread starts once the call is under way.
  std::function<int()> ask = [&] {
    if (!other.joinable()) other = std::jthread([&] { std::atomic_ref(flag).store(1); });
    return 0;
  };
  plait_run_options options = {
      .struct_size = sizeof(options),
      .stop_flag = &flag,
      .should_stop = [](void* context) { return (*static_cast<decltype(ask)*>(context))(); },
      .context = &ask};
  EXPECT_THAT(run_with(session, options), fails_with(PLAIT_STOPPED, "stopped"));

  options.stop_flag = nullptr;
  ask = [asked = 0]() mutable { return static_cast<int>(++asked == 3); };
  EXPECT_EQ(run_with(session, options), PLAIT_STOPPED);
  ask = []() -> int { throw 1; };
  EXPECT_THAT(run_with(session, options), has_failed("unknown type"));
  ask = []() -> int { throw std::bad_alloc(); };
  EXPECT_THAT(run_with(session, options), has_failed("out of memory"));
}

TEST_F(CApi, ThreadsShareASessionAndHaveTheirOwnMessages) {
  const OwnedSession session = open(arithmetic());
  const auto work = [&](int count) {
    EXPECT_STREQ(plait_last_error(), "");
    OwnedOutputs none;
    EXPECT_EQ(plait_session_run(session.handle, inputs.data(), count, &none.handle), PLAIT_FAILED);
    for (int i = 0; i < 50; ++i) EXPECT_THAT(values(run(session, inputs), 0), testing::Each(4));
    EXPECT_EQ(plait_last_error(), "expected 2 inputs, but got " + std::to_string(count));
  };
  const std::jthread first(work, 0);
  const std::jthread second(work, 1);
}

TEST_F(CApi, ALongMessageIsCutBetweenCharacters) {
  const OwnedSession session = open(arithmetic());
  for (std::string name : {"", "x"}) {
    while (name.size() < 5000) name += "é";
    inputs = {tensor_of(a, name.c_str()), tensor_of(b, "b")};
    EXPECT_THAT(run_with(session, {sizeof(plait_run_options)}), has_failed("unknown input"));
    EXPECT_THAT(plait_last_error(), testing::EndsWith("é..."));
    EXPECT_LT(std::strlen(plait_last_error()), 4096);
  }
}

TEST_F(CApi, AnEarlierStructIsShorterAndALaterOneMayNotUseItsNewFields) {
  const OwnedSession session = open(arithmetic());
  // On the heap, where a sanitizer sees an access beyond the end.
  std::vector<std::uint64_t> words = {sizeof(std::uint64_t)};
  const auto run_with_words = [&] {
    OwnedOutputs outputs;
    return plait_session_run_with(session.handle, inputs.data(), 2,
                                  reinterpret_cast<plait_run_options*>(words.data()),
                                  &outputs.handle);
  };
  EXPECT_THAT(run_with_words(), succeeds());
  const plait_run_options earlier = {.struct_size = offsetof(plait_run_options, memory_limit),
                                     .memory_limit = -1};
  EXPECT_THAT(run_with(session, earlier), succeeds());
  words.assign(sizeof(plait_run_options) / 8 + 1, 0);
  words[0] = 8 * words.size();
  EXPECT_THAT(run_with_words(), succeeds());
  words.back() = 1;
  EXPECT_THAT(run_with_words(), is_invalid("a field of a later release"));
  for (const std::uint64_t size : {0, 4, 12, 1 << 20}) {
    words[0] = size;
    EXPECT_THAT(run_with_words(), is_invalid("the struct_size of options is"));
  }

  for (const std::size_t size : {offsetof(plait_port, shape), sizeof(plait_port) + 8}) {
    words.assign(size / 8 + 1, 7);
    words[0] = size;
    ASSERT_THAT(plait_session_port(session.handle, PLAIT_INPUTS, 0,
                                   reinterpret_cast<plait_port*>(words.data())),
                succeeds());
    EXPECT_EQ(words[0], size);
    EXPECT_STREQ(std::bit_cast<const char*>(words[1]), "a");
    EXPECT_EQ(words.back(), 7);
  }
  EXPECT_EQ(words[sizeof(plait_port) / 8], 0);
}

TEST_F(CApi, AMalformedTensorIsRefused) {
  const OwnedSession session = open(arithmetic());
  const std::array<std::int64_t, 4> extents = {2, -2, std::int64_t{1} << 62, 2};
  const std::int64_t* shape = a.shape().data();
  const std::vector<std::pair<plait_tensor, std::string>> cases = {
      {{0, 2, shape, a.data()}, "dtype is 0"},
      {{PLAIT_F64 + 1, 2, shape, a.data()}, "dtype is 14"},
      {{PLAIT_F32, -1, shape, a.data()}, "rank is -1"},
      {{PLAIT_F32, 65, shape, a.data()}, "rank is 65"},
      {{PLAIT_F32, 2, nullptr, a.data()}, "shape is null"},
      {{PLAIT_F32, 2, extents.data(), a.data()}, "the shape [2, -2] has a negative extent"},
      {{PLAIT_F32, 2, &extents[2], a.data()}, "an array of shape"},
      {{PLAIT_F32, 2, shape, nullptr}, "data is null"},
      {{PLAIT_F32, 2, shape, a.data(), nullptr, {0, 0, 0, 1}}, "reserved is not zeros"}};
  for (const auto& [tensor, cause] : cases) {
    inputs[1] = tensor;
    EXPECT_THAT(run_with(session, {sizeof(plait_run_options)}), is_invalid("inputs[1]: " + cause));
  }
  std::memset(inputs.data(), 0xab, sizeof(plait_tensor));
  EXPECT_THAT(run_with(session, {sizeof(plait_run_options)}), is_invalid("was not zeroed"));
  inputs = {tensor_of(a), {PLAIT_I32, 2, shape, a.data()}};
  EXPECT_THAT(run_with(session, {sizeof(plait_run_options)}), has_failed("i32"));
}

TEST_F(CApi, MalformedOptionsAreRefused) {
  const std::string path = saved(arithmetic());
  const auto open_with = [&](plait_session_options options) {
    options.struct_size = sizeof(options);
    OwnedSession session;
    return plait_session_open(path.c_str(), &options, &session.handle);
  };
  const std::array<const char*, 4> names = {"row", "row", "other", nullptr};
  const std::array<std::int64_t, 2> sizes = {1, 2};
  const auto expecting = [&](const char* const* first, int count) {
    return open_with(
        {.expected_count = count, .expected_names = first, .expected_sizes = sizes.data()});
  };
  EXPECT_THAT(open_with({.device = 3}), is_invalid("device is 3"));
  EXPECT_THAT(open_with({.device_index = 1}), has_failed("only GPUs have indices"));
  EXPECT_THAT(open_with({.threads = -1}), is_invalid("threads is -1"));
  EXPECT_THAT(open_with({.precise = 1, .fast = 1}), has_failed("exclude each other"));
  EXPECT_THAT(open_with({.kept_count = 1}), is_invalid("kept_outputs is null"));
  EXPECT_THAT(expecting(names.data(), 1), succeeds());
  EXPECT_THAT(expecting(names.data(), 2), is_invalid("\"row\" twice"));
  EXPECT_THAT(expecting(&names[2], 1), has_failed("other"));
  EXPECT_THAT(expecting(&names[2], 2), is_invalid("expected_names[1] is null"));

  const OwnedSession session = open(arithmetic());
  const std::uint64_t size = sizeof(plait_run_options);
  EXPECT_THAT(run_with(session, {size, 2}), is_invalid("output_data is null"));
  EXPECT_THAT(run_with(session, {size, -1}), is_invalid("output_count is -1"));
  EXPECT_THAT(run_with(session, {.struct_size = size, .workspace_bytes = 64}),
              is_invalid("workspace is null"));
  EXPECT_THAT(run_with(session, {.struct_size = size, .memory_limit = -1}),
              is_invalid("memory_limit is -1"));
}

TEST_F(CApi, AFailureLeavesANullHandle) {
  const OwnedSession session = open(arithmetic());
  plait_session* other = session.handle;
  EXPECT_THAT(plait_session_open("absent.onnx", nullptr, &other), has_failed("absent.onnx"));
  EXPECT_EQ(std::exchange(other, session.handle), nullptr);
  EXPECT_EQ(plait_session_open_bytes("no model", 8, nullptr, &other), PLAIT_FAILED);
  EXPECT_EQ(other, nullptr);
  EXPECT_EQ(plait_session_open_bytes(nullptr, 0, nullptr, &other), PLAIT_FAILED);
  const OwnedOutputs outputs = run(session, inputs);
  plait_outputs* again = outputs.handle;
  EXPECT_THAT(plait_session_run(session.handle, inputs.data(), 1000, &again),
              has_failed("expected 2 inputs, but got 1000"));
  EXPECT_EQ(again, nullptr);
}

/// Fits a line through four points.
struct CApiTrainer : CApi {
  static Model line() {
    const Tensor w = Tensor::from<float>({0.5F, -0.25F, 0.125F, 1}, {2, 2});
    return trace([&](const Tensor& x) { return matmul(x, w); }, {.names = {"x"}}, zeros({2, 2}));
  }

  plait_status open_with(plait_trainer_options options, OwnedTrainer& trainer) const {
    options.struct_size = sizeof(options);
    return plait_trainer_open(path.c_str(), data.data(), std::ssize(data), &options,
                              &trainer.handle);
  }

  static double step(const OwnedTrainer& trainer) {
    double loss = 0;
    EXPECT_THAT(plait_trainer_step(trainer.handle, &loss), succeeds());
    return loss;
  }

  const std::string path = saved(line());
  Array x = Array::from<float>({1, 2, 3, 4, 5, 6, 7, 8}, {4, 2});
  const Array y = Array::from<float>({1, 0, 2, 0, 3, 1, 4, 1}, {4, 2});
  std::vector<plait_tensor> data = {tensor_of(x, "x"), tensor_of(y, "labels")};
};

TEST_F(CApiTrainer, TakesTheStepsOfTheOneInCxxOnItsOwnCopyOfTheData) {
  Trainer expected(load(path), {{"x", x.copy()}, {"y", y}},
                   {.label = "y",
                    .loss = TrainOptions::Loss::mse,
                    .optimizer = TrainOptions::Optimizer::adamw,
                    .learning_rate = 0.05,
                    .weight_decay = 0,
                    .batch = 2,
                    .seed = 5});
  plait_trainer_options options = {.label = "y",
                                   .loss = PLAIT_MSE,
                                   .optimizer = PLAIT_ADAMW,
                                   .learning_rate = 0.05,
                                   .batch = 2,
                                   .seed = 5,
                                   .no_weight_decay = 1};
  data[1].name = "y";
  OwnedTrainer trainer;
  ASSERT_THAT(open_with(options, trainer), succeeds());
  const Array original = x.copy();
  std::memset(x.data(), 0, x.bytes());
  for (int i = 0; i < 5; ++i) EXPECT_EQ(step(trainer), expected.step());

  std::int64_t count = 0;
  EXPECT_THAT(plait_trainer_steps_per_epoch(trainer.handle, &count), succeeds());
  EXPECT_EQ(count, 2);
  EXPECT_THAT(plait_trainer_weight_count(trainer.handle, &count), succeeds());
  EXPECT_EQ(count, 1);
  plait_port weight = {.struct_size = sizeof(weight)};
  ASSERT_THAT(plait_trainer_weight(trainer.handle, 0, &weight), succeeds());
  EXPECT_EQ(weight.name, expected.weights()[0].name);
  EXPECT_THAT(std::vector(weight.shape, weight.shape + weight.rank), ElementsAre(2, 2));

  const std::string checkpoint = folder / "checkpoint";
  ASSERT_THAT(plait_trainer_save_checkpoint(trainer.handle, checkpoint.c_str()), succeeds());
  options.struct_size = sizeof(options);
  options.resume = checkpoint.c_str();
  data[0] = tensor_of(original, "x");
  const std::string bytes = folder.read("model.plait");
  OwnedTrainer resumed;
  ASSERT_THAT(plait_trainer_open_bytes(bytes.data(), std::ssize(bytes), data.data(), 2, &options,
                                       &resumed.handle),
              succeeds());
  EXPECT_EQ(step(resumed), expected.step());
  EXPECT_THAT(plait_trainer_steps_done(resumed.handle, &count), succeeds());
  EXPECT_EQ(count, 6);
  ASSERT_THAT(plait_trainer_save_model(resumed.handle, (folder / "c.plait").c_str()), succeeds());
  expected.save_model(folder / "cxx.plait");
  EXPECT_EQ(folder.read("c.plait"), folder.read("cxx.plait"));
}

TEST_F(CApiTrainer, FollowsARecipeOnArchivesAndTensors) {
  const Array halves = Array::from<double>({1, 0, 0.5, 0, 0, 1, 1, 1}, {4, 2});
  const NamedArrays arrays = {{"x", halves}, {"labels", halves}};
  const std::string archive = folder / "data.npz";
  save_npz(archive, arrays);
  Trainer expected(load(path), {archive, arrays},
                   {.loss = TrainOptions::Loss::binary_cross_entropy,
                    .learning_rate = 0.1,
                    .batch = 2,
                    .validation = {arrays},
                    .epochs = 2,
                    .warmup = 1,
                    .schedule = TrainOptions::Schedule::cosine,
                    .clip = 0.1,
                    .accumulate = 3});
  const std::array tensors = {tensor_of(halves, "x"), tensor_of(halves, "labels")};
  const std::array parts = {plait_examples{.path = archive.c_str()},
                            plait_examples{.tensors = tensors.data(), .tensor_count = 2}};
  data.clear();
  OwnedTrainer trainer;
  ASSERT_THAT(open_with({.loss = PLAIT_BINARY_CROSS_ENTROPY,
                         .learning_rate = 0.1,
                         .batch = 2,
                         .more_data_count = 2,
                         .more_data = parts.data(),
                         .validation_count = 1,
                         .validation = &parts[1],
                         .epochs = 2,
                         .warmup = 1,
                         .schedule = PLAIT_COSINE,
                         .accumulate = 3,
                         .clip = 0.1},
                        trainer),
              succeeds());
  std::int64_t steps = 0;
  ASSERT_THAT(plait_trainer_total_steps(trainer.handle, &steps), succeeds());
  EXPECT_EQ(steps, 4);
  for (int i = 0; i < steps; ++i) EXPECT_EQ(step(trainer), expected.step());
  double loss = 0;
  double accuracy = 0;
  ASSERT_THAT(plait_trainer_validate(trainer.handle, &loss, &accuracy), succeeds());
  EXPECT_EQ(loss, expected.validate().loss);
  EXPECT_EQ(accuracy, expected.validate().accuracy);

  const char* note = nullptr;
  ASSERT_THAT(plait_trainer_note(trainer.handle, 0, &note), succeeds());
  EXPECT_STREQ(note, "converted \"x\" from f64 to f32");
  EXPECT_THAT(plait_trainer_note(trainer.handle, 1, &note), is_invalid("notes"));
}

TEST_F(CApiTrainer, MalformedOptionsAndDataAreRefused) {
  const char* name = "x";
  const plait_session_options keeping = {
      .struct_size = sizeof(keeping), .kept_count = 1, .kept_outputs = &name, .kept_inputs = &name};
  const plait_examples neither = {};
  const std::vector<std::pair<plait_trainer_options, testing::Matcher<plait_status>>> cases = {
      {{.compile = &keeping}, is_invalid("a trainer keeps no outputs")},
      {{.loss = 3}, is_invalid("loss is 3")},
      {{.schedule = 3}, is_invalid("schedule is 3")},
      {{.accumulate = -1}, is_invalid("accumulate is -1")},
      {{.clip = -1}, is_invalid("clip is -1")},
      {{.more_data_count = 1}, is_invalid("more_data is null")},
      {{.validation_count = 1, .validation = &neither},
       is_invalid("validation[0] must have either")},
      {{.optimizer = -1}, is_invalid("optimizer is -1")},
      {{.learning_rate = std::numeric_limits<double>::quiet_NaN()}, is_invalid("learning_rate")},
      {{.weight_decay = -1}, is_invalid("weight_decay is -1")},
      {{.weight_decay = 1, .no_weight_decay = 1}, is_invalid("no_weight_decay is set")},
      {{.batch = -1}, is_invalid("batch is -1")},
      {{.reserved = 1}, is_invalid("a later release")},
      {{}, has_failed("in batches of 32")},
      {{.batch = 2, .only = "("}, has_failed("\"(\"")},
      {{.batch = 2, .freeze = "absent"}, has_failed("absent")},
      {{.loss = PLAIT_MSE, .batch = 2, .class_axis = 1}, has_failed("mse has none")}};
  OwnedTrainer trainer;
  for (const auto& [options, outcome] : cases) EXPECT_THAT(open_with(options, trainer), outcome);
  data[1].name = "x";
  EXPECT_THAT(open_with({}, trainer), is_invalid("data has \"x\" twice"));
  data[1].name = nullptr;
  EXPECT_THAT(open_with({}, trainer), is_invalid("data[1] has no name"));
}

TEST_F(CApiTrainer, EachNullPointerIsNamed) {
  OwnedTrainer own_trainer;
  ASSERT_THAT(open_with({.loss = PLAIT_MSE, .batch = 2}, own_trainer), succeeds());
  const OwnedSession own_session = open_adder();
  plait_trainer* const trainer = own_trainer.handle;
  plait_session* const session = own_session.handle;
  const plait_tensor* const tensor = data.data();
  plait_trainer* new_trainer = nullptr;
  plait_session* new_session = nullptr;
  plait_outputs* outputs = nullptr;
  plait_port port = {.struct_size = sizeof(port)};
  std::int64_t count = 0;
  double loss = 0;
  const auto expect_null = [](plait_status status, const std::string& name) {
    EXPECT_THAT(status, is_invalid(name + " is null"));
  };
  expect_null(plait_session_open(nullptr, nullptr, &new_session), "path");
  expect_null(plait_session_open("", nullptr, nullptr), "session");
  expect_null(plait_session_open_bytes(nullptr, 1, nullptr, &new_session), "bytes");
  expect_null(plait_session_open_bytes("", 1, nullptr, nullptr), "session");
  expect_null(plait_session_port_count(session, PLAIT_INPUTS, nullptr), "count");
  expect_null(plait_session_port_count(nullptr, PLAIT_INPUTS, &count), "session");
  expect_null(plait_session_port(session, PLAIT_INPUTS, 0, nullptr), "port");
  expect_null(plait_session_port(nullptr, PLAIT_INPUTS, 0, &port), "session");
  expect_null(plait_session_run(session, nullptr, 1, &outputs), "inputs");
  expect_null(plait_session_run(session, inputs.data(), 1, nullptr), "outputs");
  expect_null(plait_session_run(nullptr, tensor, 1, &outputs), "session");
  expect_null(plait_session_needs(session, tensor, 1, nullptr, &count), "outputs");
  expect_null(plait_session_needs(nullptr, tensor, 1, &outputs, &count), "session");
  expect_null(plait_session_get_state(session, nullptr, &outputs), "name");
  expect_null(plait_session_get_state(session, "past", nullptr), "value");
  expect_null(plait_session_get_state(nullptr, "past", &outputs), "session");
  expect_null(plait_session_set_state(session, nullptr), "value");
  expect_null(plait_session_set_state(nullptr, tensor), "session");
  expect_null(plait_session_fork(session, nullptr), "copy");
  expect_null(plait_session_fork(nullptr, &new_session), "session");
  expect_null(plait_session_reset_state(nullptr), "session");
  expect_null(plait_trainer_open(nullptr, tensor, 2, nullptr, &new_trainer), "path");
  expect_null(plait_trainer_open("", nullptr, 2, nullptr, &new_trainer), "data");
  expect_null(plait_trainer_open("", tensor, 2, nullptr, nullptr), "trainer");
  expect_null(plait_trainer_open_bytes(nullptr, 1, tensor, 2, nullptr, &new_trainer), "bytes");
  expect_null(plait_trainer_weight_count(trainer, nullptr), "count");
  expect_null(plait_trainer_weight_count(nullptr, &count), "trainer");
  expect_null(plait_trainer_weight(trainer, 0, nullptr), "weight");
  expect_null(plait_trainer_weight(nullptr, 0, &port), "trainer");
  expect_null(plait_trainer_steps_per_epoch(trainer, nullptr), "steps");
  expect_null(plait_trainer_steps_done(trainer, nullptr), "steps");
  expect_null(plait_trainer_total_steps(trainer, nullptr), "steps");
  expect_null(plait_trainer_note_count(trainer, nullptr), "count");
  expect_null(plait_trainer_validate(trainer, nullptr, &loss), "loss");
  expect_null(plait_trainer_save_adapters(trainer, nullptr), "path");
  expect_null(plait_trainer_step(trainer, nullptr), "loss");
  expect_null(plait_trainer_step(nullptr, &loss), "trainer");
  expect_null(plait_trainer_save_model(trainer, nullptr), "path");
  expect_null(plait_trainer_save_checkpoint(trainer, nullptr), "path");
  EXPECT_THAT(plait_trainer_steps_done(trainer, &count), succeeds());
  EXPECT_EQ(count, 0);

  EXPECT_EQ(plait_outputs_count(nullptr), -1);
  EXPECT_EQ(plait_outputs_get(nullptr, 0).dtype, 0);
  EXPECT_STREQ(plait_last_error(), "outputs is null");
}

}  // namespace
}  // namespace plait
