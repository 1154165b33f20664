#include "tensors/promotion.hpp"

#include <plait/ops.hpp>

#include <array>
#include <memory>

#include "tensors/convert.hpp"

namespace plait::python {
namespace {

/// The deleter of a tensor's state, for as long as that tensor is a list's stand-in.
struct ListValues {
  Tensor rounded;
  Tensor exact;

  void operator()(const Tensor::State* /*state*/) { rounded = exact = {}; }
};

}  // namespace

Kind kind_of(DType dtype) {
  if (dtype == DType::boolean) return Kind::boolean;
  return dtype < DType::f16 ? Kind::integer : Kind::real;
}

bool is_signed_integer(DType dtype) { return dtype >= DType::i8 && dtype <= DType::i64; }

std::optional<DType> try_promote(DType a, DType b) {
  if (a == b) return a;
  if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
  if (is_signed_integer(a) == is_signed_integer(b)) {
    if (byte_size(a) == byte_size(b)) return DType::f32;  // Of f16 and bf16.
    return byte_size(a) > byte_size(b) ? a : b;
  }
  if (is_signed_integer(b)) std::swap(a, b);
  for (const DType wide : {DType::i16, DType::i32, DType::i64}) {
    if (byte_size(wide) >= byte_size(a) && byte_size(wide) > byte_size(b)) return wide;
  }
  return std::nullopt;
}

DType promote(DType a, DType b) {
  if (const std::optional<DType> both = try_promote(a, b)) return *both;
  fail_type(std::string("no dtype holds both ") + standard_name(a) + " and " + standard_name(b) +
            "; convert one with astype()");
}

DType result_dtype(std::span<const Operand> operands) {
  // From the latest kind down, so that a float spares u64 and i64 from meeting in any order.
  for (const Kind kind : {Kind::real, Kind::integer}) {
    std::optional<DType> of_tensors;
    bool has_number = false;
    for (const Operand& x : operands) {
      if (kind_of(x.dtype()) != kind) continue;
      if (x.is_tensor()) of_tensors = promote(of_tensors.value_or(x.dtype()), x.dtype());
      has_number = has_number || !x.is_tensor();
    }
    if (of_tensors) return *of_tensors;
    if (has_number) return kind == Kind::real ? default_float : default_integer;
  }
  return DType::boolean;
}

Tensor with_exact_values(const Tensor& rounded, Tensor exact) {
  return Tensor({rounded.state().get(), ListValues{rounded, std::move(exact)}});
}

bool has_exact_values(const Tensor& x) {
  return std::get_deleter<ListValues>(x.state()) != nullptr;
}

Tensor as_dtype(const Operand& x, DType dtype) {
  Tensor tensor = x.to_tensor(dtype);
  if (const auto* list = std::get_deleter<ListValues>(tensor.state())) {
    tensor = Tensor(dtype == DType::f64 ? list->exact : list->rounded);
  }
  return tensor.dtype() == dtype ? tensor : cast(tensor, dtype);
}

std::vector<Tensor> as_dtype(const std::vector<Operand>& operands, DType dtype) {
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (const Operand& x : operands) tensors.push_back(as_dtype(x, dtype));
  return tensors;
}

Tensor as_tensor(const Operand& x) { return as_dtype(x, result_dtype({&x, 1})); }
Tensor as_argument(const Operand& x) { return x.to_tensor(result_dtype({&x, 1})); }

std::pair<Tensor, Tensor> promoted(const Operand& a, const Operand& b) {
  const DType dtype = result_dtype(std::array{a, b});
  return {as_dtype(a, dtype), as_dtype(b, dtype)};
}

std::pair<Tensor, Tensor> promoted_to_float(const Operand& a, const Operand& b) {
  const DType dtype = result_dtype(std::array{a, b, Operand(0.0)});
  return {as_dtype(a, dtype), as_dtype(b, dtype)};
}

}  // namespace plait::python
