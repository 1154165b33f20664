#include "schedule/cpu/generators.hpp"

#include "base/error.hpp"
#include "ir/attention.hpp"
#include "ir/winograd.hpp"
#include "schedule/node_traits.hpp"
#include "schedule/scalar_control.hpp"

namespace plait::schedule::cpu {
namespace {

KernelLaunch generate_one(const Plan& plan, const Kernel& kernel, Library& library,
                          const std::optional<Band>& band = std::nullopt) {
  KernelWriter writer(library, plan, kernel);
  writer.band = band;
  const auto by = [&](const char* name, const auto& emit) {
    return writer.finish(name, emit(writer));
  };
  if (stands_alone(*kernel.root.node)) return by("scalars", emit_scalar_control);
  if (!kernel.anchor && band) return by("map", emit_map_of_band);
  if (!kernel.anchor) return by(kernel.steps.empty() ? "map" : "rows", emit_rows);
  const Value& anchor = *kernel.anchor;
  if (const std::optional<Product> product = Product::of(anchor)) {
    return writer.finish("product", emit_product(writer, *product));
  }
  if (is_product(*anchor.node))
    fail("a product cannot be scheduled before its operands are packed");
  if (is_tiled_attention(anchor)) return by("attention", emit_attention);
  if (is_window(anchor)) return by("window", emit_window);
  if (is_winograd_input(anchor)) return by("to_points", emit_winograd_input);
  if (is_winograd_output(anchor)) return by("from_points", emit_winograd_output);
  if (anchor.as<ir::Scatter>() != nullptr) return by("scatter", emit_scatter);
  if (anchor.as<ir::Sort>() != nullptr) return by("sort", emit_sort);
  return by("cumulate", emit_cumulate);
}

}  // namespace

KernelLaunch generate(const Plan& plan, const Chain& chain, Library& library) {
  if (chain.kernels.size() == 1) return generate_one(plan, chain.kernels.front(), library);
  KernelWriter writer(library, plan, chain.kernels.back());
  const auto generate_stage = [&](const Kernel& kernel, const Band& band) {
    return generate_one(plan, kernel, library, band);
  };
  return writer.finish("chain", emit_chain(writer, chain, generate_stage));
}

}  // namespace plait::schedule::cpu
