// Walks from the results back. When a node is reached, every way in which kernels read it is known:
// if there is just one, the node joins that kernel, and otherwise it starts its own.

#include "schedule/fusion.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/build.hpp"
#include "schedule/access.hpp"
#include "schedule/node_traits.hpp"
#include "schedule/product.hpp"
#include "schedule/rows.hpp"

namespace plait::schedule {
namespace {

/// Larger kernels save no more trips to memory, and take long to compile.
constexpr std::size_t max_kernel_nodes = 128;

class Partitioner {
 public:
  Partitioner(const ir::Function& function, bool fuse) : traits_(function), fuse_(fuse) {
    stored_.insert(function.results().begin(), function.results().end());
    for (const ir::NodePtr& node : function.nodes() | std::views::reverse) place({node, 0});
  }

  Fusion finish() && {
    Fusion fusion = {{}, std::move(stored_)};
    for (Draft& draft : drafts_ | std::views::reverse) {
      draft.rows.finish(draft.kernel);
      fusion.kernels.push_back(std::move(draft.kernel));
    }
    return fusion;
  }

 private:
  struct Draft {
    Kernel kernel;
    RowPlan rows;
  };

  void place(const Value& value) {
    if (value.as<ir::ToExtent>() != nullptr)
      stored_.insert(value.operand(0));  // The host reads it.
    const std::vector<Access> accesses = std::move(accesses_[value]);
    accesses_.erase(value);
    if (!stored_.contains(value) && !is_given(value) && try_to_inline(value, accesses)) return;

    stored_.insert(value);
    for (const Access& access : accesses) note_offset(access, flatten(value.shape(), access.index));
    if (!is_given(value)) start_kernel(value);
  }

  static bool is_given(const Value& value) {
    return value.as<ir::Parameter>() != nullptr || value.as<ir::Constant>() != nullptr;
  }

  void start_kernel(const Value& root) {
    const Index index = fresh_index(root.shape());
    const Access access = {.kernel = static_cast<int>(drafts_.size()), .index = index};
    drafts_.push_back({{.root = root, .index = index}, RowPlan(index)});
    note_offset(access, flatten(root.shape(), index));
    if (root.type().elements() != 0) absorb(root, access);
  }

  bool try_to_inline(const Value& value, const std::vector<Access>& accesses) {
    if (accesses.empty()) return true;
    if (std::ranges::any_of(accesses, &Access::is_too_long)) return false;
    if (traits_.is_free(value)) {
      for (const Access& access : accesses) absorb(value, access);
      return true;
    }
    if (!fuse_ || accesses.size() > 1) return false;
    const std::optional<Access> access = admit(value, accesses.front());
    if (access) absorb(value, *access);
    return access.has_value();
  }

  /// The access with which `value` joins the one kernel that reads it, if it may.
  std::optional<Access> admit(const Value& value, const Access& access) {
    auto& [kernel, rows] = drafts_[access.kernel];
    if (kernel.nodes.size() >= max_kernel_nodes) return std::nullopt;
    if (is_anchor(value)) {
      const bool fits = access.is_one_to_one && !kernel.anchor && rows.is_empty();
      return fits ? std::optional(access) : std::nullopt;
    }
    const bool is_reduction = value.as<ir::Reduce>() != nullptr;
    if (!is_reduction && !access.repeats && !access.in_several_passes) return access;

    // All that is left is worth computing only once for each row, or once for all passes over it.
    if (kernel.anchor || access.is_guarded) return std::nullopt;
    if (!is_reduction && !access.repeats) return rows.keep(value, access);
    if (!traits_.follows_reduction(value) || !rows.accepts(value, access)) return std::nullopt;
    return is_reduction ? access : rows.add_value(value, access);
  }

  /// Makes `value` part of the kernel of `access`, and passes the access on to its operands.
  void absorb(const Value& value, Access access) {
    auto& [kernel, rows] = drafts_[access.kernel];
    const ir::Node& node = *value.node;
    if (!traits_.is_free(value) || value == kernel.root) kernel.nodes.push_back(value.node);
    ++access.depth;

    if (is_anchor(value)) {
      kernel.anchor = value;
      kernel.anchor_path = access.path;
      store_operands_of_anchor(value);
    } else if (node.as<ir::Reduce>() != nullptr) {
      read(value.operand(0), rows.add_reduction(value, access));
    } else if (is_view(node.op())) {
      read(value.operand(0), access.through(value.node));
    } else if (node.as<ir::Pad>() != nullptr || node.as<ir::Concat>() != nullptr) {
      absorb_pieces(value, access);
    } else if (const auto* gather = node.as<ir::Gather>()) {
      absorb_gather(value, gather->axis, access);
    } else {
      if (node.as<ir::Iota>() != nullptr) note_offset(access, access.index.front());
      for (const Value& operand : node.operands()) read(operand, access);
    }
  }

  void absorb_pieces(const Value& value, const Access& access) {
    for (const Piece& piece : pieces_of(*value.node, access.index)) {
      for (const int axis : piece.bounded_axes) note_offset(access, piece.index[axis]);
      read(piece.value, access.guarded_at(piece.index));
    }
    if (value.as<ir::Pad>() == nullptr) return;
    Access fill = access.guarded_at({});
    fill.repeats = true;
    read(value.operand(1), fill);
  }

  void absorb_gather(const Value& value, int axis, const Access& access) {
    Access table = access.guarded_at(access.index);
    table.index[axis] = Symbol::extent("taken");
    table.repeats = true;
    read(value.operand(0), table);
    read(value.operand(1), access.guarded_at(access.index));
  }

  void store_operands_of_anchor(const Value& anchor) {
    if (const std::optional<Product> product = Product::of(anchor)) {
      stored_.insert(product->left_source);
      stored_.insert(without_reshapes(product->panels));
      return;
    }
    for (const Value& operand : anchor.node->operands()) stored_.insert(without_reshapes(operand));
  }

  void read(const Value& value, const Access& access) {
    if (!ir::uniform_value(value)) add_access(accesses_[value], access);
  }

  void note_offset(const Access& access, const Expr& offset) {
    drafts_[access.kernel].kernel.offsets.push_back(offset);
  }

  NodeTraits traits_;
  bool fuse_;
  std::unordered_map<Value, std::vector<Access>> accesses_;
  std::unordered_set<Value> stored_;
  std::vector<Draft> drafts_;
};

}  // namespace

Fusion partition(const ir::Function& function, bool fuse) {
  return Partitioner(function, fuse).finish();
}

}  // namespace plait::schedule
