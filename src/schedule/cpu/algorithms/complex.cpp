#include "schedule/cpu/algorithms/complex.hpp"

#include <array>
#include <cmath>
#include <numbers>

namespace plait::schedule::cpu {
namespace {

double angle_of(std::size_t power, std::size_t order) {
  return 2 * std::numbers::pi * static_cast<double>(power % order) / static_cast<double>(order);
}

}  // namespace

Complex ComplexMath::literal(double real, double imaginary) const {
  return {builder_.literal(Scalar::from_double(DType::f64, real)),
          builder_.literal(Scalar::from_double(DType::f64, imaginary))};
}

Complex ComplexMath::load(const ComplexArray& array, const Expr& position, int lanes) const {
  return {builder_.load({array.buffer, position}, lanes),
          builder_.load({array.buffer, array.plane + position}, lanes)};
}

void ComplexMath::store(const ComplexArray& array, const Expr& position, const Complex& z) const {
  builder_.store({array.buffer, position}, z.real);
  builder_.store({array.buffer, array.plane + position}, z.imaginary);
}

Complex ComplexMath::sum(const Complex& a, const Complex& b) const {
  return {builder_.binary(BinaryOp::add, a.real, b.real),
          builder_.binary(BinaryOp::add, a.imaginary, b.imaginary)};
}

Complex ComplexMath::difference(const Complex& a, const Complex& b) const {
  return {builder_.binary(BinaryOp::sub, a.real, b.real),
          builder_.binary(BinaryOp::sub, a.imaginary, b.imaginary)};
}

Complex ComplexMath::product(const Complex& a, const Complex& b) const {
  const Complex part = scaled(a, b.imaginary);
  return {builder_.multiply_add(a.real, b.real, builder_.unary(UnaryOp::neg, part.imaginary)),
          builder_.multiply_add(a.imaginary, b.real, part.real)};
}

Complex ComplexMath::scaled(const Complex& z, Register factor) const {
  return {builder_.binary(BinaryOp::mul, z.real, factor),
          builder_.binary(BinaryOp::mul, z.imaginary, factor)};
}

Complex ComplexMath::conjugate(const Complex& z) const {
  return {z.real, builder_.unary(UnaryOp::neg, z.imaginary)};
}

Complex ComplexMath::times_minus_i(const Complex& z) const {
  return conjugate({z.imaginary, z.real});
}

Complex ComplexMath::plus_multiple(const Complex& total, const Complex& z, double factor) const {
  const Register scale = builder_.literal(z.real, factor);
  return {builder_.multiply_add(z.real, scale, total.real),
          builder_.multiply_add(z.imaginary, scale, total.imaginary)};
}

std::vector<Complex> ComplexMath::butterfly(const std::vector<Complex>& x) const {
  const std::size_t size = x.size();
  if (size % 2 == 1) return odd_butterfly(x);
  std::array<std::vector<Complex>, 2> halves;
  for (std::size_t i = 0; i < size; ++i) halves[i % 2].push_back(x[i]);
  const std::vector<Complex> even = butterfly(halves[0]);
  const std::vector<Complex> odd = butterfly(halves[1]);
  std::vector<Complex> y(size);
  for (std::size_t k = 0; k < size / 2; ++k) {
    Complex turned = odd[k];
    if (4 * k == size) {
      turned = times_minus_i(turned);
    } else if (k > 0) {
      const double angle = angle_of(k, size);
      turned = product(turned, literal(std::cos(angle), -std::sin(angle)));
    }
    y[k] = sum(even[k], turned);
    y[k + size / 2] = difference(even[k], turned);
  }
  return y;
}

/// Terms `j` and `size - j` have the same cosines and opposite sines, as do those two results.
std::vector<Complex> ComplexMath::odd_butterfly(const std::vector<Complex>& x) const {
  const std::size_t size = x.size();
  std::vector<Complex> y = x;
  std::vector<Complex> sums(size);
  std::vector<Complex> differences(size);
  for (std::size_t j = 1; 2 * j < size; ++j) {
    sums[j] = sum(x[j], x[size - j]);
    differences[j] = difference(x[j], x[size - j]);
    y[0] = sum(y[0], sums[j]);
  }
  for (std::size_t k = 1; 2 * k < size; ++k) {
    Complex cosines = x[0];
    Complex sines =
        scaled(differences[1], builder_.literal(x[0].real, std::sin(angle_of(k, size))));
    for (std::size_t j = 1; 2 * j < size; ++j) {
      const double angle = angle_of(j * k, size);
      cosines = plus_multiple(cosines, sums[j], std::cos(angle));
      if (j > 1) sines = plus_multiple(sines, differences[j], std::sin(angle));
    }
    sines = times_minus_i(sines);
    y[k] = sum(cosines, sines);
    y[size - k] = difference(cosines, sines);
  }
  return y;
}

}  // namespace plait::schedule::cpu
