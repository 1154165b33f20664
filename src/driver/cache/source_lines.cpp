#include "driver/cache/source_lines.hpp"

#include <algorithm>
#include <map>

namespace plait::driver::cache {

std::string with_lines_changed(std::string_view text,
                               const std::function<std::string(const std::string&)>& change) {
  std::string changed;
  std::size_t done = 0;
  for (std::size_t colon = text.find(':'); colon != std::string_view::npos;
       colon = text.find(':', std::max(colon + 1, done))) {
    const std::size_t end = std::min(text.find_first_not_of("0123456789", colon + 1), text.size());
    if (end == colon + 1 || (end < text.size() && text[end] != ':')) continue;
    const std::size_t start = std::max(text.find_last_of(' ', colon) + 1, done);
    changed += text.substr(done, start - done);
    changed += change(std::string(text.substr(start, end - start)));
    done = end;
  }
  return changed += text.substr(done);
}

void move_lines(Compiled& compiled, const std::vector<std::string>& from,
                const std::vector<std::string>& to) {
  if (from == to) return;
  std::map<std::string, std::string> moves;
  for (std::size_t i = 0; i < from.size(); ++i) moves.emplace(from[i], to.at(i));
  const auto update = [&](std::string& text) {
    text = with_lines_changed(text, [&](const std::string& line) {
      const auto found = moves.find(line);
      return found == moves.end() ? line : found->second;
    });
  };
  schedule::Schedule& schedule = compiled.schedule;
  for (schedule::Failure& failure : schedule.failures) {
    update(failure.prefix);
    if (auto* check = std::get_if<ir::Check>(&failure.cause)) update(check->subject);
  }
  for (schedule::Site& site : schedule.sites) update(site.name);
  for (ir::Check& check : schedule.footprint.checks) update(check.subject);
  update(schedule.footprint.obstacle);
}

}  // namespace plait::driver::cache
