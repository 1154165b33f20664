// Between the devices of one rank, the array's mirror is the channel: a send leaves the value where
// it is, and the part that reads it fetches it. Between ranks it is MPI.
//
// A rank on which a part has failed goes on through its transfers, with the error in the place of
// each value. So the ranks stay in step, and all that need the value throw.

#include "driver/run/split_runner.hpp"

#include <chrono>
#include <ranges>
#include <set>

#include "backend/mpi/ranks.hpp"
#include "base/error.hpp"
#include "base/mirror.hpp"
#include "base/overloaded.hpp"
#include "driver/options.hpp"
#include "driver/run/given_memory.hpp"
#include "ir/arguments.hpp"
#include "transform/places/partition.hpp"
#include "transform/places/places.hpp"

namespace plait::driver {
namespace {

namespace mpi = backend::mpi;

/// What this rank does of a partition.
struct Duty {
  struct Run {
    RunnerPtr runner;
    std::vector<int> outputs;
    /// Why there is no runner. Other ranks learn of it only in a call.
    std::exception_ptr error = nullptr;
  };
  struct Send {
    int to;
  };
  struct Receive {
    int from;
    int value;
  };

  std::variant<Run, Send, Receive> work;
  std::vector<int> inputs = {};
  /// Those of the inputs that nothing later needs.
  std::vector<int> spent = {};
};

/// One call.
class SplitCall {
 public:
  SplitCall(std::vector<Array> given, int threads, const RunOptions& options, Profile* profile)
      : values(std::move(given)), threads_(threads), options_(options), profile_(profile) {}

  std::vector<Array> values;

  void perform(const Duty& duty) {
    try {
      std::visit([&](const auto& work) { perform(work, ir::pick(values, duty.inputs)); },
                 duty.work);
    } catch (const std::exception& error) {
      if (!error_) message_ = error.what();
      if (!error_) error_ = std::current_exception();
    }
    for (const int value : duty.spent) values[value] = {};
  }

  void finish() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void perform(const Duty::Run& run, const std::vector<Array>& inputs) {
    if (error_) return;
    if (run.error) std::rethrow_exception(run.error);
    Profile part;
    const std::chrono::duration<double> before = std::chrono::steady_clock::now() - start_;
    std::vector<Array> outputs =
        run.runner->run(inputs, threads_, options_, profile_ != nullptr ? &part : nullptr);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      values[run.outputs[i]] = Mirror::of(std::move(outputs[i]));
    if (profile_ == nullptr) return;
    for (const KernelTime& kernel : part.kernels)
      profile_->kernels.emplace_back(kernel).start += before.count();
    profile_->workspace_bytes += part.workspace_bytes;
  }

  void perform(const Duty::Send& send, const std::vector<Array>& inputs) const {
    error_ ? mpi::send_failure(message_, send.to, mpi::Channel::plait)
           : mpi::send(inputs.front(), send.to, mpi::Channel::plait);
  }

  void perform(const Duty::Receive& receive, const std::vector<Array>& /*inputs*/) {
    values[receive.value] = Mirror::of(mpi::receive(receive.from, mpi::Channel::plait));
  }

