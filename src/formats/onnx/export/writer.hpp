#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "formats/onnx/export/view.hpp"
#include "ir/function.hpp"
#include "rewrite/uses.hpp"

namespace plait::onnx::writer {

using Values = std::vector<ir::Value>;

/// Writes functions into one graph.
struct Writer {
  Writer(Graph& target, const WeightIndex& index, const std::vector<Weight>& listed)
      : graph(target), extents(target), weight_index(index), weights(listed) {}

  /// Adds the nodes and the checks of `f` to the open body, and gives its results.
  Views write(const ir::Function& f, const Views& arguments);

  Graph& graph;
  Extents extents;
  const WeightIndex& weight_index;
  const std::vector<Weight>& weights;
  /// What stands for `ops::call_keys`, once something has drawn.
  std::optional<Var> keys;
};

/// A node that is being written, after all that it needs.
struct Site {
  using Formula = std::function<ir::Value(const Values& operands, ir::Effects&)>;

  [[nodiscard]] const View& view(const ir::Value& x) const { return views.at(x); }
  [[nodiscard]] const View& operand(std::size_t i) const { return view(node.operands().at(i)); }
  [[nodiscard]] Views operands() const;
  /// The type of its first result.
  [[nodiscard]] const ir::Type& type() const { return node.types().front(); }
  [[nodiscard]] const Shape& shape() const { return type().shape; }

  /// Writes other primitives in the node's place, for what ONNX Runtime has no operator for.
  [[nodiscard]] View instead(const Formula& formula) const;

  /// The owner of `node`.
  const ir::NodePtr& shared;
  const ir::Node& node;
  Writer& writer;
  Graph& graph;
  Extents& extents;
  const rewrite::Uses& uses;
  const std::unordered_map<ir::Value, View>& views;
};

// movement.cpp
View write(const ir::Pad& op, const Site& at);
View write(const ir::Slice& op, const Site& at);
View write(const ir::Concat& op, const Site& at);
View write(const ir::Gather& op, const Site& at);
View write(const ir::Scatter& op, const Site& at);
/// These keep the layout of `x`. A negative count crops.
View padded(Extents& extents, const View& x, const Shape& before, const Shape& after,
            const Var& fill);
View sliced(Extents& extents, const View& x, const ir::Slice& op);

// reductions.cpp
View write(const ir::Reduce& op, const Site& at);
View write(const ir::Cumulate& op, const Site& at);
View write(const ir::Sort& op, const Site& at);

// products.cpp
View write(const ir::Contract& op, const Site& at);
View write(const ir::Conv& op, const Site& at);
View write(const ir::Pool& op, const Site& at);
/// The mean of each window of `op` as an `AveragePool`, if that can have such windows.
std::optional<View> average_pool(const ir::Pool& op, const View& x, const Shape& shape,
                                 bool counts_padding, Extents& extents);

// control.cpp
Views write(const ir::If& op, const Site& at);
Views write(const ir::While& op, const Site& at);
Views write(const ir::Scan& op, const Site& at);

// layers.cpp
Views write(const ir::Composite& op, const Site& at);
/// The node and the operator before it as one, such as a bias and its `Conv`; or else nothing.
std::optional<View> joined_to_layer(const ir::Binary& op, const Site& at);

}  // namespace plait::onnx::writer
