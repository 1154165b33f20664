#include "driver/kv_cache/spare_room.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <unordered_map>

#include "driver/kv_cache/extension.hpp"
#include "driver/kv_cache/old_spelling.hpp"
#include "ir/build.hpp"
#include "rewrite/rebuild.hpp"
#include "schedule/plan/updates.hpp"

namespace plait::driver {
namespace {

using ir::Expr;
using ir::Value;

/// A feedback that grows.
struct GrowingCache {
  Value past;
  int result = 0;
  Extension extension;
  /// The parameter that is added for it.
  Value buffer;
  /// Whether its caller makes the room.
  bool is_reserved = false;
};

/// Copies values on demand, onto the stand-ins that have been given by then.
class LazyCopy {
 public:
  /// Both are their nodes' only results. Does nothing if `x` has been copied already.
  void replace(const Value& x, const Value& stand_in) {
    copies_.try_emplace(x.node, stand_in.node);
  }

  /// The same, but for all that is copied from now on.
  void replace_anew(const Value& x, const Value& stand_in) { copies_[x.node] = stand_in.node; }

  Value operator()(const Value& root) {
    std::vector<ir::NodePtr> pending = {root.node};
    while (!pending.empty()) {
      const ir::NodePtr node = pending.back();
      if (copies_.contains(node)) {
        pending.pop_back();
        continue;
      }
      const std::size_t waiting = pending.size();
      std::vector<Value> operands = node->operands();
      for (const Value& operand : operands) {
        if (!copies_.contains(operand.node)) pending.push_back(operand.node);
      }
      if (pending.size() > waiting) continue;
      for (Value& operand : operands) operand.node = copies_.at(operand.node);
      copies_[node] = with_operands(node, std::move(operands));
    }
    return {copies_.at(root.node), root.index};
  }

