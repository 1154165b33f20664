#pragma once

#include <plait/array.hpp>
#include <plait/device.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace plait {

namespace graph {

/// A step that rewrites a graph; <plait/rewrite.hpp> makes them. Cheap to copy.
class PLAIT_API Pass {
 public:
  /// The model after this pass alone.
  Model operator()(const Model& model) const;

  struct State;
  explicit Pass(std::shared_ptr<const State> state);
  [[nodiscard]] const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

}  // namespace graph

struct CompileOptions {
  Device device = Device::cpu;
  /// The threads that a call may use; 0 means one for each available core. Results have the same
  /// bits at every count.
  int threads = 0;
  /// Forbids algorithms that trade accuracy for speed.
  bool precise = false;
  /// Off, nothing is read from the disk cache, and nothing is written to it.
  bool cache = true;

  /// These run in order: on the graph as it was built, and after the optimizer, on primitives.
  std::vector<graph::Pass> passes = {};
  std::vector<graph::Pass> late_passes = {};
  /// The names of the rules to leave out, Plait's own or those of the passes.
  std::vector<std::string> disabled_rules = {};
  /// Rewriting stops after this many. Halving it finds the rewrite behind a wrong result.
  std::optional<std::int64_t> max_rewrites = std::nullopt;

  /// Which of `devices(device)`.
  int device_index = 0;
  /// Lets cuBLAS round the factors of f32 products to 11 significant bits, unless `precise`.
  bool tf32 = false;

  /// The usual size of some symbols, by name. It chooses schedules; every size still runs.
  std::map<std::string, std::int64_t> expected_sizes = {};

  /// Trades a little accuracy for speed: on a CPU, products round their factors to 16-bit integers,
  /// or to 8 bits beside quantized weights. On CUDA it implies `tf32`. With `precise`, an error.
  bool fast = false;
};

/// For one call. Memory that is given here may overlap neither an input nor any other of it. But
/// an output that updates an input, as a KV cache does, may start where that input does.
struct RunOptions {
  /// None, or room for each output, of which the result is then a view. A default span leaves that
  /// output to Plait.
  std::vector<std::span<std::byte>> outputs = {};
  /// Room for intermediate values, aligned to 64 bytes. By default the executable keeps its own. A
  /// GPU needs none.
  std::span<std::byte> workspace = {};
  /// The most bytes that Plait may take for the outputs and the workspace that are not given.
  std::optional<std::size_t> memory_limit = std::nullopt;
  /// Asked often, on the calling thread. If it gives true, the call throws `Stopped`. What it
  /// throws itself ends the call too.
  std::function<bool()> should_stop = nullptr;
  /// If set, it sees the results before the call ends, and may throw. The call is then all or
  /// nothing: `outputs` may overlap the inputs, and keep their contents unless it succeeds.
  std::function<void(const std::vector<Array>& results)> check_results = nullptr;
};

/// The memory of one call.
struct Needs {
  std::vector<std::vector<std::int64_t>> output_shapes;
  std::size_t workspace_bytes = 0;
};

/// One launch of a kernel. Times are in seconds, from the start of the call.
struct KernelTime {
  /// The kind of kernel, and the labels of the nodes that were fused into it.
  std::string name;
  /// The type of its result: "f32[1, 56, 56, 64]".
  std::string result;
  double start = 0;
  double duration = 0;
  std::int64_t operations = 0;
  /// The pieces of work that threads could share; on a GPU, the work groups.
  std::int64_t tasks = 1;
};

/// What one call did.
struct Profile {
  std::vector<KernelTime> kernels;
  /// The memory for intermediate values.
  std::int64_t workspace_bytes = 0;
};

/// A model compiled for all input sizes. Cheap to copy; many threads may call it at once.
class PLAIT_API Executable {
 public:
  [[nodiscard]] const std::vector<Port>& inputs() const;
  [[nodiscard]] const std::vector<Port>& outputs() const;
  /// Whether `compile` found the code in the disk cache.
  [[nodiscard]] bool is_from_cache() const;

  /// Takes an array for each of `inputs()`, and gives a new one for each of `outputs()`.
  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& inputs,
                                       const RunOptions& options = {}) const;

  /// What `run` would need for inputs like these. Throws if their elements would decide it.
  [[nodiscard]] Needs needs(const std::vector<Array>& inputs) const;

  /// Puts named inputs in the order that `run` takes. A missing, repeated or unknown name throws.
  [[nodiscard]] std::vector<Array> arrange(const NamedArrays& inputs) const;

  /// Runs once, and times each kernel.
  [[nodiscard]] Profile profile(const std::vector<Array>& inputs) const;

  struct State;
  explicit Executable(std::shared_ptr<const State> state);

 private:
  std::shared_ptr<const State> state_;
};

/// A model that is moved here, or is a temporary, has each of its weights freed as it is packed.
/// Other copies of the model, and arrays that came from it, always keep their values.
PLAIT_API Executable compile(Model model, const CompileOptions& options = {});

}  // namespace plait
