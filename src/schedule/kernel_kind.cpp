#include "schedule/kernel_kind.hpp"

#include "ir/decomposable/attention.hpp"
#include "ir/packed/panels.hpp"
#include "ir/packed/planes.hpp"
#include "ir/packed/rounded_blocks.hpp"
#include "ir/packed/winograd.hpp"
#include "ops/algorithms.hpp"
#include "ops/images/combine_taps.hpp"

namespace plait::schedule {

std::optional<KernelKind> anchor_kind(const ir::Value& value) {
  if (is_product(*value.node)) return KernelKind::product;
  if (ir::attention_of(*value.node) != nullptr) return KernelKind::attention;
  if (value.as<ir::Pool>() != nullptr || value.as<ir::Conv>() != nullptr) return KernelKind::window;
  if (planar_window(value) != nullptr) return KernelKind::planes;
  if (ops::as_combined_taps(*value.node)) return KernelKind::taps;
  if (is_winograd_input(value)) return KernelKind::winograd_input;
  if (is_winograd_output(value)) return KernelKind::winograd_output;
  if (ir::TileRounding::of(*value.node)) return KernelKind::tile_rounding;
  if (value.as<ir::Scatter>() != nullptr || value.as<ir::UpdateSlice>() != nullptr)
    return KernelKind::scatter;
  if (value.as<ir::Sort>() != nullptr) return KernelKind::sort;
  if (value.as<ir::Cumulate>() != nullptr) return KernelKind::cumulate;
  if (ops::algorithm_of(*value.node)) return KernelKind::algorithm;
  return std::nullopt;
}

}  // namespace plait::schedule
