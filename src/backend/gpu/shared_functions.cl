// Functions for kernels, in what OpenCL C and CUDA C++ have in common.

// The first item to fail fills in the `FailureReport` of runtime/abi.hpp.
FUNCTION void report(GLOBAL i32* status, i32 code, i64 value) {
  if (COMPARE_EXCHANGE(status, 0, code) == 0) ((GLOBAL i64*)status)[1] = value;
}

FUNCTION i32 min_i32(i32 a, i32 b) { return a < b ? a : b; }
FUNCTION i32 max_i32(i32 a, i32 b) { return a > b ? a : b; }
FUNCTION i64 min_i64(i64 a, i64 b) { return a < b ? a : b; }
FUNCTION i64 max_i64(i64 a, i64 b) { return a > b ? a : b; }

FUNCTION i64 floor_div(i64 a, i64 b) {
  if (b == 0 || b == -1) return (i64)(0 - (u64)a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

FUNCTION i64 floor_mod(i64 a, i64 b) { return (i64)((u64)a - (u64)floor_div(a, b) * (u64)b); }

FUNCTION u64 power(u64 base, u64 exponent) {
  u64 result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) result *= (exponent & 1) != 0 ? base : 1;
  return result;
}

// f16 and bf16 are kept as their bits, since a device need not have either.

FUNCTION f32 f32_of_bf16(u16 x) { return f32_of_bits((u32)x << 16); }

FUNCTION u16 bf16_of_f32(f32 x) {
  const u32 bits = bits_of_f32(x);
  return (u16)(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

FUNCTION f32 f32_of_f16(u16 x) {
  const u32 size = x & 0x7fff;
  const u32 bits = size < 0x400 ? bits_of_f32((f32)size * 0x1p-24f)
                                : (size << 13) + (size < 0x7c00 ? 0x38000000 : 0x70000000);
  return f32_of_bits(bits | (u32)(x & 0x8000) << 16);
}

FUNCTION u16 f16_of_f32(f32 x) {
  const u32 sign = bits_of_f32(x) >> 16 & 0x8000;
  const u32 size = bits_of_f32(x) & 0x7fffffff;
  if (size >= 0x477ff000) return (u16)(sign | (x != x ? 0x7e00 : 0x7c00));
  if (size < 0x38800000) return (u16)(sign | (u32)rint(fabs(x) * 0x1p24f));
  return (u16)(sign | (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13);
}

#ifdef HAS_F64
// Of the two f32 around an inexact number, the odd one: rounding that again errs only once.
FUNCTION f32 odd_f32_of_f64(f64 x) {
  const f32 nearest = (f32)x;
  if ((f64)nearest == x || x != x) return nearest;
  return f32_of_bits((bits_of_f32(nearest) - (fabs((f64)nearest) > fabs(x) ? 1 : 0)) | 1);
}
#endif

