// Walks from the results back. When a node is reached, every way in which kernels read it is known:
// if there is just one, the node joins that kernel. Otherwise it is stored: by the first of those
// kernels, on its way, or by one of its own.

#include "schedule/fusion/fusion.hpp"

#include <algorithm>
#include <limits>
#include <ranges>
#include <unordered_map>

#include "ir/build.hpp"
#include "ir/packed/rounded_blocks.hpp"
#include "ir/packed/winograd.hpp"
#include "schedule/fusion/access.hpp"
#include "schedule/fusion/image_reads.hpp"
#include "schedule/fusion/rounding.hpp"
#include "schedule/fusion/rows.hpp"
#include "schedule/node_traits.hpp"
#include "schedule/product.hpp"

namespace plait::schedule {
namespace {

/// Larger kernels save no more trips to memory, and take long to compile.
constexpr std::size_t max_kernel_nodes = 128;
/// A piece of a concat counts as so many nodes.
constexpr std::size_t piece_size = 2;
/// More streams of stores would exceed what the caches' prefetchers follow.
constexpr std::size_t max_kernel_outputs = 6;

// Kernels are numbered from the last to run, so these readers come after and before them all.
constexpr int caller = -1;
constexpr int before_all_kernels = std::numeric_limits<int>::max();

class Partitioner {
 public:
  Partitioner(const ir::Function& function, const std::vector<Value>& roots,
              const std::unordered_set<Value>& wholes, bool fuse,
              std::optional<std::size_t> most_inputs)
      : traits_(function), wholes_(wholes), fuse_(fuse), most_inputs_(most_inputs) {
    for (const Value& result : function.results()) demand(result, caller);
    for (const Value& root : roots) demand(root, before_all_kernels);
    for (const ir::NodePtr& node : function.nodes() | std::views::reverse) {
      stands_alone(*node) ? place_alone(node) : place(node);
    }
  }

  Fusion finish() && {
    Fusion fusion = {{}, std::move(stored_)};
    for (Draft& draft : drafts_ | std::views::reverse) {
      draft.rows.finish(draft.kernel);
      if (!draft.kernel.steps.empty()) draft.kernel.kind = KernelKind::rows;
      fusion.kernels.push_back(std::move(draft.kernel));
    }
    return fusion;
  }

 private:
  struct Draft {
    Kernel kernel;
    RowPlan rows;
  };

  /// Each piece of a concat is code of its own, even if it is only loaded.
  static std::size_t size_of(const Kernel& kernel) {
    std::size_t size = 0;
    for (const ir::NodePtr& node : kernel.nodes) {
      size += node->as<ir::Concat>() != nullptr ? piece_size * node->operands().size() : 1;
    }
    return size;
  }

  /// At most this many values would be in memory for a kernel that has these nodes and no more.
  static std::size_t count_inputs(const std::vector<ir::NodePtr>& nodes) {
    std::unordered_set<Value> inputs;
    for (const ir::NodePtr& node : nodes) {
      for (Value x : node->operands()) {
        while (is_view(x.node->op())) x = Value(x.operand(0));
        if (!ir::uniform_value(x)) inputs.insert(x);
      }
    }
    for (const ir::NodePtr& node : nodes) inputs.erase({node, 0});
    return inputs.size();
  }

  /// The constants in its regions that are in memory.
  static std::size_t count_tables(const ir::Node& node) {
    std::size_t count = 0;
    for (const auto& [name, region] : regions_of(node.op())) {
      for (const ir::NodePtr& inner : region->nodes()) {
        const bool is_table =
            inner->as<ir::Constant>() != nullptr && !ir::uniform_value({inner, 0});
        count += is_table ? 1 : count_tables(*inner);
      }
    }
    return count;
  }

  /// The kernel of a node's first result also stores those of the others that are used.
  void place(const ir::NodePtr& node) {
    const Value first = {node, 0};
    std::vector<Value> others = ir::rest_of(results_of(node), 1);
    std::erase_if(others,
                  [&](const Value& x) { return !accesses_.contains(x) && !demands_.contains(x); });
    if (others.empty()) return place(first);
    // A kernel of its own runs before all that read any result.
    start_kernel(first);
    store(first, accesses_[first]);
    for (const Value& other : others) {
      drafts_.back().kernel.outputs.push_back({other, fresh_index(other.shape())});
      store(other, accesses_[other]);
    }
  }

