// Models as functions of tensors, and files of models and of tensors.

#include "tensors/models/model.hpp"

#include <plait/safetensors.hpp>
#include <plait/save.hpp>
#include <plait/trace.hpp>
#include <plait/transforms.hpp>

#include "tensors/transforms/tree.hpp"

namespace plait::python {
namespace {

using Path = std::filesystem::path;
using Weights = std::map<std::string, Tensor>;
using GivenWeights = Hinted<"Mapping[str, Operand]">;

Hinted<"list[NodeArg]"> describe_ports(const std::vector<Port>& ports, const Model& model) {
  static const nb::handle describe = imported("plait._ports", "describe_all");
  return describe(std::vector(ports), std::vector(model.inputs()));
}

SharedModel load_from_bytes(const nb::bytes& contents) {
  const std::span bytes(static_cast<const std::byte*>(contents.data()), contents.size());
  return {without_gil([&] { return load_bytes(bytes); })};
}

Weights weights_from(const GivenWeights& given) {
  Weights all;
  if (given.is_none()) return all;
  if (!nb::hasattr(given, "items")) {
    fail_type("expected the weights as a dict by name, got a " + class_name(given));
  }
  for (const nb::handle item : given.attr("items")()) {
    const std::string name = nb::str(nb::object(item[0])).c_str();
    all.emplace(name, require_tensor("the weight \"" + name + "\"", nb::object(item[1])));
  }
  return all;
}

SharedModel replace_weights(const SharedModel& loaded, const GivenWeights& given) {
  const Weights weights = weights_from(given);
  return {without_gil([&] { return with_weights(loaded.model, weights); })};
}

Tensors call_model(const SharedModel& loaded, const Hinted<"Sequence[Operand]">& inputs,
                   const GivenWeights& given, const std::optional<Tensor>& key) {
  if (!PyList_Check(inputs.ptr()) && !PyTuple_Check(inputs.ptr())) {
    fail_type("call: expected a list with a tensor for each input, got a " + class_name(inputs));
  }
  Tensors tensors;
  for (const nb::handle input : inputs) tensors.push_back(require_tensor("call: an input", input));
  const Weights weights = weights_from(given);
  const Unlocked unlocked;
  return key ? call(loaded.model, tensors, weights, *key) : call(loaded.model, tensors, weights);
}

SharedModel trace_function(const Hinted<"Callable[..., Any]">& f, const nb::args& examples,
                           const std::vector<Axis>& dynamic,
                           const std::vector<std::string>& names) {
  const Skeleton all = Tree(examples).skeleton;
  std::vector<NamedTensors> arguments;
  for (const nb::handle example : examples) arguments.push_back(Tree(example).named_tensors());
  const auto flat = [&](const Tensors& tensors) {
    const nb::gil_scoped_acquire locked;
    return Tree(f(*all.rebuild(tensors))).named_tensors();
  };
  return {without_gil([&] { return detail::trace(flat, {dynamic, names}, arguments); })};
}

void save_tree(const Path& path, const Hinted<"object">& tree) {
  const NamedTensors tensors = Tree(tree).named_tensors();
  without_gil([&] { detail::save_tensors(path, tensors); });
}

Hinted<"T"> load_tree(const Path& path, const Hinted<"T">& like) {
  const Tree tree(like);
  const NamedTensors wanted = tree.named_tensors();
  return tree.skeleton.rebuild(without_gil([&] { return detail::load_tensors(path, wanted); }));
}

void define_model_class(nb::module_& module) {
  nb::class_<SharedModel>(module, "Model", nb::is_final(),
                          "A graph with its weights, from `load` or `trace`. It never changes.")
      .def_prop_ro(
          "inputs", [](const SharedModel& x) { return describe_ports(x.model.inputs(), x.model); },
          "The name, type and shape of each input.")
      .def_prop_ro(
          "outputs",
          [](const SharedModel& x) { return describe_ports(x.model.outputs(), x.model); },
          "The name, type and shape of each output.")
      .def_prop_ro(
          "parameter_count", [](const SharedModel& x) { return x.model.parameter_count(); },
          "The number of elements in the stored weights.");
}

}  // namespace

void define_models(nb::module_& module) {
  const nb::call_guard<Unlocked> unlocked;
  define_model_class(module);
  module.def(
      "load", [](const Path& path) { return SharedModel{load(path)}; }, "path"_a, unlocked,
      "Loads an ONNX file, with any external data that it names, or a .plait file.");
  module.def("load_bytes", load_from_bytes, "contents"_a,
             "Loads a model from the contents of its file.");
  module.def(
      "save", [](const Path& path, const SharedModel& x) { save(path, x.model); }, "path"_a,
      "model"_a, unlocked,
      "Writes ONNX if `path` ends in \".onnx\", and otherwise a .plait file. It appears whole or "
      "not at all.");
  module.def("with_weights", replace_weights, "model"_a, "weights"_a,
             "`model` with copies of some weights, by name, in the place of its own.\n\n"
             "Saved as ONNX, a model that came from ONNX keeps the rest of its file.");
  module.def(
      "weights", [](const SharedModel& x) { return weights(x.model); }, "model"_a, unlocked,
      "The weights that training would change, by name, as positional tensors.");
  module.def("call", call_model, "model"_a, "inputs"_a, "weights"_a = nb::none(),
             "key"_a = nb::none(),
             "The model's outputs, for a tensor for each of its inputs.\n\n"
             "`weights` stand in for the stored ones of the same names; the rest are frozen. "
             "Random ops draw anew at\neach call, unless they are given a `key`.");
  module.def("trace", trace_function, "f"_a, "examples"_a, "dynamic"_a = nb::tuple(),
             "names"_a = nb::tuple(),
             "The graph of `f`, for arguments like `examples`. The tensors that it captures become "
             "weights.\n\n"
             "The extents of the `dynamic` axes stay open. `names` has one for each argument: by "
             "default \"input0\",\n\"input1\" and so on. Inputs and outputs are named by their "
             "paths.");

  module.def("save_safetensors", save_tree, "path"_a, "tree"_a,
             "Stores each tensor of a tree under its path, with the names of its axes.");
  module.def(
      "load_safetensors", [](const Path& path) { return load_safetensors(path); }, "path"_a,
      unlocked, "All the file's tensors, as they are stored.");
  module.def("load_safetensors", load_tree, "path"_a, "like"_a,
             "The tree `like`, with the file's tensors, which must have its paths, dtypes and "
             "shapes.");
}

}  // namespace plait::python
