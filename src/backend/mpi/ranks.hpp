#pragma once

// The MPI back end. It is loaded only in a process that a launcher has started, on first use.

#include <plait/array.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace plait::backend::mpi {

int count();
int own_rank();

/// Messages of one channel arrive in order, and never in another.
enum class Channel : std::uint8_t { user, plait };

void send(const Array& array, int to, Channel channel);
/// Takes the place of an array, and makes its `receive` throw.
void send_failure(const std::string& message, int to, Channel channel);
Array receive(int from, Channel channel);

/// Throws on all ranks unless they have the same `mark`, dtype and size. For dtypes of 32 bits or
/// more.
void all_reduce(const Array& x, Array& sum, std::int64_t mark);

/// Gives each rank what `make` gives on rank 0, or throws on each what it has thrown there.
std::vector<Array> from_rank_zero(const std::function<std::vector<Array>()>& make);

/// While it lives, this thread asks `should_stop` as it waits for other ranks, and throws
/// `Stopped`. After that, nothing more can be sent or received.
class Impatience {
 public:
  explicit Impatience(const std::function<bool()>& should_stop);
  Impatience(const Impatience&) = delete;
  Impatience& operator=(const Impatience&) = delete;
  ~Impatience();

 private:
  const std::function<bool()>* outer_;
};

}  // namespace plait::backend::mpi
