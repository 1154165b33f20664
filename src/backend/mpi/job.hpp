#pragma once

#include <cstddef>
#include <functional>
#include <mutex>

#include "backend/mpi/api.hpp"

namespace plait::backend::mpi {

/// This process, among those that were started together.
///
/// One that exits with status 0 says goodbye to the others, so that none waits for it for ever.
/// With any other status it leaves without a word, and the launcher ends them all.
class Job {
 public:
  /// Null unless `mpirun` has started this process, or the program has started MPI.
  static Job* instance();
  /// What this thread asks while it waits; null for nothing.
  static const std::function<bool()>*& should_stop();

  Job();

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] int rank() const { return rank_; }
  /// All that follows needs it. Throws if a wait has been given up.
  [[nodiscard]] std::unique_lock<std::mutex> lock();

  void send(const void* data, std::size_t bytes, int to, int tag);
  void receive(void* data, std::size_t bytes, int from, int tag);
  /// Waits for all ranks, and gives the greatest of each of their words. If any is to stop, all
  /// throw `Stopped`.
  std::vector<std::int64_t> greatest(std::vector<std::int64_t> words);
  /// Only after that. `type` is C's name for the elements.
  void sum(const void* from, void* to, std::size_t count, std::size_t width,
           const std::string& type);

 private:
  [[nodiscard]] bool has_ended() const;
  void require_running() const;
  static void leave(int status, void* job);
  void wait(Handle request, int peer);

  Api api_;
  Handle communicator_ = nullptr;
  int size_ = 1;
  int rank_ = 0;
  std::mutex mutex_;
  /// A request is under way. If its wait has ended early, MPI must not be called again: it would
  /// use memory that is gone.
  bool is_waiting_ = false;
};

}  // namespace plait::backend::mpi