  void place(const Value& value) {
    if (value.as<ir::ToExtent>() != nullptr) demand(value.operand(0), before_all_kernels);
    std::vector<Access> accesses = std::move(accesses_[value]);
    accesses_.erase(value);
    if (!is_given(value)) {
      if (!demands_.contains(value) && try_to_inline(value, accesses)) return;
      if (!try_to_store_on_the_way(value, accesses)) start_kernel(value);
    }
    store(value, accesses);
  }

  void place_alone(const ir::NodePtr& node) {
    const int kernel = static_cast<int>(drafts_.size());
    drafts_.push_back({{.root = {node, 0}, .nodes = {node}}, RowPlan({})});
    for (const Value& result : results_of(node)) {
      drafts_[kernel].kernel.outputs.push_back({result, fresh_index(result.shape())});
      store(result, accesses_[result]);
    }
    const bool is_kernel =
        is_scalar_control(*node) &&
        (!most_inputs_ ||
         node->operands().size() + node->types().size() + count_tables(*node) <= *most_inputs_);
    drafts_[kernel].kernel.kind = is_kernel ? KernelKind::scalars : KernelKind::host;
    for (const Value& operand : node->operands()) {
      if (is_kernel) {
        Access access = Access{.kernel = kernel}.guarded_at(fresh_index(operand.shape()));
        access.repeats = true;
        read(operand, access);
      } else {
        read_in_place(without_reshapes(operand), kernel);
      }
    }
  }

  void store(const Value& value, const std::vector<Access>& accesses) {
    stored_.insert(value);
    for (const Access& access : accesses) {
      const Expr offset = flatten(value.shape(), access.index);
      drafts_[access.kernel].kernel.reads.push_back({value, offset});
      note_offset(access, offset);
    }
  }

  void start_kernel(const Value& root) {
    const Index index = fresh_index(root.shape());
    const Access access = {.kernel = static_cast<int>(drafts_.size()), .index = index};
    drafts_.push_back(
        {{.root = root, .index = index}, RowPlan(index, ir::Rounding::of(*root.node).has_value())});
    add_output(root, access);
    if (wholes_.contains(root)) {
      for (const Value& part : root.node->operands()) read_in_place(part, access.kernel);
    } else if (root.type().elements() != 0) {
      absorb(root, access);
    }
  }

  void add_output(const Value& value, const Access& access) {
    drafts_[access.kernel].kernel.outputs.push_back({value, access.index});
    note_offset(access, flatten(value.shape(), access.index));
  }

  /// Has the first kernel that reads `value` compute and store it, and removes that access.
  bool try_to_store_on_the_way(const Value& value, std::vector<Access>& accesses) {
    if (!fuse_ || accesses.empty() || traits_.is_free(value)) return false;
    const auto first = std::ranges::max_element(accesses, {}, &Access::kernel);
    auto& [kernel, rows] = drafts_[first->kernel];
    const bool is_first_reader =
        std::ranges::count(accesses, first->kernel, &Access::kernel) == 1 &&
        (!demands_.contains(value) || demands_.at(value) < first->kernel);
    // A value that can be an anchor's epilogue is free there.
    const bool takes_an_epilogue =
        traits_.follows_anchor(value) && (kernel.anchor || !rows.is_empty());
    if (!is_first_reader || takes_an_epilogue || !first->reads_all || first->is_too_long() ||
        kernel.outputs.size() >= max_kernel_outputs) {
      return false;
    }
    const std::optional<Access> access = admit(value, *first);
    if (!access) return false;
    add_output(value, *first);
    kernel.stores_early |= access->pass != 0 || value.as<ir::Reduce>() != nullptr;
    absorb(value, *access);
    accesses.erase(first);
    return true;
  }

