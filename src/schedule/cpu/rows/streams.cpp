#include "schedule/cpu/rows/streams.hpp"

#include <algorithm>

namespace plait::schedule::cpu {

std::optional<Expr> Stream::stride_along(const Loop& loop) const {
  if (loop.axes.empty()) return Expr(0);
  if (merge_axes(loop.axes, {address.offset}).size() > 1) return std::nullopt;
  return stride_of(address.offset, loop.axes.back());
}

std::vector<Stream> streams_of(KernelWriter& writer) {
  const Kernel& kernel = writer.kernel;
  const bool has_conditions = std::ranges::any_of(kernel.nodes, [](const ir::NodePtr& node) {
    return node->as<ir::Pad>() != nullptr || node->as<ir::Concat>() != nullptr ||
           node->as<ir::Gather>() != nullptr;
  });
  std::vector<Stream> streams;
  for (const auto& [value, index] : kernel.outputs) {
    // The root's scales, if it is rounded in blocks, are the business of its epilogue.
    if (value.node == kernel.root.node && value != kernel.root) continue;
    streams.push_back({value, writer.address_of(value, index), true, true});
  }
  for (const Read& read : kernel.reads) {
    const loop::Buffer buffer = writer.address_of(read.value, Index(read.value.rank())).buffer;
    const bool is_only_read = std::ranges::count(kernel.reads, read.value, &Read::value) == 1;
    const Expr& offset = read.offset.value();
    const auto moves_offset = [&](const Symbol& taken) { return mentions(offset, taken); };
    streams.push_back({.value = read.value,
                       .address = {buffer, offset},
                       .can_be_staged = !has_conditions && is_only_read,
                       .is_gathered = std::ranges::any_of(kernel.taken, moves_offset)});
  }
  return streams;
}

}  // namespace plait::schedule::cpu
