#pragma once

// The tests of this folder see only the public headers.

#include <algorithm>
#include <string>
#include <vector>

#include "tensor/fixture.hpp"

namespace plait::graph_test {

using namespace graph;
using namespace tensor_test;
using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::vector<std::string>;

inline Tensor vector_of(const Floats& values) { return Tensor::from(values, {values.size()}); }

/// Small whole numbers of both signs, whose sums and products are exact.
inline Tensor varied(const Shape& shape) {
  std::int64_t count = 1;
  for (const Dim& dim : shape) count *= dim.extent.value();
  Floats values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(i * 5 % 7 - 3);
  return Tensor::from(values, shape);
}

inline Texts ops_of(const Function& f) {
  Texts ops;
  for (const Node& node : f.nodes()) ops.push_back(node.op());
  return ops;
}
inline Texts ops_of(const Model& model) { return ops_of(Function(model)); }

/// The first node of that op.
inline Node node_of(const Function& f, const std::string& op) {
  const std::vector<Node> nodes = f.nodes();
  return nodes.at(std::ranges::find(nodes, op, &Node::op) - nodes.begin());
}
inline Node node_of(const Model& model, const std::string& op) {
  return node_of(Function(model), op);
}

/// The first output.
inline Floats output_of(const Model& model, const Tensors& inputs,
                        const CompileOptions& options = {.device = Device::reference}) {
  std::vector<Array> arrays;
  arrays.reserve(inputs.size());
  for (const Tensor& x : inputs) arrays.push_back(x.to_array());
  return compile(model, options).run(arrays).at(0).to_vector<float>();
}

/// `step` for as long as the sum of `x` is below 100.
template <class Step>
Tensor until_large(const Step& step, const Tensor& x) {
  return while_loop([](const Tensor& y) { return sum(y) < 100; }, step, x);
}

}  // namespace plait::graph_test
