#include "train/train_log.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <cmath>

#include "files.hpp"

namespace plait::cli {

TrainLog::TrainLog(std::filesystem::path path, bool appends) : path_(std::move(path)) {
  if (path_.empty()) return;
  file_.open(path_, appends ? std::ios::app : std::ios::trunc);
  if (!file_) fail_to_write_file(path_, errno);
}

void TrainLog::record(std::int64_t step, double loss, double seconds) {
  write(step, fmt::format(R"("loss": {}, "ms": {:.3f})", loss, 1e3 * seconds));
}

void TrainLog::record(std::int64_t step, const Trainer::Validation& validation) {
  const auto& [loss, accuracy] = validation;
  // JSON has no NaN or infinity.
  std::string fields =
      R"("validation_loss": )" + (std::isfinite(loss) ? fmt::format("{}", loss) : "null");
  if (accuracy) fields += fmt::format(R"(, "validation_accuracy": {})", *accuracy);
  write(step, fields);
}

void TrainLog::write(std::int64_t step, const std::string& fields) {
  if (path_.empty()) return;
  file_ << fmt::format("{{\"step\": {}, {}}}\n", step, fields);
  if (!file_.flush()) fail_to_write_file(path_, errno);
}

}  // namespace plait::cli
