#include "formats/onnx/shapes/tracker.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <protozero/pbf_writer.hpp>

#include <map>
#include <string>

#include "formats/onnx/import.hpp"
#include "formats/snapshot.hpp"
#include "ir/build.hpp"

namespace plait::onnx {
namespace {

using protozero::pbf_writer;
using testing::ElementsAre;
using testing::IsEmpty;

struct TestNode {
  std::string output;
  std::string op;
  std::vector<std::string> inputs;
  std::map<std::string, std::int64_t> attributes;
};

void write_node(pbf_writer writer, const TestNode& node) {
  for (const std::string& input : node.inputs) writer.add_string(1, input);
  writer.add_string(2, node.output);
  writer.add_string(4, node.op);
  for (const auto& [name, value] : node.attributes) {
    pbf_writer attribute(writer, 5);
    attribute.add_string(1, name);
    attribute.add_int64(3, value);
    attribute.add_int32(20, 2);
  }
}

/// An f32 input with a symbol for each letter of `axes`.
void write_input(pbf_writer writer, const std::string& name, std::string_view axes) {
  writer.add_string(1, name);
  pbf_writer type(writer, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int32(1, 1);
  pbf_writer shape(tensor, 2);
  for (const char axis : axes) pbf_writer(shape, 1).add_string(2, std::string(1, axis));
}

/// A list of one i64, named by its value.
void write_number(pbf_writer writer, std::int64_t value) {
  writer.add_int64(1, 1);
  writer.add_int32(2, 7);
  writer.add_int64(7, value);
  writer.add_string(8, std::to_string(value));
}

/// A model of x[a, b, c] and y[d], whose output is the last node's.
ir::Function import_nodes(const std::vector<TestNode>& nodes) {
  std::string bytes;
  {
    pbf_writer model(bytes);
    pbf_writer(model, 8).add_int64(2, 17);
    pbf_writer graph(model, 7);
    for (const TestNode& node : nodes) write_node({graph, 1}, node);
    for (const std::int64_t number : {-1L, 0L, 1L, 2L, INT64_MAX}) write_number({graph, 5}, number);
    write_input({graph, 11}, "x", "abc");
    write_input({graph, 11}, "y", "d");
    pbf_writer(graph, 12).add_string(1, nodes.back().output);
  }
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
