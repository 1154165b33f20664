#pragma once

#include <plait/executable.hpp>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "driver/kv_cache/spare_room.hpp"
#include "driver/run/runner.hpp"
#include "driver/session/failed_call.hpp"
#include "driver/session/thinned_source.hpp"
#include "formats/onnx/import.hpp"

namespace plait::driver {

/// The functions of an ONNX model that no one function serves whole, each made when it is first
/// needed. Many threads may use it at once.
class Variants {
 public:
  struct Variant {
    std::vector<ir::Value> parameters;
    onnx::Guards guards;
    RunnerPtr runner;
  };
  using VariantPtr = std::shared_ptr<const Variant>;
  using Use = std::function<void(const Runner&, const std::vector<Array>& arguments)>;

  Variants(onnx::Source source, std::vector<Port> inputs, CompileOptions options,
           std::vector<Feedback> kept)
      : source_(std::move(source)),
        inputs_(std::move(inputs)),
        options_(std::move(options)),
        kept_(std::move(kept)) {}

  /// Compiles the model's own `function`, and keeps it. No call may come until `queue` has packed
  /// its weights, from which those of later variants are rebuilt.
  VariantPtr add_first(const ir::Function& function, const onnx::Guards& guards,
                       PackingQueue& queue);

  /// Calls `use` with a function that serves `arguments`, which are as for `onnx::specialize`. Only
  /// running one tells whether its guards about data hold, so `use` may throw `Error` and be
  /// called again. `failed` are such functions that have been tried. `limits` bound any other runs.
  void serve(const NamedArrays& arguments, const RunOptions& limits, const Use& use,
             std::vector<VariantPtr> failed = {});

 private:
  VariantPtr add(const ir::Function& function, const onnx::Guards& guards,
                 PackingQueue* queue = nullptr);
  /// Null if none may serve them.
  VariantPtr find(const NamedArrays& arguments, const std::vector<VariantPtr>& failed);
  /// One of `failed`, if its guards turn out to hold.
  VariantPtr make(const NamedArrays& arguments, const RunOptions& limits,
                  const std::vector<VariantPtr>& failed);
  void remember(FailedCall call);

  ThinnedSource source_;
  std::vector<Port> inputs_;
  CompileOptions options_;
  /// The states of a session.
  std::vector<Feedback> kept_;
  /// One sequence of random numbers runs through the calls of all the variants.
  std::shared_ptr<CallCount> calls_ = std::make_shared<CallCount>();
  /// Held while a variant is made, which does not stop the calls of those that exist.
  std::mutex making_;
  /// The newest comes first. Guarded by `making_`.
  std::deque<FailedCall> failed_calls_;
  std::mutex listing_;
  /// The one that was used last comes first.
  std::deque<VariantPtr> variants_;
};

}  // namespace plait::driver
