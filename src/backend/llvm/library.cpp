#include "backend/llvm/library.hpp"

#include <fmt/format.h>
#include <llvm/Object/ArchiveWriter.h>

#include <map>
#include <utility>

#include "backend/llvm/backend.hpp"
#include "backend/llvm/machine.hpp"
#include "backend/llvm/portable_target.hpp"
#include "base/memory.hpp"
#include "base/text.hpp"
#include "embedded/library.ll.hpp"
#include "embedded/library_aarch64.ll.hpp"
#include "embedded/library_x86_64.ll.hpp"

namespace plait::backend {
namespace {

/// Code reaches its data with 32-bit offsets, and the rest of the program needs room too.
constexpr std::size_t most_library_weights = std::size_t{15} << 27;

using Blanks = std::map<std::string, std::string>;

/// Replaces each `$blank$`.
std::string filled(std::string_view form, const Blanks& blanks) {
  std::string text;
  for (bool is_blank = false; !form.empty(); is_blank = !is_blank) {
    const std::string_view piece = form.substr(0, form.find('$'));
    text += is_blank ? std::string_view(blanks.at(std::string(piece))) : piece;
    form.remove_prefix(std::min(piece.size() + 1, form.size()));
  }
  return text;
}

/// "[2 x i64] [i64 5, i64 7]".
std::string array_text(std::string_view type, const auto& items) {
  const auto typed = [&](const auto& item) { return fmt::format("{} {}", type, item); };
  return fmt::format("[{} x {}] [{}]", items.size(), type, join(items, ", ", typed));
}

/// The start of each constant among the weights, and the end of the last.
std::vector<std::size_t> weight_offsets(const std::vector<Array>& constants) {
  std::vector<std::size_t> offsets = {0};
  for (const Array& constant : constants)
    offsets.push_back(offsets.back() + aligned_size(constant.bytes()));
  return offsets;
}

/// All messages in one text, each once, and where each starts.
void add_messages(Blanks& blanks, const LibraryParts& parts, const Target& target) {
  std::vector<std::string> messages = {
      "unknown code", fmt::format("this CPU lacks some of the features {}", target.features),
      "a pointer is null, an output or the workspace overlaps another array, or the workspace is "
      "not aligned to 64 bytes",
      "no error"};
  messages.insert(messages.end(), parts.messages.begin(), parts.messages.end());
  std::string all;
  std::map<std::string, std::size_t> places;
  std::vector<std::size_t> starts;
  for (const std::string& message : messages) {
    const auto [place, is_new] = places.emplace(message, all.size());
    if (is_new) all += message + '\0';
    starts.push_back(place->second);
  }
  const auto spelled = [](unsigned char byte) { return fmt::format("\\{:02X}", byte); };
  blanks["messages"] = fmt::format("[{} x i8] c\"{}\"", all.size(), join(all, "", spelled));
  blanks["message_starts"] = array_text("i32", starts);
  blanks["message_count"] = std::to_string(starts.size());
}

/// The parameters of `NAME_run` that are inputs and outputs, and their way into two arrays. A third
/// has them all, and then the workspace.
void add_pointers(Blanks& blanks, const LibraryParts& parts) {
  std::string parameters;
  std::string stores;
  const auto store = [&](const std::string& pointer, std::string_view array, std::size_t index) {
    stores += fmt::format(
        "%{1}.at.{2} = getelementptr ptr, ptr %{1}, i64 {2}\n"
        "store ptr {0}, ptr %{1}.at.{2}\n",
        pointer, array, index);
  };
  std::size_t arrays = 0;
  for (const auto& [array, count] :
       {std::pair{"buffers", parts.inputs}, {"outputs", parts.output_ranks.size()}}) {
    for (std::size_t i = 0; i < count; ++i) {
      const std::string pointer = fmt::format("%{}.{}", array, i);
      parameters += fmt::format("ptr {}, ", pointer);
      store(pointer, array, i);
      store(pointer, "arrays", arrays++);
    }
  }
  store("%workspace", "arrays", arrays);
  blanks["parameters"] = parameters;
  blanks["stores"] = stores;
}

std::string interface_text(const LibraryParts& parts, const Target& target) {
  std::vector<std::size_t> output_starts = {parts.slots + 1};
  for (const int rank : parts.output_ranks)
    output_starts.push_back(output_starts.back() + 1 + rank);
  const std::size_t arrays = parts.inputs + parts.output_ranks.size() + 1;
  Blanks blanks = {{"name", parts.name},
                   {"dims", std::to_string(parts.dims)},
                   {"inputs", std::to_string(parts.inputs)},
                   {"outputs", std::to_string(parts.output_ranks.size())},
                   {"constants", std::to_string(parts.constants.size())},
                   {"buffers", std::to_string(parts.inputs + parts.constants.size() + 1)},
                   {"bound_symbols", std::to_string(parts.bound_symbols)},
                   {"most_threads", std::to_string(parts.most_threads)},
                   {"slots", std::to_string(parts.slots)},
                   {"arrays", std::to_string(arrays)},
                   {"array_bytes", std::to_string(output_starts.back())},
                   {"sizes", std::to_string(output_starts.back() + arrays)},
                   {"output_starts", array_text("i32", output_starts)},
                   {"weight_offsets", array_text("i64", weight_offsets(parts.constants))}};
  const FeatureBits bits = required_bits(target);
  for (std::size_t i = 0; i < bits.size(); ++i) {
    blanks[fmt::format("bits_{}", i)] = std::to_string(static_cast<std::int32_t>(bits[i]));
  }
  add_messages(blanks, parts, target);
  add_pointers(blanks, parts);
  const bool for_arm = target.triple.starts_with("aarch64");
  return filled(embedded::library_ll, blanks) +
         filled(for_arm ? embedded::library_aarch64_ll : embedded::library_x86_64_ll, blanks);
}

/// From LLVM's text form. It runs on any CPU of the target's architecture.
std::string baseline_object(const std::string& text, const Target& target) {
  const Machine machine(baseline_of(target), LLVMCodeGenLevelDefault);
  return machine.emit(machine.parse_module(text).get(), LLVMObjectFile);
}

std::string weights_object(const LibraryParts& parts, const Target& target) {
  const std::vector<std::size_t> offsets = weight_offsets(parts.constants);
  if (offsets.back() > most_library_weights) {
    fail("the weights take {} bytes as packed, but a library can hold {}", offsets.back(),
         most_library_weights);
  }
  const Machine machine(baseline_of(target), LLVMCodeGenLevelNone);
  const auto module = machine.new_module(parts.name);
  LLVMValueRef contents = [&] {
    std::string bytes(offsets.back(), '\0');
    for (std::size_t i = 0; i < parts.constants.size(); ++i) {
      const Array& constant = parts.constants[i];
      std::copy_n(static_cast<const char*>(constant.data()), constant.bytes(),
                  bytes.data() + offsets[i]);
    }
    return LLVMConstStringInContext2(LLVMGetModuleContext(module.get()), bytes.data(), bytes.size(),
                                     0);
  }();
  LLVMValueRef weights =
      LLVMAddGlobal(module.get(), LLVMTypeOf(contents), (parts.name + ".weights").c_str());
  LLVMSetInitializer(weights, contents);
  LLVMSetGlobalConstant(weights, 1);
  LLVMSetVisibility(weights, LLVMHiddenVisibility);
  LLVMSetAlignment(weights, buffer_alignment);
  return machine.emit(module.get(), LLVMObjectFile);
}

/// The same bytes for the same objects.
std::string archive_of(const std::string& name, const std::vector<std::string>& objects) {
  std::vector<std::string> names(objects.size());
  std::vector<llvm::NewArchiveMember> members;
  members.reserve(objects.size());
  for (std::size_t i = 0; i < objects.size(); ++i) {
    names[i] = fmt::format("{}_{}.o", name, i);
    members.emplace_back(llvm::MemoryBufferRef(objects[i], names[i]));
  }
  auto archive = llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NormalSymtab,
                                            llvm::object::Archive::K_GNU, /*Deterministic=*/true,
                                            /*Thin=*/false);
  if (!archive) fail("cannot make the library: {}", llvm::toString(archive.takeError()));
  return (*archive)->getBuffer().str();
}

}  // namespace

std::string generate_library(const LibraryParts& parts, const Target& target) {
  std::vector<std::string> objects =
      generate_objects(parts.program, target, parts.name + ".").files;
  objects.push_back(
      generate_objects(parts.measure, baseline_of(target), parts.name + ".measure.").files.back());
  objects.push_back(baseline_object(interface_text(parts, target), target));
  objects.push_back(baseline_object(std::string(parts.pool), target));
  objects.push_back(weights_object(parts, target));
  return archive_of(parts.name, objects);
}

}  // namespace plait::backend
