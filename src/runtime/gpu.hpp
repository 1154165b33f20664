#pragma once

// A GPU, as all but its back end see it. It has one queue, which works in order.

#include <plait/array.hpp>
#include <plait/error.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/mirror.hpp"
#include "target/target.hpp"

namespace plait::runtime {

/// Never 0. Within one allocation, it counts bytes.
using GpuAddress = std::int64_t;

/// A routine of the loop IR. It takes its buffers, its integers, and the address of the status.
struct GpuKernel {
  std::string name;
  /// 0 for a `BlasProduct`.
  int group_size = 0;
  int buffers = 0;
  int integers = 0;

  [[nodiscard]] bool is_blas() const { return group_size == 0; }
};

/// The kernels of one program.
struct GpuCode {
  /// Source or machine code, as the device has it.
  std::string image;
  std::vector<GpuKernel> kernels;
  /// Whether any may set the status.
  bool can_fail = false;
};

struct GpuCommand {
  /// Stands for a copy, whose words are the two addresses, the target first, and the bytes.
  static constexpr int copy = -1;

  int kernel = copy;
  std::int64_t groups = 0;
  std::vector<std::int64_t> words;

  bool operator==(const GpuCommand&) const = default;
};
using GpuCommands = std::vector<GpuCommand>;

/// Loaded kernels. Their GPU must be locked while they are used.
class GpuModule {
 public:
  GpuModule() = default;
  GpuModule(const GpuModule&) = delete;
  GpuModule& operator=(const GpuModule&) = delete;
  virtual ~GpuModule() = default;

  /// Does not wait for them.
  virtual void submit(const GpuCommands& commands) = 0;
};

/// What `Gpu::load` throws if the program would run when scheduled for smaller groups.
class GroupTooLarge : public Error {
 public:
  GroupTooLarge(const std::string& message, int largest) : Error(message), group_size(largest) {}

  int group_size;
};

/// A driver's threads and handles do not pass to a child of `fork`, where it would hang or fail.
/// The first call for a kind of device notes the process, and a call in any other throws `Error`.
void require_no_fork_since_start(Device kind);

class GpuMemory;

/// Lasts as long as the process. Every failure is an `Error` that names it.
class Gpu {
 public:
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  virtual ~Gpu() = default;

  [[nodiscard]] const GpuTarget& target() const { return target_; }
  /// "cuda:0 (NVIDIA H100)".
  [[nodiscard]] std::string title() const;
  /// Keeps other threads' work out of the queue. All that follows takes it by itself.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(turn_); }

  /// Gives the image of kernels that `backend::print_kernels` has written.
  [[nodiscard]] virtual std::string compile(const std::string& source) const = 0;
  virtual std::unique_ptr<GpuModule> load(const GpuCode& code, bool tf32) = 0;

  /// Memory that was let go of is used again, the oldest first: so calls of one size see
  /// the same addresses.
  std::shared_ptr<GpuMemory> allocate(std::size_t bytes);
  /// Unloads `module` and gives that memory back to the driver, as soon as no other thread has its
  /// turn. It never waits: a call may be asking `should_stop`, which may need this thread's locks.
  void retire(std::unique_ptr<GpuModule> module);
  /// Does so for those that were retired during a turn which has now ended.
  void tidy_up();
  /// Gives back the large blocks that many calls have done without.
  void count_call();
  [[nodiscard]] std::size_t idle_bytes();
  /// The elements of `array` here; see base/mirror.hpp.
  std::shared_ptr<GpuMemory> copy_of(const Array& array);

  // The host's memory is done with when these return. The last two wait for the queue.
  virtual void write(GpuAddress to, const void* from, std::size_t bytes) = 0;
  virtual void read(void* to, GpuAddress from, std::size_t bytes) = 0;
  virtual void finish() = 0;

 protected:
  explicit Gpu(GpuTarget target) : target_(std::move(target)) {}

  /// Aligned to 64 bytes; absent if there is too little.
  virtual std::optional<GpuAddress> try_allocate(std::size_t bytes) = 0;
  virtual void deallocate(GpuAddress address) = 0;

 private:
  friend class GpuMemory;

  struct Block {
    std::size_t capacity;
    /// How many were made before it.
    std::int64_t number;
    GpuAddress address;
    /// How many calls had begun when it was let go of.
    std::int64_t idle_since = 0;

    auto operator<=>(const Block&) const = default;
  };

  Block new_block(std::size_t capacity);
  void release_idle_memory(const std::function<bool(const Block&)>& which = nullptr);
  std::optional<Block> take_idle(std::size_t capacity);
  void put_idle(Block block);

  GpuTarget target_;
  std::recursive_mutex turn_;
  std::int64_t blocks_made_ = 0;

  /// Guards the rest, and is never held while the driver works.
  std::mutex pool_;
  std::set<Block> idle_;
  std::size_t idle_bytes_ = 0;
  std::int64_t calls_ = 0;
  std::size_t live_bytes_ = 0;
  std::size_t most_live_bytes_ = 0;
  std::vector<std::unique_ptr<GpuModule>> retired_;
};

/// It may be let go of while commands that use it are in the queue.
class GpuMemory : public DeviceMemory {
 public:
  GpuMemory(Gpu& gpu, const Gpu::Block& block) : gpu_(gpu), block_(block) {}
  ~GpuMemory() override { gpu_.put_idle(block_); }

  [[nodiscard]] GpuAddress address() const { return block_.address; }
  [[nodiscard]] std::size_t capacity() const { return block_.capacity; }
  [[nodiscard]] const void* device() const override { return &gpu_; }
  void download(void* to, std::size_t bytes) const override;

 private:
  Gpu& gpu_;
  Gpu::Block block_;
};

}  // namespace plait::runtime
