#pragma once

// A model's inputs, and the specializing of a function to them.

#include <plait/array.hpp>

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/proto/proto.hpp"
#include "formats/onnx/shapes/guards.hpp"
#include "ir/function.hpp"

namespace plait::onnx {

/// The extents of the model's inputs, by the names that the file gives them.
using NamedExtents = std::map<std::string_view, ir::Expr>;

/// Whether the dimension is the same as any other of its name.
bool is_named(const Dimension& dimension);
/// Its own name, or else one such as "image_0".
std::string dimension_name(const Dimension& dimension, std::string_view tensor, std::size_t axis);

/// What earlier attempts at an import have found that it must do.
struct Pins {
  /// What it takes from the arguments as constants: inputs and dimensions, by name.
  std::set<std::string> values;
  std::set<std::string> extents;
  /// Assume nothing of data, and observe them where they decide a rank or an axis.
  bool observes_data = false;
  /// Give a scalar input rank 0, even if its argument has axes.
  bool unboxes_scalars = false;
  /// Give each dimension a symbol of its own, even if another has its name.
  bool separates_names = false;
};

/// Runs a function on the arguments, and gives its one result, an i64 of rank 0. `position` is the
/// number of observations before it, which goes back to 0 when the import starts again.
using Observer = std::function<std::int64_t(const ir::Function&, std::size_t position)>;

/// The import must start again, with arguments and with the pins that it has added. This is no
/// `Error`, so nothing on the way out takes it for a fault.
struct Restart : std::exception {
  explicit Restart(std::string why) : reason(std::move(why)) {}
  std::string reason;
};

class Inputs {
 public:
  /// Without `arguments`, the function is to serve any.
  Inputs(const NamedArrays* arguments, Pins& pins, Observer observer = {})
      : arguments_(arguments), pins_(pins), observer_(std::move(observer)) {}

  /// Adds a parameter, and gives what stands for the input.
  ir::Value add(const ValueInfoProto& input);
  /// Throws `Error` if the arguments do not fit the parameters.
  void bind_arguments();
  /// Throws `Error` if their extents are enough to fail one of `checks`, which is then `unmet`.
  void require(const std::vector<ir::Check>& checks);

  /// Pins the inputs and the extents that `values` come from. Gives false if there are none, or if
  /// anything else has a part in them. `binders` are those of the regions around.
  bool pin_sources(std::vector<ir::Value> values, const std::vector<ir::NodePtr>& binders);

  [[nodiscard]] bool follows_from_extents(const ir::Expr& x) const;
  /// For an `x` that follows from the inputs' extents: its value for the arguments, or `usual` if
  /// there are none. That becomes a guard.
  std::optional<std::int64_t> outcome(const ir::Expr& x, std::optional<std::int64_t> usual);
  /// Gives whether the function may rely on `check`, which then becomes a guard.
  bool assume(const ir::Check& check);
  void note_uncounted_parts() { guards_.has_uncounted_parts = true; }
  /// What the integer or bool `x` comes to for the arguments, which becomes a guard. `effects`
  /// are those of the function so far. May throw `Restart`, with `why` as its reason.
  std::int64_t observe(const ir::Value& x, const ir::Effects& effects, std::string_view why);

  /// Whether dimensions have got one symbol because of their name.
  [[nodiscard]] bool shares_names() const { return shares_names_; }
  [[nodiscard]] bool has_boxed_scalars() const { return has_boxed_scalars_; }
  [[nodiscard]] const std::vector<ir::Value>& parameters() const { return parameters_; }
  [[nodiscard]] const NamedExtents& extents() const { return extents_; }
  [[nodiscard]] const Guards& guards() const { return guards_; }
  [[nodiscard]] const std::optional<ir::Check>& unmet() const { return unmet_; }

 private:
  [[nodiscard]] const Array* next_argument() const;
  ir::Expr extent_of(const std::vector<Dimension>& dimensions, std::string_view input,
                     std::size_t axis);
  std::vector<Dimension> dimensions_of(const ValueInfoProto& input);

  const NamedArrays* arguments_;
  Pins& pins_;
  Observer observer_;
  std::vector<ir::Value> parameters_;
  NamedExtents extents_;
  /// By a dimension's name and its size in the arguments, or -1 without them. An exporter may have
  /// given one name to lengths that differ.
  std::map<std::pair<std::string_view, std::int64_t>, ir::Expr> sized_extents_;
  bool shares_names_ = false;
  bool has_boxed_scalars_ = false;
  std::set<ir::Symbol> symbols_;
  sym::Values values_;
  Guards guards_;
  std::optional<ir::Check> unmet_;
};

}  // namespace plait::onnx
