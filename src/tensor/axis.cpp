#include <plait/axis.hpp>

#include <algorithm>
#include <mutex>
#include <ostream>
#include <set>

#include "base/shape_mismatch.hpp"
#include "base/text.hpp"
#include "tensor/make.hpp"
#include "tensor/transforms/trace.hpp"

namespace plait {

struct Size::Formula {
  sym::Expr expr;
};

namespace {

using tensor::expr_of;
using tensor::to_size;

sym::Expr divisor_of(const Size& size) {
  if (size == 0) throw ShapeMismatch("a size is divided by zero");
  return expr_of(size);
}

std::string dims_text(const auto& dims) {
  const auto text = [](const Dim& dim) {
    const std::string extent = to_string(dim.extent);
    return dim.axis ? fmt::format("{}: {}", dim.axis->name(), extent) : extent;
  };
  return fmt::format("[{}]", join(dims, ", ", text));
}

}  // namespace

std::int64_t Size::value(Where where) const {
  if (is_dynamic()) {
    tensor::fail_at(where, "the size {} is dynamic, so it has no value yet", to_string(*this));
  }
  return value_;
}

Size operator+(const Size& a, const Size& b) { return to_size(expr_of(a) + expr_of(b)); }
Size operator-(const Size& a, const Size& b) { return to_size(expr_of(a) - expr_of(b)); }
Size operator*(const Size& a, const Size& b) { return to_size(expr_of(a) * expr_of(b)); }
Size operator/(const Size& a, const Size& b) {
  return to_size(floor_div(expr_of(a), divisor_of(b)));
}
Size operator%(const Size& a, const Size& b) { return to_size(mod(expr_of(a), divisor_of(b))); }
bool operator==(const Size& a, const Size& b) { return expr_of(a) == expr_of(b); }

std::string_view Axis::intern(std::string_view name) {
  struct Table {
    std::mutex mutex;
    std::set<std::string, std::less<>> names;
  };
  // Never destroyed, so that the destructors of other statics may use axes.
  static Table* const table = std::make_unique<Table>().release();
  const std::lock_guard lock(table->mutex);
  return *table->names.emplace(name).first;
}

Shape::Shape(std::vector<Dim> dims, Where where) : dims_(std::move(dims)) {
  for (const Dim& dim : dims_) {
    if (dim.axis.has_value() != dims_.front().axis.has_value()) {
      tensor::fail_at(where, "the shape {} mixes named and positional axes", dims_text(dims_));
    }
    if (dim.axis && std::ranges::count(dims_, dim.axis, &Dim::axis) > 1) {
      tensor::fail_at(where, "the shape {} repeats the axis \"{}\"", dims_text(dims_),
                      dim.axis->name());
    }
    if (!dim.extent.is_dynamic() && dim.extent.value() < 0) {
      throw ShapeMismatch(fmt::format("{}the shape {} has a negative extent",
                                      message_prefix(tensor::origin_of(where)), dims_text(dims_)));
    }
  }
}

std::string to_string(const Size& size) { return to_string(expr_of(size)); }
std::string to_string(const Shape& shape) { return dims_text(shape); }
std::ostream& operator<<(std::ostream& out, const Size& size) { return out << to_string(size); }
std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

namespace tensor {

sym::Expr expr_of(const Size& size) {
  return size.is_dynamic() ? size.formula()->expr : sym::Expr(size.value());
}

sym::Expr to_expr(const Size& size) {
  const sym::Expr expr = expr_of(size);
  std::set<sym::Symbol> symbols;
  collect_symbols(expr, symbols);
  if (!std::ranges::all_of(symbols,
                           [](const auto& symbol) { return owner_of(symbol) != nullptr; })) {
    fail(
        "the dynamic size {} has escaped from the jit that traced it, or is a symbol outside "
        "trace()",
        to_string(expr));
  }
  return expr;
}

Size to_size(const sym::Expr& expr) {
  if (expr.constant()) return expr.offset();
  return Size(std::make_shared<const Size::Formula>(Size::Formula{expr}));
}

ir::Shape extents_of(const Shape& shape) {
  ir::Shape extents;
  for (const Dim& dim : shape) extents.push_back(to_expr(dim.extent));
  return extents;
}

Names names_of(const Shape& shape) {
  Names names;
  for (const Dim& dim : shape) {
    if (dim.axis) names.push_back(*dim.axis);
  }
  return names;
}

}  // namespace tensor
}  // namespace plait
