#include "driver/session/variants.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ir/arguments.hpp"
#include "ir/build.hpp"

namespace plait::driver {
namespace {

/// Each variant has its own code and packed weights.
constexpr std::size_t most_variants = 64;
/// A failed call may hold code and packed weights too.
constexpr std::size_t most_failed_calls = 16;

/// Refuses what no variant can take: another dtype, rank or fixed extent than the model states.
void require_stated_type(const Port& port, const Array& argument) {
  // Only the importer can tell a scalar from an input whose rank is not given.
  if (port.shape.empty()) return;
  ir::Type type = {port.dtype};
  for (const Extent& extent : port.shape) {
    type.shape.push_back(extent.size ? ir::Expr(*extent.size) : ir::Symbol::extent(extent.text));
  }
  ir::bind_arguments({ir::parameter(port.name, type)}, {argument});
}

/// The one that an import with `observations` would only make again, if there is one.
Variants::VariantPtr find_same(const std::vector<Variants::VariantPtr>& failed,
                               const std::vector<std::int64_t>& observations) {
  const auto same = std::ranges::find_if(failed, [&](const Variants::VariantPtr& variant) {
    return !variant->guards.assumes_data && variant->guards.observations == observations;
  });
  return same != failed.end() ? *same : nullptr;
}

}  // namespace

Variants::VariantPtr Variants::add_first(const ir::Function& function, const onnx::Guards& guards,
                                         PackingQueue& queue) {
  VariantPtr first = add(function, guards, &queue);
  source_.do_without(queue.originals());
  return first;
}

Variants::VariantPtr Variants::add(const ir::Function& function, const onnx::Guards& guards,
                                   PackingQueue* queue) {
  auto variant = std::make_shared<const Variant>(
      Variant{function.parameters(), guards,
              make_runner(function, options_, kept_in_place(function, kept_), calls_, queue)});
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
      if (!variant->guards.rest_on_data() || std::ranges::count(failed, variant) > 0) throw;
    }
    failed.push_back(std::move(variant));
  }
}

Variants::VariantPtr Variants::find(const NamedArrays& arguments,
                                    const std::vector<VariantPtr>& failed) {
  const std::scoped_lock lock(listing_);
  const auto found = std::ranges::find_if(variants_, [&](const VariantPtr& variant) {
    return std::ranges::count(failed, variant) == 0 &&
           variant->guards.hold_for(variant->parameters, arguments);
  });
  if (found == variants_.end()) return nullptr;
  std::rotate(variants_.begin(), found, found + 1);
  return variants_.front();
}

Variants::VariantPtr Variants::make(const NamedArrays& arguments, const RunOptions& limits,
                                    const std::vector<VariantPtr>& failed) {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    require_stated_type(inputs_[i], arguments[i].second);
  }
  const std::scoped_lock lock(making_);
  if (VariantPtr variant = find(arguments, failed)) return variant;
  const auto observe = [&](const Runner& observer) {
    const RunOptions bounds = {.memory_limit = limits.memory_limit,
                               .should_stop = limits.should_stop};
    const std::vector<Array> results =
        observer.run(onnx::arrays_of(arguments), options_.threads, bounds, nullptr);
    return results.front().to_vector<std::int64_t>().front();
  };
  for (const FailedCall& call : failed_calls_) {
    if (!call.replay(arguments, observe)) continue;
    if (VariantPtr same = find_same(failed, call.observations())) return same;
  }

  std::vector<RunnerPtr> observers;
  bool has_observer_failed = false;
  const auto compile_and_observe = [&](const ir::Function& f, std::size_t position) {
    has_observer_failed = true;
    observers.resize(position);
    observers.push_back(make_runner(f, options_));
    const std::int64_t value = observe(*observers.back());
    has_observer_failed = false;
    return value;
  };
  const onnx::Specialized made =
      source_.specialize(arguments, compile_and_observe, !failed.empty());
  VariantPtr same = made.function ? find_same(failed, made.guards.observations) : nullptr;
  if (made.function && !same) {
    observers.clear();
    return add(*made.function, made.guards);
  }
  // An observer that could not be compiled is null: memory may have been short.
  observers.resize(made.guards.observations.size() + (has_observer_failed ? 1 : 0));
  if (observers.empty() || observers.back()) remember({made, std::move(observers), arguments});
  if (!same) throw Error(made.fault);
  return same;
}

void Variants::remember(FailedCall call) {
  failed_calls_.push_front(std::move(call));
  if (failed_calls_.size() > most_failed_calls) failed_calls_.pop_back();
}

}  // namespace plait::driver
