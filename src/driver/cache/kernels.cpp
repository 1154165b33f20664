#include "driver/cache/kernels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <ranges>
#include <set>

#include "backend/llvm/take_routines.hpp"
#include "driver/cache/folder.hpp"
#include "driver/cache/key.hpp"
#include "driver/debug.hpp"
#include "loop/portable.hpp"
#include "platform/build_id.hpp"

namespace plait::driver::cache {
namespace {

struct IndexRecord {
  Digest kernel;
  Digest file;
};

template <class Items>
Bytes bytes_in(const Items& items) {
  return std::as_bytes(std::span(items));
}

std::string symbol_for(const Digest& key) { return "plait_" + to_hex(key); }

/// One for each routine. `settings` is what they all depend on.
std::vector<Digest> routine_keys(const loop::Program& program, const Digest& settings) {
  std::vector<std::optional<Digest>> known(program.routines.size());
  const std::function<Digest(int)> key_at = [&](int position) {
    if (!known.at(position)) {
      const std::string text = portable_text(program.routines[position],
                                             [&](int helper) { return to_hex(key_at(helper)); });
      known[position] = digest_of({bytes_in(settings), bytes_in(text)});
    }
    return *known[position];
  };
  std::vector<Digest> keys(known.size());
  for (int position = 0; position < std::ssize(keys); ++position) keys[position] = key_at(position);
  return keys;
}

/// A file of kernels is object files, each after its size.
std::string join_objects(std::span<const std::string> objects) {
  std::string file;
  for (const std::string& object : objects) {
    const std::size_t size = object.size();
    file.append(reinterpret_cast<const char*>(&size), sizeof(size)).append(object);
  }
  return file;
}

std::vector<std::string_view> split_objects(std::string_view file) {
  std::vector<std::string_view> objects;
  for (std::size_t size = 0; file.size() >= sizeof(size);) {
    std::memcpy(&size, file.data(), sizeof(size));
    objects.push_back(file.substr(sizeof(size), size));
    file.remove_prefix(sizeof(size) + objects.back().size());
  }
  return objects;
}

/// The kernels of one target and build.
class KernelStore {
 public:
  KernelStore(Folder folder, const Digest& settings)
      : folder_(std::move(folder)), settings_(settings) {}

  /// Object files that define as many of `keys` as it has, and nothing else. Removes their symbols
  /// from `missing`.
  std::vector<std::string> find(std::vector<Digest> keys, std::set<std::string>& missing) const {
    const std::string index = folder_.read_index(settings_);
    std::vector<IndexRecord> records(index.size() / sizeof(IndexRecord));
    std::copy_n(index.data(), bytes_in(records).size(), reinterpret_cast<char*>(records.data()));
    std::ranges::sort(keys);
    std::set<Digest> tried;
    std::vector<std::string> objects;
    // The newest files are the likeliest to be there still.
    for (const auto& [kernel, file] : std::views::reverse(records)) {
      if (!std::ranges::binary_search(keys, kernel) || !missing.contains(symbol_for(kernel)) ||
          !tried.insert(file).second) {
        continue;
      }
      const std::string contents = folder_.find(file, Folder::Kind::kernels).value_or("");
      for (const std::string_view object : split_objects(contents)) {
        std::string taken = backend::take_routines(object, missing);
        if (!taken.empty()) objects.push_back(std::move(taken));
      }
    }
    return objects;
  }

  /// `objects` define `keys`.
  void add(const std::vector<Digest>& keys, std::span<const std::string> objects) const {
    const Digest file = digest_of({bytes_in(settings_), bytes_in(keys)});
    std::string records;
    for (const Digest& key : keys) {
      const IndexRecord record = {key, file};
      records.append(reinterpret_cast<const char*>(&record), sizeof(record));
    }
    // The index grows first, since it is storing that brings the cache back within its limit.
    folder_.add_to_index(settings_, records, sizeof(IndexRecord));
    folder_.store(file, join_objects(objects), Folder::Kind::kernels);
  }

 private:
  Folder folder_;
  Digest settings_;
};

}  // namespace

backend::ObjectCode generate_objects(const loop::Program& program, const Target& target,
                                     bool use_cache) {
  const bool may_cache = use_cache && !program.is_for_gpu && !program.routines.empty() &&
                         !platform::build_id().empty();
  std::optional<Folder> folder = may_cache ? Folder::of_user() : std::nullopt;
  if (!folder) return backend::generate_objects(program, target);

  const std::string target_text = settings_text(target);
  const Digest settings = digest_of({platform::build_id(), bytes_in(target_text)});
  const std::vector<Digest> keys = routine_keys(program, settings);
  std::vector<std::string> symbols(keys.size());
  std::ranges::transform(keys, symbols.begin(), symbol_for);

  const KernelStore store(std::move(*folder), settings);
  std::set<std::string> missing(symbols.begin(), symbols.end());
  const std::size_t distinct = missing.size();
  const std::vector<std::string> found = store.find(keys, missing);

  std::vector<int> new_positions;
  std::vector<Digest> new_keys;
  for (int position = 0; position < std::ssize(keys); ++position) {
    if (missing.erase(symbols[position]) == 0) continue;
    new_positions.push_back(position);
    new_keys.push_back(keys[position]);
  }
  debug(Debug::timings, [&] {
    return fmt::format("plait: kernels: {} compiled, {} from the cache\n", new_keys.size(),
                       distinct - new_keys.size());
  });
  backend::ObjectCode code =
      backend::generate_some_objects(program, target, symbols, new_positions);
  if (!new_keys.empty()) store.add(new_keys, std::span(code.files).first(code.files.size() - 1));
  code.files.insert(code.files.begin(), found.begin(), found.end());
  return code;
}

}  // namespace plait::driver::cache
