#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace plait {

/// An empty folder that goes away with this. A process has one at a time.
class TemporaryFolder {
 public:
  TemporaryFolder() { std::filesystem::create_directories(path_); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  std::filesystem::path operator/(const char* name) const { return path_ / name; }

  std::filesystem::path write(const char* name, const std::string& contents) const {
    std::ofstream(path_ / name) << contents;
    return path_ / name;
  }
  [[nodiscard]] std::string read(const char* name) const {
    return (std::ostringstream() << std::ifstream(path_ / name).rdbuf()).str();
  }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("plait-test-" + std::to_string(getpid()));
};

}  // namespace plait
