#include "driver/cache/key.hpp"

#include <fmt/ranges.h>

#include <tuple>

#include "base/text.hpp"
#include "driver/cache/build_id.hpp"
#include "formats/mapped_pages.hpp"
#include "formats/plait_file/graph.hpp"

namespace plait::driver::cache {
namespace {

// The structured bindings stop compiling when a struct gains a field, so none can be forgotten.

std::string settings_text(const GpuTarget& target) {
  const auto& [device, index, name, toolchain, group_size, compute_units, has_f64, has_blas, tf32,
               largest_allocation] = target;
  return fmt::format(
      "{}", std::tuple(to_string(device), index, name, toolchain, group_size, compute_units,
                       has_f64, has_blas, tf32, largest_allocation.value_or(0)));
}

std::string settings_text(const InPlace& pair) {
  const auto& [parameter, result, needs_undo] = pair;
  return fmt::format("{}", std::tie(parameter, result, needs_undo));
}

/// Absent if they have a callback.
std::optional<std::string> settings_text(const Options& options) {
  const auto& [target, fuse, optimize, precise, compact, cache, in_place, control, early_passes,
               late_passes] = options;
  const auto& [disabled, rewrites_left, observer, known_rules] = control;
  if (!early_passes.empty() || !late_passes.empty() || observer || known_rules != nullptr) {
    return std::nullopt;
  }
  const auto list_text = [](const auto& items) {
    return join(items, "", [](const auto& item) { return settings_text(item); });
  };
  return fmt::format("{}",
                     std::tuple(cache::settings_text(target), fuse, optimize, precise, compact,
                                list_text(in_place), disabled, rewrites_left.value_or(-1)));
}

bool has_custom_ops(const ir::Function& f) {
  return any_node(f, [](const ir::Node& node) { return node.as<ir::Custom>() != nullptr; });
}

}  // namespace

std::string settings_text(const Target& target) {
  const auto& [triple, cpu, features, tune, vector_bytes, vector_registers, level1_bytes,
               level2_bytes, dot_product, gpu] = target;
  return fmt::format("{}", std::tuple(triple, cpu, features, tune, vector_bytes, vector_registers,
                                      level1_bytes, level2_bytes, static_cast<int>(dot_product),
                                      gpu ? settings_text(*gpu) : ""));
}

std::optional<Digest> key_of(const ir::Function& f, const Options& options) {
  const std::optional<std::string> settings = settings_text(options);
  if (!settings || build_id().empty() || has_custom_ops(f)) return std::nullopt;

  // What a .plait file would hold, labels and locations included: messages quote those.
  const plait_file::Encoded encoded = plait_file::encode({.function = f});
  std::string text = *settings + encoded.graph;
  for (const auto& [name, array] : encoded.tensors) text += type_text(array);
  std::vector<Bytes> parts = {build_id(), std::as_bytes(std::span(text))};
  parts.reserve(parts.size() + encoded.tensors.size());
  for (const auto& [name, array] : encoded.tensors) parts.push_back(memory_of(array));
  return digest_of(parts);
}

}  // namespace plait::driver::cache