 private:
  std::unordered_map<ir::NodePtr, ir::NodePtr> copies_;
};

/// Doubling moves each element about once, however long the cache gets.
Expr capacity_for(const Expr& length, const Expr& capacity) {
  return max(capacity, length * 2 * min(max(length - capacity, 0), 1));
}

/// Gives the buffer with the update in it. A concat that the update itself depends on stays one.
Value update_buffer(const GrowingCache& cache, LazyCopy& copy) {
  const auto& [op, update, starts, only_appends, parts] = cache.extension;
  const ir::OriginScope scope(parts.front().value.node->origin());
  const Expr& capacity = cache.buffer.shape()[op.axis];
  ir::UpdateSlice in_buffer = op;
  in_buffer.length = cache.is_reserved ? capacity : capacity_for(op.length, capacity);
  Value updated = ir::make(in_buffer, {cache.buffer, copy(update), copy(starts)});

  const Value present = ir::slice(updated, op.axis, 0, op.length);
  for (const PresentPart& part : parts) {
    copy.replace(part.value, ir::with_shape(part.view(present), part.value.shape()));
  }
  // The past is still there, and reading it from the result keeps nothing else alive.
  if (only_appends) {
    const Value past = ir::slice(updated, op.axis, 0, cache.past.shape()[op.axis]);
    copy.replace_anew(cache.past, ir::with_shape(past, cache.past.shape()));
  }
  return updated;
}

/// Earlier layers first, so that their caches are replaced before the later ones' updates need
/// them.
void sort_by_layer(std::vector<GrowingCache>& caches, const ir::Function& f) {
  std::unordered_map<const ir::Node*, std::size_t> positions;
  for (const ir::NodePtr& node : f.nodes()) positions.emplace(node.get(), positions.size());
  std::ranges::sort(caches, {}, [&](const GrowingCache& cache) {
    return positions.at(cache.extension.parts.front().value.node.get());
  });
}

bool is_decided_by_data(const Expr& length, const ir::Function& f) {
  return std::ranges::any_of(inner_symbols(f),
                             [&](const ir::Symbol& symbol) { return mentions(length, symbol); });
}

std::optional<Extension> extension_of(const ir::Function& f, const Feedback& feedback) {
  const Value& past = f.parameters()[feedback.parameter];
  std::optional<Extension> extension = find_extension(past, f.results()[feedback.result]);
  return extension && past.shape()[extension->op.axis].symbol() ? extension : std::nullopt;
}

/// A model may spell a concat twice: for its attention, and for its output.
void add_repeated_parts(Extension& extension, const ir::Function& f) {
  for (const PresentPart& part : std::vector(extension.parts)) {
    for (const ir::NodePtr& node : f.nodes()) {
      if (node != part.value.node && node->operands() == part.value.node->operands() &&
          same_op(node->op(), part.value.node->op())) {
        extension.parts.push_back({{node, 0}, part.view});
      }
    }
  }
}

}  // namespace

Buffered use_buffers(const ir::Function& f, const std::vector<Feedback>& feedbacks,
                     bool can_reserve) {
  std::vector<Value> parameters = f.parameters();
  std::vector<Growth> growths;
  std::vector<GrowingCache> caches;
  LazyCopy copy;
  for (const Feedback& feedback : feedbacks) {
    const Value& past = f.parameters()[feedback.parameter];
    std::optional<Extension> extension = extension_of(f, feedback);
    if (!extension) continue;
    add_repeated_parts(*extension, f);
    const int axis = extension->op.axis;
    const Expr& length = extension->op.length;
    const bool is_reserved = can_reserve && !is_decided_by_data(length, f);
    growths.push_back({feedback, axis, length, extension->only_appends, is_reserved});
    const ir::Symbol capacity = ir::Symbol::extent("capacity", likely(length));
    const Value buffer = parameters.emplace_back(ir::parameter(
        past.node->origin().label, {past.dtype(), with_extent(past.shape(), axis, capacity)}));
    copy.replace(past, ir::slice(buffer, axis, 0, past.shape()[axis]));
    caches.push_back({past, feedback.result, *extension, buffer, is_reserved});
  }
  if (caches.empty()) return {f, growths};

  sort_by_layer(caches, f);
  std::vector<Value> updated;
  updated.reserve(caches.size());
  for (const GrowingCache& cache : caches) updated.push_back(update_buffer(cache, copy));
  const ir::Function copied = rewrite::redirect(f, std::ref(copy));
  std::vector<Value> results = copied.results();
  for (std::size_t i = 0; i < caches.size(); ++i) results[caches[i].result] = updated[i];
  return {{parameters, results, copied.effects()}, growths};
}

Value length_holder(const Expr& length) { return ir::zeros({DType::u8, {length, 0}}); }

SpareRoom with_spare_room(const ir::Function& given, std::vector<schedule::InPlace> given_up) {
  std::vector<Feedback> changing;
  for (const schedule::InPlace& pair : given_up) {
    if (given.parameters().at(pair.parameter).type() == given.results().at(pair.result).type())
      continue;
    changing.push_back({pair.parameter, pair.result});
  }
  if (changing.empty()) return {given, {}, std::move(given_up)};

  auto [function, growths] = use_buffers(raise_cache_updates(given), changing, true);
  std::vector<Value> results = function.results();
  int buffer = static_cast<int>(given.parameters().size());
  for (const Growth& growth : growths) {
    const int result = growth.feedback.result;
    // What a failed call leaves in the spare room is written over before it is read.
    *std::ranges::find(given_up, result, &schedule::InPlace::result) = {buffer++, result,
                                                                        !growth.only_appends};
    if (!growth.is_reserved) results.push_back(length_holder(growth.length));
  }
  return {{function.parameters(), results, function.effects()}, growths, std::move(given_up)};
}

bool grows_in_place(const ir::Function& f, const Feedback& feedback) {
  return extension_of(f, feedback).has_value();
}

std::vector<bool> find_states(const ir::Function& given) {
  const ir::Function f = raise_cache_updates(given);
  std::vector<bool> is_state(std::min(f.parameters().size(), f.results().size()));
  for (int i = 0; i < std::ssize(is_state); ++i) {
    is_state[i] = f.parameters()[i].type() == f.results()[i].type() || grows_in_place(f, {i, i});
  }
  return is_state;
}

std::vector<schedule::InPlace> kept_in_place(const ir::Function& f,
                                             const std::vector<Feedback>& feedbacks) {
  std::vector<schedule::InPlace> pairs;
  for (const Feedback& feedback : feedbacks) {
    const Value& past = f.parameters()[feedback.parameter];
    const Value& present = f.results()[feedback.result];
    const Value source = schedule::without_reshapes(present);
    if (past.dtype() == present.dtype() &&
        (past.type() != present.type() || source == past || schedule::is_update(source))) {
      pairs.push_back({feedback.parameter, feedback.result});
    }
  }
  return pairs;
}

}  // namespace plait::driver
