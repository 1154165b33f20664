#include "driver/cache/key.hpp"

#include <fmt/ranges.h>

#include <map>
#include <tuple>
#include <utility>

#include "base/text.hpp"
#include "driver/cache/source_lines.hpp"
#include "platform/build_id.hpp"
#include "rewrite/flatten_function.hpp"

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

std::string settings_text(const StepMemory& memory) {
  const auto& [room, spare, threads, loss, packing] = memory;
  return fmt::format("{}", std::tuple(room.has_value(), room.value_or(0), spare, threads, loss,
                                      static_cast<int>(packing)));
}

/// Absent if they have a callback.
std::optional<std::string> settings_text(const Options& options) {
  const auto& [target, fuse, optimize, precise, fast, compact, cache, in_place, weight_parameters,
               control, early_passes, late_passes, step] = options;
  const auto& [disabled, rewrites_left, observer, known_rules] = control;
  if (!early_passes.empty() || !late_passes.empty() || observer || known_rules != nullptr) {
    return std::nullopt;
  }
  const auto list_text = [](const auto& items) {
    return join(items, "", [](const auto& item) { return settings_text(item); });
  };
  return fmt::format(
      "{}", std::tuple(cache::settings_text(target), fuse, optimize, precise, fast, compact,
                       list_text(in_place), weight_parameters, disabled, rewrites_left.value_or(-1),
                       step ? settings_text(*step) : ""));
}

class KeyWriter : public rewrite::FunctionFlattener<KeyWriter> {
 public:
  explicit KeyWriter(const optimize::StoredWeights& weights) : weights_(weights) {}

  using FunctionFlattener::add;
  void add(const Array& array) {
    add_all(array.dtype(), array.shape());
    add_elements(array);
  }
  void add(const std::shared_ptr<const ir::Native>& /*native*/) { has_custom_ops = true; }
  /// Regions may share a constant. One that `lift_weights` does not enter keeps its value.
  void add(const ir::Region& region) {
    const bool is_entered = is_lifted_ && region != nullptr && weights_.lie_in(*region);
    const bool outer = std::exchange(is_lifted_, is_entered);
    FunctionFlattener::add(region);
    is_lifted_ = outer;
  }

  void add_node(const ir::Node& node) {
    const std::optional<int> weight = is_lifted_ ? weights_.position_of(node) : std::nullopt;
    weight ? add(ir::Op(ir::Weight{node.types().front(), *weight})) : add(node.op());
    const Origin& origin = node.origin();
    add(origin.label);
    add_subject(message_prefix({.location = origin.location}));
  }
  void add_subject(const std::string& text) {
    add(with_lines_changed(text, [&](const std::string& line) {
      const auto [entry, is_new] = line_numbers_.emplace(line, lines.size());
      if (is_new) lines.push_back(line);
      return fmt::format(":{}", entry->second);
    }));
  }
  void add_new(const sym::Symbol& symbol) {
    add_all(symbol.name(), symbol.bounds().lowest, symbol.bounds().highest, symbol.likely());
  }

  std::vector<std::string> lines;
  bool has_custom_ops = false;

 private:
  const optimize::StoredWeights& weights_;
  bool is_lifted_ = true;
  std::map<std::string, std::size_t> line_numbers_;
};

}  // namespace

std::string settings_text(const Target& target) {
  const auto& [triple, cpu, features, tune, vector_bytes, vector_registers, level1_bytes,
               level2_bytes, dot_product, gpu] = target;
  return fmt::format("{}", std::tuple(triple, cpu, features, tune, vector_bytes, vector_registers,
                                      level1_bytes, level2_bytes, static_cast<int>(dot_product),
                                      gpu ? settings_text(*gpu) : ""));
}

std::optional<Key> key_of(const ir::Function& f, const optimize::StoredWeights& weights,
                          const Options& options) {
  const std::optional<std::string> settings = settings_text(options);
  if (!settings || platform::build_id().empty()) return std::nullopt;
  KeyWriter writer(weights);
  writer.add_all(*settings, f);
  if (writer.has_custom_ops) return std::nullopt;
  return Key{digest_of({platform::build_id(), std::as_bytes(std::span(writer.key))}),
             std::move(writer.lines)};
}

}  // namespace plait::driver::cache
