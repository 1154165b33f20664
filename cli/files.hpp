#pragma once

// The checks that keep a command from writing over what it reads, and from failing at its very end.

#include <plait/model.hpp>

#include <filesystem>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace plait::cli {

/// Refuses a name whose extension promises a well-known format other than the `written` ones.
void require_honest_name(const std::filesystem::path& path,
                         std::initializer_list<std::string_view> written);

/// A file that a command reads or writes. An empty path stands for none.
struct File {
  /// What the file is to the command, to follow "the": "model", "log".
  std::string_view role;
  std::filesystem::path path;
};
using Files = std::vector<File>;

/// The file at `path`, as "model", and those with its weights, as "model's external data".
Files files_of(const Model& model, const std::filesystem::path& path);

/// Refuses an output that is the same file as another output or an input, by any path or link.
/// Only an input of the same role may be replaced: a model by a model, a checkpoint by a
/// checkpoint. A device or a pipe holds nothing to lose, and may be named any number of times.
void require_separate(const Files& inputs, const Files& outputs);

/// `require_separate`, and that each output can be written.
void check_outputs(const Files& inputs, const Files& outputs);

/// `error` is an `errno`.
[[noreturn]] void fail_to_write_file(const std::filesystem::path& path, int error);

}  // namespace plait::cli
