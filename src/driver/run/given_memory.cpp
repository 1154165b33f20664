#include "driver/run/given_memory.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "base/memory.hpp"
#include "base/mirror.hpp"

namespace plait::driver {
namespace {

using Bytes = std::span<const std::byte>;

bool overlap(Bytes a, Bytes b) {
  return std::less()(a.data(), b.data() + b.size()) && std::less()(b.data(), a.data() + a.size()) &&
         !a.empty() && !b.empty();
}

/// The memory of the arguments, then that of the outputs, then the workspace.
class Regions {
 public:
  Regions(const RunOptions& options, const std::vector<Array>& arguments)
      : inputs_(arguments.size()) {
    regions_.reserve(inputs_ + options.outputs.size() + 1);
    for (const Array& x : arguments) {
      // Such memory is Plait's own.
      const bool is_hidden = Mirror::has_mirror(x) || x.data() == nullptr;
      regions_.push_back(is_hidden ? Bytes()
                                   : Bytes(static_cast<const std::byte*>(x.data()), x.bytes()));
    }
    regions_.insert(regions_.end(), options.outputs.begin(), options.outputs.end());
    regions_.emplace_back(options.workspace);
  }

  [[nodiscard]] std::size_t output(std::size_t i) const { return inputs_ + i; }
  [[nodiscard]] std::size_t workspace() const { return regions_.size() - 1; }

  /// Whether the output starts where the cache's argument does.
  [[nodiscard]] bool shares(const schedule::Cache& cache) const {
    return std::cmp_less(cache.parameter, inputs_) && !regions_[cache.parameter].empty() &&
           regions_[cache.parameter].data() == regions_[output(cache.result)].data();
  }

  /// The first region before `end`, but for `allowed`, that `region` overlaps.
  [[nodiscard]] std::optional<std::size_t> find_overlap(std::size_t region, std::size_t end,
                                                        std::size_t allowed) const {
    for (std::size_t other = 0; other < end; ++other) {
      if (overlap(regions_[region], regions_[other]) && other != region && other != allowed) {
        return other;
      }
    }
    return std::nullopt;
  }

  void require_apart(std::size_t region, std::size_t allowed) const {
    if (const std::optional<std::size_t> other = find_overlap(region, region, allowed)) {
      fail("{} overlaps {}", name_of(region), name_of(*other));
    }
  }

 private:
  [[nodiscard]] std::string name_of(std::size_t region) const {
    if (region == workspace()) return "the workspace";
    return region < inputs_ ? fmt::format("input {}", region)
                            : fmt::format("output {}", region - inputs_);
  }

  std::size_t inputs_;
  std::vector<Bytes> regions_;
};

/// Whether `x` is the first bytes of an array that is longer along `axis`.
bool grows_at_its_end(const Array& x, int axis) {
  return axis >= 0 &&
         std::all_of(x.shape().begin(), x.shape().begin() + axis, [](auto n) { return n == 1; });
}

}  // namespace

GivenMemory::GivenMemory(const RunOptions& options, const std::vector<Array>& arguments,
                         std::size_t results, std::span<const schedule::Cache> caches,
                         bool is_on_host)
    : options_(options), offers_(is_on_host && !caches.empty() ? results : 0) {
  for (const schedule::Cache& cache : caches) {
    if (!cache.is_given_up || !is_on_host) continue;
    Mirror::keep_on_host(arguments.at(cache.parameter));
    offer(cache, arguments[cache.parameter], 0);
  }
  const auto& outputs = options.outputs;
  if (outputs.empty() && options.workspace.empty()) return;
  if (!outputs.empty() && outputs.size() != results) {
    fail("expected room for {} outputs, but got it for {}", results, outputs.size());
  }
  if (std::bit_cast<std::uintptr_t>(options.workspace.data()) % buffer_alignment != 0) {
    fail("the workspace is not aligned to {} bytes", buffer_alignment);
  }

  const Regions regions(options, arguments);
  std::vector<const schedule::Cache*> shared(outputs.size());
  for (const schedule::Cache& cache : caches) {
    if (outputs.empty() || !regions.shares(cache) || shared[cache.result] != nullptr) continue;
    shared[cache.result] = &cache;
    const std::size_t room = regions.output(cache.result);
    const std::size_t all = regions.workspace();
    if (cache.is_in_place && is_on_host && !regions.find_overlap(room, all, cache.parameter) &&
        outputs[cache.result].size() >= arguments[cache.parameter].bytes()) {
      offer(cache, arguments[cache.parameter], outputs[cache.result].size());
    }
  }
  if (!options.check_results) {
    direct_ = outputs;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::size_t room = regions.output(i);
      regions.require_apart(room, shared[i] != nullptr ? shared[i]->parameter : room);
      if (shared[i] != nullptr) direct_[i] = {};
    }
  }
  regions.require_apart(regions.workspace(), regions.workspace());
}

void GivenMemory::offer(const schedule::Cache& cache, const Array& argument,
                        std::size_t most_bytes) {
  const bool may_grow = most_bytes > 0 && grows_at_its_end(argument, cache.growing_axis);
  offers_[cache.result] = {const_cast<void*>(argument.data()), argument.bytes(),
                           may_grow ? most_bytes : argument.bytes()};
}

void GivenMemory::deliver(std::vector<Array>& results) const {
  if (options_.check_results) options_.check_results(results);
  std::vector<std::pair<std::size_t, const void*>> copies;
  for (std::size_t i = 0; i < options_.outputs.size(); ++i) {
    const void* room =
        runtime::given_room({options_.outputs}, static_cast<int>(i), results[i].bytes());
    if (room == nullptr) continue;
    const void* elements = std::as_const(results[i]).data();
    if (elements != room) copies.emplace_back(i, elements);
  }
  for (const auto& [i, elements] : copies) {
    void* const room = options_.outputs[i].data();
    if (results[i].size() > 0) std::memmove(room, elements, results[i].bytes());
    results[i] = Array::view(results[i].dtype(), results[i].shape(), room);
  }
}

}  // namespace plait::driver