  int threads_;
  const RunOptions& options_;
  Profile* profile_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::exception_ptr error_;
  std::string message_;
};

class SplitRunner : public Runner {
 public:
  SplitRunner(const ir::Function& f, const CompileOptions& options, PackingQueue* queue)
      : parameters_(f.parameters()), symbols_(f.parameter_symbols()) {
    const int needed = transform::ranks_needed(f);
    const int ranks = needed == 0 ? 0 : mpi::count();
    if (needed > ranks) {
      fail("a part is placed on rank {}, but there {}; start the program with mpirun -n {}",
           needed - 1, ranks == 1 ? "is only one rank" : fmt::format("are only {} ranks", ranks),
           needed);
    }
    const transform::Partition partition =
        transform::partition(f, {options.device, options.device_index}, ranks);
    has_peers_ = ranks > 1;
    results_ = partition.results;
    value_count_ = partition.value_count;
    for (const transform::Action& action : partition.actions) {
      // Peers must learn of a failure to pack, as of any other.
      add_duty(action, ranks == 0 ? 0 : mpi::own_rank(), options, has_peers_ ? nullptr : queue);
    }
    std::set<int> needed_later(results_.begin(), results_.end());
    for (Duty& duty : duties_ | std::views::reverse) {
      for (const int value : duty.inputs) {
        if (needed_later.insert(value).second) duty.spent.push_back(value);
      }
    }
  }

  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& arguments, int threads,
                                       const RunOptions& options, Profile* profile) const override {
    if ((!options.outputs.empty() && !options.check_results) || !options.workspace.empty()) {
      refuse("take the caller's memory");
    }
    const GivenMemory memory(options, arguments, results_.size());
    SplitCall call(first_values(arguments), threads, options, profile);
    for (const Duty& duty : duties_) call.perform(duty);
    call.finish();
    std::vector<Array> results = ir::pick(call.values, results_);
    std::set<int> seen;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!seen.insert(results_[i]).second) results[i] = results[i].copy();
    }
    memory.deliver(results);
    return results;
  }

  [[nodiscard]] Needs needs(const std::vector<Array>& /*arguments*/,
                            int /*threads*/) const override {
    refuse("plan its memory beforehand");
  }
  [[nodiscard]] bool is_from_cache() const override { return is_from_cache_; }

 private:
  [[noreturn]] static void refuse(std::string_view what) {
    fail("a function that is split between places cannot {}", what);
  }

  Duty::Run prepare(const transform::PlacedPart& part, const CompileOptions& options,
                    PackingQueue* queue) {
    try {
      const RunnerPtr runner =
          make_device_runner(part.function, options_at(part.place, options), {}, queue);
      is_from_cache_ = is_from_cache_ && runner->is_from_cache();
      return {runner, part.outputs};
    } catch (const Error&) {
      if (!has_peers_) throw;
      return {.error = std::current_exception()};
    }
  }

  void add_duty(const transform::Action& action, int rank, const CompileOptions& options,
                PackingQueue* queue) {
    const auto add = Overloaded{
        [&](const transform::PlacedPart& part) {
          if (part.place.rank.value_or(rank) != rank) return;
          duties_.push_back({prepare(part, options, queue), part.inputs});
        },
        [&](const transform::Send& x) {
          if (x.from.rank == rank && x.to.rank != rank)
            duties_.push_back({Duty::Send{*x.to.rank}, {x.value}});
        },
        [&](const transform::Receive& x) {
          if (x.to.rank == rank && x.from.rank != rank)
            duties_.push_back({Duty::Receive{*x.from.rank, x.value}});
        },
    };
    std::visit(add, action);
  }

  [[nodiscard]] std::vector<Array> first_values(const std::vector<Array>& arguments) const {
    const sym::Values extents = ir::bind_arguments(parameters_, arguments);
    std::vector<Array> values;
    values.reserve(value_count_);
    for (const Array& argument : arguments) values.push_back(Mirror::of(argument));
    for (const sym::Symbol& symbol : symbols_)
      values.push_back(Array::allocate(DType::u8, {extents.at(symbol), 0}));
    values.resize(value_count_);
    return values;
  }

  std::vector<ir::Value> parameters_;
  std::vector<sym::Symbol> symbols_;
  std::vector<Duty> duties_;
  std::vector<int> results_;
  int value_count_ = 0;
  bool has_peers_ = false;
  bool is_from_cache_ = true;
};

}  // namespace

RunnerPtr make_split_runner(const ir::Function& f, const CompileOptions& options,
                            PackingQueue* queue) {
  return std::make_shared<SplitRunner>(f, options, queue);
}

}  // namespace plait::driver
