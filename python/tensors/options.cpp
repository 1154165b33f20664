// How and where the process computes its tensors.

#include "tensors/options.hpp"

#include <plait/device.hpp>

#include "tensors/convert.hpp"

namespace plait::python {
namespace {

/// Calls `visit` with the name and the place of each option that Python has, but for the device.
template <class Visit>
void visit_options(CompileOptions& options, const Visit& visit) {
  visit("device_index", options.device_index);
  visit("threads", options.threads);
  visit("precise", options.precise);
  visit("fast", options.fast);
  visit("tf32", options.tf32);
  visit("cache", options.cache);
  visit("expected_sizes", options.expected_sizes);
}

Hinted<"dict[str, Any]"> present_options() {
  CompileOptions options = tensor_options();
  nb::dict all;
  all["device"] = std::string(to_string(options.device));
  visit_options(options, [&](const char* name, const auto& value) {
    all[name] = nb::cast(value, nb::rv_policy::copy);
  });
  return all;
}

Hinted<"list[dict[str, Any]]"> describe_devices(const std::string& kind) {
  nb::list all;
  for (const DeviceInfo& info : without_gil([&] { return devices(device_named(kind)); })) {
    nb::dict fields;
    fields["name"] = info.name;
    fields["memory_bytes"] = info.memory_bytes;
    fields["has_f64"] = info.has_f64;
    all.append(fields);
  }
  return all;
}

}  // namespace

Device device_named(const std::string& name) {
  for (const Device device : {Device::cpu, Device::reference, Device::opencl, Device::cuda}) {
    if (to_string(device) == name) return device;
  }
  fail("expected the device \"cpu\", \"reference\", \"opencl\" or \"cuda\", got \"" + name + "\"");
}

CompileOptions changed_options(CompileOptions options, const nb::dict& changes) {
  for (const auto change : changes) {
    const std::string wanted = nb::str(change.first).c_str();
    bool is_known = wanted == "device";
    if (is_known) options.device = device_named(nb::str(change.second).c_str());
    visit_options(options, [&](const char* name, auto& value) {
      if (wanted != name) return;
      is_known = true;
      if (nb::try_cast(change.second, value)) return;
      fail_type("the option " + wanted + " cannot be " + nb::repr(change.second).c_str());
    });
    if (!is_known) fail_type("there is no option \"" + wanted + "\"");
  }
  return options;
}

void define_options(nb::module_& module) {
  module.def(
      "set_tensor_options",
      [](const nb::kwargs& changes) {
        set_tensor_options(changed_options(tensor_options(), changes));
      },
      nb::sig("def set_tensor_options(*, device: str = ..., device_index: int = ..., threads: int "
              "= ..., precise: bool = ..., fast: bool = ..., tf32: bool = ..., cache: bool = ..., "
              "expected_sizes: Mapping[str, int] = ...) -> None"),
      "Changes how all tensors of the process are computed from now on.\n\n"
      "An option that is not given keeps its value.\n\n"
      "Args:\n"
      "    device: \"cpu\", \"opencl\", \"cuda\", or \"reference\" for the slow interpreter.\n"
      "    device_index: Which of `devices(device)` to use.\n"
      "    threads: The threads that a call may use; 0 means one for each core.\n"
      "    precise: Forbids algorithms that trade accuracy for speed.\n"
      "    fast: Trades a little accuracy for speed: on a CPU, matrix products round\n"
      "        their factors to 16-bit integers.\n"
      "    tf32: Lets cuBLAS multiply float32 matrices in TF32.\n"
      "    cache: Whether compiled code is read from and written to the disk cache.\n"
      "    expected_sizes: The usual size of some dynamic axes, by name. It guides the\n"
      "        compiler's choices; every size still runs.");
  module.def("tensor_options", present_options,
             "The present options, as keywords for `set_tensor_options`.");
  module.def(
      "devices", describe_devices, "kind"_a,
      "The `name`, `memory_bytes` and `has_f64` of each device of a kind, such as \"cuda\".\n"
      "If there is none, an `Error` says why.");
  module.def("compilation_count", compilation_count,
             "The number of programs that reads and `jit` have compiled in this process.");
}

}  // namespace plait::python
