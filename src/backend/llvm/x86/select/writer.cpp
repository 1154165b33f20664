#include "backend/llvm/x86/select/writer.hpp"

#include <llvm/Support/Alignment.h>

#include <algorithm>

namespace plait::backend::x86 {

Added Writer::add(const llvm::Twine& name, VirtualRegister result, Sources sources) {
  return Added(function_.blocks[block_].code.emplace_back(
      Instruction{opcodes_(name), function_.add_register(result), sources}));
}

Added Writer::act(const llvm::Twine& name, Sources sources, Role role) {
  return Added(function_.blocks[block_].code.emplace_back(
      Instruction{.opcode = opcodes_(name), .sources = sources, .role = role}));
}

Added Writer::pin(llvm::StringRef name, Pins pins, std::optional<VirtualRegister> result) {
  function_.pins.push_back(std::move(pins));
  return Added(function_.blocks[block_].code.emplace_back(
      Instruction{.opcode = name.empty() ? 0 : opcodes_(name),
                  .result = result ? function_.add_register(*result) : none,
                  .pins = static_cast<int>(function_.pins.size()) - 1}));
}

Register Writer::share(const llvm::Twine& name, VirtualRegister result, Sources sources,
                       std::optional<std::int64_t> immediate) {
  const auto [entry, is_new] = shared_.try_emplace({opcodes_(name), Parts(sources), immediate});
  if (is_new) {
    Added added = add(name, result, sources);
    entry->second = immediate ? added.with(*immediate) : added;
  }
  return entry->second;
}

Register Writer::integer(std::int64_t value) {
  return constant({Bank::integer, 8, VirtualRegister::Source::immediate, value});
}

Register Writer::vector(const std::string& bytes) {
  if (bytes.find_first_not_of('\0') != std::string::npos) return from_pool(bytes, Bank::vector);
  return constant({Bank::vector, static_cast<int>(bytes.size()), VirtualRegister::Source::zero});
}

Register Writer::repeated(std::uint64_t value, int element, int bytes) {
  std::string all = bytes_of(value, element);
  while (std::ssize(all) < bytes) all += all;
  return vector(all);
}

Register Writer::address_of_zeros(int bytes) {
  const std::int64_t offset = add_to_pool(std::string(bytes, '\0'));
  return constant({Bank::integer, 8, VirtualRegister::Source::pool_address, offset});
}

int Writer::symbol(llvm::StringRef name) {
  const auto [entry, is_new] = symbols_.try_emplace(name, symbols_.size());
  if (is_new) function_.symbols.push_back(name.str());
  return entry->second;
}

std::string Writer::bytes_of(std::uint64_t value, int count) {
  std::string bytes;
  for (int i = 0; i < count; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

Register Writer::constant(VirtualRegister kind) {
  const auto [entry, is_new] =
      constants_.try_emplace({kind.bank, kind.bytes, kind.source, kind.constant});
  if (is_new) entry->second = function_.add_register(kind);
  return entry->second;
}

Register Writer::from_pool(const std::string& bytes, Bank bank) {
  return constant(
      {bank, static_cast<int>(bytes.size()), VirtualRegister::Source::pool, add_to_pool(bytes)});
}

std::int64_t Writer::add_to_pool(const std::string& bytes) {
  std::string& pool = function_.pool;
  const std::size_t start = llvm::alignTo(pool.size(), std::min<std::size_t>(bytes.size(), 64));
  const auto [entry, is_new] = offsets_.try_emplace(bytes, start);
  if (is_new) pool.append(start - pool.size(), '\0').append(bytes);
  return entry->second;
}

}  // namespace plait::backend::x86
