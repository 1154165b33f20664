// Models as functions of tensors, and files of models and of tensors.

#include "tensors/models/model.hpp"

#include <nanobind/stl/variant.h>
#include <plait/place.hpp>
#include <plait/safetensors.hpp>
#include <plait/save.hpp>
#include <plait/standalone.hpp>
#include <plait/trace.hpp>
#include <plait/transforms.hpp>

#include "arrays.hpp"
#include "tensors/options.hpp"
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
                           const std::variant<std::string, std::vector<std::string>>& given) {
  const auto* alone = std::get_if<std::string>(&given);
  const std::vector<std::string> names =
      alone != nullptr ? std::vector{*alone} : std::get<1>(given);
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

/// "image: f32[batch, 1, 28, 28]", for each port.
std::string text_of(const std::vector<Port>& ports) {
  std::string text;
  for (const Port& port : ports) {
    text +=
        (text.empty() ? "" : ", ") + port.name + ": " + std::string(to_string(port.dtype)) + "[";
    for (std::size_t i = 0; i < port.shape.size(); ++i) {
      text += (i == 0 ? "" : ", ") + port.shape[i].text;
    }
    text += "]";
  }
  return text;
}

Hinted<"str"> model_text(const SharedModel& loaded) {
  const Model& model = loaded.model;
  return decode("Model(" + text_of(model.inputs()) + ") -> (" + text_of(model.outputs()) + ")");
}

void write_library(const SharedModel& loaded, const Path& folder, const std::string& name,
                   const std::string& target, const std::string& cpu, bool compact, int threads,
                   bool precise, bool fast) {
  compile_standalone(
      loaded.model, folder, name,
      {target, cpu, compact, {.threads = threads, .precise = precise, .fast = fast}});
}

void define_standalone(nb::module_& module) {
  module.def("compile_standalone", write_library, "model"_a, "folder"_a, "name"_a, nb::kw_only(),
             "target"_a = "", "cpu"_a = "", "compact"_a = false, "threads"_a = 0,
             "precise"_a = false, "fast"_a = false, nb::call_guard<Unlocked>(),
             "Compiles a model to a C header and a static library, as `plait compile` does.\n\n"
             "The library holds the code and the weights, and needs only libc and libm.\n\n"
             "Args:\n"
             "    model: A model from `load` or `trace`.\n"
             "    folder: Where to write `NAME.h` and `libNAME.a`.\n"
             "    name: A C identifier, with which the name of each function starts.\n"
             "    target: \"x86_64-linux-gnu\" or \"aarch64-linux-gnu\". Without `target` and\n"
             "        `cpu`, the code is for this machine.\n"
             "    cpu: A CPU as LLVM names it, such as \"x86-64-v4\" or \"neoverse-n1\".\n"
             "    compact: Keeps the weights at their original size, at some cost in speed.\n"
             "    threads: The most threads that a call can use; 0 means 16.\n"
             "    precise: Forbids algorithms that trade accuracy for speed.\n"
             "    fast: Trades a little accuracy for speed, as in `set_tensor_options`.");
}

void define_model_class(nb::module_& module) {
  nb::class_<SharedModel>(module, "Model", nb::is_final(),
                          "An immutable graph with its weights, from `load` or `trace`.\n\n"
                          "Run it with `call`, write it with `save`, or make it a C library with\n"
                          "`compile_standalone`.")
      .def_prop_ro(
          "inputs", [](const SharedModel& x) { return describe_ports(x.model.inputs(), x.model); },
          "The name, type and shape of each input.")
      .def_prop_ro(
          "outputs",
          [](const SharedModel& x) { return describe_ports(x.model.outputs(), x.model); },
          "The name, type and shape of each output.")
      .def_prop_ro(
          "parameter_count", [](const SharedModel& x) { return x.model.parameter_count(); },
          "The number of elements in the stored weights.")
      .def("__repr__", model_text);
}

}  // namespace

