#include "backend/mpi/ranks.hpp"

#include <plait/ranks.hpp>

#include "ir/all_reduce.hpp"
#include "tensor/derivative.hpp"

namespace plait {

std::vector<Tensor> detail::all_reduce(const std::vector<Tensor>& tensors, Where where) {
  for (const Tensor& x : tensors) tensor::assigned(x, "all_reduce", "an operand", where);
  return tensor::make_tensors(tensors, tensor::names_of(tensors), where, ir::all_reduce_in_buckets);
}

int ranks::count() { return backend::mpi::count(); }
int ranks::own() { return backend::mpi::own_rank(); }

void ranks::send(const Array& array, int to) {
  backend::mpi::send(array, to, backend::mpi::Channel::user);
}
Array ranks::receive(int from) { return backend::mpi::receive(from, backend::mpi::Channel::user); }

}  // namespace plait
