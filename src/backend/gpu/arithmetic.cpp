#include "backend/gpu/arithmetic.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace plait::backend::gpu {
namespace {

using fmt::format;
using std::string;

bool is_half(DType dtype) { return widened(dtype) != dtype; }
int bits_in(DType dtype) { return 8 * static_cast<int>(byte_size(dtype)); }

/// As an unsigned word, in which arithmetic wraps.
string word(DType dtype, const string& x) {
  return format("(u{}){}", std::max(bits_in(dtype), 32), x);
}

string integer_division(BinaryOp op, DType dtype, const string& a, const string& b) {
  const string plain = format("{} {} {}", a, op == BinaryOp::div ? '/' : '%', b);
  if (!is_signed_integer(dtype)) return format("{} == 0 ? 0 : {}", b, plain);
  const string by_minus_one =
      op == BinaryOp::div ? format("({})(0 - {})", to_string(dtype), word(dtype, a)) : "0";
  return format("{0} == 0 ? 0 : {0} == -1 ? {1} : {2}", b, by_minus_one, plain);
}

string integer_power(DType dtype, const string& a, const string& b) {
  string power = format("power((u64){}, (u64){})", a, b);
  if (!is_signed_integer(dtype)) return power;
  return format("{0} < 0 && {1} != 1 && {1} != -1 ? 0 : {2}", b, a, power);
}

string shift(BinaryOp op, DType dtype, const string& x, const string& count) {
  const string shifted = op == BinaryOp::shift_left ? word(dtype, x) + " << " : x + " >> ";
  return format("(u{0}){1} >= {0} ? 0 : {2}{1}", bits_in(dtype), count, shifted);
}

string saturated(DType from, DType to, const string& x) {
  const Traits limits = traits(to);
  const auto as_float = [&](Scalar limit) { return literal_text(cast(limit, from)); };
  return format("{0} != {0} ? 0 : {0} <= {1} ? {2} : {0} >= {3} ? {4} : ({5}){0}", x,
                as_float(limits.lowest), literal_text(limits.lowest), as_float(limits.highest),
                literal_text(limits.highest), to_string(to));
}

}  // namespace

string register_type(DType dtype) { return string(to_string(is_half(dtype) ? DType::u16 : dtype)); }
string memory_type(DType dtype) { return dtype == DType::boolean ? "u8" : register_type(dtype); }

string literal_text(Scalar value) {
  const DType dtype = value.dtype();
  if (is_signed_integer(dtype) && bits_in(dtype) < 64) return format("({})", value.to_integer());
  if (!is_float(dtype) || is_half(dtype))
    return format("({}){}u", register_type(dtype), value.bits());
  if (!std::isfinite(value.to_double()))
    return format("{}_of_bits({:#x}u)", to_string(dtype), value.bits());
  return format("({:a}{})", value.to_double(), dtype == DType::f32 ? "f" : "");
}

string unary_text(UnaryOp op, DType dtype, const string& x) {
  string negated = is_float(dtype) ? "-" + x : "0 - " + word(dtype, x);
  if (op == UnaryOp::neg) return negated;
  if (op == UnaryOp::bit_not) return (dtype == DType::boolean ? "!" : "~") + x;
  if (is_float(dtype)) {
    return format("{}({})",
                  op == UnaryOp::abs     ? "fabs"
                  : op == UnaryOp::round ? "rint"
                                         : to_string(op),
                  x);
  }
  if (op == UnaryOp::abs && is_signed_integer(dtype)) {
    return format("{} < 0 ? {} : {}", x, negated, word(dtype, x));
  }
  return op < UnaryOp::sqrt ? x
                            : saturated(DType::f64, dtype, format("{}((f64){})", to_string(op), x));
}

string binary_text(BinaryOp op, DType dtype, const string& a, const string& b) {
  const bool is_real = is_float(dtype);
  const auto infix = [&](char sign) {
    return is_real ? format("{} {} {}", a, sign, b)
                   : format("{} {} {}", word(dtype, a), sign, word(dtype, b));
  };
  const auto choice = [&](char sign) {
    return format("{1} {2} {0}{3} ? {1} : {0}", a, b, sign,
                  is_real ? format(" || {0} != {0}", b) : "");
  };
  switch (op) {
    case BinaryOp::add: return infix('+');
    case BinaryOp::sub: return infix('-');
    case BinaryOp::mul: return infix('*');
    case BinaryOp::div: return is_real ? infix('/') : integer_division(op, dtype, a, b);
    case BinaryOp::rem:
      return is_real ? format("fmod({}, {})", a, b) : integer_division(op, dtype, a, b);
    case BinaryOp::pow: return is_real ? format("pow({}, {})", a, b) : integer_power(dtype, a, b);
    case BinaryOp::max: return choice('>');
    case BinaryOp::min: return choice('<');
    case BinaryOp::bit_and: return infix('&');
    case BinaryOp::bit_or: return infix('|');
    case BinaryOp::bit_xor: return infix('^');
    default: return shift(op, dtype, a, b);
  }
}

string compare_text(CompareOp op, const string& a, const string& b) {
  constexpr std::array signs = {"==", "!=", "<", "<=", ">", ">="};
  return format("{} {} {}", a, signs.at(static_cast<std::size_t>(op)), b);
}

string cast_text(DType from, DType to, const string& x) {
  if (from == to) return x;
  if (is_half(from)) return cast_text(DType::f32, to, format("f32_of_{}({})", to_string(from), x));
  if (to == DType::boolean) return x + " != 0";
  if (is_half(to)) {
    // An integer that f32 cannot hold is far beyond the largest f16.
    const bool is_exact =
        from == DType::f32 || bits_in(from) <= 16 || (to == DType::f16 && !is_float(from));
    const string narrowed = is_exact ? "(f32)" + x : format("odd_f32_of_f64((f64){})", x);
    return format("{}_of_f32({})", to_string(to), narrowed);
  }
  return is_float(from) && !is_float(to) ? saturated(from, to, x) : x;
}

string bitcast_text(DType from, DType to, const string& x) {
  if (is_float(from) && !is_half(from)) return format("bits_of_{}({})", to_string(from), x);
  if (is_float(to) && !is_half(to)) return format("{}_of_bits({})", to_string(to), word(from, x));
  return x;
}

}  // namespace plait::backend::gpu
