/* Plait for C, and for any language that can call C. This header is C99 and C++; link with -lplait.
   It has no macros or inline functions to call, and every number has a fixed width.

   - A call that can fail gives a status, and plait_last_error() has that thread's message. After a
     failure, a handle that the call was to give is null.
   - Zero is every field's default, so start each struct from zeros. Null options are all defaults.
   - Set `struct_size` to the size of its struct. Later releases add fields at the end, and take
     those that a caller's struct lacks as zero. A field that this release lacks must be zero.
   - Plait keeps no pointer that it is given, beyond the call.
   - Texts end with a zero byte. */

#ifndef PLAIT_C_API_H
#define PLAIT_C_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Failures. */

typedef int32_t plait_status;
enum {
  PLAIT_OK = 0,
  /* A bad file, inputs that do not fit the model, a failed run-time check, or too little memory. */
  PLAIT_FAILED = 1,
  /* A null pointer, or a count, a constant or a struct that is malformed. */
  PLAIT_INVALID_ARGUMENT = 2,
  /* The call was asked to stop. */
  PLAIT_STOPPED = 3
};

/* The message of the last call that failed on this thread, until the next one does. Never null. */
const char* plait_last_error(void);

/* Tensors. */

/* A bool is a byte, 0 or 1. No dtype is 0. */
typedef int32_t plait_dtype;
enum {
  PLAIT_BOOL = 1,
  PLAIT_I8 = 2,
  PLAIT_I16 = 3,
  PLAIT_I32 = 4,
  PLAIT_I64 = 5,
  PLAIT_U8 = 6,
  PLAIT_U16 = 7,
  PLAIT_U32 = 8,
  PLAIT_U64 = 9,
  PLAIT_F16 = 10,
  PLAIT_BF16 = 11,
  PLAIT_F32 = 12,
  PLAIT_F64 = 13
};

/* Of one element; 0 if there is no such dtype. */
int64_t plait_dtype_bytes(plait_dtype dtype);

/* Describes memory, and does not own it. As it goes in arrays and is returned by value, its size
   never changes, and it has no `struct_size`: new fields take the place of `reserved`. */
typedef struct plait_tensor {
  plait_dtype dtype;
  int32_t rank;
  /* `rank` extents. It may be null for a scalar. */
  const int64_t* shape;
  /* Dense and row-major, at any alignment. It may be null if there are no elements. */
  const void* data;
  /* Of an input, an output or a state. Inputs without names go by position. */
  const char* name;
  /* Must be zeros. */
  uint64_t reserved[4];
} plait_tensor;

/* The results of one call, which may outlive their session. */
typedef struct plait_outputs plait_outputs;

/* -1, with a message, if `outputs` is null. */
int64_t plait_outputs_count(const plait_outputs* outputs);
/* Its pointers last until `outputs` is freed. If there is no such output, it is all zeros, and
   there is a message. */
plait_tensor plait_outputs_get(const plait_outputs* outputs, int64_t index);
/* Does nothing with null. */
void plait_outputs_free(plait_outputs* outputs);

/* Sessions. */

typedef int32_t plait_device;
enum { PLAIT_CPU = 0, PLAIT_OPENCL = 1, PLAIT_CUDA = 2 };

typedef struct plait_session_options {
  uint64_t struct_size;
  plait_device device;
  /* Which GPU of that kind. */
  int32_t device_index;
  /* The threads that a call may use; 0 means one for each available core. */
  int32_t threads;
  /* Forbids algorithms that trade accuracy for speed. */
  uint8_t precise;
  /* Rounds the factors of products to integers, for speed. With `precise`, an error. */
  uint8_t fast;
  /* Lets cuBLAS round the factors of f32 products to 11 significant bits. */
  uint8_t tf32;
  /* Nothing is read from the disk cache, and nothing is written to it. */
  uint8_t no_cache;

  /* The usual size of some symbols, by name. It chooses schedules; every size still runs. */
  int64_t expected_count;
  const char* const* expected_names;
  const int64_t* expected_sizes;

  /* Outputs that the session keeps, each as an input of its next call. A `*` in both names stands
     for the same text, as in "present.*" and "past_key_values.*". */
  int64_t kept_count;
  const char* const* kept_outputs;
  const char* const* kept_inputs;
} plait_session_options;

/* A model compiled for all input sizes. Many threads may call it at once; if it keeps state, their
   calls take turns. */
typedef struct plait_session plait_session;

/* From an ONNX or a .plait file. An ONNX model in memory cannot have external data. */
plait_status plait_session_open(const char* path, const plait_session_options* options,
                                plait_session** session);
plait_status plait_session_open_bytes(const void* bytes, int64_t byte_count,
                                      const plait_session_options* options,
                                      plait_session** session);
