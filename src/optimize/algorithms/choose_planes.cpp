#include "optimize/algorithms/choose_planes.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_set>

#include "ir/build.hpp"
#include "ir/packed/panels.hpp"
#include "ir/packed/planes.hpp"
#include "ir/windows.hpp"
#include "optimize/layout/choose_layouts.hpp"
#include "optimize/layout/views.hpp"
#include "optimize/simplify/simplify.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/rules.hpp"
#include "rewrite/uses.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

constexpr std::string_view planes_rule = "window_on_planes";

/// Splitting a row by a longer stride takes too many shuffles.
constexpr std::int64_t most_planar_stride = 8;
/// Each channel of a group is staged, and each feature reads them all again.
constexpr std::int64_t most_planar_channels = 8;
constexpr std::int64_t most_planar_features = 4;
/// The stage holds all that lies between a window's taps.
constexpr double most_staged_reach = 1 << 16;

// In cycles for each vector.
constexpr double cycles_of_a_tap = 0.6;
constexpr double cycles_to_stage = 2;
constexpr double cycles_to_finish = 2;
constexpr double cycles_to_transpose = 5;
/// Both kernels take a large pool's axes in turn, which costs as much as so many more taps.
constexpr double taps_to_separate = 6;
/// For each tile of a plane.
constexpr double cycles_to_start_a_plane = 40;

bool is_permute_by(const ir::Node& node, const ir::AxisList& order) {
  return node.as<ir::Permute>() != nullptr && node.as<ir::Permute>()->order == order;
}

bool fits_planes(const ir::Node& node) {
  const ir::Window* window = window_of(node.op());
  const DType dtype = node.types().front().dtype;
  if (window == nullptr || window->empty() || dtype == DType::boolean) return false;
  double reach = 1;
  for (const ir::WindowAxis& axis : *window) {
    if (!ir::static_extents({axis.kernel, axis.stride, axis.dilation})) return false;
    reach *=
        (likely_count(axis.kernel) - 1) * likely_count(axis.dilation) + likely_count(axis.stride);
  }
  if (reach > most_staged_reach || window->back().stride.offset() > most_planar_stride)
    return false;
  const auto* conv = node.as<ir::Conv>();
  if (conv == nullptr) return true;
  const ir::Shape& weights = node.operands()[1].shape();
  if (!ir::static_extents(weights) || product(weights) == 0) return false;
  return !is_product(node) ||
         (is_float(dtype) && weights.end()[-2].offset() <= most_planar_channels &&
          weights.back().offset() <= most_planar_features * conv->groups);
}

/// Whether the op takes whichever layout its operands have.
bool follows_layout(const ir::Node& node) {
  return is_elementwise(node.op()) || node.as<ir::Pad>() != nullptr ||
         node.as<ir::Slice>() != nullptr || node.as<ir::Concat>() != nullptr;
}

/// The images that, maybe after more pools, are all taken to channels first or reduced.
std::unordered_set<const ir::Node*> find_wanted_as_planes(const ir::Function& f) {
  const rewrite::Uses uses(f);
  std::unordered_set<const ir::Node*> wanted;
  for (const ir::NodePtr& node : f.nodes() | std::views::reverse) {
    if (node->types().size() != 1 || node->types().front().rank() < 3) continue;
    const auto takes_planes = [&](const rewrite::Use& use) {
      const ir::Node* reader = use.consumer;
      if (reader == nullptr) return false;
      if (follows_layout(*reader) || fits_planes(*reader)) return wanted.contains(reader);
      return reader->as<ir::Reduce>() != nullptr ||
             is_permute_by(*reader, ir::to_channels_first(node->types().front().rank()));
    };
    if (std::ranges::all_of(uses.of({node}), takes_planes)) wanted.insert(node.get());
  }
  return wanted;
}

