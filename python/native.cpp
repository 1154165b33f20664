// plait._native: compiling and running, for the Python code in plait/ to build on.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <plait/declarations.hpp>
#include <plait/error.hpp>
#include <plait/executable.hpp>
#include <plait/state.hpp>

#include <deque>
#include <string_view>

#include "arrays.hpp"
#include "errors.hpp"
#include "interruptions.hpp"
#include "tensors/module.hpp"

namespace plait::python {
namespace {

/// The bits of a bf16 tensor that has `__dlpack__`, which NumPy cannot import; otherwise None.
nb::object bf16_bits(nb::handle tensor) {
  using Foreign = nb::ndarray<nb::ro, nb::device::cpu>;
  constexpr nb::dlpack::dtype bf16 = {static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat), 16,
                                      1};
  Foreign array;
  if (!nb::try_cast(tensor, array, false) || array.dtype() != bf16) return nb::none();
  const nb::capsule owner(std::make_unique<Foreign>(array).release(), [](void* kept) noexcept {
    std::default_delete<Foreign>()(static_cast<Foreign*>(kept));
  });
  const std::vector<std::size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return nb::cast(nb::ndarray<nb::numpy, nb::ro>(array.data(), shape.size(), shape.data(), owner,
                                                 array.stride_ptr(), numpy_dtype(DType::bf16)));
}

using Input = std::tuple<std::string, DType, nb::object>;

/// An output's position, and the array that is to get it.
using Bound = std::tuple<std::size_t, DType, nb::object>;

/// Has the outputs go to their arrays, if they all fit. `refuse` takes the position and the value
/// of one that does not, and raises.
void bind_outputs(RunOptions& options, std::size_t count, const std::vector<Bound>& bound,
                  nb::handle refuse, std::deque<BorrowedArray>& borrowed) {
  options.outputs.resize(count);
  std::vector<std::pair<std::size_t, Array>> rooms;
  rooms.reserve(bound.size());
  for (const auto& [position, dtype, array] : bound) {
    Array& room = rooms.emplace_back(position, borrowed.emplace_back(array, dtype).view()).second;
    options.outputs.at(position) = {static_cast<std::byte*>(room.data()), room.bytes()};
  }
  options.check_results = [rooms = std::move(rooms), refuse](const std::vector<Array>& results) {
    for (const auto& [position, room] : rooms) {
      const Array& result = results[position];
      if (result.dtype() == room.dtype() && result.shape() == room.shape()) continue;
      // The exception's traceback may outlast the result's memory.
      const Array copy = result.copy();
      const nb::gil_scoped_acquire locked;
      refuse(position, to_numpy(copy));
    }
  };
}

/// Gives None for each output that is bound.
template <class Compiled>
nb::list run(Compiled& executable, const std::vector<Input>& inputs, nb::handle run_options,
             const std::vector<Bound>& bound, nb::handle refuse) {
  RunOptions options = {.should_stop = Interruptions(run_options)};
  if (!run_options.is_none()) {
    // ONNX Runtime's own options have no such field.
    const nb::object limit = nb::getattr(run_options, "memory_limit", nb::none());
    options.memory_limit = nb::cast<std::optional<std::size_t>>(limit);
  }
  std::deque<BorrowedArray> borrowed;
  NamedArrays named;
  for (const auto& [name, dtype, array] : inputs) {
    named.emplace_back(name, borrowed.emplace_back(array, dtype).view());
  }
  if (!bound.empty()) bind_outputs(options, executable.outputs().size(), bound, refuse, borrowed);
  const std::vector<Array> outputs = [&] {
    const nb::gil_scoped_release unlocked;
    return executable.run(executable.arrange(named), options);
  }();
  nb::list results;
  std::vector<bool> is_bound(outputs.size());
  for (const Bound& output : bound) is_bound[std::get<0>(output)] = true;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    is_bound[i] ? results.append(nb::none()) : results.append(to_numpy(outputs[i]));
  }
  return results;
}

Model load_file(const std::filesystem::path& path) {
  const nb::gil_scoped_release unlocked;
  return load(path);
}

Model load_python_bytes(const nb::bytes& model) {
  const std::span bytes(static_cast<const std::byte*>(model.data()), model.size());
  const nb::gil_scoped_release unlocked;
  return load_bytes(bytes);
}

void make_options(CompileOptions* place, int threads, bool precise, bool fast, bool cache,
                  Device device, int device_index, bool tf32,
                  std::map<std::string, std::int64_t> expected_sizes) {
  std::construct_at(place, CompileOptions{.device = device,
                                          .threads = threads,
                                          .precise = precise,
                                          .cache = cache,
                                          .device_index = device_index,
                                          .tf32 = tf32,
                                          .expected_sizes = std::move(expected_sizes),
                                          .fast = fast});
}

// These two take the model, so that its weights are freed as they are packed.

Executable compile_model(Model& model, const CompileOptions& options) {
  return compile(std::move(model), options);
}

void make_session(StatefulSession* place, Model& model,
                  const std::vector<std::tuple<std::string, std::string>>& names,
                  const CompileOptions& options) {
  std::vector<Kept> kept;
  kept.reserve(names.size());
  for (const auto& [output, input] : names) kept.push_back({output, input});
  const nb::gil_scoped_release unlocked;
  std::construct_at(place, std::move(model), kept, options);
}

