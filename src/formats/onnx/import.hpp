#pragma once

#include <plait/model.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "formats/onnx/proto/source.hpp"
#include "formats/onnx/shapes/guards.hpp"
#include "formats/onnx/shapes/inputs.hpp"
#include "ir/function.hpp"

namespace plait::onnx {

struct Imported {
  /// Its parameters are labelled with the inputs' names, and its weights with their own. Weights
  /// are views of `source`. Absent if inputs decide a rank or an axis: see `specialize`.
  std::optional<ir::Function> function;
  /// Where they do not hold, `function` fails a check, and the model can be specialized instead.
  Guards guards;
  /// Why there is no `function`.
  std::string obstacle;
  /// With a `function`, these have only their names. Otherwise they are as the file states them.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// The inputs that have initializers, and so may be left out.
  std::vector<std::string> optional_inputs;
  /// The initializers whose values are built into `function`. It holds for any values of the
  /// other tensors of floats.
  std::set<std::string> settings;
  /// The number of elements in the stored weights.
  std::int64_t parameter_count = 0;
  Source source;
};

/// `path` is where `snapshot` was taken, which external data lie beside.
Imported import_model(const MappedFile& snapshot, std::optional<std::filesystem::path> path,
                      const ir::Definitions& definitions = {});

struct Specialized {
  /// Absent if the model does not take the arguments.
  std::optional<ir::Function> function;
  /// These two are as far as the import got.
  std::vector<ir::Value> parameters;
  Guards guards;
  /// Why there is no `function`.
  std::string fault = {};
  /// The check that the arguments' extents fail, if that is why.
  std::optional<ir::Check> unmet = {};
};

/// A function for `arguments`, and for all others that meet its guards. They are the model's
/// inputs in order, and then any of the optional ones. Where data decide a rank or an axis,
/// `observer` runs the part of the model that leads there. `observes_data` is as in `Pins`.
Specialized specialize(const Source& source, const NamedArrays& arguments, const Observer& observer,
                       bool observes_data);

/// Imports the model for inputs of more particular types than its file states, where those decide
/// the graph's form. `inputs` are parameters, labelled with their names; one may also stand for an
/// initializer. The function takes them, and then any other inputs. One that is no parameter, such
/// as a constant, is built in. Gives no ports, and of the guards only `has_uncounted_parts`.
Imported import_for_inputs(const Source& source, const std::vector<ir::Value>& inputs);

}  // namespace plait::onnx