/// The cycles that planes save, before any transposes. It may be negative.
double cycles_saved(const ir::Node& node, double lanes) {
  const ir::Window& window = *window_of(node.op());
  const ir::Shape& result = node.types().front().shape;
  const ir::Shape& input = node.operands().front().shape();
  const auto vectors = [&](double elements) { return std::ceil(elements / lanes); };
  const auto* conv = node.as<ir::Conv>();
  const double features = likely_count(result.back());
  const double width = likely_count(result.end()[-2]);
  const double lines = likely_count(product(ir::first_of(result, result.size() - 2)));
  const double height = window.size() > 1 ? std::max(likely_count(result.end()[-3]), 1.0) : 1;

  double taps = conv != nullptr ? likely_count(node.operands()[1].shape().end()[-2]) : 1;
  double separated = taps_to_separate;
  for (const ir::WindowAxis& axis : window) {
    taps *= likely_count(axis.kernel);
    separated += likely_count(axis.kernel);
  }
  if (conv == nullptr) taps = std::min(taps, separated);
  const double sums = taps * cycles_of_a_tap + cycles_to_finish;
  const double groups = conv != nullptr && is_product(node) ? static_cast<double>(conv->groups) : 1;
  const double along_channels = lines * width * groups * vectors(features / groups) * sums;

  const auto covered = [](const ir::WindowAxis& axis, double outputs) {
    return outputs * likely_count(axis.stride) + likely_count((axis.kernel - 1) * axis.dilation);
  };
  double staged = vectors(covered(window.back(), width));
  if (window.size() > 1) staged *= covered(window.end()[-2], height);
  for (std::size_t i = 0; i + 2 < window.size(); ++i) staged *= likely_count(window[i].kernel);
  const double staging = staged * cycles_to_stage + cycles_to_start_a_plane;
  return along_channels - lines * features * vectors(width) * sums -
         lines / height * likely_count(input.back()) * staging;
}

/// The pools and convolutions of `f` that do better on planes.
std::unordered_set<const ir::Node*> find_planar(const ir::Function& f, const Target& target) {
  std::unordered_set<const ir::Node*> chosen;
  const auto fits = [](const ir::NodePtr& node) { return fits_planes(*node); };
  if (std::ranges::none_of(f.nodes(), fits)) return chosen;
  const std::unordered_set<const ir::Node*> wanted = find_wanted_as_planes(f);
  std::unordered_set<const ir::Node*> given;
  const auto is_given = [&](const Value& x) { return given.contains(x.node.get()); };
  for (const ir::NodePtr& node : f.nodes()) {
    if (node->types().size() != 1 || node->types().front().rank() < 3) continue;
    const Value y = {node};
    if (fits_planes(*node)) {
      const double lanes = target.lanes(widened(y.dtype()));
      const auto transposing = [&](const Value& x, bool is_spared) {
        if (x.shape().back() == 1) return 0.0;
        return (is_spared ? 1 : -1) * likely_count(x.type().elements()) / lanes *
               cycles_to_transpose;
      };
      const double saved = cycles_saved(*node, lanes) +
                           transposing(y.operand(0), is_given(y.operand(0))) +
                           transposing(y, wanted.contains(node.get()));
      if (saved > 0) chosen.insert(node.get());
    }
    if (chosen.contains(node.get()) || is_permute_by(*node, ir::to_channels_last(y.rank())) ||
        (follows_layout(*node) && std::ranges::any_of(node->operands(), is_given))) {
      given.insert(node.get());
    }
  }
  return chosen;
}

Value on_planes(const ir::Node& node) {
  std::vector<Value> operands = node.operands();
  const int rank = operands.front().rank();
  operands[0] = permuted(operands[0], ir::to_channels_first(rank));
  if (operands.size() > 1) {
    operands[1] =
        permuted(operands[1], ir::joined({rank - 1, rank - 2}, ir::axis_range(0, rank - 2)));
  }
  return move_axis(ir::window_on_planes(node.op(), operands), 1, rank - 1);
}

}  // namespace

ir::Function choose_planes(const ir::Function& f, const Target& target, rewrite::Control& control) {
  control.introduce(planes_rule);
  bool has_chosen = false;
  const auto choose = [&](const ir::Function& region) {
    const std::unordered_set<const ir::Node*> chosen = find_planar(region, target);
    if (chosen.empty()) return region;
    has_chosen = true;
    return rewrite::rebuild(region, [&](const ir::NodePtr& node, const ir::Node& original) {
      if (!chosen.contains(&original) || !control.allows(planes_rule)) return results_of(node);
      control.record(planes_rule, original);
      return std::vector{on_planes(*node)};
    });
  };
  const ir::Function planar = rewrite::in_every_region(f, choose);
  return has_chosen ? simplify(choose_layouts(planar, control), control) : f;
}

}  // namespace plait::optimize
