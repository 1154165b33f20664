#include "driver/variants.hpp"

#include <algorithm>

namespace plait::driver {
namespace {

/// Each variant has its own code and packed weights.
constexpr std::size_t most_variants = 64;

}  // namespace

Variants::VariantPtr Variants::add(const ir::Function& function, const onnx::Premises& premises) {
  auto variant = std::make_shared<const Variant>(
      Variant{function.parameters(), premises, make_runner(function, options_, {}, calls_)});
  const std::scoped_lock lock(listing_);
  variants_.push_front(variant);
  if (variants_.size() > most_variants) variants_.pop_back();
  return variant;
}

void Variants::serve(const NamedArrays& arguments, const RunOptions& limits, const Use& use,
                     std::vector<VariantPtr> failed) {
  while (true) {
    VariantPtr variant = find(arguments, failed);
    if (!variant) variant = make(arguments, limits, failed);
    try {
      use(*variant->runner, onnx::arrays_of(arguments));
      return;
    } catch (const Stopped&) {
      throw;
    } catch (const Error&) {
      if (!variant->premises.rest_on_data() || std::ranges::count(failed, variant) > 0) throw;
    }
    failed.push_back(std::move(variant));
  }
}

Variants::VariantPtr Variants::find(const NamedArrays& arguments,
                                    const std::vector<VariantPtr>& failed) {
  const std::scoped_lock lock(listing_);
  const auto found = std::ranges::find_if(variants_, [&](const VariantPtr& variant) {
    return std::ranges::count(failed, variant) == 0 &&
           variant->premises.hold_for(variant->parameters, arguments);
  });
  if (found == variants_.end()) return nullptr;
  std::rotate(variants_.begin(), found, found + 1);
  return variants_.front();
}

Variants::VariantPtr Variants::make(const NamedArrays& arguments, const RunOptions& limits,
                                    const std::vector<VariantPtr>& failed) {
  const std::scoped_lock lock(making_);
  if (VariantPtr variant = find(arguments, failed)) return variant;
  const auto observe = [&](const ir::Function& f) {
    const RunOptions bounds = {.memory_limit = limits.memory_limit,
                               .should_stop = limits.should_stop};
    const std::vector<Array> results =
        make_runner(f, options_)
            ->run(onnx::arrays_of(arguments), options_.threads, bounds, nullptr);
    return results.front().to_vector<std::int64_t>().front();
  };
  const onnx::Specialized made = specialize(source_, arguments, observe, !failed.empty());
  const auto same = std::ranges::find_if(failed, [&](const VariantPtr& variant) {
    return !variant->premises.assumes_data &&
           variant->premises.observations == made.premises.observations;
  });
  return same != failed.end() ? *same : add(made.function, made.premises);
}

}  // namespace plait::driver
