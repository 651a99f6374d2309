/* The arguments of a kernel. The generated source defines IS_DOUBLE, IS_SPLIT, BUFFERS, SLOTS and
   TAPE_WIDTH before this file. */
#define _GNU_SOURCE 1
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "xla/ffi/api/c_api.h"

#if IS_DOUBLE
typedef double scalar;
#define LIBM(name) name
#else
typedef float scalar;
#define LIBM(name) name##f
#endif
typedef uint8_t byte;

typedef struct {
  int64_t batch_size, steps, every, block_size;
  void *buffers[BUFFERS];  /* operands, then results; the batch is the last axis of each */
  byte is_shared[BUFFERS]; /* whether that axis has length 1, so all aircraft share it */
} job_t;

/* No target has a faster form of these functions than the C library's. */
#define LIBRARY_FUNCTIONS(ONE, TWO) \
  ONE(acosh) ONE(asinh) ONE(atanh) ONE(cbrt) ONE(cosh) ONE(erf) ONE(erfc) ONE(exp2) ONE(expm1) \
  ONE(log1p) ONE(rint) ONE(round) ONE(sinh) ONE(tan) ONE(tanh) TWO(pow)
