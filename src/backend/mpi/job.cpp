#include "backend/mpi/job.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <optional>

#include "base/error.hpp"

namespace plait::backend::mpi {
namespace {

/// Above those of the channels.
constexpr int goodbye_tag = 100;
/// MPI counts in an int.
constexpr std::size_t largest_piece = std::size_t{1} << 30;

constexpr const char* stopped_text = "the wait for other ranks was stopped";

bool wants_to_stop() { return Job::should_stop() != nullptr && (*Job::should_stop())(); }

void check(int status, const char* action) {
  if (status != 0) fail("MPI cannot {}: error {}", action, status);
}

/// Whether the program has started an MPI of its own accord.
bool has_started_mpi() {
  int (*const is_initialized)(int*) = platform::symbol_of_process("MPI_Initialized");
  int answer = 0;
  return is_initialized != nullptr && is_initialized(&answer) == 0 && answer != 0;
}

/// Slurm sets `PMIX_RANK` for any task, so that alone does not make a process one of a job's ranks.
std::unique_ptr<Job> join_if_launched() {
  const bool has_open_mpi = platform::symbol_of_process("ompi_mpi_comm_world").value != nullptr;
  if (has_open_mpi && has_started_mpi()) return std::make_unique<Job>();

  if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr) {
    if (has_open_mpi || platform::symbol_of_process("MPI_Init").value == nullptr)
      return std::make_unique<Job>();
    fail("this program links another MPI; Plait needs Open MPI");
  }
  if (const char* const size = std::getenv("PMI_SIZE"); size != nullptr && std::atoi(size) > 1) {
    fail("another MPI's launcher has started this process; Plait needs Open MPI's mpirun");
  }
  return nullptr;
}

}  // namespace

Job* Job::instance() {
  static Job* const job = join_if_launched().release();
  return job;
}

const std::function<bool()>*& Job::should_stop() {
  thread_local const std::function<bool()>* asked = nullptr;
  return asked;
}

Job::Job() {
  int was_initialized = 0;
  int threading = 0;
  check(api_.is_initialized(&was_initialized), "start");
  if (was_initialized == 0)
    check(api_.initialize(nullptr, nullptr, threads_take_turns, &threading), "start");
  require_running();
  check(api_.duplicate(api_.world, &communicator_), "start");
  check(api_.set_error_handler(communicator_, api_.errors_return), "start");
  check(api_.get_size(communicator_, &size_), "start");
  check(api_.get_rank(communicator_, &rank_), "start");
  // A program that has started MPI itself also ends it.
  if (was_initialized == 0) on_exit(leave, this);
}

std::unique_lock<std::mutex> Job::lock() {
  std::unique_lock turn(mutex_);
  require_running();
  if (is_waiting_) fail("the ranks are out of step, since a wait for one has been given up");
  return turn;
}

void Job::send(const void* data, std::size_t bytes, int to, int tag) {
  for (std::size_t done = 0; done < bytes; done += largest_piece) {
    const int count = static_cast<int>(std::min(bytes - done, largest_piece));
    Handle request = nullptr;
    check(api_.start_send(static_cast<const std::byte*>(data) + done, count, api_.byte, to, tag,
                          communicator_, &request),
          "send");
    wait(request, to);
  }
}

void Job::receive(void* data, std::size_t bytes, int from, int tag) {
  for (std::size_t done = 0; done < bytes; done += largest_piece) {
    const int count = static_cast<int>(std::min(bytes - done, largest_piece));
    Handle request = nullptr;
    check(api_.start_receive(static_cast<std::byte*>(data) + done, count, api_.byte, from, tag,
                             communicator_, &request),
          "receive");
    wait(request, from);
  }
}

std::vector<std::int64_t> Job::greatest(std::vector<std::int64_t> words) {
  // A sum cannot be given up, so a rank that wants to stop says so here, and then none starts one.
  words.push_back(wants_to_stop() ? 1 : 0);
  std::vector<std::int64_t> result(words.size());
  Handle request = nullptr;
  check(api_.start_all_reduce(words.data(), result.data(), static_cast<int>(words.size()),
                              api_.library["ompi_mpi_int64_t"], api_.max, communicator_, &request),
        "meet");
  wait(request, any_source);
  if (result.back() != 0) {
    is_waiting_ = true;
    throw Stopped(stopped_text);
  }
  result.pop_back();
  return result;
}

void Job::sum(const void* from, void* to, std::size_t count, std::size_t width,
              const std::string& type) {
  Handle element = api_.library[("ompi_mpi_" + type).c_str()];
  for (std::size_t done = 0; done < count; done += largest_piece / width) {
    check(api_.all_reduce(static_cast<const std::byte*>(from) + done * width,
                          static_cast<std::byte*>(to) + done * width,
                          static_cast<int>(std::min(count - done, largest_piece / width)), element,
                          api_.sum, communicator_),
          "reduce");
  }
}

bool Job::has_ended() const {
  int answer = 0;
  return api_.is_finalized(&answer) != 0 || answer != 0;
}

void Job::require_running() const {
  if (has_ended()) fail("the program has called MPI_Finalize, so the ranks can no longer meet");
}

void Job::leave(int status, void* job) {
  const Job& self = *static_cast<const Job*>(job);
  if (status != 0 || self.is_waiting_ || self.has_ended()) return;
  for (int peer = 0; peer < self.size_; ++peer) {
    if (peer != self.rank_)
      self.api_.send(nullptr, 0, self.api_.byte, peer, goodbye_tag, self.communicator_);
  }
  self.api_.finalize();
}

void Job::wait(Handle request, int peer) {
  // What a rank has sent before its goodbye may take a moment longer to come through.
  constexpr std::chrono::seconds grace(2);
  // A rank that arrives within this time has not yet been asked to stop, and counts on this one.
  constexpr std::chrono::milliseconds grace_to_stop(100);
  std::optional<std::chrono::steady_clock::time_point> deadline;
  std::optional<std::chrono::steady_clock::time_point> time_to_stop;
  is_waiting_ = true;
  for (int is_done = 0; check(api_.test(&request, &is_done, nullptr), "wait"), is_done == 0;) {
    int has_left = 0;
    check(api_.probe(peer, goodbye_tag, communicator_, &has_left, nullptr), "wait");
    if (has_left != 0 && !deadline) deadline = std::chrono::steady_clock::now() + grace;
    if (deadline && std::chrono::steady_clock::now() > *deadline) {
      fail("{} has ended, while rank {} waits for it",
           peer == any_source ? "a rank" : fmt::format("rank {}", peer), rank_);
    }
    if (!time_to_stop && wants_to_stop())
      time_to_stop = std::chrono::steady_clock::now() + grace_to_stop;
    if (time_to_stop && std::chrono::steady_clock::now() > *time_to_stop)
      throw Stopped(stopped_text);
  }
  is_waiting_ = false;
}

}  // namespace plait::backend::mpi
