#pragma once

#include <plait/executable.hpp>

#include <deque>
#include <memory>
#include <mutex>
#include <variant>
#include <vector>

#include "driver/compile.hpp"
#include "formats/onnx/import.hpp"

namespace plait::driver {

/// A function, made ready to run on a device.
class Runner {
 public:
  /// The interpreter ignores `in_place`.
  Runner(const ir::Function& function, const CompileOptions& options,
         std::vector<InPlace> in_place = {});

  [[nodiscard]] std::vector<Array> run(const std::vector<Array>& arguments,
                                       const RunOptions& options) const;
  [[nodiscard]] Needs needs(const std::vector<Array>& arguments) const;
  [[nodiscard]] Profile profile(const std::vector<Array>& arguments) const;
  [[nodiscard]] bool is_from_cache() const;

 private:
  /// Throws for the interpreter, which has no `what`.
  [[nodiscard]] const CompiledFunction& compiled(std::string_view what) const;

  /// Native code, or the graph for the interpreter.
  std::variant<CompiledFunction, ir::Function> body_;
  int threads_;
};

/// The functions of an ONNX model whose inputs decide ranks or axes, each made when it is first
/// needed. Many threads may use it at once.
class Variants {
 public:
  Variants(onnx::Source source, CompileOptions options)
      : source_(std::move(source)), options_(std::move(options)) {}

  /// Compiles `function`, and keeps it.
  std::shared_ptr<const Runner> add(const ir::Function& function, const onnx::Premises& premises);
  /// `arguments` are as for `onnx::specialize`.
  std::shared_ptr<const Runner> runner_for(const NamedArrays& arguments);

 private:
  struct Variant {
    std::vector<ir::Value> parameters;
    onnx::Premises premises;
    std::shared_ptr<const Runner> runner;
  };

  /// Null if none serves them.
  std::shared_ptr<const Runner> find(const NamedArrays& arguments);

  onnx::Source source_;
  CompileOptions options_;
  /// Held while a variant is made, which does not stop the calls of those that exist.
  std::mutex making_;
  std::mutex listing_;
  /// The one that was used last comes first.
  std::deque<Variant> variants_;
};

}  // namespace plait::driver
