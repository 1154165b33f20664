#pragma once

// Complex numbers of f64, in registers and in scratch memory. Their two parts lie apart, so that
// arithmetic needs no shuffles.

#include <vector>

#include "schedule/cpu/algorithms/procedures.hpp"

namespace plait::schedule::cpu {

struct Complex {
  Register real;
  Register imaginary;
};

/// The real parts are at the start of `buffer`, and the imaginary ones `plane` elements on.
struct ComplexArray {
  loop::Buffer buffer;
  Expr plane;
};

class ComplexMath {
 public:
  explicit ComplexMath(loop::Builder& builder) : builder_(builder) {}

  [[nodiscard]] Complex literal(double real, double imaginary) const;
  [[nodiscard]] Complex load(const ComplexArray& array, const Expr& position, int lanes = 1) const;
  void store(const ComplexArray& array, const Expr& position, const Complex& z) const;

  [[nodiscard]] Complex sum(const Complex& a, const Complex& b) const;
  [[nodiscard]] Complex difference(const Complex& a, const Complex& b) const;
  [[nodiscard]] Complex product(const Complex& a, const Complex& b) const;
  [[nodiscard]] Complex scaled(const Complex& z, Register factor) const;
  [[nodiscard]] Complex conjugate(const Complex& z) const;
  [[nodiscard]] Complex times_minus_i(const Complex& z) const;

  /// The DFT of a few numbers, written out.
  [[nodiscard]] std::vector<Complex> butterfly(const std::vector<Complex>& x) const;

 private:
  [[nodiscard]] std::vector<Complex> odd_butterfly(const std::vector<Complex>& x) const;
  [[nodiscard]] Complex plus_multiple(const Complex& total, const Complex& z, double factor) const;

  loop::Builder& builder_;
};

}  // namespace plait::schedule::cpu
