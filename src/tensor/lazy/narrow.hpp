#pragma once

// Tensors that stay narrow, as the quantized ones of a GGUF file do.
//
// To its user, a *narrow* tensor is f32 like any other. But it is never given a value: it keeps the
// recipe that makes it from its *parts*, such as codes and scales, and each program that uses it
// takes those. So the compiler sees the `Dequantize`, and chooses a quantized kernel. Whatever only
// renames, moves or joins narrow tensors is narrow too.

#include <optional>
#include <string>

#include "tensor/lazy/history.hpp"

namespace plait::tensor {

struct Recipe {
  /// From the parts to the tensor.
  ir::Function function;
  /// They have values.
  Cells parts;
  /// Equal for recipes that differ only in those values.
  std::string key;

  [[nodiscard]] ir::Value applied_to(const Values& values) const;
};

/// The tensor that `build` makes of `parts`, which it takes over.
Tensor narrow_tensor(std::vector<Array> parts, Where where,
                     const std::function<ir::Value(const Values&)>& build);

/// That of the only result of `step`; null if it is not narrow.
std::shared_ptr<const Recipe> recipe_of_view(const Application& step);

/// The narrow arguments of a call, and how a program takes their parts instead. The first part of
/// each stands in its place, so that no argument moves, and the others follow all the arguments.
class NarrowArguments {
 public:
  /// One that has a dynamic axis in `f` does not count, and so is widened.
  NarrowArguments(const ir::Function& f, const Cells& arguments);

  /// Differs between calls that need different programs.
  [[nodiscard]] std::string key() const;
  [[nodiscard]] std::shared_ptr<const ir::Function> taking_parts(
      std::shared_ptr<const ir::Function> f) const;
  /// The arguments of that function. Absent if they are those of `f`.
  [[nodiscard]] std::optional<Cells> with_parts(const Cells& arguments) const;
  [[nodiscard]] std::vector<int> positions_of_parts() const;

 private:
  struct Argument {
    int position;
    std::shared_ptr<const Recipe> recipe;
  };

  int argument_count_;
  std::vector<Argument> narrow_;
};

}  // namespace plait::tensor
