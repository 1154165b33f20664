#include "backend/opencl/opencl.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "backend/opencl/api.hpp"
#include "backend/opencl/faulty_drivers.hpp"
#include "base/error.hpp"

namespace plait::backend::opencl {
namespace {

using runtime::GpuAddress;
using runtime::GpuCommand;

/// OpenCL has no addresses, so Plait makes them up: a buffer's number, and then this many bits for
/// the place within it.
constexpr int offset_bits = 40;
constexpr std::size_t least_group_size = 16;
constexpr std::size_t most_group_size = 256;

using Owned = std::unique_ptr<void, Status (*)(Handle)>;

/// Calls `query` once for the size, and once for the contents.
template <class Item, class Size>
std::vector<Item> queried(const auto& query) {
  Size count = 0;
  if (query(Size{0}, static_cast<Item*>(nullptr), &count) != 0) return {};
  std::vector<Item> items(count);
  if (count > 0 && query(count, items.data(), static_cast<Size*>(nullptr)) != 0) return {};
  return items;
}

std::string queried_text(const auto& query) {
  const std::vector<char> text = queried<char, std::size_t>(query);
  return {text.begin(), std::ranges::find(text, '\0')};
}

template <class T>
T property(Handle device, DeviceQuery query) {
  T value = {};
  api().get_device_info(device, query, sizeof(value), &value, nullptr);
  return value;
}

std::string text_property(Handle device, DeviceQuery query) {
  return queried_text([&](auto... rest) { return api().get_device_info(device, query, rest...); });
}

std::vector<Handle> find_devices() {
  std::vector<Handle> devices;
  for (Handle platform : queried<Handle, Count>(api().get_platforms)) {
    const auto query = [&](auto... rest) {
      return api().get_devices(platform, all_types, rest...);
    };
    std::ranges::copy(queried<Handle, Count>(query), std::back_inserter(devices));
  }
  std::vector<Handle> gpus;
  std::vector<Handle> others;
  for (Handle device : devices) {
    if (property<std::size_t>(device, max_work_group_size) < least_group_size) continue;
    ((property<Flags>(device, device_type) & gpu_type) != 0 ? gpus : others).push_back(device);
  }
  std::ranges::copy(others, std::back_inserter(gpus));
  if (gpus.empty()) fail("no driver offers one; Debian's pocl-opencl-icd does, on any CPU");
  return gpus;
}

GpuTarget target_of(Handle device, int index) {
  const auto items = property<std::size_t>(device, max_work_group_size);
  return {.device = Device::opencl,
          .index = index,
          .name = text_property(device, device_name),
          .toolchain = text_property(device, driver_version),
          .group_size = static_cast<int>(std::bit_floor(std::min(items, most_group_size))),
          .compute_units = static_cast<int>(property<Count>(device, max_compute_units)),
          .has_f64 = property<Flags>(device, double_fp_config) != 0,
          .largest_allocation = property<std::int64_t>(device, max_allocation_size)};
}

class OpenClGpu : public runtime::Gpu {
 public:
  OpenClGpu(Handle device, int index) : Gpu(target_of(device, index)), device_(device) {
    Status status = 0;
    context_ = api().create_context(nullptr, 1, &device_, nullptr, nullptr, &status);
    check(status, "make a context");
    queue_ = api().create_queue(context_, device_, 0, &status);
    check(status, "make a queue");
  }

  /// Drivers keep caches of their own.
  [[nodiscard]] std::string compile(const std::string& source) const override { return source; }
  std::unique_ptr<runtime::GpuModule> load(const runtime::GpuCode& code, bool tf32) override;

  void write(GpuAddress to, const void* from, std::size_t bytes) override {
    transfer(api().enqueue_write, to, from, bytes);
  }
  void read(void* to, GpuAddress from, std::size_t bytes) override {
    transfer(api().enqueue_read, from, to, bytes);
  }
  void finish() override { check(api().finish(queue_), "finish its work"); }

  void launch(Handle kernel, const runtime::GpuKernel& form, const GpuCommand& command) {
    Count position = 0;
    const auto pass = [&](const auto& value) {
      check(api().set_argument(kernel, position++, sizeof(value), &value), "pass an argument");
    };
    for (int i = 0; i < std::ssize(command.words); ++i) {
      const std::int64_t word = command.words[i];
      const bool is_integer = i >= form.buffers && i < form.buffers + form.integers;
      if (!is_integer) pass(buffer_at(word));
      pass(is_integer ? word : offset_of(word));
    }
    const std::size_t size = form.group_size;
    const std::size_t items = size * command.groups;
    check(api().enqueue_kernel(queue_, kernel, 1, nullptr, &items, &size, 0, nullptr, nullptr),
          "launch a kernel");
  }

  void copy(GpuAddress to, GpuAddress from, std::size_t bytes) {
    check(api().enqueue_copy(queue_, buffer_at(from), buffer_at(to), offset_of(from), offset_of(to),
                             bytes, 0, nullptr, nullptr),
          "copy");
  }

