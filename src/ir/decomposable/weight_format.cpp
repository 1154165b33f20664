#include "ir/decomposable/weight_format.hpp"

#include <algorithm>
#include <array>

namespace plait::ir {
namespace {

constexpr auto format_table = std::to_array<WeightFormat>({
    {.name = "i8", .bits = 8, .is_signed = true},
    {.name = "u8", .bits = 8, .is_signed = false, .implied_zero_point = 128},
    {.name = "i4", .bits = 4, .is_signed = true},
    {.name = "u4", .bits = 4, .is_signed = false, .implied_zero_point = 8},
    {.name = "u2", .bits = 2, .is_signed = false, .implied_zero_point = 2},
    {.name = "u4_offset", .bits = 4, .is_signed = false, .shift = BlockShift::offset},
    {.name = "u5", .bits = 5, .is_signed = false, .implied_zero_point = 16},
    {.name = "u5_offset", .bits = 5, .is_signed = false, .shift = BlockShift::offset},
    {.name = "u6", .bits = 6, .is_signed = false, .implied_zero_point = 32},
});

const WeightFormat* first_format(const auto& fits) {
  const auto found = std::ranges::find_if(format_table, fits);
  return found == format_table.end() ? nullptr : &*found;
}

}  // namespace

std::span<const WeightFormat> weight_formats() { return format_table; }

const WeightFormat* find_weight_format(std::string_view name) {
  return first_format([&](const WeightFormat& row) { return row.name == name; });
}

const WeightFormat* find_weight_format(std::int64_t bits, bool is_signed) {
  return first_format([&](const WeightFormat& row) {
    return row.bits == bits && row.is_signed == is_signed && row.shift == BlockShift::zero_point &&
           !row.is_split();
  });
}

}  // namespace plait::ir