nb::ndarray<nb::numpy> get_state(const StatefulSession& session, const std::string& name) {
  return to_numpy([&] {
    const nb::gil_scoped_release unlocked;
    return session.get_state(name);
  }());
}

void set_state(StatefulSession& session, const std::string& name, DType dtype, nb::handle array) {
  const BorrowedArray borrowed(array, dtype);
  const Array value = borrowed.view();
  const nb::gil_scoped_release unlocked;
  session.set_state(name, value);
}

/// Under ONNX Runtime's names.
nb::dict metadata_of(const Model& model) {
  const Metadata metadata = model.metadata();
  const nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[decode(key)] = decode(value);
  nb::dict fields;
  fields["producer_name"] = decode(metadata.producer);
  fields["domain"] = decode(metadata.domain);
  fields["version"] = metadata.version;
  fields["description"] = decode(metadata.description);
  fields["graph_name"] = decode(metadata.graph_name);
  fields["graph_description"] = decode(metadata.graph_description);
  fields["custom_metadata_map"] = properties;
  return fields;
}

/// The optional inputs, the names of each port's sizes, and the files of external data.
nb::tuple declarations_of(const Model& model) {
  const Declarations declared = declarations(model);
  const nb::dict size_names;
  for (const auto& [port, names] : declared.size_names) {
    nb::list decoded;
    for (const std::string& name : names) decoded.append(decode(name));
    size_names[decode(port)] = decoded;
  }
  return nb::make_tuple(declared.optional_inputs, size_names, declared.external_data);
}

/// The `Error` that this thread has last handed to Python.
std::exception_ptr& last_error() {
  thread_local std::exception_ptr error;
  return error;
}

void raise_error(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    last_error() = thrown;
    PyErr_SetObject(static_cast<PyObject*>(error_type), decode(error.what()).ptr());
  }
}

void define_error(nb::module_& module) {
  PyObject* const type = PyErr_NewExceptionWithDoc(
      "plait.Error", "A bad model, a bad input or a failed run-time check.", PyExc_RuntimeError,
      nullptr);
  if (type == nullptr) throw nb::python_error();
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator(raise_error, type);
}

void define_types(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (int i = 0; i <= static_cast<int>(DType::f64); ++i) {
    const auto dtype = static_cast<DType>(i);
    dtypes.value(std::string(to_string(dtype)).c_str(), dtype);
  }
  nb::enum_<Device>(module, "Device")
      .value("cpu", Device::cpu)
      .value("opencl", Device::opencl)
      .value("cuda", Device::cuda);
  nb::class_<Extent>(module, "Extent").def_ro("size", &Extent::size).def_ro("text", &Extent::text);
  nb::class_<Port>(module, "Port")
      .def_ro("name", &Port::name)
      .def_ro("dtype", &Port::dtype)
      .def_ro("shape", &Port::shape);
}

void define_compilation(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  nb::class_<CompileOptions>(module, "Options").def("__init__", make_options);
  nb::class_<Model>(module, "Model")
      .def_prop_ro("inputs", &Model::inputs)
      .def("metadata", metadata_of)
      .def("declarations", declarations_of)
      .def("compile", compile_model, unlocked);
  nb::class_<Executable>(module, "Executable")
      .def_prop_ro("inputs", &Executable::inputs)
      .def_prop_ro("outputs", &Executable::outputs)
      .def("run", run<const Executable>, "inputs"_a, "options"_a.none(), "bound"_a,
           "refuse"_a.none());
  nb::class_<StatefulSession>(module, "StatefulSession")
      .def("__init__", make_session)
      .def_prop_ro("inputs", &StatefulSession::inputs)
      .def_prop_ro("outputs", &StatefulSession::outputs)
      .def_prop_ro("states", &StatefulSession::states)
      .def("run", run<StatefulSession>, "inputs"_a, "options"_a.none(), "bound"_a,
           "refuse"_a.none())
      .def("get_state", get_state)
      .def("set_state", set_state)
      .def("reset_state", &StatefulSession::reset_state, unlocked)
      .def("fork", [](const StatefulSession& session) { return session; }, unlocked);
}

}  // namespace

std::exception_ptr origin_of(const nb::python_error& raised) {
  if (!last_error() || !raised.matches(nb::module_::import_("plait._native").attr("Error"))) {
    return nullptr;
  }
  try {
    std::rethrow_exception(last_error());
  } catch (const Error& error) {
    return nb::str(raised.value()).equal(decode(error.what())) ? last_error() : nullptr;
  }
}

}  // namespace plait::python

NB_MODULE(_native, module) {
  using namespace plait::python;
  // A daemon thread may hold a session for ever, which is no fault.
  nb::set_leak_warnings(false);
  module.attr("version") = PLAIT_VERSION;
  define_error(module);
  define_types(module);
  define_compilation(module);
  define_tensors();
  module.def("bf16_bits", bf16_bits, "tensor"_a);
  module.def("is_installed", plait::is_installed, "kind"_a);
  module.def("require_device", [](plait::Device kind) { plait::devices(kind); }, "kind"_a);
  module.def("load_file", load_file, "path"_a);
  module.def("load_bytes", load_python_bytes, "model"_a);
}
