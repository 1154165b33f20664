#pragma once

#include <plait/train.hpp>

#include <functional>
#include <string>
#include <vector>

#include "nn/training/data/examples.hpp"

namespace plait::training {

/// Examples in parts, each of which has extents of its own. Of the parts that are archives, only
/// the one that was opened last is in memory.
class Dataset {
 public:
  /// Reads nothing yet. `role` names the parts that have no path, as in "validation[1]".
  Dataset(const std::vector<Examples>& parts, const std::string& role, Intake intake);

  [[nodiscard]] const Intake& intake() const { return intake_; }
  [[nodiscard]] std::size_t size() const { return parts_.size(); }

  /// What `checked_examples` gives, until the next call. Throws `Error` if the part does not fit
  /// the model, or if its archive has changed since it was first read.
  const std::vector<Array>& open(std::size_t position);
  /// Frees the archive that is in memory.
  void close();
  /// Opens each part for `check`, whose errors then start with the part's name.
  void check_each(const std::function<void(const std::vector<Array>&)>& check);

  // These need the parts to have been opened.

  [[nodiscard]] const Shapes& shapes(std::size_t part) const { return parts_[part].shapes; }
  [[nodiscard]] std::int64_t count(std::size_t part) const { return shapes(part).back().front(); }
  /// Of all inputs and labels, in order.
  [[nodiscard]] std::string fingerprint() const;
  [[nodiscard]] const Notes& notes() const { return notes_; }

 private:
  struct Part {
    /// For errors. Empty for the only arrays to train on.
    std::string name;
    Examples source;
    std::vector<Array> arrays = {};
    Shapes shapes = {};
    std::string fingerprint = {};
  };

  std::vector<Part> parts_;
  Intake intake_;
  Notes notes_;
};

}  // namespace plait::training
