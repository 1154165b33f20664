#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/onnx/proto/proto.hpp"
#include "formats/onnx/proto/tensor.hpp"
#include "formats/onnx/sequences/item.hpp"
#include "formats/onnx/shapes/tracker.hpp"
#include "ir/function.hpp"
#include "ops/context.hpp"

namespace plait::onnx {

using ir::AxisList;
using Integers = std::vector<std::int64_t>;

struct RegionState;
class Scope;

/// An axis that may count from the end, as a position from 0.
int settle_axis(std::int64_t axis, int rank);
/// Also refuses an axis that is given twice.
AxisList settle_axes(const Integers& axes, int rank);

/// One node, as its op's builder sees it. Whatever is missing or of the wrong kind throws `Error`,
/// to which the importer adds the node's name and op.
class Call final : public ops::Context {
 public:
  Call(const NodeProto& node, Items inputs, RegionState& region, const Scope& scope);

  [[nodiscard]] std::int64_t opset() const;
  [[nodiscard]] std::size_t input_count() const { return inputs_.size(); }
  [[nodiscard]] std::size_t output_count() const { return node_.outputs.size(); }

  /// A number for deriving a random key, which differs at each step of a loop. Unless `is_seeded`,
  /// no other node of the model gets it either.
  Value draw_number(bool is_seeded);

  // Inputs.

  const Value& input(std::size_t position);
  const Value& float_input(std::size_t position);
  std::optional<Value> optional_input(std::size_t position);
  /// An input that need not be a tensor.
  const Item& item(std::size_t position);
  /// One or more.
  Values all_inputs();
  /// A list of integers that is the attribute `name` before opset `since`, and an input from then.
  std::optional<Value> optional_list(std::string_view name, std::size_t position, int since);
  Value list(std::string_view name, std::size_t position, int since);

  // Attributes. Without a fallback, one is required.

  [[nodiscard]] bool has(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, std::optional<double> fallback = {});
  Integers integers(std::string_view name, std::optional<Integers> fallback = {});
  std::vector<float> reals(std::string_view name);
  std::string_view text(std::string_view name);
  std::vector<std::string_view> texts(std::string_view name);
  /// One of `supported`, the first of which is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> supported);
  /// The same, as the value that `supported` pairs with the text.
  template <class T>
  T option(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> supported) {
    std::vector<std::string_view> texts;
    for (const auto& entry : supported) texts.push_back(entry.first);
    return supported.begin()[chosen_position(name, texts)].second;
  }
  /// Dense or sparse.
  Value tensor(std::string_view name);
  const GraphProto& graph(std::string_view name);
  /// For an attribute that cannot change the result.
  void ignore(std::string_view name) { read_attributes_.insert(name); }

  // Subgraphs.

  /// Imports `graph` here, where it sees the names that the node does. Gives its outputs.
  Items run(const GraphProto& graph, const Items& arguments);
  /// Calls `build` with this node as it is seen from a branch, or from step `number` of a loop.
  Values in_region(ir::Effects& effects, const std::optional<Value>& number,
                   const std::function<Values(Call&)>& build);

  // Values that decide ranks and axes. Unless they are constants, the model is specialized to
  // them.

  /// The elements of a list, each as a value of rank 0. `what` names it in messages.
  Values items(const Value& list, std::string_view what);
  Integers constants(const Value& list, std::string_view what);
  /// A single integer or bool. `why` is the message if there is no knowing it.
  std::int64_t decide(const Value& x, std::string_view why);
  /// The same, but nothing if `x` depends on data: on more than the inputs' extents and settings.
  std::optional<std::int64_t> from_inputs(const Value& x, std::string_view why);
  [[nodiscard]] bool depends_on_data(const Expr& x) const;
  /// Has the node built again for each value of the bool `condition`, as fork.hpp describes.
  /// Returns only if that cannot be done.
  void try_to_fork(const Value& condition);
  /// When the node is built again so: what the condition of its next fork is.
  std::optional<bool> next_branch();
  /// `usual`, unless the model is being specialized and `x` follows from its inputs' extents. A
  /// builder that gets `usual` must still `require` it.
  std::int64_t suppose(const Expr& x, std::int64_t usual);

  // Values that decide shapes. `what` names one in messages.

  /// A single integer or bool, if it is a constant.
  std::optional<std::int64_t> known_number(const Value& x);
  /// `extent` of each element of a list.
  Shape extents(const Value& list, std::string_view what, std::optional<std::int64_t> lowest = 0);

  std::optional<Expr> known_extent(const Value& x) override;
  Value extent_value(const Expr& extent) override;
  Value abbreviated(Value x) override;

  /// For a builder that is faster if a relation holds, which ONNX does not ask for. Either it is
  /// checked at run time, or this gives false, and the builder must do without it. A call that
  /// fails the check gets a function of the second kind.
  [[nodiscard]] bool assumes(ir::Check::Relation relation, const Expr& left, const Expr& right,
                             std::string_view what);

  /// Records `Guards::has_uncounted_parts`, if fixed extents would make `count` a constant.
  void note_count_of_parts(const Expr& count);

  /// Throws if the node has an input or an attribute that its builder did not read, as it might
  /// change the op's meaning.
  void refuse_unread() const;

 private:
  std::size_t chosen_position(std::string_view name,
                              const std::vector<std::string_view>& supported);
  const AttributeProto* attribute(std::string_view name, AttributeProto::Kind kind, bool required);

  const NodeProto& node_;
  Items inputs_;
  RegionState& region_;
  const Scope& scope_;
  std::size_t branches_taken_ = 0;
  std::set<std::size_t> read_inputs_;
  std::set<std::string_view> read_attributes_;
};

}  // namespace plait::onnx
