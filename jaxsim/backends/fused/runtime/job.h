/* What a kernel is given. IS_DOUBLE, IN_PIECES, BUFFERS, SLOTS and TAPE_WIDTH are
   defined ahead of this file. */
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
  int64_t lanes, steps, every, block;
  void *buffers[BUFFERS];  /* operands, then results; the aircraft are on the last axis of each */
  byte is_shared[BUFFERS]; /* that axis has one place, for all of them */
} job_t;

/* The functions that no target has a faster form of. */
#define LIBRARY_FUNCTIONS(ONE, TWO) \
  ONE(acosh) ONE(asinh) ONE(atanh) ONE(cbrt) ONE(cosh) ONE(erf) ONE(erfc) ONE(exp2) ONE(expm1) \
  ONE(log1p) ONE(rint) ONE(round) ONE(sinh) ONE(tan) ONE(tanh) TWO(pow)
