#pragma once

// Editing an ONNX file as bytes, so that every field that Plait does not know stays as it is.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/proto/source.hpp"

namespace plait::onnx {

/// Bytes that lie elsewhere: weights are never copied on their way to the file.
class Pieces {
 public:
  Pieces() = default;
  explicit Pieces(std::string_view piece) { append(piece); }

  void append(std::string_view piece);
  void append(const Pieces& other);
  [[nodiscard]] const std::vector<std::string_view>& parts() const { return parts_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::vector<std::string_view> parts_;
  std::size_t size_ = 0;
};

/// The messages of onnx.proto that lead to tensors.
enum class Message : std::uint8_t { model, function, graph, node, attribute, sparse, tensor };

/// A length-delimited field.
struct EncodedField {
  Message parent;
  std::uint32_t number;
  std::string_view contents;

  /// Which message the contents are, if they are one of those above.
  [[nodiscard]] std::optional<Message> message() const;
};

/// The pieces that it gives are good for as long as it lives.
class Editor {
 public:
  /// Gives the fields that take the place of one, or nothing to keep it and look inside.
  using Change = std::function<std::optional<Pieces>(const EncodedField&)>;

  Pieces edit(const Source& source, const Change& change);
  Pieces edit(Message message, std::string_view bytes, const Change& change);

  /// `contents` after the key and the length of a field.
  Pieces field(std::uint32_t number, const Pieces& contents);
  /// Keeps bytes that lie nowhere else.
  Pieces kept(std::string text) { return Pieces(texts_.emplace_back(std::move(text))); }

 private:
  std::deque<std::string> texts_;
};

}  // namespace plait::onnx
