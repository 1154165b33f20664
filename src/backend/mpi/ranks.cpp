#include "backend/mpi/ranks.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "backend/mpi/job.hpp"
#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace plait::backend::mpi {
namespace {

/// Goes before the elements of an array.
struct Envelope {
  /// The array is then a message's text.
  std::int64_t is_failure = 0;
  std::int64_t dtype = 0;
  std::int64_t rank = 0;
  std::array<std::int64_t, most_axes> shape = {};
};

Job& job_with(int peer) {
  if (peer < 0 || peer >= count()) {
    fail("there is no rank {}: {}", peer,
         count() == 1 ? "this is the only process; mpirun starts more"
                      : fmt::format("there are {}", count()));
  }
  if (peer == own_rank()) fail("rank {} cannot send to itself, or receive from itself", peer);
  return *Job::instance();
}

void post(const Array& array, bool is_failure, int to, Channel channel) {
  Envelope envelope = {is_failure ? 1 : 0, static_cast<int>(array.dtype()),
                       std::ssize(array.shape())};
  std::ranges::copy(array.shape(), envelope.shape.begin());
  const void* const elements = array.data();
  Job& job = job_with(to);
  const auto lock = job.lock();
  job.send(&envelope, sizeof(envelope), to, static_cast<int>(channel));
  job.send(elements, array.bytes(), to, static_cast<int>(channel));
}

std::string c_name(DType dtype) {
  if (byte_size(dtype) < 4) fail("ranks cannot sum {}", to_string(dtype));
  if (is_integer(dtype))
    return fmt::format("{}int{}_t", is_signed_integer(dtype) ? "" : "u", 8 * byte_size(dtype));
  return dtype == DType::f32 ? "float" : "double";
}

}  // namespace

int count() { return Job::instance() != nullptr ? Job::instance()->size() : 1; }
int own_rank() { return Job::instance() != nullptr ? Job::instance()->rank() : 0; }

void send(const Array& array, int to, Channel channel) { post(array, false, to, channel); }

void send_failure(const std::string& message, int to, Channel channel) {
  post(Array::view(DType::u8, {std::ssize(message)}, message.data()), true, to, channel);
}

Array receive(int from, Channel channel) {
  Job& job = job_with(from);
  const auto lock = job.lock();
  Envelope envelope;
  job.receive(&envelope, sizeof(envelope), from, static_cast<int>(channel));
  Array array = Array::allocate(all_dtypes.at(envelope.dtype),
                                {envelope.shape.begin(), envelope.shape.begin() + envelope.rank});
  job.receive(array.data(), array.bytes(), from, static_cast<int>(channel));
  if (envelope.is_failure == 0) return array;
  fail("rank {}: {}", from,
       std::string_view(static_cast<const char*>(array.data()), array.bytes()));
}

void all_reduce(const Array& x, Array& sum, std::int64_t mark) {
  const std::string type = c_name(x.dtype());
  Job& job = *Job::instance();
  const auto lock = job.lock();
  const std::int64_t dtype = static_cast<int>(x.dtype());
  const std::vector<std::int64_t> call = {mark, -mark, dtype, -dtype, x.size(), -x.size()};
  const std::vector<std::int64_t> greatest = job.greatest(call);
  for (std::size_t i = 0; i < call.size(); i += 2) {
    if (greatest[i] == -greatest[i + 1]) continue;
    fail("the ranks differ: rank {} sums {}, and another sums something else", job.rank(),
         type_text(x));
  }
  job.sum(x.data(), sum.data(), x.size(), byte_size(x.dtype()), type);
}

std::vector<Array> from_rank_zero(const std::function<std::vector<Array>()>& make) {
  std::vector<Array> arrays;
  if (own_rank() != 0) {
    arrays.resize(receive(0, Channel::plait).to_vector<std::uint64_t>().at(0));
    for (Array& array : arrays) array = receive(0, Channel::plait);
    return arrays;
  }
  try {
    arrays = make();
  } catch (const std::exception& error) {
    for (int to = 1; to < count(); ++to) send_failure(error.what(), to, Channel::plait);
    throw;
  }
  for (int to = 1; to < count(); ++to) {
    send(Array::from<std::uint64_t>({arrays.size()}, {}), to, Channel::plait);
    for (const Array& array : arrays) send(array, to, Channel::plait);
  }
  return arrays;
}

Impatience::Impatience(const std::function<bool()>& should_stop)
    : outer_(std::exchange(Job::should_stop(), should_stop ? &should_stop : nullptr)) {}

Impatience::~Impatience() { Job::should_stop() = outer_; }

}  // namespace plait::backend::mpi
