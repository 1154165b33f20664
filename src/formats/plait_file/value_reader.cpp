#include "formats/plait_file/value_reader.hpp"

#include <charconv>

#include "base/limits.hpp"
#include "sym/parse.hpp"

namespace plait::plait_file {
namespace {

ir::Symbol read_symbol(const JsonPlace& place) {
  place.refuse_keys_but({"id", "name", "lowest", "highest", "likely"});
  sym::Bounds bounds;
  if (!place["lowest"].is_null()) {
    bounds.lowest = place["lowest"].integer(bounds.lowest, bounds.highest - 1);
  }
  if (!place["highest"].is_null()) {
    bounds.highest = place["highest"].integer(std::max(bounds.lowest, sym::Bounds{}.lowest + 1));
  }
  return ir::Symbol::bounded(read_text(place["name"]), bounds,
                             place["likely"].integer(bounds.lowest, bounds.highest));
}

/// Every pass multiplies a shape's extents together.
void require_sane_shape(const ir::Type& type) {
  if (type.rank() > most_axes) fail("a rank of {} is too high", type.rank());
  std::size_t terms = 1;
  std::vector<std::int64_t> least;
  for (const ir::Expr& extent : type.shape) {
    terms *= std::max<std::size_t>(extent.terms().size() + (extent.offset() != 0 ? 1 : 0), 1);
    if (terms > sym::most_terms) fail("its extents multiply out to too much");
    if (extent.constant()) least.push_back(extent.offset());
  }
  Array::view(type.dtype, least, nullptr);  // Throws for a negative extent, or a size too large.
}

}  // namespace

std::string read_text(const JsonPlace& place) {
  if (!place.is_object()) return place.string();
  place.refuse_keys_but({"hex"});
  const JsonPlace hex = place["hex"];
  const std::string& digits = hex.string();
  if (digits.size() % 2 != 0 || digits.find_first_not_of("0123456789abcdef") != std::string::npos) {
    hex.reject("expected pairs of the digits 0 to 9 and a to f");
  }
  std::string text;
  for (std::size_t i = 0; i < digits.size(); i += 2) {
    unsigned char byte = 0;
    std::from_chars(&digits[i], &digits[i] + 2, byte, 16);
    text += static_cast<char>(byte);
  }
  return text;
}

ValueReader::ValueReader(const JsonPlace& symbols, const NamedArrays& tensors)
    : tensors_(tensors.begin(), tensors.end()) {
  for (const JsonPlace& item : symbols.items()) {
    const JsonPlace id = item["id"];
    if (!sym::is_identifier(id.string())) id.reject("\"{}\" is not an identifier", id.string());
    if (!symbols_.emplace(id.string(), read_symbol(item)).second) {
      id.reject("two symbols have the id \"{}\"", id.string());
    }
  }
}

void ValueReader::read(const JsonPlace& place, ir::Symbol& symbol) const {
  const std::string& identifier = place.string();
  symbol = place.blaming([&] { return symbol_named(identifier); });
}

void ValueReader::read(const JsonPlace& place, std::vector<ir::Symbol>& symbols) {
  symbols.clear();
  for (const JsonPlace& item : place.items()) {
    read(item, symbols.emplace_back(ir::Symbol::extent("")));
  }
}

void ValueReader::read(const JsonPlace& place, ir::Expr& expr) {
  if (!place.is_string()) {
    expr = place.integer();
    return;
  }
  const auto use = [&](std::string_view identifier) {
    const ir::Symbol& symbol = symbol_named(identifier);
    if (!bound.contains(symbol)) unbound_uses.push_back({symbol, place});
    return symbol;
  };
  try {
    expr = sym::parse(place.string(), use);
  } catch (const Error& error) {
    place.reject("in the expression \"{:.100}\": {}", place.string(), error.what());
  }
}

void ValueReader::read(const JsonPlace& place, ir::Type& type) {
  place.refuse_keys_but({"dtype", "shape"});
  read(place["dtype"], type.dtype);
  read(place["shape"], type.shape);
  place.blaming([&] { require_sane_shape(type); });
}

void ValueReader::read(const JsonPlace& place, ir::WindowAxis& axis) {
  place.refuse_keys_but({"kernel", "stride", "before", "after", "dilation"});
  read(place["kernel"], axis.kernel);
  read(place["stride"], axis.stride);
  read(place["before"], axis.before);
  read(place["after"], axis.after);
  read(place["dilation"], axis.dilation);
}

void ValueReader::read(const JsonPlace& place, ir::Check& check) {
  place.refuse_keys_but({"relation", "left", "right", "subject"});
  read(place["relation"], check.relation);
  read(place["left"], check.left);
  read(place["right"], check.right);
  read(place["subject"], check.subject);
}

void ValueReader::read(const JsonPlace& place, ir::Attribute& attribute) {
  read(place["name"], attribute.name);
  if (const std::optional<JsonPlace> text = place.find("text")) {
    place.refuse_keys_but({"name", "text"});
    attribute.value = read_text(*text);
  } else if (const std::optional<JsonPlace> texts = place.find("texts")) {
    place.refuse_keys_but({"name", "texts"});
    attribute.value = get<std::vector<std::string>>(*texts);
  } else {
    place.refuse_keys_but({"name", "tensor", "text", "texts"});
    attribute.value = get<Array>(place["tensor"]);
  }
}

void ValueReader::read(const JsonPlace& place, Array& array) const {
  const auto found = tensors_.find(place.string());
  if (found == tensors_.end()) place.reject("the file has no tensor \"{}\"", place.string());
  array = found->second;
}

const ir::Symbol& ValueReader::symbol_named(std::string_view identifier) const {
  const auto found = symbols_.find(identifier);
  if (found == symbols_.end()) fail("no symbol has the id \"{}\"", identifier);
  return found->second;
}

}  // namespace plait::plait_file
