#pragma once

#include <plait/executable.hpp>

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "driver/runner.hpp"
#include "formats/onnx/import.hpp"

namespace plait::driver {

/// The functions of an ONNX model whose inputs decide ranks or axes, each made when it is first
/// needed. Many threads may use it at once.
class Variants {
 public:
  Variants(onnx::Source source, CompileOptions options)
      : source_(std::move(source)), options_(std::move(options)) {}

  /// Compiles `function`, and keeps it.
  RunnerPtr add(const ir::Function& function, const onnx::Premises& premises);
  /// `arguments` are as for `onnx::specialize`.
  RunnerPtr runner_for(const NamedArrays& arguments);

 private:
  struct Variant {
    std::vector<ir::Value> parameters;
    onnx::Premises premises;
    RunnerPtr runner;
  };

  /// Null if none serves them.
  RunnerPtr find(const NamedArrays& arguments);

  onnx::Source source_;
  CompileOptions options_;
  /// Held while a variant is made, which does not stop the calls of those that exist.
  std::mutex making_;
  std::mutex listing_;
  /// The one that was used last comes first.
  std::deque<Variant> variants_;
};

}  // namespace plait::driver
