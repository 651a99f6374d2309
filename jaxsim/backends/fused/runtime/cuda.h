/* CUDA: a value is a scalar, and each aircraft has a thread.
   A plain C compiler builds the same text into a loop over those threads, for tests without a GPU. */
#include <stdbool.h>

#ifdef __CUDACC__
#define KERNEL static __device__ __forceinline__
#define CALLED static __device__ __noinline__
#define TABLE static __device__ const __attribute__((aligned(32)))
#else
#define KERNEL static inline
#define CALLED static __attribute__((noinline))
#define TABLE static const __attribute__((aligned(32)))
#endif

typedef scalar real;
typedef bool mask;
typedef int32_t i32;
typedef uint32_t u32;
typedef int64_t i64;

#define K(x) (x)
#define convert(x, type) ((type)(x))
#define to_mask(comparison) (comparison)
#define negated(m) (!(m))
#define counted(m) ((i32)(m))
#define in_every_lane(m) (m)

#define DEFINE_TYPE(type)                                                                    \
  KERNEL type splat_##type(type x) { return x; }                                             \
  KERNEL type select_##type(mask m, type a, type b) { return m ? a : b; }                    \
  KERNEL type truncated_##type(real x) { return x == x ? (type)x : 0; }                      \
  KERNEL type load_##type(const job_t *job, int buffer, int64_t row, int64_t lane) {         \
    const type *values = (const type *)job->buffers[buffer];                                 \
    return values[job->is_shared[buffer] ? row : row * job->lanes + lane];                   \
  }
DEFINE_TYPE(real)
DEFINE_TYPE(mask)
DEFINE_TYPE(i32)
DEFINE_TYPE(u32)
DEFINE_TYPE(i64)

KERNEL void store(const job_t *job, int buffer, int64_t row, int64_t lane, real x) {
  ((real *)job->buffers[buffer])[row * job->lanes + lane] = x;
}

/* The last buffer is scratch: for each warp, its slots in a row, with the threads side by side in
   each. It holds the tape. It holds a long kernel's areas too, as the driver would reserve a stack
   of that size for every thread that the device can run. A short kernel's areas are registers. */
#define WARP 32
typedef union {
  real as_real;
  mask as_mask;
  i32 as_i32;
  u32 as_u32;
#if IS_DOUBLE
  i64 as_i64;
#endif
} slot;
#define AREA slot *__restrict__
#define TAPED(type, area, place) area[place * WARP].as_##type
#define SCRATCH_SLOTS (IN_PIECES * SLOTS)
#define TAPE_ROW(step) (scratch + (SCRATCH_SLOTS + (step) * TAPE_WIDTH) * WARP)
#if IN_PIECES
#define OFTEN CALLED
#define DECLARE(area, offset, size) slot *area = scratch + offset * WARP
#define AT TAPED
#define TAKE(to, from, size) { slot *const freed = to; to = from, from = freed; }
#else
#define OFTEN KERNEL
#define DECLARE(area, offset, size) slot area[size]
#define AT(type, area, place) area[place].as_##type
#define TAKE(to, from, size) _Pragma("unroll") for (int i = 0; i < size; i++) to[i].as_real = from[i].as_real
#endif
#define SELDOM OFTEN

KERNEL i32 within(i32 index, int size) { return index < 0 ? 0 : index < size ? index : size - 1; }

#define DEFINE_PICK(element, type) \
  KERNEL type pick_##element(const element *table, int size, i32 index) { return table[index]; }
DEFINE_PICK(scalar, real)
DEFINE_PICK(int32_t, i32)
DEFINE_PICK(byte, i32)

typedef struct __attribute__((aligned(16))) { real at[4]; } row;

KERNEL row pick_row(const scalar *table, i32 index) { return ((const row *)table)[index]; }

KERNEL real real_at_least(real x, real bound) { return x < bound ? bound : x; }
KERNEL real real_at_most(real x, real bound) { return x > bound ? bound : x; }

#define DEFINE_ONE(name) KERNEL real real_##name(real x) { return LIBM(name)(x); }
#define DEFINE_TWO(name) KERNEL real real_##name(real x, real y) { return LIBM(name)(x, y); }
LIBRARY_FUNCTIONS(DEFINE_ONE, DEFINE_TWO)
DEFINE_ONE(acos) DEFINE_ONE(asin) DEFINE_ONE(atan) DEFINE_ONE(ceil) DEFINE_ONE(exp) DEFINE_ONE(fabs)
DEFINE_ONE(floor) DEFINE_ONE(log) DEFINE_TWO(atan2) DEFINE_TWO(fmod)

#if defined(__CUDACC__) && !IS_DOUBLE
/* CUDA's own division and root call a function for hard cases, and registers spill around each call.
   These correct the hardware's estimate by its exact residual instead. A result that can be exact is
   so, which `floor` relies on; any other is within a unit in the last place. */
KERNEL real real_reciprocal(real x) { /* the estimate alone, for derivatives */
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

KERNEL real corrected(real estimate, real residual, real slope) {
  const real better = fmaf(residual, real_reciprocal(slope), estimate);
  return residual != 0 && fabsf(better) < INFINITY ? better : estimate;
}

KERNEL real real_div(real x, real y) {
  real quotient;
  asm("div.full.f32 %0, %1, %2;" : "=f"(quotient) : "f"(x), "f"(y));
  return corrected(quotient, fmaf(-y, quotient, x), y);
}

KERNEL real real_sqrt(real x) {
  real root;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(x));
  return corrected(root, fmaf(-root, root, x), root + root);
}
#else
KERNEL real real_reciprocal(real x) { return 1 / x; }
KERNEL real real_div(real x, real y) { return x / y; }
DEFINE_ONE(sqrt)
#endif

typedef struct { real sin, cos; } angle;

KERNEL angle angle_of(real x) {
  angle a;
#ifdef __CUDACC__
  LIBM(sincos)(x, &a.sin, &a.cos);
#else
  a.sin = LIBM(sin)(x), a.cos = LIBM(cos)(x);
#endif
  return a;
}

KERNEL void fly(const job_t *job, const int64_t lane, slot *const scratch);

KERNEL void fly_thread(const job_t *job, int64_t warp, int thread) {
  slot *const scratch = (slot *)job->buffers[BUFFERS - 1];
  const int64_t lane = warp * WARP + thread, slots = SCRATCH_SLOTS + job->block * TAPE_WIDTH;
  if (lane < job->lanes) fly(job, lane, scratch + warp * slots * WARP + thread);
}

#ifdef __CUDACC__
/* Blocks of one warp spread a few thousand aircraft over all the multiprocessors. */
static __global__ void __launch_bounds__(WARP) fly_all(const __grid_constant__ job_t job) {
  fly_thread(&job, blockIdx.x, threadIdx.x);
}

/* Returns an error's text, or NULL. */
static const char *launch(const job_t *job, XLA_FFI_CallFrame *frame) {
  XLA_FFI_Stream_Get_Args request = {XLA_FFI_Stream_Get_Args_STRUCT_SIZE, NULL, frame->ctx, NULL};
  if (frame->api->XLA_FFI_Stream_Get(&request)) return "XLA gave no CUDA stream";
  const unsigned blocks = (job->lanes + WARP - 1) / WARP;
  fly_all<<<blocks, WARP, 0, (cudaStream_t)request.stream>>>(*job);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? NULL : cudaGetErrorString(error);
}
#else
static const char *launch(const job_t *job, XLA_FFI_CallFrame *frame) {
  for (int64_t lane = 0; lane < job->lanes; lane++) fly_thread(job, lane / WARP, lane % WARP);
  return NULL;
}
#endif
