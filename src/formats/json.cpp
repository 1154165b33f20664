#include "formats/json.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>
#include <set>

#include "base/text.hpp"

namespace plait {
namespace {

/// Looks a text over before it is parsed. The library's parser has a callback that could do this,
/// but with one it takes quadratic time.
class Inspector final : public nlohmann::json_sax<Json> {
 public:
  Inspector(std::string_view subject, int deepest) : subject_(subject), deepest_(deepest) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }

  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) fail("{} has the key \"{}\" twice", subject_, name);
    return true;
  }

  /// The library's text has an identifier first, and may end in any amount of the input.
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find(' ') + 1);
    fail("{} is not valid JSON: {:.200}", subject_, reason.substr(0, reason.find("; last read")));
  }

 private:
  bool open() {
    if (std::ssize(keys_) == deepest_) fail("{} is nested too deeply", subject_);
    keys_.emplace_back();
    return true;
  }
  bool close() {
    keys_.pop_back();
    return true;
  }

  std::string_view subject_;
  int deepest_;
  /// Those so far, of each list and object that is open.
  std::vector<std::set<std::string>> keys_;
};

std::string kind_text(const Json& value) {
  if (value.is_string()) return "a string";
  if (value.is_array()) return "a list";
  return value.is_object() ? "an object" : value.dump();
}

}  // namespace

Json parse_json(std::string_view text, std::string_view subject, int deepest) {
  Inspector inspector(subject, deepest);
  Json::sax_parse(text, &inspector);
  return Json::parse(text);
}

bool is_utf8(std::string_view text) {
  try {
    json_string(text);
    return true;
  } catch (const Json::type_error&) {
    return false;
  }
}

std::string json_string(std::string_view text) { return Json(text).dump(); }

JsonPlace::JsonPlace(std::string_view text, std::string_view subject, int deepest)
    : value_(std::make_shared<const Json>(parse_json(text, subject, deepest))), subject_(subject) {}

bool JsonPlace::is_null() const { return value_->is_null(); }
bool JsonPlace::is_string() const { return value_->is_string(); }
bool JsonPlace::is_list() const { return value_->is_array(); }
bool JsonPlace::is_object() const { return value_->is_object(); }

bool JsonPlace::boolean() const {
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

std::int64_t JsonPlace::integer(std::int64_t lowest, std::int64_t highest) const {
  expect(value_->is_number_integer(), "an integer");
  const auto value = value_->get<std::int64_t>();
  const bool has_wrapped = value_->is_number_unsigned() && value < 0;
  if (!has_wrapped && value < lowest && highest == std::numeric_limits<std::int64_t>::max()) {
    reject("expected an integer of {} or more, but found {}", lowest, value);
  }
  if (has_wrapped || value < lowest || value > highest) {
    reject("expected an integer from {} to {}, but found {}", lowest, highest, value_->dump());
  }
  return value;
}

const std::string& JsonPlace::string() const {
  expect(is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

std::vector<JsonPlace> JsonPlace::items() const {
  expect(is_list(), "a list");
  std::vector<JsonPlace> places;
  places.reserve(value_->size());
  for (const Json& item : *value_) {
    places.push_back(child(item, fmt::format("{}[{}]", path_, places.size())));
  }
  return places;
}

JsonPlace JsonPlace::operator[](std::string_view key) const {
  std::optional<JsonPlace> found = find(key);
  if (!found) reject("the field \"{}\" is missing", key);
  return std::move(*found);
}

std::optional<JsonPlace> JsonPlace::find(std::string_view key) const {
  expect(is_object(), "an object");
  const auto found = value_->find(key);
  if (found == value_->end()) return std::nullopt;
  return child(*found, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key));
}

void JsonPlace::refuse_keys_but(const std::vector<std::string_view>& known) const {
  expect(is_object(), "an object");
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    if (std::ranges::count(known, key) > 0) continue;
    reject("the field \"{}\" is unknown; expected [{}]", key, join(known, ", ", std::identity()));
  }
}

JsonPlace JsonPlace::with_note(std::string note) const {
  JsonPlace noted = *this;
  noted.note_ = std::move(note);
  return noted;
}

JsonPlace JsonPlace::child(const Json& value, std::string path) const {
  JsonPlace place = *this;
  place.value_ = {value_, &value};
  place.path_ = std::move(path);
  return place;
}

std::string JsonPlace::where() const {
  if (path_.empty()) return subject_;
  return note_.empty() ? path_ : fmt::format("{} ({})", path_, note_);
}

void JsonPlace::expect(bool is_right_kind, std::string_view kind) const {
  if (!is_right_kind) reject("expected {}, but found {}", kind, kind_text(*value_));
}

}  // namespace plait
