#include "nn/adapt/fresh_values.hpp"

#include <cmath>
#include <random>

#include "base/scalar.hpp"

namespace plait::adapt {

Array kaiming_uniform(DType dtype, std::vector<std::int64_t> shape, std::int64_t fan_in,
                      std::uint64_t seed, std::string_view purpose) {
  // The standard fixes this engine and its seeding, but not its distributions.
  std::vector<std::uint64_t> words = {seed, seed >> 32};
  for (const unsigned char letter : purpose) words.push_back(letter);
  std::seed_seq sequence(words.begin(), words.end());
  std::mt19937 engine(sequence);

  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  Array values = Array::allocate(dtype, std::move(shape));
  for (std::int64_t i = 0; i < values.size(); ++i) {
    const double unit = (static_cast<double>(engine()) + 0.5) * 0x1p-31 - 1;
    set_element(values, i, Scalar::from_double(dtype, unit * bound));
  }
  return values;
}

}  // namespace plait::adapt