/* No call of the session may be running. Does nothing with null. */
void plait_session_close(plait_session* session);

/* Ports. */

typedef int32_t plait_port_kind;
enum {
  /* Those that are not kept. */
  PLAIT_INPUTS = 0,
  PLAIT_OUTPUTS = 1,
  /* The inputs that are kept. */
  PLAIT_STATES = 2,
  /* The inputs that have a default, and that a call may give by name. */
  PLAIT_OPTIONAL_INPUTS = 3
};

/* Set `struct_size`, and Plait fills in the rest. The pointers last as long as the handle. */
typedef struct plait_port {
  uint64_t struct_size;
  const char* name;
  plait_dtype dtype;
  int32_t rank;
  /* -1 for an extent that is known only at run time. */
  const int64_t* shape;
  /* Each extent as a number ("28"), a symbol ("batch") or an expression ("past + sequence"). */
  const char* const* shape_texts;
} plait_port;

plait_status plait_session_port_count(const plait_session* session, plait_port_kind kind,
                                      int64_t* count);
plait_status plait_session_port(const plait_session* session, plait_port_kind kind, int64_t index,
                                plait_port* port);

/* Running. */

/* Memory that is given here may overlap neither an input nor any other of it. But an output that
   updates an input, as a KV cache does, may start where that input does. */
typedef struct plait_run_options {
  uint64_t struct_size;

  /* None, or room for each output, and how large each is. Null leaves that output to Plait. */
  int64_t output_count;
  void* const* output_data;
  const int64_t* output_bytes;

  /* Room for intermediate values, aligned to 64 bytes. By default the session keeps its own. */
  void* workspace;
  int64_t workspace_bytes;
  /* The most bytes that Plait may take for the outputs and the workspace that are not given. */
  int64_t memory_limit;

  /* The call gives PLAIT_STOPPED once either is not 0. Another thread or a signal handler may set
     the flag. The function is asked often, on the calling thread, and must not use the session. */
  const volatile int32_t* stop_flag;
  int32_t (*should_stop)(void* context);
  void* context;
} plait_run_options;

/* The inputs are in the order of their ports, or all have names. They are read in place. A call
   that fails or is stopped leaves the session as it was. */
plait_status plait_session_run(plait_session* session, const plait_tensor* inputs,
                               int64_t input_count, plait_outputs** outputs);
/* An output that is given room points there. If all are, `outputs` may be null. */
plait_status plait_session_run_with(plait_session* session, const plait_tensor* inputs,
                                    int64_t input_count, const plait_run_options* options,
                                    plait_outputs** outputs);

/* What a call with these inputs would need, without running it: the outputs, with null for their
   data, and the size of the workspace, unless `workspace_bytes` is null. It fails if elements would
   decide those, or if the session keeps state. */
plait_status plait_session_needs(const plait_session* session, const plait_tensor* inputs,
                                 int64_t input_count, plait_outputs** outputs,
                                 int64_t* workspace_bytes);

/* Kept state. */

/* Gives a copy of the state, as the one tensor of `value`. */
plait_status plait_session_get_state(const plait_session* session, const char* name,
                                     plait_outputs** value);
/* Copies `value` into the state of its name. */
plait_status plait_session_set_state(plait_session* session, const plait_tensor* value);
/* Back to the start: zeros, and empty along an axis that grows. */
plait_status plait_session_reset_state(plait_session* session);
/* Another session on the same code and weights, which goes on from a copy of the state. */
plait_status plait_session_fork(const plait_session* session, plait_session** copy);

/* Training. */

typedef int32_t plait_loss;
enum { PLAIT_CROSS_ENTROPY = 0, PLAIT_MSE = 1, PLAIT_BINARY_CROSS_ENTROPY = 2 };

typedef int32_t plait_optimizer;
enum { PLAIT_ADAM = 0, PLAIT_ADAMW = 1, PLAIT_SGD = 2 };

typedef int32_t plait_schedule;
enum { PLAIT_CONSTANT = 0, PLAIT_LINEAR = 1, PLAIT_COSINE = 2 };

/* Examples: the path of an npz archive, which is read when it is in use, or else named tensors,
   which are copied. As it goes in arrays, its size never changes. */
typedef struct plait_examples {
  const char* path;
  const plait_tensor* tensors;
  int64_t tensor_count;
  /* Must be 0. */
  uint64_t reserved;
} plait_examples;

