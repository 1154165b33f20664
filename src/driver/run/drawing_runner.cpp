#include "driver/run/drawing_runner.hpp"

#include "backend/mpi/ranks.hpp"
#include "base/error.hpp"
#include "ir/arguments.hpp"
#include "platform/process.hpp"
#include "transform/places/places.hpp"

namespace plait::driver {
namespace {

class DrawingRunner : public Runner {
 public:
  DrawingRunner(const ir::Function& f, RunnerPtr keyed, std::shared_ptr<CallCount> calls)
      : parameters_(f.parameters()),
        spans_ranks_(transform::ranks_needed(f) > 0),
        keyed_(std::move(keyed)),
        calls_(std::move(calls)) {}

  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& arguments, int threads,
                                       const RunOptions& options, Profile* profile) const override {
    // First, so that a message counts only the caller's inputs, and a refused call does not count.
    ir::bind_arguments(parameters_, arguments);
    // Nobody sees the results of a profile, so it takes no turn in the sequence.
    const std::uint64_t number = profile != nullptr ? calls_->load() : (*calls_)++;
    const Array keys = new_call_keys(number, spans_ranks_);
    return keyed_->run(ir::joined(arguments, {keys}), threads, options, profile);
  }

  [[nodiscard]] Needs needs(const std::vector<Array>& arguments, int threads) const override {
    ir::bind_arguments(parameters_, arguments);
    return keyed_->needs(ir::joined(arguments, {new_call_keys(0, false)}), threads);
  }
  [[nodiscard]] bool is_from_cache() const override { return keyed_->is_from_cache(); }

 private:
  std::vector<ir::Value> parameters_;
  bool spans_ranks_;
  RunnerPtr keyed_;
  std::shared_ptr<CallCount> calls_;
};

}  // namespace

Array new_call_keys(std::uint64_t number, bool spans_ranks) {
  if (spans_ranks) {
    const auto make = [&] { return std::vector{new_call_keys(number, false)}; };
    return backend::mpi::from_rank_zero(make).at(0);
  }
  // The system is asked each time, as the child of a fork would repeat any generator of our own.
  return Array::from<std::uint64_t>({number, platform::random_bits()}, {2});
}

RunnerPtr make_drawing_runner(const ir::Function& f, RunnerPtr keyed,
                              std::shared_ptr<CallCount> calls) {
  return std::make_shared<DrawingRunner>(f, std::move(keyed), std::move(calls));
}

}  // namespace plait::driver
