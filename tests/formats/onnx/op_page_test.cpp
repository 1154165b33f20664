#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <string>

#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

constexpr std::string_view page_preface = R"(# Supported ONNX ops

<!-- Generated from the importer's table by `make generated`. Do not edit. -->

[ONNX models](onnx.md#ops) says which forms of these are refused.
)";

std::string page_section(std::string_view domain) {
  std::string rows;
  std::size_t count = 0;
  for (const OpFamily& family : op_families()) {
    std::set<std::string_view> names;
    for (const OpRow& row : family.rows) {
      if (row.domain == domain) names.insert(row.name);
    }
    if (!names.empty()) rows += fmt::format("| {} | {} |\n", family.title, fmt::join(names, ", "));
    count += names.size();
  }
  return fmt::format("\n## {}: {} ops\n\n| Family | Ops |\n| --- | --- |\n{}",
                     domain == default_domain ? "ai.onnx" : domain, count, rows);
}

std::string page_of_ops() {
  std::set<std::string_view> domains;
  for (const OpFamily& family : op_families()) {
    for (const OpRow& row : family.rows) domains.insert(row.domain);
  }
  std::string page(page_preface);
  for (const std::string_view domain : domains) page += page_section(domain);
  return page;
}

TEST(OpPage, ListsTheImportersTable) {
  const std::filesystem::path path = PLAIT_TEST_CASES "/../../docs/reference/onnx-ops.md";
  if (std::getenv("PLAIT_WRITE_DOCS") != nullptr) std::ofstream(path) << page_of_ops();
  std::ifstream file(path);
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(file), {}), page_of_ops())
      << "docs/reference/onnx-ops.md is stale; `make generated` writes it again";
}

}  // namespace
}  // namespace plait::onnx
