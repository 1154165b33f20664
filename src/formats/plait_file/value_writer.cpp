#include "formats/plait_file/value_writer.hpp"

#include <array>

#include "formats/safetensors.hpp"
#include "sym/parse.hpp"

namespace plait::plait_file {
namespace {

/// Equal constants of up to this many bytes are stored once, which lets equal bodies be shared.
/// Larger ones would be slow to compare, so they are stored once only if they are one array.
constexpr std::size_t largest_compared_array = 1024;

std::string identifier_like(std::string name) {
  for (char& c : name) {
    if (!sym::is_identifier(std::string{'_', c})) c = '_';
  }
  return sym::is_identifier(name) ? name : "_" + name;
}

std::string bound_text(std::int64_t bound, std::int64_t none) {
  return bound == none ? "null" : std::to_string(bound);
}

}  // namespace

std::string object_of(const Members& members, std::string_view separator) {
  const auto text = [](const auto& member) {
    return fmt::format("\"{}\":{}", member.first, member.second);
  };
  return "{" + join(members, separator, text) + "}";
}

std::string lines_of(const std::vector<std::string>& items) {
  return items.empty() ? "[]" : "[\n" + join(items, ",\n", std::identity()) + "]";
}

ValueWriter::ValueWriter(const std::set<ir::Symbol>& symbols, const std::vector<Weight>& weights)
    : weights_(weights) {
  UniqueNames identifiers;
  for (const ir::Symbol& symbol : symbols) {
    identifiers_.emplace(symbol, identifiers.take(identifier_like(symbol.name())));
  }

  // Those that can have their own names get them first, so that no made-up name takes one.
  tensor_names_.take(std::string(metadata_key));
  std::vector<std::size_t> unnamed;
  for (const Weight& weight : weights) {
    if (is_utf8(weight.name) && !tensor_names_.is_taken(weight.name)) {
      tensor_names_.take(weight.name);
    } else {
      unnamed.push_back(tensors_.size());
    }
    tensors_.emplace_back(weight.name, weight.value);
  }
  for (const std::size_t i : unnamed) tensors_[i].first = tensor_names_.take("weight");
}

std::string ValueWriter::operator()(const std::string& text) const {
  if (is_utf8(text)) return json_string(text);
  const auto digits = [](unsigned char byte) { return fmt::format("{:02x}", byte); };
  return object_of({{"hex", json_string(join(text, "", digits))}});
}

std::string ValueWriter::operator()(const ir::Symbol& symbol) const {
  return (*this)(ir::Expr(symbol));
}

std::string ValueWriter::operator()(const ir::Expr& expr) const {
  const std::string text =
      to_string(expr, [this](const ir::Symbol& symbol) { return identifiers_.at(symbol); });
  return expr.constant() ? text : '"' + text + '"';
}

std::string ValueWriter::operator()(const ir::Type& type) {
  return object_of({{"dtype", (*this)(type.dtype)}, {"shape", (*this)(type.shape)}});
}

std::string ValueWriter::operator()(const ir::WindowAxis& axis) const {
  return object_of({{"kernel", (*this)(axis.kernel)},
                    {"stride", (*this)(axis.stride)},
                    {"before", (*this)(axis.before)},
                    {"after", (*this)(axis.after)},
                    {"dilation", (*this)(axis.dilation)}});
}

std::string ValueWriter::operator()(const ir::Check& check) {
  return object_of({{"relation", (*this)(check.relation)},
                    {"left", (*this)(check.left)},
                    {"right", (*this)(check.right)},
                    {"subject", (*this)(check.subject)}});
}

std::string ValueWriter::operator()(const ir::Attribute& attribute) {
  constexpr std::array keys = {"tensor", "text", "texts"};
  return object_of({{"name", (*this)(attribute.name)},
                    {keys.at(attribute.value.index()), std::visit(*this, attribute.value)}});
}

std::string ValueWriter::operator()(const Array& array, const std::string& label) {
  const std::optional<std::size_t> weight = weights_.find(label, array);
  const std::size_t position = weight ? *weight : position_of(array);
  return json_string(tensors_[position].first);
}

std::string ValueWriter::symbols() const {
  std::vector<std::string> items;
  items.reserve(identifiers_.size());
  for (const auto& [symbol, identifier] : identifiers_) {
    items.push_back(
        object_of({{"id", json_string(identifier)},
                   {"name", (*this)(symbol.name())},
                   {"lowest", bound_text(symbol.bounds().lowest, sym::Bounds{}.lowest)},
                   {"highest", bound_text(symbol.bounds().highest, sym::Bounds{}.highest)},
                   {"likely", (*this)(symbol.likely())}}));
  }
  return lines_of(items);
}

std::size_t ValueWriter::position_of(const Array& array) {
  std::size_t position = tensors_.size();
  if (array.bytes() > largest_compared_array) {
    position = large_arrays_.emplace(identity_of(array), position).first->second;
  } else {
    std::string key = type_text(array);
    if (array.size() > 0) key.append(static_cast<const char*>(array.data()), array.bytes());
    position = small_arrays_.emplace(std::move(key), position).first->second;
  }
  if (position == tensors_.size()) tensors_.emplace_back(tensor_names_.take("constant"), array);
  return position;
}

}  // namespace plait::plait_file