void define_models(nb::module_& module) {
  const nb::call_guard<Unlocked> unlocked;
  define_model_class(module);
  define_standalone(module);
  module.def(
      "load", [](const Path& path) { return SharedModel{load(path)}; }, "path"_a, unlocked,
      "Loads an ONNX file, with any external data that it names, or a .plait file.");
  module.def("load_bytes", load_from_bytes, "contents"_a,
             "Loads a model from the contents of its file.");
  module.def(
      "save", [](const Path& path, const SharedModel& x) { save(path, x.model); }, "path"_a,
      "model"_a, unlocked,
      "Saves a model: as ONNX if `path` ends in \".onnx\", and otherwise as a .plait file.\n\n"
      "The file appears whole or not at all.");
  module.def("with_weights", replace_weights, "model"_a, "weights"_a,
             "A new model, in which `weights`, a dict by name, replace those of `model`.\n\n"
             "If the model came from ONNX and is saved as ONNX, the rest of its file is kept.");
  module.def(
      "weights", [](const SharedModel& x) { return weights(x.model); }, "model"_a, unlocked,
      "The model's trainable weights, as a dict of positional tensors by name.");
  module.def(
      "placed",
      [](const SharedModel& x, const std::string& labels, const std::string& device, int index) {
        return SharedModel{placed(x.model, labels, {device_named(device), index})};
      },
      "model"_a, "labels"_a, "device"_a, nb::kw_only(), "device_index"_a = 0, unlocked,
      "A new model, in which some nodes run on another device.\n\n"
      "A .plait file keeps the placement, and an ONNX file does not.\n\n"
      "Args:\n"
      "    model: A model from `load` or `trace`.\n"
      "    labels: A regular expression (ECMAScript), which is searched for in each node's\n"
      "        name. It is an error if no name matches.\n"
      "    device: \"cpu\", \"opencl\" or \"cuda\".\n"
      "    device_index: Which of `devices(device)`.");
  module.def("call", call_model, "model"_a, "inputs"_a, "weights"_a = nb::none(),
             "key"_a = nb::none(),
             "Calls a model on tensors, and returns the list of its outputs.\n\n"
             "The call works under `jit` and `grad`, like any op.\n\n"
             "Args:\n"
             "    model: A model from `load` or `trace`.\n"
             "    inputs: A list with a tensor for each of `model.inputs`.\n"
             "    weights: Tensors to use instead of the stored weights of the same names.\n"
             "        Pass them to get gradients for them; the other weights are frozen.\n"
             "    key: A `random_key` for the model's random ops. Without one, they draw new\n"
             "        numbers at each call.");
  module.def("trace", trace_function, "f"_a, "examples"_a, "dynamic"_a = nb::tuple(),
             "names"_a = nb::tuple(),
             "Records the function `f` as a `Model`, which can be saved or compiled.\n\n"
             "The tensors that `f` captures become the model's weights. Inputs and outputs are\n"
             "named by their paths, so a result `{\"logits\": y}` gives the output \"logits\".\n\n"
             "Args:\n"
             "    f: A function of trees of tensors.\n"
             "    *examples: Arguments for `f`. Only the dtypes and shapes of their tensors\n"
             "        matter.\n"
             "    dynamic: The names of the axes whose size may change from call to call.\n"
             "    names: A name for each argument; by default \"input0\", \"input1\" and so on.");

  module.def("save_safetensors", save_tree, "path"_a, "tree"_a,
             "Saves the tensors of a tree as a safetensors file.\n\n"
             "Each is stored under its path, such as \"blocks.0.weight\", with the names of its\n"
             "axes.");
  module.def(
      "load_safetensors", [](const Path& path) { return load_safetensors(path); }, "path"_a,
      unlocked, "Loads the tensors of a safetensors file, as a dict by name.");
  module.def("load_safetensors", load_tree, "path"_a, "like"_a,
             "With `like`, the result is a tree of the same structure. The file's tensors must\n"
             "have the paths, dtypes and shapes of those in `like`.");
}

}  // namespace plait::python
