#include "driver/kv_cache/growing_runner.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "driver/kv_cache/cache_buffer.hpp"
#include "ir/arguments.hpp"

namespace plait::driver {
namespace {

class GrowingRunner : public Runner {
 public:
  GrowingRunner(std::vector<ir::Value> parameters, std::vector<Growth> growths, RunnerPtr inner)
      : parameters_(std::move(parameters)),
        growths_(std::move(growths)),
        holders_(std::ranges::count(growths_, false, &Growth::is_reserved)),
        inner_(std::move(inner)) {}

  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& arguments, int threads,
                                       const RunOptions& options, Profile* profile) const override {
    const sym::Values extents = ir::bind_arguments(parameters_, arguments);
    RunOptions terms = options;
    if (!terms.outputs.empty()) terms.outputs.resize(terms.outputs.size() + holders_);
    std::vector<Array> results =
        inner_->run(with_buffers(arguments, extents), threads, terms, profile);

    const std::size_t count = results.size() - holders_;
    std::size_t holder = count;
    for (const Growth& growth : growths_) {
      const std::int64_t length =
          growth.is_reserved ? evaluate(growth.length, extents) : results[holder++].shape().front();
      Array& result = results[growth.feedback.result];
      result = CacheBuffer::as_array(
          std::make_shared<CacheBuffer>(result, growth.axis, length, !growth.only_appends));
    }
    results.resize(count);
    return results;
  }

  [[nodiscard]] Needs needs(const std::vector<Array>& /*arguments*/,
                            int /*threads*/) const override {
    fail("a call's memory cannot be known beforehand: a cache grows in place");
  }
  [[nodiscard]] bool is_from_cache() const override { return inner_->is_from_cache(); }

 private:
  [[nodiscard]] std::vector<Array> with_buffers(std::vector<Array> arguments,
                                                const sym::Values& extents) const {
    for (const Growth& growth : growths_) {
      Array& past = arguments[growth.feedback.parameter];
      const std::shared_ptr<CacheBuffer> cache =
          CacheBuffer::of(past, growth.axis, !growth.only_appends);
      if (growth.is_reserved) cache->reserve(evaluate(growth.length, extents));
      past = Array::view(past.dtype(), past.shape(), nullptr);
      arguments.push_back(cache->buffer());
    }
    return arguments;
  }

  std::vector<ir::Value> parameters_;
  std::vector<Growth> growths_;
  std::size_t holders_;
  RunnerPtr inner_;
};

}  // namespace

RunnerPtr make_growing_runner(const std::vector<ir::Value>& parameters, std::vector<Growth> growths,
                              RunnerPtr inner) {
  if (growths.empty()) return inner;
  return std::make_shared<GrowingRunner>(parameters, std::move(growths), std::move(inner));
}

}  // namespace plait::driver
