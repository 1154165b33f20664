#include "driver/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backend/gpus.hpp"
#include "base/error.hpp"
#include "optimize/lower_to_primitives.hpp"

namespace plait {

graph::Pass::Pass(std::shared_ptr<const State> state) : state_(std::move(state)) {}

namespace driver {
namespace {

/// The passes say which rules they have as they run, so there is no list to keep in step.
std::set<std::string> optimizer_rules() {
  std::set<std::string> names;
  optimized_graph(ir::Function({}, {}), {.control = {.known_rules = &names}});
  return names;
}

std::vector<Pass> steps_of(const std::vector<graph::Pass>& passes) {
  std::vector<Pass> steps;
  steps.reserve(passes.size());
  for (const graph::Pass& pass : passes) steps.push_back(pass.state().run);
  return steps;
}

}  // namespace

std::set<std::string> rule_names(const CompileOptions& options) {
  static const std::set<std::string> own = optimizer_rules();
  std::set<std::string> names = own;
  for (const graph::Pass& pass : ir::joined(options.passes, options.late_passes)) {
    names.insert(pass.state().rules.begin(), pass.state().rules.end());
  }
  return names;
}

void require_valid(const CompileOptions& options) {
  if (options.threads < 0) {
    fail("the number of threads is {}, but cannot be negative", options.threads);
  }
  if (options.fast && options.precise) {
    fail("the options fast and precise exclude each other, but both are set");
  }
  if (is_gpu(options.device)) {
    backend::open_gpu(options.device, options.device_index);
  } else if (options.device_index != 0) {
    fail("there is no device {}:{}; only GPUs have indices", to_string(options.device),
         options.device_index);
  }
  if (options.max_rewrites && *options.max_rewrites < 0) {
    fail("the number of rewrites is {}, but cannot be negative", *options.max_rewrites);
  }
  for (const auto& [name, size] : options.expected_sizes) {
    if (size < 0) fail("the expected size of \"{}\" is {}, but cannot be negative", name, size);
  }
  for (const std::string& name : options.disabled_rules) {
    const std::set<std::string> known = rule_names(options);
    if (known.contains(name)) continue;
    fail("there is no rule \"{}\" to disable; the rules are {}", name, fmt::join(known, ", "));
  }
}

Options options_of(const CompileOptions& options) {
  require_valid(options);
  const std::vector<std::string>& disabled = options.disabled_rules;
  Target target = backend::host_target();
  if (is_gpu(options.device)) {
    target.gpu = backend::open_gpu(options.device, options.device_index).target();
    target.gpu->tf32 = (options.tf32 || options.fast) && !options.precise;
  }
  return {.target = std::move(target),
          .precise = options.precise,
          .fast = options.fast,
          .cache = options.cache,
          .control = {{disabled.begin(), disabled.end()}, options.max_rewrites},
          .early_passes = steps_of(options.passes),
          .late_passes = steps_of(options.late_passes)};
}

CompileOptions options_at(const Place& place, CompileOptions options) {
  options.device = place.device.value();
  options.device_index = place.device_index;
  return options;
}

ir::Function after_user_passes(ir::Function f, const Options& options) {
  rewrite::Control control = options.control;
  for (const Pass& pass : options.early_passes) f = pass(f, control);
  if (!options.late_passes.empty()) f = optimize::lower_to_primitives(f);
  for (const Pass& pass : options.late_passes) f = pass(f, control);
  return f;
}

}  // namespace driver
}  // namespace plait
