#include "schedule/fusion/image_copy.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "ir/windows.hpp"

namespace plait::schedule {

std::optional<ImageCopy> ImageCopy::of(const Kernel& kernel) {
  Value x = kernel.root;
  if (kernel.kind != KernelKind::map || kernel.outputs.size() != 1 || kernel.reads.size() != 1 ||
      x.rank() < 3 || !x.shape().back().constant()) {
    return std::nullopt;
  }
  ImageCopy copy = {.before = Shape(x.rank(), 0)};
  if (const auto* pad = x.as<ir::Pad>()) {
    const auto is_border = [](const Shape& counts) {
      return counts.front() == 0 && counts.back() == 0 &&
             std::ranges::all_of(counts,
                                 [](const Expr& count) { return prove_less_equal(0, count); });
    };
    copy.before = pad->before;
    copy.fill = ir::uniform_value(x.operand(1));
    if (!copy.fill || !is_border(pad->before) || !is_border(pad->after)) return std::nullopt;
    x = Value(x.operand(0));
  }
  // One cast may come before the permute, or after it.
  const bool is_cast_last = x.as<ir::Cast>() != nullptr;
  if (is_cast_last) x = Value(x.operand(0));
  const auto* permute = x.as<ir::Permute>();
  if (permute == nullptr || permute->order != ir::to_channels_last(x.rank())) {
    return std::nullopt;
  }
  const auto is_read = [&](const Value& y) {
    return kernel.reads.front().value == without_reshapes(y);
  };
  copy.source = x.operand(0);
  if (!is_cast_last && !is_read(copy.source) && copy.source.as<ir::Cast>() != nullptr) {
    copy.source = x.operand(0).operand(0);
  }
  if (!is_read(copy.source)) return std::nullopt;
  return copy;
}

}  // namespace plait::schedule
