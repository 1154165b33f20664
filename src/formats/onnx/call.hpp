#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "formats/onnx/proto.hpp"
#include "formats/onnx/tensor.hpp"
#include "formats/onnx/tracker.hpp"
#include "ir/function.hpp"

namespace plait::onnx {

using ir::AxisList;
using ir::Expr;
using ir::Shape;
using ir::Value;
using Values = std::vector<Value>;
using Integers = std::vector<std::int64_t>;

/// What the nodes of one graph share.
struct GraphState {
  std::int64_t opset = 0;
  Storage storage;
  Tracker tracker;
  ir::Effects effects;
  /// The symbols that stand for unwieldy extents.
  std::vector<std::pair<Expr, Expr>> abbreviations;
  /// The nodes so far that drew random numbers without a seed.
  std::int64_t draws = 0;
};

/// An axis that may count from the end, as a position from 0.
int settle_axis(std::int64_t axis, int rank);
/// Also refuses an axis that is given twice.
AxisList settle_axes(const Integers& axes, int rank);

/// One node, as its op's builder sees it. Whatever is missing or of the wrong kind throws `Error`,
/// to which the importer adds the node's name and op.
class Call {
 public:
  /// An input that is left out has no node.
  Call(const NodeProto& node, Values inputs, GraphState& graph)
      : node_(node), inputs_(std::move(inputs)), graph_(graph) {}

  [[nodiscard]] std::int64_t opset() const { return graph_.opset; }
  [[nodiscard]] std::size_t output_count() const { return node_.outputs.size(); }

  /// A number for deriving a random key, which no other node of the model gets.
  Value draw_number() { return ir::make(ir::FromExtent{graph_.draws++}); }
  /// For the builders of ir/control.hpp.
  ir::Effects& effects() { return graph_.effects; }

  // Inputs.

  const Value& input(std::size_t position);
  const Value& float_input(std::size_t position);
  std::optional<Value> optional_input(std::size_t position);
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
  Value tensor(std::string_view name);
  /// For an attribute that cannot change the result.
  void ignore(std::string_view name) { read_attributes_.insert(name); }

  // Values that decide shapes. `what` names one in messages.

  /// The elements of a list, each as a value of rank 0.
  static Values items(const Value& list, std::string_view what);
  /// The elements of a list that must not depend on the model's inputs.
  Integers constants(const Value& list, std::string_view what);
  /// A single integer as an expression, if it does not depend on data.
  std::optional<Expr> known_extent(const Value& x);
  /// A single integer as an expression: a new symbol, if it depends on data.
  Expr extent(const Value& x, std::string_view what, std::optional<std::int64_t> lowest = 0);
  Shape extents(const Value& list, std::string_view what, std::optional<std::int64_t> lowest = 0);
  /// An i64 of rank 0 for an extent of some tensor.
  Value extent_value(const Expr& extent);

  /// `x`, with a symbol in the place of each extent whose formula has grown unwieldy.
  Value abbreviated(Value x);

  /// Throws if the relation cannot hold; checks it at run time if it may not.
  void require(ir::Check::Relation relation, const Expr& left, const Expr& right,
               std::string_view what);

  /// Throws if the node has an input or an attribute that its builder did not read, as it might
  /// change the op's meaning.
  void refuse_unread() const;

 private:
  Expr bind(const Value& x, std::string_view what, sym::Bounds bounds);
  const AttributeProto* attribute(std::string_view name, AttributeProto::Kind kind, bool required);

  const NodeProto& node_;
  Values inputs_;
  GraphState& graph_;
  std::set<std::size_t> read_inputs_;
  std::set<std::string_view> read_attributes_;
};

}  // namespace plait::onnx
