#include "schedule/cpu/generators.hpp"

#include "base/error.hpp"
#include "schedule/cpu/algorithms/algorithms.hpp"
#include "schedule/cpu/attention/backward/attention_backward.hpp"
#include "schedule/cpu/window/long_kernels.hpp"
#include "schedule/emit/scalar_control.hpp"

namespace plait::schedule::cpu {
namespace {

Expr emit_packed_product(KernelWriter& writer) {
  const std::optional<Product> product = Product::of(writer.kernel.anchor.value());
  if (!product) fail("a product cannot be scheduled before its operands are packed");
  return emit_product(writer, *product);
}

KernelLaunch generate_one(const Plan& plan, const Kernel& kernel, Library& library,
                          const std::optional<Band>& band = std::nullopt) {
  KernelWriter writer(library, plan, kernel);
  writer.band = band;
  const auto by = [&](const char* name, const auto& emit) {
    return writer.finish(name, emit(writer));
  };
  switch (kernel.kind) {
    case KernelKind::map: return band ? by("map", emit_map_of_band) : by("map", emit_map);
    case KernelKind::rows: return by("rows", emit_rows);
    case KernelKind::scalars: return by("scalars", emit_scalar_control);
    case KernelKind::product: return by("product", emit_packed_product);
    case KernelKind::attention: return by("attention", emit_attention);
    case KernelKind::window: return by("window", emit_window);
    case KernelKind::planes: return by("planes", emit_planes);
    case KernelKind::taps: return by("taps", emit_taps);
    case KernelKind::winograd_input: return by("to_points", emit_winograd_input);
    case KernelKind::winograd_output: return by("winograd", emit_winograd);
    case KernelKind::tile_rounding: return by("round_tiles", emit_tile_rounding);
    case KernelKind::scatter: return by("scatter", emit_scatter);
    case KernelKind::cumulate: return by("cumulate", emit_cumulate);
    case KernelKind::sort:
    case KernelKind::algorithm:
    case KernelKind::host: break;
  }
  fail("{} is no kernel", name_of(kernel.root.node->op()));
}

}  // namespace

std::vector<KernelLaunch> generate(const Plan& plan, const Chain& chain, Library& library) {
  if (chain.kernels.size() == 1) {
    const Kernel& kernel = chain.kernels.front();
    if (kernel.kind == KernelKind::sort || kernel.kind == KernelKind::algorithm) {
      return generate_algorithm(plan, kernel, library);
    }
    if (has_long_kernel(kernel)) {
      KernelWriter parts(library, plan, kernel);
      KernelWriter totals(library, plan, kernel);
      return {parts.finish("window_parts", emit_long_kernel_parts(parts)),
              totals.finish("window_totals", emit_long_kernel_totals(totals))};
    }
    if (kernel.anchor && kernel.anchor->as<ir::AttentionBackward>() != nullptr) {
      return generate_attention_backward(plan, kernel, library);
    }
    std::vector<KernelLaunch> launches = {generate_one(plan, kernel, library)};
    if (kernel.kind == KernelKind::attention) {
      KernelWriter writer(library, plan, kernel);
      const Expr tasks = emit_attention_merge(writer);
      if (tasks != 0) launches.push_back(writer.finish("attention_merge", tasks));
    }
    return launches;
  }
  KernelWriter writer(library, plan, chain.kernels.back());
  const auto generate_stage = [&](const Kernel& kernel, const Band& band) {
    return generate_one(plan, kernel, library, band);
  };
  return {writer.finish("chain", emit_chain(writer, chain, generate_stage))};
}

}  // namespace plait::schedule::cpu
