#include "driver/run/runner.hpp"

#include "base/error.hpp"
#include "driver/expected_sizes.hpp"
#include "driver/kv_cache/growing_runner.hpp"
#include "driver/options.hpp"
#include "driver/run/compiled_function.hpp"
#include "driver/run/connect_ranks.hpp"
#include "driver/run/drawing_runner.hpp"
#include "driver/run/split_runner.hpp"
#include "ir/custom.hpp"
#include "reference/interpreter.hpp"
#include "transform/call_keys.hpp"
#include "transform/places/places.hpp"

namespace plait::driver {
namespace {

class CompiledRunner : public Runner {
 public:
  explicit CompiledRunner(CompiledFunction function) : function_(std::move(function)) {}

  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& arguments, int threads,
                                       const RunOptions& options, Profile* profile) const override {
    return function_.run(arguments, threads, options, profile);
  }
  [[nodiscard]] Needs needs(const std::vector<Array>& arguments, int threads) const override {
    return function_.needs(arguments, threads);
  }
  [[nodiscard]] bool is_from_cache() const override { return function_.is_from_cache(); }

 private:
  CompiledFunction function_;
};

class InterpretedRunner : public Runner {
 public:
  InterpretedRunner(const ir::Function& f, const Options& options)
      : function_(after_user_passes(f, options)) {
    // The interpreter would refuse an opaque node only when it gets there.
    any_node(function_, [](const ir::Node& node) {
      if (node.as<ir::Custom>() != nullptr) require_native(node);
      return false;
    });
  }

  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& arguments, int /*threads*/,
                                       const RunOptions& options, Profile* profile) const override {
    const auto& [outputs, workspace, memory_limit, should_stop, check_results] = options;
    if (!outputs.empty() || !workspace.empty() || memory_limit || should_stop || check_results)
      refuse("options for a call");
    if (profile != nullptr) refuse("kernels to profile");
    return reference::interpret(function_, arguments);
  }
  [[nodiscard]] Needs needs(const std::vector<Array>& /*arguments*/,
                            int /*threads*/) const override {
    refuse("plan of its memory");
  }
  [[nodiscard]] bool is_from_cache() const override { return false; }

 private:
  [[noreturn]] static void refuse(std::string_view what) {
    fail("the reference interpreter has no {}", what);
  }

  ir::Function function_;
};

ir::Function ready_to_compile(const ir::Function& f, const CompileOptions& options) {
  return connect_ranks(with_expected_sizes(f, options));
}

/// Whether `f` runs as compiled code and nothing else.
bool is_one_program(const ir::Function& f, const CompileOptions& options) {
  return options.device != Device::reference && !transform::draws(f) && !transform::has_places(f);
}

Preparer compiled_preparer(const ir::Function& f, const CompileOptions& options,
                           std::vector<int> weights, std::vector<InPlace> in_place,
                           PackingQueue* queue = nullptr, std::optional<StepMemory> step = {}) {
  Options settings = options_of(options);
  settings.step = step;
  const SpareRoom spare = with_spare_room(ready_to_compile(f, options), std::move(in_place));
  settings.in_place = spare.in_place;
  settings.weight_parameters = std::move(weights);
  return [code = UnpreparedFunction(spare.function, settings), parameters = f.parameters(),
          growths = spare.growths, queue](const std::vector<Array>& arguments, int threads) {
    return make_growing_runner(
        parameters, growths,
        std::make_shared<CompiledRunner>(code.prepare(arguments, threads, queue)));
  };
}

}  // namespace

RunnerPtr make_runner(const ir::Function& f, const CompileOptions& options,
                      std::vector<InPlace> in_place, std::shared_ptr<CallCount> calls,
                      PackingQueue* queue) {
  if (transform::draws(f)) {
    RunnerPtr keyed =
        make_runner(transform::with_keys_parameter(f), options, std::move(in_place), calls, queue);
    return make_drawing_runner(f, std::move(keyed), std::move(calls));
  }
  if (transform::has_places(f)) return make_split_runner(f, options, queue);
  return make_device_runner(f, options, std::move(in_place), queue);
}

RunnerPtr make_device_runner(const ir::Function& f, const CompileOptions& options,
                             std::vector<InPlace> in_place, PackingQueue* queue) {
  if (options.device != Device::reference) {
    return compiled_preparer(f, options, {}, std::move(in_place), queue)({}, 0);
  }
  return std::make_shared<InterpretedRunner>(ready_to_compile(f, options), options_of(options));
}

RunnerPtr make_step_runner(const ir::Function& f, const CompileOptions& options,
                           std::vector<InPlace> in_place, const StepMemory& memory) {
  if (!is_one_program(f, options)) return make_runner(f, options, std::move(in_place));
  return compiled_preparer(f, options, {}, std::move(in_place), nullptr, memory)({}, 0);
}

Preparer make_preparer(const ir::Function& f, const CompileOptions& options,
                       std::vector<int> weights, std::vector<InPlace> in_place) {
  if (is_one_program(f, options)) {
    return compiled_preparer(f, options, std::move(weights), std::move(in_place));
  }
  return
      [runner = make_runner(f, options, std::move(in_place))](const auto&, int) { return runner; };
}

}  // namespace plait::driver
