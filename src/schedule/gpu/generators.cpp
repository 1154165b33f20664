#include "schedule/gpu/generators.hpp"

#include "ir/panels.hpp"
#include "schedule/node_traits.hpp"
#include "schedule/scalar_control.hpp"

namespace plait::schedule::gpu {

KernelWriter Launcher::new_writer() const {
  KernelWriter writer(library, plan, kernel);
  writer.group_size = target.group_size;
  return writer;
}

void Launcher::add(const char* name, const std::function<Expr(KernelWriter&)>& emit) {
  KernelWriter writer = new_writer();
  const Expr groups = emit(writer);
  launches.push_back(writer.finish(name, groups));
}

Launches generate(const Plan& plan, const Kernel& kernel, Library& library) {
  Launcher launcher(plan, kernel, library);
  const std::optional<Value>& anchor = kernel.anchor;
  if (stands_alone(*kernel.root.node)) {
    launcher.add("scalars", [](KernelWriter& writer) {
      writer.group_size = 1;
      return emit_scalar_control(writer);
    });
  } else if (!anchor) {
    kernel.steps.empty() ? launcher.add("map", emit_map) : launcher.add("rows", emit_rows);
  } else if (is_product(*anchor->node)) {
    if (!try_to_add_blas_product(launcher)) add_product(launcher);
  } else if (is_window(*anchor)) {
    launcher.add("window", emit_window);
  } else if (anchor->as<ir::Scatter>() != nullptr) {
    add_scatter(launcher);
  } else if (anchor->as<ir::Sort>() != nullptr) {
    launcher.add("sort", emit_sort);
  } else {
    launcher.add("cumulate", emit_cumulate);
  }
  return std::move(launcher.launches);
}

}  // namespace plait::schedule::gpu
