#include "schedule/cpu/gemm/panel_format.hpp"

#include <fmt/format.h>

#include "ir/packed/activation_limits.hpp"
#include "ir/packed/quantized_panels.hpp"

namespace plait::schedule::cpu {

PanelFormat PanelFormat::of(const Product& product) {
  const DType stored = product.panels.dtype();
  if (stored == product.dtype) return {.split = product.split};
  PanelFormat format = {.stored = stored, .weights = product.format, .split = product.split};
  for (const Value& table : product.tables) format.tables.push_back(table.dtype());
  if (product.form == ir::PanelForm::quantized) {
    format.group = codes_per_step(*product.format);
    format.columns_per_scale =
        product.width / static_cast<int>(product.tables.front().shape().back().offset());
  } else if (product.has_dots()) {
    format.group = static_cast<int>(product.panels.shape().back().offset());
  } else if (product.form == ir::PanelForm::rounded) {
    format.group = 2;
  }
  for (const Value& table : product.left_tables) format.left_tables.push_back(table.dtype());
  if (product.has_dots() || format.is_scaled()) {
    format.left = product.left_source.dtype();
  }
  return format;
}

int PanelFormat::parts() const {
  return left ? group * static_cast<int>(byte_size(*left)) / ir::word_bytes : group;
}

PanelFormat PanelFormat::unpacked() const {
  if (!is_scaled()) return {};
  PanelFormat format = *this;
  format.group = group / parts();
  return format;
}

Expr PanelFormat::table_offset(int width, const Expr& segment, const Expr& length,
                               const Expr& step) const {
  if (has_limits()) return floor_div(segment * length + step, ir::steps_in_a_group);
  if (columns_per_scale == 1) return segment * width;
  return (segment * length + step) * group * (width / columns_per_scale);
}

Expr PanelFormat::table_distance(const Expr& elements, const Expr& length) const {
  return columns_per_scale == 1 ? floor_div(elements, max(length * words(), 1)) : 0;
}

std::vector<loop::Buffer> new_buffers(loop::Builder& builder, const std::vector<DType>& dtypes) {
  std::vector<loop::Buffer> buffers;
  buffers.reserve(dtypes.size());
  for (const DType dtype : dtypes) buffers.push_back(builder.new_buffer(dtype));
  return buffers;
}

std::string to_string(const PanelFormat& format) {
  std::string text = format.split > 1 ? fmt::format("_split_{}", format.split) : "";
  if (!format.stored) return text;
  text +=
      fmt::format("_from_{}x{}", format.weights ? format.weights->name : to_string(*format.stored),
                  format.group);
  if (format.left) text += fmt::format("_and_{}", to_string(*format.left));
  for (const DType table : format.tables) text += fmt::format("_{}", to_string(table));
  if (format.is_scaled()) text += "_scaled";
  if (format.columns_per_scale > 1) text += fmt::format("_for_{}", format.columns_per_scale);
  return text;
}

}  // namespace plait::schedule::cpu