 private:
  std::optional<GpuAddress> try_allocate(std::size_t bytes) override {
    if (bytes >> offset_bits != 0) return std::nullopt;
    Status status = 0;
    Owned buffer(api().create_buffer(context_, read_and_write, bytes, nullptr, &status),
                 api().release_buffer);
    // Drivers take the memory only at its first use, when idle memory could no longer make room.
    const char zero = 0;
    if (status == 0) status = api().enqueue_fill(queue_, buffer.get(), &zero, 1, 0, 1, 0, {}, {});
    if (status == 0) status = api().finish(queue_);
    if (is_out_of_memory(status)) return std::nullopt;
    check(status, "allocate");
    auto place = std::ranges::find(buffers_, nullptr);
    if (place == buffers_.end()) place = buffers_.emplace(place);
    *place = buffer.release();
    return (place - buffers_.begin() + 1) << offset_bits;
  }

  void deallocate(GpuAddress address) override {
    api().release_buffer(std::exchange(buffer_at(address), nullptr));
  }

  Handle& buffer_at(GpuAddress address) { return buffers_.at((address >> offset_bits) - 1); }
  static std::int64_t offset_of(GpuAddress address) {
    return address % (GpuAddress{1} << offset_bits);
  }

  void transfer(auto enqueue, GpuAddress address, auto* memory, std::size_t bytes) {
    if (bytes == 0) return;
    const auto turn = lock();
    check(enqueue(queue_, buffer_at(address), blocking, offset_of(address), bytes, memory, 0,
                  nullptr, nullptr),
          "transfer an array");
  }

  [[nodiscard]] Owned build(const std::string& source) const {
    Status status = 0;
    const char* text = source.c_str();
    Owned program(api().create_program(context_, 1, &text, nullptr, &status),
                  api().release_program);
    check(status, "take a program");
    const bool can_round =
        (property<Flags>(device_, single_fp_config) & rounds_division_correctly) != 0;
    const char* const options = can_round ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
    if (api().build_program(program.get(), 1, &device_, options, nullptr, nullptr) == 0)
      return program;
    fail("{} cannot compile the kernels: {}", title(), queried_text([&](auto... rest) {
           return api().get_build_info(program.get(), device_, build_log, rest...);
         }));
  }

  /// A kernel that takes many registers may allow smaller groups than its device does.
  void require_room_for_group(Handle kernel, const runtime::GpuKernel& form) const {
    std::size_t most = 0;
    check(api().get_kernel_info(kernel, device_, kernel_group_size, sizeof(most), &most, nullptr),
          "describe a kernel");
    if (std::cmp_greater_equal(most, form.group_size)) return;
    const std::string message = fmt::format("{} runs a kernel in groups of at most {}, not of {}",
                                            title(), most, form.group_size);
    if (most < least_group_size) throw Error(message);
    throw runtime::GroupTooLarge(message, static_cast<int>(std::bit_floor(most)));
  }

  void check(Status status, const char* action) const {
    if (status == 0) return;
    fail("{}{} cannot {}: OpenCL error {}", is_out_of_memory(status) ? "out of memory: " : "",
         title(), action, status);
  }

  Handle device_;
  Handle context_ = nullptr;
  Handle queue_ = nullptr;
  /// Null where one has been released.
  std::vector<Handle> buffers_;
};

class OpenClModule : public runtime::GpuModule {
 public:
  OpenClModule(OpenClGpu& gpu, std::vector<runtime::GpuKernel> forms, std::vector<Owned> kernels)
      : gpu_(gpu), forms_(std::move(forms)), kernels_(std::move(kernels)) {}

  void submit(const runtime::GpuCommands& commands) override {
    for (const GpuCommand& command : commands) {
      if (command.kernel == GpuCommand::copy) {
        gpu_.copy(command.words[0], command.words[1], command.words[2]);
      } else {
        gpu_.launch(kernels_[command.kernel].get(), forms_[command.kernel], command);
      }
    }
  }

 private:
  OpenClGpu& gpu_;
  std::vector<runtime::GpuKernel> forms_;
  /// They keep their program alive.
  std::vector<Owned> kernels_;
};

std::unique_ptr<runtime::GpuModule> OpenClGpu::load(const runtime::GpuCode& code, bool /*tf32*/) {
  std::vector<Owned> kernels;
  kernels.reserve(code.kernels.size());
  const Owned program = code.kernels.empty() ? Owned(nullptr, nullptr) : build(code.image);
  for (const runtime::GpuKernel& form : code.kernels) {
    Status status = 0;
    kernels.emplace_back(api().create_kernel(program.get(), form.name.c_str(), &status),
                         api().release_kernel);
    check(status, "load a kernel");
    require_room_for_group(kernels.back().get(), form);
  }
  return std::make_unique<OpenClModule>(*this, code.kernels, std::move(kernels));
}

}  // namespace

bool is_installed() {
  return platform::can_load(platform::opencl_loader_files()) && platform::has_opencl_drivers();
}

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> infos;
  for (Handle device : find_devices()) {
    const GpuTarget target = target_of(device, 0);
    infos.push_back(
        {target.name, property<std::int64_t>(device, global_memory_size), target.has_f64});
  }
  return infos;
}

std::unique_ptr<runtime::Gpu> open_device(int index) {
  Handle device = find_devices().at(index);
  const char* method = std::getenv("POCL_WORK_GROUP_METHOD");
  require_sound_driver(text_property(device, device_version), text_property(device, driver_version),
                       method != nullptr ? method : "");
  return std::make_unique<OpenClGpu>(device, index);
}

}  // namespace plait::backend::opencl
