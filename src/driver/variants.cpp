#include "driver/variants.hpp"

#include <algorithm>

namespace plait::driver {
namespace {

/// Each variant has its own code and packed weights.
constexpr std::size_t most_variants = 64;

}  // namespace

RunnerPtr Variants::add(const ir::Function& function, const onnx::Premises& premises) {
  auto runner = make_runner(function, options_);
  const std::scoped_lock lock(listing_);
  variants_.push_front({function.parameters(), premises, runner});
  if (variants_.size() > most_variants) variants_.pop_back();
  return runner;
}

RunnerPtr Variants::runner_for(const NamedArrays& arguments) {
  if (auto runner = find(arguments)) return runner;
  const std::scoped_lock lock(making_);
  if (auto runner = find(arguments)) return runner;
  const auto [function, premises] = specialize(source_, arguments);
  return add(function, premises);
}

RunnerPtr Variants::find(const NamedArrays& arguments) {
  const std::scoped_lock lock(listing_);
  const auto found = std::ranges::find_if(variants_, [&](const Variant& variant) {
    return variant.premises.hold_for(variant.parameters, arguments);
  });
  if (found == variants_.end()) return nullptr;
  std::rotate(variants_.begin(), found, found + 1);
  return variants_.front().runner;
}

}  // namespace plait::driver
