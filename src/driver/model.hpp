#pragma once

#include <plait/model.hpp>

#include <optional>
#include <set>

#include "formats/onnx/import.hpp"
#include "formats/plait_file/file.hpp"
#include "ir/function.hpp"

namespace plait {

struct Model::State {
  /// Absent if the model needs a function for each set of values of some inputs.
  std::optional<ir::Function> graph;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::int64_t parameter_count = 0;
  /// What the model was imported from, if it was.
  std::optional<onnx::Source> source;

  // What a .plait file says in place of `source`. weights.hpp reads either, and has `changed`,
  // which gives a model another function and keeps these.
  std::optional<std::vector<Weight>> weights;
  std::optional<ir::Function> unfolded;
  Metadata metadata;
  /// The function exactly as a .plait file holds it, for a checkpoint's fingerprint.
  std::optional<ir::Function> stored;
  /// Why there is no `graph`.
  std::string obstacle;
  /// As in `onnx::Imported`.
  onnx::Guards guards;
  std::vector<std::string> optional_inputs;
  std::set<std::string> settings;
  /// Beside a `source`, it has only those that are `kept`.
  plait_file::StatedRoles roles;

  /// The one function that serves all inputs. Throws `Error` if there is none.
  [[nodiscard]] const ir::Function& function() const;
};

namespace driver {

/// What a function does not say of one of its inputs or outputs.
struct PortName {
  std::string name;
  std::vector<std::string> axes = {};
};
using PortNames = std::vector<PortName>;

PortNames names_of(const std::vector<Port>& ports);

/// Its stored weights are the constants of more than one element.
Model make_model(ir::Function function, const PortNames& inputs, const PortNames& outputs);
Model make_model(onnx::Imported imported);
Model make_model(plait_file::Contents contents);

}  // namespace driver
}  // namespace plait
