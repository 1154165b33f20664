#pragma once

// The processes that `mpirun` starts. Without it a program is rank 0 of 1, and needs no MPI. To
// wait for a rank that has ended is an error.

#include <plait/array.hpp>
#include <plait/export.hpp>
#include <plait/tensor.hpp>
#include <plait/tree.hpp>

#include <vector>

namespace plait {
namespace detail {

PLAIT_API std::vector<Tensor> all_reduce(const std::vector<Tensor>& tensors, Where where);

}  // namespace detail

namespace ranks {

PLAIT_API int count();
/// That of this process, from 0.
PLAIT_API int own();

/// It may wait until rank `to` receives. Arrays from one rank arrive in order.
PLAIT_API void send(const Array& array, int to);
PLAIT_API Array receive(int from);

/// Each tensor of `tree`, summed over all ranks, which must make the same call. Small tensors
/// travel together. Outside a transform it runs at once.
template <class Tree>
Tree all_reduce(const Tree& tree, Where where = Where::current()) {
  return unflatten(tree, detail::all_reduce(flatten(tree), where));
}

}  // namespace ranks
}  // namespace plait
