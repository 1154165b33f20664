#pragma once

namespace plait {

/// Lambdas joined into one visitor of a `std::variant`.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace plait
