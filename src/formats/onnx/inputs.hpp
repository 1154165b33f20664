#pragma once

// A model's inputs, and the specializing of a function to them.

#include <plait/array.hpp>

#include <cstdint>
#include <exception>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/premises.hpp"
#include "formats/onnx/proto.hpp"
#include "ir/function.hpp"

namespace plait::onnx {

/// The extents of the model's inputs, by the names that the file gives them.
using NamedExtents = std::map<std::string_view, ir::Expr>;

/// Whether the dimension is the same as any other of its name.
bool is_named(const Dimension& dimension);
/// Its own name, or else one such as "image_0".
std::string dimension_name(const Dimension& dimension, std::string_view tensor, std::size_t axis);

/// What an import takes from the arguments as constants: inputs and dimensions, by name.
struct Pins {
  std::set<std::string> values;
  std::set<std::string> extents;
};

/// The import must start again, with arguments and with the pins that it has added. This is no
/// `Error`, so nothing on the way out takes it for a fault.
struct Restart : std::exception {
  explicit Restart(std::string why) : reason(std::move(why)) {}
  std::string reason;
};

class Inputs {
 public:
  /// Without `arguments`, the function is to serve any.
  Inputs(const NamedArrays* arguments, Pins& pins) : arguments_(arguments), pins_(pins) {}

  /// Adds a parameter, and gives what stands for the input.
  ir::Value add(const ValueInfoProto& input);
  /// Throws `Error` if the arguments do not fit the parameters.
  void bind_arguments();

  /// Pins the inputs and the extents that `values` come from. Gives false if there are none, or if
  /// anything else has a part in them. `binders` are those of the regions around.
  bool pin_sources(std::vector<ir::Value> values, const std::vector<ir::NodePtr>& binders);

  [[nodiscard]] bool follows_from_extents(const ir::Expr& x) const;
  /// For an `x` that follows from the inputs' extents: its value for the arguments, or `usual` if
  /// there are none. That becomes a premise.
  std::optional<std::int64_t> outcome(const ir::Expr& x, std::optional<std::int64_t> usual);

  [[nodiscard]] const std::vector<ir::Value>& parameters() const { return parameters_; }
  [[nodiscard]] const NamedExtents& extents() const { return extents_; }
  [[nodiscard]] const Premises& premises() const { return premises_; }

 private:
  [[nodiscard]] const Array* next_argument() const;
  ir::Expr extent_of(const Dimension& dimension, std::string_view input, std::size_t axis);

  const NamedArrays* arguments_;
  Pins& pins_;
  std::vector<ir::Value> parameters_;
  NamedExtents extents_;
  std::set<ir::Symbol> symbols_;
  sym::Values values_;
  Premises premises_;
};

}  // namespace plait::onnx
