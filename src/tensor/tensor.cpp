#include <plait/bindings.hpp>
#include <plait/tensor.hpp>

#include <algorithm>
#include <cmath>

#include "ir/build.hpp"
#include "tensor/lazy/history.hpp"
#include "tensor/lazy/read.hpp"

namespace plait {

using tensor::fail_at;
using tensor::Values;

namespace {

/// Floats round, but may not overflow; all other dtypes must keep the number exactly.
bool fits(Scalar number, DType dtype) {
  const Scalar converted = cast(number, dtype);
  if (is_float(dtype)) {
    return std::isfinite(converted.to_double()) || !std::isfinite(number.to_double());
  }
  if (converted.to_double() != number.to_double()) return false;
  // The largest 64-bit integers equal, as doubles, the first number that is out of their range.
  if (is_float(number.dtype())) return number.to_double() < (dtype == DType::u64 ? 0x1p64 : 0x1p63);
  return cast(converted, number.dtype()) == number;
}

}  // namespace

Tensor Tensor::from(const Array& array, const std::vector<Axis>& axes, Where where) {
  tensor::require_names_fit(axes, static_cast<int>(array.shape().size()), where);
  return tensor::own(array.copy(), axes);
}

Tensor detail::share_memory(Array array, const std::vector<Axis>& axes) {
  tensor::require_names_fit(axes, static_cast<int>(array.shape().size()), Where());
  const auto cell =
      std::make_shared<tensor::Cell>(ir::Type{array.dtype(), ir::to_shape(array.shape())});
  // Without a mirror, so that no GPU keeps a copy that could go stale.
  cell->value = std::make_shared<const tensor::Elements>(std::move(array));
  cell->source = tensor::Cell::Source::foreign;
  return tensor::hold(cell, axes);
}

Array detail::shared_elements(const Tensor& x) { return tensor::elements_of(x, Where()); }

Tensor Tensor::adopt(Array elements, const Shape& shape, Where where) {
  const ir::Shape extents = tensor::extents_of(shape);
  const auto numbers = ir::static_extents(extents);
  if (!numbers || sym::product(extents) != elements.size()) {
    fail_at(where, "from: the shape {} holds {} elements, but {} were given", to_string(shape),
            to_string(sym::product(extents)), elements.size());
  }
  const auto owner = std::make_shared<const Array>(std::move(elements));
  return tensor::own(Array::view(owner->dtype(), *numbers, owner->data(), owner),
                     tensor::names_of(shape));
}

DType Tensor::dtype() const { return tensor::type_of(*this).dtype; }
int Tensor::rank() const { return tensor::type_of(*this).rank(); }

Shape Tensor::shape() const {
  std::vector<Dim> dims;
  for (const sym::Expr& extent : tensor::type_of(*this).shape) {
    const Size size = tensor::to_size(extent);
    dims.push_back(axes().empty() ? Dim(size) : axes()[dims.size()](size));
  }
  return dims;
}

const std::vector<Axis>& Tensor::axes() const {
  tensor::cell_of(*this);
  return state_->names;
}

bool Tensor::has(Axis axis) const { return std::ranges::count(axes(), axis) > 0; }

Size Tensor::extent(AxisRef axis, Where where) const {
  const int position = tensor::position_of("extent", *this, axis, where);
  return tensor::to_size(tensor::type_of(*this).shape[position]);
}

Array Tensor::to_array(Where where) const { return tensor::elements_of(*this, where).copy(); }

Array Tensor::read(DType dtype, bool single, Where where) const {
  if (dtype != tensor::assigned(*this, "", "what is read", where).dtype()) {
    fail_at(where, "the tensor holds {}, not {}", to_string(this->dtype()), to_string(dtype));
  }
  if (single && tensor::type_of(*this).elements() != 1) {
    fail_at(where, "item: expected one element, but the shape is {}", to_string(shape()));
  }
  return to_array(where);
}

DType Operand::dtype() const {
  return is_tensor() ? tensor::assigned(tensor_, "", "an operand", where_).dtype() : own_dtype_;
}

Tensor Operand::to_tensor(DType dtype) const {
  if (is_tensor()) return tensor::assigned(tensor_, "", "an operand", where_);
  if (integer_.is_dynamic()) {
    return tensor::make_tensor({}, {}, where_, [&](const Values&) {
      return ir::cast(ir::from_extent(tensor::to_expr(integer_)), dtype);
    });
  }
  const Scalar number = kind_ == Kind::real ? Scalar::from_double(own_dtype_, real_)
                                            : Scalar::from_integer(own_dtype_, integer_.value());
  if (!fits(number, dtype)) {
    fail_at(where_, "the literal {} does not fit the dtype {}", to_string(number),
            to_string(dtype));
  }
  return tensor::literal(cast(number, dtype));
}

Tensor named(const Tensor& x, const std::vector<Axis>& axes, Where where) {
  if (!x.axes().empty()) {
    fail_at(where, "named: the axes of {} already have names", to_string(x.shape()));
  }
  if (std::ssize(axes) != x.rank()) {
    fail_at(where, "named: {} needs {} names, but got {}", to_string(x.shape()), x.rank(),
            axes.size());
  }
  return tensor::make_tensor({x}, axes, where, [](const Values& values) { return values[0]; });
}

Tensor positional(const Tensor& x, const Axes& order, Where where) {
  const ir::AxisList positions = tensor::positions_of("positional", x, order, where);
  if (std::ssize(positions) != x.rank()) {
    fail_at(where, "positional: the order must list all {} axes of {}, but lists {}", x.rank(),
            to_string(x.shape()), positions.size());
  }
  return tensor::make_tensor(
      {x}, {}, where, [&](const Values& values) { return ir::permute(values[0], positions); });
}

}  // namespace plait
