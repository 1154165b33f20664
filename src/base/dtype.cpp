#include "base/dtype.hpp"

namespace plait {
namespace {

struct Row {
  std::string_view name;
  std::size_t bytes;
};

constexpr std::array<Row, all_dtypes.size()> rows = {{
    {"bool", 1},
    {"i8", 1},
    {"i16", 2},
    {"i32", 4},
    {"i64", 8},
    {"u8", 1},
    {"u16", 2},
    {"u32", 4},
    {"u64", 8},
    {"f16", 2},
    {"bf16", 2},
    {"f32", 4},
    {"f64", 8},
}};

}  // namespace

std::string_view to_string(DType dtype) { return rows.at(static_cast<std::size_t>(dtype)).name; }

std::size_t byte_size(DType dtype) { return rows.at(static_cast<std::size_t>(dtype)).bytes; }

}  // namespace plait
