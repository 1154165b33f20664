#include "schedule/fusion/chains.hpp"

#include <algorithm>

#include "schedule/fusion/image_copy.hpp"
#include "schedule/product.hpp"
#include "target/tile.hpp"

namespace plait::schedule {
namespace {

/// Weights that do not stay in level 2 are fetched again for each band, so it needs many rows.
constexpr std::int64_t rows_for_large_weights = 192;
/// With large weights and fewer bands than this, threads do better to share out the columns.
constexpr std::int64_t least_bands_for_large_weights = 4;
/// A band's own part of an image is at least so many times what it shares with the next band.
constexpr std::int64_t least_band_for_a_halo = 3;

std::int64_t likely_bytes(const Value& x) {
  return likely(x.type().elements()) * static_cast<std::int64_t>(byte_size(x.dtype()));
}

std::optional<Product> single_product(const Kernel& kernel) {
  std::optional<Product> found = kernel.anchor ? Product::of(*kernel.anchor) : std::nullopt;
  return found && product(found->batch) == 1 ? found : std::nullopt;
}

/// Whether the left operand is all of its source, in the order of its rows.
bool reads_rows_in_order(const Product& reader) {
  const Index row = fresh_index(reader.rows);
  const Index depth = fresh_index(reader.depth);
  const Expr length = product(reader.depth);
  return reader.left_source.type().elements() == product(reader.rows) * length &&
         reader.left(Index(reader.batch.size()), row, depth).offset() ==
             flatten(reader.rows, row) * length + flatten(reader.depth, depth);
}

/// Whether the kernel can compute a band of its root, taken as rows of `length`.
bool writes_rows_in_order(const Kernel& kernel, const Expr& length) {
  if (kernel.anchor) {
    const auto is_reshape = [](const ir::NodePtr& view) { return view->as<ir::Reshape>(); };
    if (!std::ranges::all_of(kernel.anchor_path, is_reshape)) return false;
    if (kernel.kind == KernelKind::window) return kernel.anchor->shape().back() == length;
    const std::optional<Product> writer = single_product(kernel);
    return writer && writer->columns == length;
  }
  const std::optional<Symbol> column =
      kernel.index.empty() ? std::nullopt : kernel.index.back().symbol();
  return column && kernel.steps.empty() && kernel.root.shape().back() == length &&
         std::ranges::all_of(kernel.offsets, [&](const Expr& offset) {
           const std::optional<Expr> stride = stride_of(offset, *column);
           return stride == Expr(0) || stride == Expr(1);
         });
}

class ChainFinder {
 public:
  ChainFinder(const Plan& plan, const Target& target) : plan_(plan), target_(target) {
    for (const Kernel& kernel : plan.fusion.kernels) {
      for (const Read& read : kernel.reads) ++readers_[read.value];
    }
    for (const Value& result : plan.function.results()) ++readers_[result];
  }

  /// Adds `next` to the chain that ends before it, if it can and that pays.
  bool try_to_extend(Chain& chain, const Kernel& next) {
    const Kernel& last = chain.kernels.back();
    if (chain.has_halo) return false;
    if (chain.kernels.size() == 1 && try_with_halo(chain, next)) return true;
    const std::optional<Product> reader = single_product(next);
    if (!reader || reader->left_source != last.root || readers_[last.root] != 1 ||
        last.outputs.size() != 1 + reader->left_tables.size() || !may_run_in_bands(last) ||
        !may_run_in_bands(next) || !reads_rows_in_order(*reader) ||
        !writes_rows_in_order(last, product(reader->depth))) {
      return false;
    }
    Chain longer = {{chain.kernels.data(), chain.kernels.size() + 1}, product(reader->rows)};
    const Kernel& first = longer.kernels.front();
    longer.unit =
        first.kind == KernelKind::window ? first.anchor.value().shape().end()[-2] : tile_rows;
    longer.band_rows = choose_band(longer);
    if (longer.band_rows == 0 || likely_bytes(last.root) <= target_.level2_bytes / 2) return false;
    chain = std::move(longer);
    return true;
  }

