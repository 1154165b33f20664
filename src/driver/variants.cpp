#include "driver/variants.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "driver/options.hpp"
#include "ir/custom.hpp"
#include "reference/interpreter.hpp"

namespace plait::driver {
namespace {

/// Each variant has its own code and packed weights.
constexpr std::size_t most_variants = 64;

/// The interpreter would refuse one only when it gets there.
void refuse_opaque_nodes(const ir::Function& function) {
  for (const ir::NodePtr& node : function.nodes()) {
    if (node->as<ir::Custom>() != nullptr) require_native(*node);
    for (const auto& [name, region] : regions_of(node->op())) refuse_opaque_nodes(*region);
  }
}

}  // namespace

Runner::Runner(const ir::Function& function, const CompileOptions& options,
               std::vector<InPlace> in_place)
    : body_(function), threads_(options.threads) {
  Options settings = options_of(options);
  settings.in_place = std::move(in_place);
  if (options.device == Device::cpu) {
    body_ = CompiledFunction(function, settings);
  } else {
    body_ = after_user_passes(function, settings);
    refuse_opaque_nodes(std::get<ir::Function>(body_));
  }
}

std::vector<Array> Runner::run(const std::vector<Array>& arguments,
                               const RunOptions& options) const {
  const auto& [outputs, workspace, memory_limit, should_stop] = options;
  const auto* graph = std::get_if<ir::Function>(&body_);
  if (graph != nullptr && outputs.empty() && workspace.empty() && !memory_limit && !should_stop) {
    return reference::interpret(*graph, arguments);
  }
  return compiled("options for a call").run(arguments, threads_, options);
}

Needs Runner::needs(const std::vector<Array>& arguments) const {
  return compiled("plan of its memory").needs(arguments, threads_);
}

Profile Runner::profile(const std::vector<Array>& arguments) const {
  return compiled("kernels to profile").profile(arguments, threads_);
}

const CompiledFunction& Runner::compiled(std::string_view what) const {
  const auto* function = std::get_if<CompiledFunction>(&body_);
  if (function == nullptr) fail("the reference interpreter has no {}", what);
  return *function;
}

bool Runner::is_from_cache() const {
  const auto* function = std::get_if<CompiledFunction>(&body_);
  return function != nullptr && function->is_from_cache();
}

std::shared_ptr<const Runner> Variants::add(const ir::Function& function,
                                            const onnx::Premises& premises) {
  auto runner = std::make_shared<const Runner>(function, options_);
  const std::scoped_lock lock(listing_);
  variants_.push_front({function.parameters(), premises, runner});
  if (variants_.size() > most_variants) variants_.pop_back();
  return runner;
}

std::shared_ptr<const Runner> Variants::runner_for(const NamedArrays& arguments) {
  if (auto runner = find(arguments)) return runner;
  const std::scoped_lock lock(making_);
  if (auto runner = find(arguments)) return runner;
  const auto [function, premises] = specialize(source_, arguments);
  return add(function, premises);
}

std::shared_ptr<const Runner> Variants::find(const NamedArrays& arguments) {
  const std::scoped_lock lock(listing_);
  const auto found = std::ranges::find_if(variants_, [&](const Variant& variant) {
    return variant.premises.hold_for(variant.parameters, arguments);
  });
  if (found == variants_.end()) return nullptr;
  std::rotate(variants_.begin(), found, found + 1);
  return variants_.front().runner;
}

}  // namespace plait::driver
