/* Calls each function of the manual's page, which the test has put in samples.h, and an optional
   input. It exits with the line of the first expectation that fails. */

#include <plait/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "samples.h"

#define EXPECT(condition) expect(condition, __LINE__)

static void expect(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\n", line, plait_last_error());
  exit(line);
}

/* Its message is set while the program exits. */
static void fail_late(void) {
  EXPECT(plait_outputs_count(NULL) == -1 && strcmp(plait_last_error(), "outputs is null") == 0);
}

static float pixels[2][28 * 28] = {{0}, {1, 1, 1}};
static const int64_t shape[] = {2, 1, 28, 28};
static const plait_tensor images = {PLAIT_F32, 4, shape, pixels, "image", {0}};

static void classify(void) {
  float scores[2][10];
  plait_session* session;
  plait_outputs* outputs;
  EXPECT(plait_session_open("model.onnx", NULL, &session) == PLAIT_OK);
  EXPECT(run_into(session, &images, scores, sizeof(scores) - 1) == PLAIT_FAILED);
  EXPECT(run_into(session, &images, scores, sizeof(scores)) == PLAIT_OK);
  cancelled = 1;
  EXPECT(run_until_cancelled(session, &images, &outputs) == PLAIT_STOPPED);
  cancelled = 0;
  EXPECT(run_until_cancelled(session, &images, &outputs) == PLAIT_OK);
  plait_session_close(session);
  EXPECT(memcmp(plait_outputs_get(outputs, 0).data, scores, sizeof(scores)) == 0);
  plait_outputs_free(outputs);
}

/* The model gives x * factor, and the factor is 2 by default. */
static void scale(void) {
  const float x = 3, factor = 5;
  const plait_tensor inputs[] = {{.dtype = PLAIT_F32, .data = &x, .name = "x"},
                                 {.dtype = PLAIT_F32, .data = &factor, .name = "factor"}};
  plait_port port = {.struct_size = sizeof(port)};
  plait_session* session;
  EXPECT(plait_session_open("scale.onnx", NULL, &session) == PLAIT_OK);
  EXPECT(plait_session_port(session, PLAIT_OPTIONAL_INPUTS, 0, &port) == PLAIT_OK);
  EXPECT(strcmp(port.name, "factor") == 0);
  for (int count = 1; count <= 2; ++count) {
    plait_outputs* outputs;
    EXPECT(plait_session_run(session, inputs, count, &outputs) == PLAIT_OK);
    EXPECT(*(const float*)plait_outputs_get(outputs, 0).data == (count == 1 ? 6 : 15));
    plait_outputs_free(outputs);
  }
  plait_session_close(session);
}

int main(void) {
  atexit(fail_late);
  EXPECT(print_inputs("absent.onnx") == PLAIT_FAILED);
  EXPECT(print_inputs("model.onnx") == PLAIT_OK);
  classify();
  scale();

  /* The decoder gives the sum of all the tokens so far. */
  int64_t tokens[6] = {3};
  EXPECT(continue_text("decoder.onnx", tokens, 6) == PLAIT_OK);
  EXPECT(tokens[1] == 3 && tokens[5] == 48);

  const int64_t labels[] = {1, 7};
  const plait_tensor data[] = {images, {PLAIT_I64, 1, shape, labels, "labels", {0}}};
  EXPECT(tune(data, 1, 3) == PLAIT_FAILED);
  EXPECT(tune(data, 2, 3) == PLAIT_OK);
  return 0;
}
