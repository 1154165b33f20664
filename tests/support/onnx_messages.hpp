#pragma once

// Parts of ONNX files, for tests that write their own. The fields' numbers are onnx.proto's.

#include <string>
#include <vector>

#include "formats/onnx/proto/wire.hpp"

namespace plait::onnx {

inline wire::Writer f32_value_info(std::string_view name, const std::vector<std::string>& symbols) {
  using wire::Writer;
  Writer shape;
  for (const std::string& symbol : symbols) shape.add_message(1, Writer().add_bytes(2, symbol));
  const Writer tensor = Writer().add_integer(1, 1).add_message(2, shape);
  return Writer().add_bytes(1, name).add_message(2, Writer().add_message(1, tensor));
}

/// A whole file, of IR version 8 and opset 17.
inline std::string model_of_graph(const wire::Writer& graph) {
  wire::Writer model;
  model.add_integer(1, 8).add_message(8, wire::Writer().add_integer(2, 17)).add_message(7, graph);
  return model.finish();
}

}  // namespace plait::onnx
