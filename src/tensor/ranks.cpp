#include "backend/mpi/ranks.hpp"

#include <plait/ranks.hpp>

#include "ops/all_reduce.hpp"
#include "tensor/transforms/derivative.hpp"

namespace plait {

std::vector<Tensor> detail::all_reduce(const std::vector<Tensor>& tensors, Where where) {
  for (const Tensor& x : tensors) tensor::assigned(x, "all_reduce", "an operand", where);
  // A gradient that is missing here is summed all the same, as another rank may have it.
  const auto sum = [&](const tensor::Values& operands) {
    tensor::Values sums = ops::all_reduce_in_buckets(operands);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if (tensor::ask_vanishing(tensors[i]).is_missing)
        sums[i] = transform::missing_gradient(sums[i]);
    }
    return sums;
  };
  return tensor::make_tensors(tensors, tensor::names_of(tensors), where, sum);
}

int ranks::count() { return backend::mpi::count(); }
int ranks::own() { return backend::mpi::own_rank(); }

void ranks::send(const Array& array, int to) {
  backend::mpi::send(array, to, backend::mpi::Channel::user);
}
Array ranks::receive(int from) { return backend::mpi::receive(from, backend::mpi::Channel::user); }

}  // namespace plait
