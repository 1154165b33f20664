#pragma once

/* What the C function of a custom op sees. This header is C99 and C++. */

/* NOLINTBEGIN(modernize-*) */

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Dense, row-major, and aligned for its elements. */
typedef struct plait_buffer {
  /* Only an output may be written. */
  void* data;
  /* "bool", "i8", ..., "f32" or "f64". */
  const char* dtype;
  size_t rank;
  const int64_t* shape;
  /* The number of elements, which may be 0. */
  int64_t size;
} plait_buffer;

/* Integers are i64 and reals f64, alone or in a list. A text is u8, and ends with a zero. */
typedef struct plait_attribute {
  const char* name;
  plait_buffer value;
} plait_attribute;

typedef struct plait_call {
  size_t input_count;
  const plait_buffer* inputs;
  size_t output_count;
  const plait_buffer* outputs;
  size_t attribute_count;
  const plait_attribute* attributes;
} plait_call;

/* Fills the outputs and returns 0; any other status fails the run. Many threads may call it at
   once. Equal calls may be merged, and one whose outputs are not needed is left out. */
typedef int (*plait_function)(void* context, const plait_call* call);

/* Null if there is none of that name. */
static inline const plait_buffer* plait_find_attribute(const plait_call* call, const char* name) {
  for (size_t i = 0; i < call->attribute_count; ++i) {
    if (strcmp(call->attributes[i].name, name) == 0) return &call->attributes[i].value;
  }
  return NULL;
}

/* NOLINTEND(modernize-*) */
