#include <plait/device.hpp>
#include <plait/error.hpp>

#include "commands.hpp"
#include "text.hpp"

namespace plait::cli {

void devices_command() {
  constexpr double gibibyte = 1 << 30;
  for (const Device kind : {Device::cpu, Device::opencl, Device::cuda}) {
    try {
      int index = 0;
      for (const auto& [name, memory_bytes, has_f64] : devices(kind)) {
        const std::string flag =
            kind == Device::cpu ? "cpu" : fmt::format("{}:{}", to_string(kind), index++);
        print_out("{:9} {}, {:.1f} GiB{}\n", flag, printable(name),
                  static_cast<double>(memory_bytes) / gibibyte, has_f64 ? "" : ", without f64");
      }
    } catch (const Error& error) {
      print_out("{:9} {}\n", "-", error.what());
    }
  }
}

}  // namespace plait::cli
