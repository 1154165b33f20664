#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace plait {

using Json = nlohmann::json;

/// Throws an `Error` that starts with `subject` if the text is malformed, repeats a key in an
/// object, or nests lists and objects more than `deepest` deep.
Json parse_json(std::string_view text, std::string_view subject, int deepest);

bool is_utf8(std::string_view text);
/// UTF-8 `text` as a JSON string.
std::string json_string(std::string_view text);

/// A value in a JSON document. Asking it for what it is not throws an `Error` that gives its path.
class JsonPlace {
 public:
  /// The whole document; the arguments are those of `parse_json`.
  JsonPlace(std::string_view text, std::string_view subject, int deepest);

  [[nodiscard]] bool is_null() const;
  [[nodiscard]] bool is_string() const;
  [[nodiscard]] bool is_list() const;
  [[nodiscard]] bool is_object() const;

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] std::int64_t integer(
      std::int64_t lowest = std::numeric_limits<std::int64_t>::min(),
      std::int64_t highest = std::numeric_limits<std::int64_t>::max()) const;
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] std::vector<JsonPlace> items() const;

  [[nodiscard]] JsonPlace operator[](std::string_view key) const;
  [[nodiscard]] std::optional<JsonPlace> find(std::string_view key) const;
  void refuse_keys_but(const std::vector<std::string_view>& known) const;

  /// The same place. Errors there and below say `note` after the path.
  [[nodiscard]] JsonPlace with_note(std::string note) const;

  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) const {
    fail("{}: {}", where(), fmt::format(message, std::forward<Args>(args)...));
  }

  /// Gives what `step` does. An `Error` that it throws is a fault of this place.
  template <class Step>
  auto blaming(const Step& step) const {
    try {
      return step();
    } catch (const Error& error) {
      reject("{}", error.what());
    }
  }

 private:
  [[nodiscard]] JsonPlace child(const Json& value, std::string path) const;
  [[nodiscard]] std::string where() const;
  void expect(bool is_right_kind, std::string_view kind) const;

  /// Shares the ownership of the document.
  std::shared_ptr<const Json> value_;
  std::string path_;
  std::string note_;
  std::string subject_;
};

}  // namespace plait
