#include "schedule/gpu/generators.hpp"

#include "base/error.hpp"
#include "schedule/emit/scalar_control.hpp"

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

void Launcher::add_kernel() {
  switch (kernel.kind) {
    case KernelKind::map: return add("map", emit_map);
    case KernelKind::rows: return add("rows", emit_rows);
    case KernelKind::scalars:
      return add("scalars", [](KernelWriter& writer) {
        writer.group_size = 1;
        return emit_scalar_control(writer);
      });
    case KernelKind::product:
      if (!try_to_add_blas_product(*this)) add_product(*this);
      return;
    case KernelKind::window: return add("window", emit_window);
    case KernelKind::scatter: return add_scatter(*this);
    case KernelKind::sort: return add("sort", emit_sort);
    case KernelKind::cumulate: return add("cumulate", emit_cumulate);
    case KernelKind::attention:
      if (kernel.anchor.value().as<ir::Attention>() != nullptr) return add_attention(*this);
      return add_attention_backward(*this);
    case KernelKind::planes:
    case KernelKind::taps:
    case KernelKind::winograd_input:
    case KernelKind::winograd_output:
    case KernelKind::tile_rounding:
    case KernelKind::algorithm:
    case KernelKind::host: break;
  }
  fail("a GPU has no kernel for {}", name_of(kernel.anchor.value_or(kernel.root).node->op()));
}

Launches generate(const Plan& plan, const Kernel& kernel, Library& library) {
  Launcher launcher(plan, kernel, library);
  launcher.add_kernel();
  return std::move(launcher.launches);
}

}  // namespace plait::schedule::gpu