  /// Whether `value` transposes a computed table that a kernel broadcasts over its rows, as the
  /// cosines of a rotary embedding are over the heads. A copy in order spares each row a gather.
  [[nodiscard]] bool is_transposed_table(const Value& value,
                                         const std::vector<Access>& accesses) const {
    const auto* op = value.as<ir::Permute>();
    if (op == nullptr || op->order.back() == value.rank() - 1) return false;
    const Value source = without_reshapes(value.operand(0));
    if (is_given(source) || traits_.is_free(source) || value.operand(0).shape().back() == 1) {
      return false;
    }
    return std::ranges::any_of(accesses, [&](const Access& access) {
      const Index& root = drafts_[access.kernel].kernel.index;
      const std::optional<Symbol> last = root.empty() ? std::nullopt : root.back().symbol();
      return access.repeats && last && mentions(access.index.back(), *last);
    });
  }

  bool try_to_inline(const Value& value, const std::vector<Access>& accesses) {
    if (accesses.empty()) return true;
    if (std::ranges::any_of(accesses, &Access::is_too_long)) return false;
    if (fuse_ && is_transposed_table(value, accesses)) return false;
    const auto is_plain = [](const Access& access) { return !access.repeats; };
    if (traits_.is_free(value) || (fuse_ && accesses.size() > 1 && traits_.is_centered(value) &&
                                   std::ranges::all_of(accesses, is_plain))) {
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
    if (size_of(kernel) >= max_kernel_nodes) return std::nullopt;
    if (most_inputs_ && count_inputs(ir::joined(kernel.nodes, {value.node})) > *most_inputs_) {
      return std::nullopt;
    }
    if (is_anchor(value)) {
      // On a CPU these would store lane by lane, where a map transposes whole squares.
      const bool has_lanes_along_channels =
          is_winograd_output(value) || (anchor_kind(value) == KernelKind::window && !most_inputs_);
      const std::optional<ir::Rounding> rounding = ir::Rounding::of(*kernel.root.node);
      const bool fits = access.is_one_to_one && !kernel.anchor && rows.is_empty() &&
                        anchor_kind(value) != KernelKind::scatter &&
                        !(has_lanes_along_channels && access.moves_last_axis()) &&
                        (!rounding || can_round_in_epilogue(value, access, rounding->block_size));
      return fits ? std::optional(access) : std::nullopt;
    }
    // Where the anchor will not fit, its codes are less to store than its sums.
    if (is_integer(value.dtype()) && byte_size(value.dtype()) == 1 &&
        traits_.follows_anchor(value) &&
        (kernel.anchor || !access.is_one_to_one || !rows.is_empty())) {
      return std::nullopt;
    }
    const bool is_reduction = value.as<ir::Reduce>() != nullptr;
    if (!is_reduction && !access.repeats && !access.in_several_passes) return access;
    if (kernel.kind == KernelKind::product && traits_.dequantizes_weights(value)) return access;

    // All that is left is worth computing only once for each row, or once for all passes over it.
    if (kernel.anchor || access.guards > 0) return std::nullopt;
    if (!is_reduction && !access.repeats) return rows.keep(value, access);
    // With one number among its steps, a kernel is a single row: it loses its threads, and any
    // anchor. The scale of a dynamic quantization is not worth that, before or after the product.
    const bool is_scale = rows.is_empty() && access.repeats && value.type().elements() == 1;
    if (is_scale && (traits_.follows_anchor(kernel.root) || is_integer(kernel.root.dtype()))) {
      return std::nullopt;
    }
    if (!traits_.follows_reduction(value) || !rows.accepts(value, access)) return std::nullopt;
    return is_reduction ? access : rows.add_value(value, access);
  }

  /// Makes `value` part of the kernel of `access`, and passes the access on to its operands.
  void absorb(const Value& value, Access access) {
    auto& [kernel, rows] = drafts_[access.kernel];
    const ir::Node& node = *value.node;
    if (!traits_.is_free(value) || value == kernel.root) kernel.nodes.push_back(value.node);
    ++access.depth;

    if (const std::optional<KernelKind> kind = anchor_kind(value)) {
      kernel.kind = *kind;
      kernel.anchor = value;
      kernel.anchor_path = access.path;
      read_operands_of_anchor(value, access.kernel);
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
      for (const int axis : piece.bounded_axes) {
        note_offset(access, piece.index[axis]);
        drafts_[access.kernel].kernel.borders.push_back(
            {piece.index[axis], piece.value.shape()[axis]});
      }
      read(piece.value, access.guarded_at(piece.index));
    }
    if (value.as<ir::Pad>() == nullptr) return;
    Access fill = access.guarded_at({});
    fill.repeats = true;
    read(value.operand(1), fill);
  }

  void absorb_gather(const Value& value, int axis, const Access& access) {
    Access table = access.guarded_at(access.index);
    table.index[axis] = drafts_[access.kernel].kernel.taken.emplace_back(Symbol::extent("taken"));
    table.repeats = true;
    read(value.operand(0), table);
    read(value.operand(1), access.guarded_at(access.index));
  }

  void read_operands_of_anchor(const Value& anchor, int kernel) {
    if (const std::optional<Product> product = Product::of(anchor)) {
      for (const Value& x : product->stored_operands()) read_in_place(x, kernel);
      return;
    }
    const KernelKind kind = drafts_[kernel].kernel.kind;
    if (kind == KernelKind::planes || kind == KernelKind::taps) {
      const ImageReads reads = kind == KernelKind::planes ? reads_of_planes(anchor, kernel)
                                                          : reads_of_taps(anchor, kernel);
      for (const Value& x : reads.in_place) read_in_place(x, kernel);
      for (const auto& [x, access] : reads.evaluated) read(x, access);
      return;
    }
    if (kind == KernelKind::winograd_output) {
      for (const Value& x : ir::WinogradLayer(anchor).operands()) {
        read_in_place(without_reshapes(x), kernel);
      }
      return;
    }
    for (const Value& operand : anchor.node->operands()) {
      if (kind == KernelKind::winograd_input && !is_winograd_weights(anchor)) {
        read_in_place(without_reshapes(without_border(operand)), kernel);
      } else if (kind == KernelKind::product && is_worth_reordering(operand)) {
        read_in_place(operand, kernel);
      } else if (kind == KernelKind::window || kind == KernelKind::winograd_input) {
        read_in_place(without_reshapes(operand), kernel);
      } else {
        Access access = Access{.kernel = kernel}.guarded_at(fresh_index(operand.shape()));
        access.repeats = kind == KernelKind::attention || kind == KernelKind::product ||
                         kind == KernelKind::tile_rounding;
        read(operand, access);
      }
    }
  }

  /// Whether `x` merges permuted axes, as attention's output merges its heads, and a kernel can
  /// store it so at no cost. A GPU's product is far slower through such a view than on a plain
  /// matrix.
  [[nodiscard]] bool is_worth_reordering(const Value& x) const {
    return x.as<ir::Reshape>() != nullptr && x.operand(0).as<ir::Permute>() != nullptr &&
           x.rank() < x.operand(0).rank() && traits_.follows_anchor(x);
  }

  void read_in_place(const Value& value, int kernel) {
    demand(value, kernel);
    drafts_[kernel].kernel.reads.push_back({value, std::nullopt});
  }

  /// `value` must be in memory before `kernel` runs.
  void demand(const Value& value, int kernel) {
    int& first = demands_.emplace(value, kernel).first->second;
    first = std::max(first, kernel);
  }

  void read(const Value& value, const Access& access) {
    if (!ir::uniform_value(value)) add_access(accesses_[value], access);
  }

  void note_offset(const Access& access, const Expr& offset) {
    drafts_[access.kernel].kernel.offsets.push_back(offset);
  }

  NodeTraits traits_;
  const std::unordered_set<Value>& wholes_;
  bool fuse_;
  std::optional<std::size_t> most_inputs_;
  std::unordered_map<Value, std::vector<Access>> accesses_;
  std::unordered_map<Value, int> demands_;
  std::unordered_set<Value> stored_;
  std::vector<Draft> drafts_;
};

}  // namespace

Index Kernel::root_index(Index position) const {
  for (const ir::NodePtr& view : anchor_path | std::views::reverse) {
    position = result_index(*view, position);
  }
  return position;
}

bool can_fail(const Kernel& kernel) {
  return std::ranges::any_of(kernel.nodes, [](const ir::NodePtr& node) {
    return node->as<ir::Gather>() != nullptr || node->as<ir::Scatter>() != nullptr ||
           stands_alone(*node);
  });
}

Fusion partition(const ir::Function& function, const std::vector<Value>& roots,
                 const std::unordered_set<Value>& wholes, bool fuse,
                 std::optional<std::size_t> most_inputs) {
  return Partitioner(function, roots, wholes, fuse, most_inputs).finish();
}

}  // namespace plait::schedule
