#include "formats/onnx/shapes/tracker.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <string>

#include "formats/onnx/import.hpp"
#include "formats/snapshot.hpp"
#include "ir/build.hpp"
#include "support/onnx_messages.hpp"

namespace plait::onnx {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct TestNode {
  std::string output;
  std::string op;
  std::vector<std::string> inputs;
  std::map<std::string, std::int64_t> attributes;
};

wire::Writer encoded_node(const TestNode& node) {
  wire::Writer writer;
  for (const std::string& input : node.inputs) writer.add_bytes(1, input);
  writer.add_bytes(2, node.output).add_bytes(4, node.op);
  for (const auto& [name, value] : node.attributes) {
    writer.add_message(5,
                       wire::Writer().add_bytes(1, name).add_integer(3, value).add_integer(20, 2));
  }
  return writer;
}

/// A list of one i64, named by its value.
wire::Writer encoded_number(std::int64_t value) {
  return wire::Writer().add_integer(1, 1).add_integer(2, 7).add_integer(7, value).add_bytes(
      8, std::to_string(value));
}

/// A model of x[a, b, c] and y[d], whose output is the last node's.
ir::Function import_nodes(const std::vector<TestNode>& nodes) {
  wire::Writer graph;
  for (const TestNode& node : nodes) graph.add_message(1, encoded_node(node));
  for (const std::int64_t number : {-1L, 0L, 1L, 2L, INT64_MAX})
    graph.add_message(5, encoded_number(number));
  graph.add_message(11, f32_value_info("x", {"a", "b", "c"}));
  graph.add_message(11, f32_value_info("y", {"d"}));
  graph.add_message(12, wire::Writer().add_bytes(1, nodes.back().output));
  const std::string bytes = model_of_graph(graph);
  return import_model(snapshot_of(std::as_bytes(std::span(bytes))), std::nullopt).function.value();
}

/// Each node but the parameters, with its type.
std::vector<std::string> body_of(const ir::Function& function) {
  std::vector<std::string> lines;
  for (const ir::NodePtr& node : function.nodes()) {
    if (node->as<ir::Parameter>() != nullptr) continue;
    lines.push_back(std::string(ir::name_of(node->op())) + " " + to_string(node->types()[0]));
  }
  return lines;
}

TEST(ShapeComputations, LeaveOnlyTheReshapeThatUsesThem) {
  const ir::Function function = import_nodes({{"shape", "Shape", {"x"}},
                                              {"first", "Gather", {"shape", "0"}},
                                              {"target", "Concat", {"first", "-1"}, {{"axis", 0}}},
                                              {"out", "Reshape", {"x", "target"}}});
  EXPECT_THAT(body_of(function), ElementsAre("reshape f32[a, b*c]"));
  EXPECT_THAT(function.effects().checks, IsEmpty());
}

TEST(ShapeComputations, SeeThroughTheGuardAgainstMinusOne) {
  const ir::Function function = import_nodes({{"shape", "Shape", {"x"}},
                                              {"first", "Slice", {"shape", "0", "1"}},
                                              {"stated", "Concat", {"first", "-1"}, {{"axis", 0}}},
                                              {"keeps", "Equal", {"stated", "-1"}},
                                              {"target", "Where", {"keeps", "1", "stated"}},
                                              {"out", "Expand", {"y", "target"}}});
  EXPECT_THAT(body_of(function), ElementsAre("reshape f32[1, d]", "expand f32[a, d]"));
}

TEST(ShapeComputations, PassThroughFloats) {
  const ir::Function function = import_nodes({{"shape", "Shape", {"y"}},
                                              {"real", "Cast", {"shape"}, {{"to", 1}}},
                                              {"two", "Cast", {"2"}, {{"to", 1}}},
                                              {"half", "Div", {"real", "two"}},
                                              {"rounded", "Floor", {"half"}},
                                              {"end", "Cast", {"rounded"}, {{"to", 7}}},
                                              {"out", "Slice", {"y", "0", "end"}}});
  EXPECT_THAT(body_of(function), ElementsAre(testing::StartsWith("slice")));
}

TEST(ShapeComputations, KeepAnEndlessSliceOutOfTheExtent) {
  const ir::Function function = import_nodes({{"out", "Slice", {"y", "1", "9223372036854775807"}}});
  EXPECT_THAT(body_of(function), ElementsAre("slice f32[max(d - 1, 0)]"));
}

TEST(ShapeComputations, BecomeOneExtentWhereATensorUsesThem) {
  const ir::Function function = import_nodes(
      {{"shape", "Shape", {"x"}}, {"out", "ReduceProd", {"shape"}, {{"keepdims", 0}}}});
  EXPECT_THAT(body_of(function), ElementsAre("from_extent i64[]"));
}

TEST(ShapeComputations, BindASymbolOnlyForAnEntryThatDependsOnData) {
  const ir::Function function = import_nodes({{"most", "ReduceMax", {"y"}},
                                              {"count", "Cast", {"most"}, {{"to", 7}}},
                                              {"shape", "Concat", {"count", "2"}, {{"axis", 0}}},
                                              {"out", "ConstantOfShape", {"shape"}}});
  EXPECT_EQ(function.effects().binders.size(), 1);
  EXPECT_EQ(function.results()[0].shape()[1], 2);
}

TEST(Tracker, LeavesAFormulaThatWouldOverflowToRunTime) {
  const ir::Value big = ir::from_extent(ir::Symbol::extent("n") * INT64_MAX);
  const ir::Value sum = big + big;
  EXPECT_EQ(Tracker().simplified(sum), sum);
}

}  // namespace
}  // namespace plait::onnx
