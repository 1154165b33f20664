#pragma once

// Test data for any dtype, and the comparison of results.

#include <plait/array.hpp>

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "base/scalar.hpp"
#include "sym/expr.hpp"

namespace plait::test {

using Random = std::mt19937_64;

/// What the elements of a sample are like.
struct Fill {
  enum class Kind : std::uint8_t {
    /// Whole numbers from `low` to `high`, wrapped into an integer dtype. Sums and products of
    /// small ones are exact in any order, so results need no tolerance.
    integers,
    /// Like `integers`, with a rare NaN, infinity or integer extreme.
    spiked,
    /// Anywhere from `low` to `high`.
    reals,
    /// Like `reals`, with a NaN and an infinity in every 9,001 elements.
    holed,
    /// 1 or -1, and rarely more: long products stay exact and nonzero.
    factors,
    /// Random bits for an integer dtype, and `integers` for a float.
    exact,
    /// The dtype's awkward values in turn, then random bits.
    special,
    /// Pairs each awkward value with each one of a `special` sample, then random bits.
    special_partner,
  };

  Kind kind = Kind::exact;
  sym::Expr low = -3;
  sym::Expr high = 3;
};

inline Fill integers(const sym::Expr& low, const sym::Expr& high) {
  return {Fill::Kind::integers, low, high};
}
inline Fill reals(int low, int high) { return {Fill::Kind::reals, low, high}; }
inline const Fill spiked = {Fill::Kind::spiked};
inline const Fill factors = {Fill::Kind::factors};
inline const Fill special = {Fill::Kind::special};
inline const Fill special_partner = {Fill::Kind::special_partner};

/// `special` and `special_partner` have met in every pair after this many elements.
inline constexpr std::int64_t special_pairs = 31 * 31;

Array sample(DType dtype, std::vector<std::int64_t> shape, const Fill& fill, Random& random,
             const sym::Values& values = {});

/// How far a float may be from the expected one: within either bound. NaN matches only NaN, and
/// other dtypes must be equal.
struct Tolerance {
  std::uint64_t ulps = 0;
  double absolute = 0;
  /// Whether 0 and -0 differ.
  bool signed_zeros = false;
  /// This share of the largest finite expected magnitude is added to `absolute`.
  double of_largest = 0;
};

/// The steps from one float to another of its dtype; neither is NaN.
std::uint64_t ulps_between(Scalar a, Scalar b);

/// Empty if the arrays agree, and otherwise says where they do not.
std::string difference(const Array& actual, const Array& expected, const Tolerance& tolerance = {});

}  // namespace plait::test
