#pragma once

// The dtype of a result, as in the array API standard. C++'s ops refuse to mix dtypes, so a binding
// casts its operands first.
//
// Where the standard says nothing: a bool gives way to any number and an integer to any float,
// f16 with bf16 gives f32, and u64 with a signed integer is an error.

#include <plait/tensor.hpp>

#include <optional>
#include <span>
#include <utility>

namespace plait::python {

/// What Python's numbers become where no tensor has a dtype for them.
constexpr DType default_float = DType::f32;
constexpr DType default_integer = DType::i64;

/// Each gives way to those after it.
enum class Kind : std::uint8_t { boolean, integer, real };

Kind kind_of(DType dtype);
bool is_signed_integer(DType dtype);

/// Nothing if no dtype holds both.
std::optional<DType> try_promote(DType a, DType b);
/// The same, but it throws.
DType promote(DType a, DType b);

/// That of the tensors. A number counts only if it is of a later kind than all of them.
DType result_dtype(std::span<const Operand> operands);

/// `rounded`, which has been made of a list of Python's floats. It counts as the f32 that it is,
/// but `as_dtype` gives `exact` for f64, so that `[0.1]` loses no digits beside such a tensor.
Tensor with_exact_values(const Tensor& rounded, Tensor exact);
bool has_exact_values(const Tensor& x);

/// Casts a tensor, if it has another dtype. Throws for a number that does not fit.
Tensor as_dtype(const Operand& x, DType dtype);
std::vector<Tensor> as_dtype(const std::vector<Operand>& operands, DType dtype);
/// A tensor as it is, or a number in its default dtype.
Tensor as_tensor(const Operand& x);
/// The same, but a list keeps its exact values, as an argument that is yet to be promoted.
Tensor as_argument(const Operand& x);
/// Both in their `result_dtype`.
std::pair<Tensor, Tensor> promoted(const Operand& a, const Operand& b);
/// The same, but integers and bools become `default_float`, as for `/`.
std::pair<Tensor, Tensor> promoted_to_float(const Operand& a, const Operand& b);

}  // namespace plait::python
