#include "standalone/header.hpp"

#include <fmt/format.h>

#include <functional>

#include "base/text.hpp"
#include "embedded/pool.h.hpp"
#include "formats/unique_names.hpp"

namespace plait::standalone {
namespace {

constexpr std::string_view header_form = R"(/* {name}: a model that Plait has compiled for {target}.
   Link with lib{name}.a and -lm.

   dims:{dims}
   inputs:{inputs}
   outputs:{outputs}

   Arrays are dense and row-major. The f16 and bf16 ones are their bits, and a bool is 0 or 1. */

#ifndef PLAIT_MODEL_{name}_H
#define PLAIT_MODEL_{name}_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h> /* For allocating the workspace. */

{pool}
#ifdef __cplusplus
extern "C" {{
#endif

/* Enough for any pool, and a multiple of 64. It is 0 if the model does not take these dims. */
size_t {name}_workspace_bytes(const int64_t* dims);

/* Of the output at that position. They are -1 if there is no such output or axis, or if the model
   does not take these dims. */
int64_t {name}_output_extent(const int64_t* dims, int output, int axis);
int64_t {name}_output_elements(const int64_t* dims, int output);

/* `workspace` is aligned to 64 bytes. It is an error if it or an output overlaps any other array.
   With a null `pool` this runs on the calling thread, and neither allocates nor locks. Of a pool it
   uses up to {threads} threads. Many threads may call it at once, each with a workspace of its own.
   {key}Returns 0, or a code for {name}_error_text(). */
int {name}_run(const int64_t* dims, {parameters}void* workspace, const plait_pool* pool);

const char* {name}_error_text(int code);

#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr std::string_view key_note =
    "The model's random numbers follow from the one integer at `random_key`, so pass another for "
    "each\n   call; a count will do.\n   ";

/// The keywords of C and C++, the lower-case macros of compilers and of the standard headers, and
/// the other parameters.
constexpr std::string_view reserved_words =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await"
    " co_return co_yield compl complex concept const const_cast consteval constexpr constinit "
    "continue"
    " decltype default delete dims do double dynamic_cast else enum errno explicit export extern "
    "false"
    " float for friend goto if imaginary inline int linux long math_errhandling mutable namespace "
    "new"
    " noexcept noreturn not not_eq nullptr operator or or_eq plait_pool pool private protected "
    "public"
    " register reinterpret_cast requires restrict return sched_priority short signed sizeof static"
    " static_assert static_cast stderr stdin stdout struct switch template this thread_local throw"
    " true try typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void"
    " volatile while workspace xor xor_eq ";

bool is_between(char c, char first, char last) { return c >= first && c <= last; }

/// Lower case, since most macros are not.
std::string identifier_for(std::string_view name, std::string_view kind) {
  std::string word;
  for (const char c : name) {
    if (is_between(c, 'A', 'Z')) {
      word += static_cast<char>(c - 'A' + 'a');
    } else if (is_between(c, 'a', 'z') || is_between(c, '0', '9')) {
      word += c;
    } else if (!word.empty() && word.back() != '_') {
      word += '_';
    }
  }
  if (word.ends_with('_')) word.pop_back();
  if (word.empty()) return std::string(kind);
  const bool is_free = !is_between(word.front(), '0', '9') && !word.ends_with("_t") &&
                       reserved_words.find(" " + word + " ") == std::string_view::npos;
  return is_free ? word : fmt::format("{}_{}", kind, word);
}

/// Spells out what could end a comment, start one, join lines or form a trigraph.
std::string as_comment(std::string_view text) {
  std::string spelled;
  for (const char c : text) {
    const bool pairs_up =
        (c == '/' && spelled.ends_with('*')) || (c == '*' && spelled.ends_with('/'));
    if (is_between(c, ' ', '~') && c != '\\' && c != '?' && !pairs_up) {
      spelled += c;
    } else {
      spelled += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return spelled;
}

std::string numbered_lines(const std::vector<std::string>& items) {
  std::string text = items.empty() ? " none" : "";
  for (std::size_t i = 0; i < items.size(); ++i)
    text += fmt::format("\n     {}: {}", i, as_comment(items[i]));
  return text;
}

std::string port_lines(const std::vector<Port>& ports) {
  std::vector<std::string> lines;
  lines.reserve(ports.size());
  for (const Port& port : ports) {
    lines.push_back(fmt::format("{}, {}[{}]", port.name, to_string(port.dtype),
                                join(port.shape, ", ", std::mem_fn(&Extent::text))));
  }
  return numbered_lines(lines);
}

std::string c_type(DType dtype) {
  if (dtype == DType::f32) return "float";
  if (dtype == DType::f64) return "double";
  return fmt::format("{}int{}_t", to_string(dtype).starts_with('i') ? "" : "u",
                     8 * byte_size(dtype));
}

std::string parameters_text(const Interface& interface) {
  UniqueNames names;
  const std::string key =
      interface.takes_key ? fmt::format("const uint64_t* {}, ", names.take("random_key")) : "";
  std::string text;
  for (const Port& port : interface.inputs) {
    text += fmt::format("const {}* {}, ", c_type(port.dtype),
                        names.take(identifier_for(port.name, "input")));
  }
  text += key;
  for (const Port& port : interface.outputs) {
    text += fmt::format("{}* {}, ", c_type(port.dtype),
                        names.take(identifier_for(port.name, "output")));
  }
  return text;
}

}  // namespace

std::string header_text(const Interface& interface) {
  return fmt::format(
      header_form, fmt::arg("name", interface.name), fmt::arg("target", interface.target),
      fmt::arg("dims", numbered_lines(interface.dims)),
      fmt::arg("inputs", port_lines(interface.inputs)),
      fmt::arg("outputs", port_lines(interface.outputs)), fmt::arg("pool", embedded::pool_h),
      fmt::arg("threads", interface.most_threads),
      fmt::arg("key", interface.takes_key ? key_note : ""),
      fmt::arg("parameters", parameters_text(interface)));
}

}  // namespace plait::standalone