 private:
  /// The copy of a large image would go to main memory, and come back for the convolution.
  bool try_with_halo(Chain& chain, const Kernel& next) {
    const Kernel& copy = chain.kernels.front();
    const auto* op = next.anchor ? next.anchor->as<ir::Conv>() : nullptr;
    const std::optional<Product> reader = op != nullptr ? Product::of(*next.anchor) : std::nullopt;
    if (!reader || op->window.empty() || reader->left_source != copy.root ||
        !reader->left_tables.empty() ||
        (reader->has_dots() ? next.anchor->operand(0).operand(0) : next.anchor->operand(0)) !=
            copy.root ||
        readers_[copy.root] != 1 || !ImageCopy::of(copy) || !may_run_in_bands(copy) ||
        !may_run_in_bands(next) || likely_bytes(reader->panels) > target_.level2_bytes / 2) {
      return false;
    }
    // Bands are cut along the first axis of the window.
    const ir::WindowAxis& axis = op->window.front();
    const Expr bytes = product(ir::rest_of(copy.root.shape(), 2)) * axis.stride *
                       static_cast<std::int64_t>(byte_size(copy.root.dtype()));
    const Expr halo = ceil_div(axis.dilation * (axis.kernel - 1) + 1, axis.stride) - 1;
    const Expr units = max(
        max(floor_div(target_.level2_bytes / 2, max(bytes, 1)), halo * least_band_for_a_halo), 1);
    const Expr unit = product(ir::rest_of(reader->rows, 2));
    const Expr rows = product(reader->rows);
    const bool may_be_large = !ir::static_extents(ir::rest_of(copy.root.shape(), 1));
    if (!may_be_large && (likely_bytes(copy.root) <= 2 * target_.level2_bytes ||
                          likely(rows) < 2 * likely(units * unit))) {
      return false;
    }
    chain = {{chain.kernels.data(), 2}, rows, unit, units * unit, true};
    return true;
  }

  [[nodiscard]] bool may_run_in_bands(const Kernel& kernel) const {
    const auto overwrites = [&](const Element& x) { return plan_.overwritten.contains(x.value); };
    return !can_fail(kernel) && !plan_.assembly.wholes.contains(kernel.root) &&
           kernel.root.type().elements() != 0 && std::ranges::none_of(kernel.outputs, overwrites);
  }

  /// 0 if the kernels are better apart.
  [[nodiscard]] std::int64_t choose_band(const Chain& chain) const {
    std::int64_t weight_bytes = 0;
    for (const Kernel& kernel : chain.kernels) {
      if (const auto found = single_product(kernel)) weight_bytes += likely_bytes(found->panels);
    }
    if (weight_bytes > target_.level2_bytes / 2) {
      const std::int64_t bands = with_unit_symbols(chain.rows) / rows_for_large_weights;
      return bands >= least_bands_for_large_weights ? rows_for_large_weights : 0;
    }
    std::int64_t passed_bytes = 1;
    for (const Kernel& kernel : chain.kernels.first(chain.kernels.size() - 1)) {
      passed_bytes += likely_bytes(kernel.root);
    }
    const std::int64_t row_bytes = passed_bytes / std::max<std::int64_t>(likely(chain.rows), 1);
    return std::max<std::int64_t>(target_.level2_bytes / 4 / (row_bytes + 1), tile_rows);
  }

  const Plan& plan_;
  const Target& target_;
  std::unordered_map<Value, int> readers_;
};

}  // namespace

std::vector<Chain> find_chains(const Plan& plan, const Target& target, bool fuse) {
  ChainFinder finder(plan, target);
  std::vector<Chain> chains;
  for (const Kernel& kernel : plan.fusion.kernels) {
    if (chains.empty() || !fuse || !finder.try_to_extend(chains.back(), kernel)) {
      chains.push_back({{&kernel, 1}});
    }
  }
  return chains;
}

}  // namespace plait::schedule