typedef struct plait_trainer_options {
  uint64_t struct_size;
  /* How the steps are compiled. It can keep no state. */
  const plait_session_options* compile;
  /* The name of the tensor of labels; "labels" by default. For a language model, whose labels are
     its "input_ids" shifted by one, give "", or leave the default and give no "labels". */
  const char* label;
  /* Of the model's first output. */
  plait_loss loss;
  plait_optimizer optimizer;
  /* By default these are the resumed checkpoint's, and otherwise PyTorch's defaults. */
  double learning_rate;
  double weight_decay;
  /* 32 by default. */
  int64_t batch;
  /* For the order of the examples, and for random ops such as dropout. */
  uint64_t seed;
  /* Regular expressions. A weight trains if `only` is found in its name and `freeze` is not. */
  const char* only;
  const char* freeze;
  /* The path of a checkpoint to go on from. */
  const char* resume;
  /* The first output's axis of classes; a negative one counts from the end. By default it follows
     from the shapes. */
  int32_t class_axis;
  /* Takes the examples in order. */
  uint8_t no_shuffle;
  /* Makes the weight decay 0, whatever its default is. */
  uint8_t no_weight_decay;
  /* Under `mpirun`, the ranks share out each batch. */
  uint8_t data_parallel;
  /* Must be 0. */
  uint8_t reserved;

  /* Examples beside or instead of `data`. They may differ in their other extents, such as the
     length; each batch comes from one of them. */
  int64_t more_data_count;
  const plait_examples* more_data;
  /* What plait_trainer_validate measures the model on. */
  int64_t validation_count;
  const plait_examples* validation;

  /* The length of the run, for the schedule: `steps`, or else `epochs`, or else one epoch. */
  int64_t epochs;
  int64_t steps;
  /* The steps over which the rate rises from 0. */
  int64_t warmup;
  /* After the warmup the rate stays, or falls to 0 at the end of the run. */
  plait_schedule schedule;
  /* The batches whose gradients make one step; 1 by default. */
  int32_t accumulate;
  /* Gradients whose norm, taken over all of them, exceeds this are scaled down to it. */
  double clip;

  /* Replaces the last linear layer or convolution with a fresh one of so many outputs. */
  int64_t classes;
  /* Trains adapters of this rank, which are scaled by `lora_alpha` over it; by default, by 1. */
  int64_t lora;
  double lora_alpha;
  /* The most that a step may take, in MiB; by default, what the machine has. */
  int64_t memory;
} plait_trainer_options;

/* Fine-tunes a model, a step at a time. The calls of several threads take turns. */
typedef struct plait_trainer plait_trainer;

/* `data` has a named tensor for each of the model's inputs and one of labels, with the examples
   along their first axis. The trainer copies them. With `more_data`, there may be none. */
plait_status plait_trainer_open(const char* path, const plait_tensor* data, int64_t data_count,
                                const plait_trainer_options* options, plait_trainer** trainer);
plait_status plait_trainer_open_bytes(const void* bytes, int64_t byte_count,
                                      const plait_tensor* data, int64_t data_count,
                                      const plait_trainer_options* options,
                                      plait_trainer** trainer);
/* No call of the trainer may be running. Does nothing with null. */
void plait_trainer_close(plait_trainer* trainer);

/* The weights that train. */
plait_status plait_trainer_weight_count(const plait_trainer* trainer, int64_t* count);
plait_status plait_trainer_weight(const plait_trainer* trainer, int64_t index, plait_port* weight);

/* What the trainer has decided by itself, a line each, such as which head it has replaced. A step
   may add to them. Each text lasts as long as the trainer. */
plait_status plait_trainer_note_count(const plait_trainer* trainer, int64_t* count);
plait_status plait_trainer_note(const plait_trainer* trainer, int64_t index, const char** note);

plait_status plait_trainer_steps_per_epoch(const plait_trainer* trainer, int64_t* steps);
/* Those before a checkpoint count. */
plait_status plait_trainer_steps_done(const plait_trainer* trainer, int64_t* steps);
/* What the options' `steps` or `epochs` come to. Only a constant schedule can go beyond it. */
plait_status plait_trainer_total_steps(const plait_trainer* trainer, int64_t* steps);

/* Trains on the next `accumulate` batches, and gives their loss before the update. The first call
   compiles. It fails if the loss is NaN or infinite; after that, nothing can be saved. */
plait_status plait_trainer_step(plait_trainer* trainer, double* loss);
/* Measures the model on the options' `validation`, in evaluation mode. `accuracy` may be null, and
   is NaN for PLAIT_MSE. */
plait_status plait_trainer_validate(plait_trainer* trainer, double* loss, double* accuracy);

/* Each file appears whole or not at all. If `path` ends in ".onnx", ".pb" or ".plait", the model
   has that format, and otherwise the one that it came in. */
plait_status plait_trainer_save_model(const plait_trainer* trainer, const char* path);
plait_status plait_trainer_save_checkpoint(const plait_trainer* trainer, const char* path);
/* The adapters of `lora` alone, as safetensors. */
plait_status plait_trainer_save_adapters(const plait_trainer* trainer, const char* path);

#ifdef __cplusplus
}
#endif

#endif
