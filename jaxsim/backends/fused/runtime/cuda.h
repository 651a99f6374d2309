/* The CUDA runtime. Each value is a scalar, and each aircraft has its own thread. For tests without
   a GPU, a plain C compiler builds the same source into a loop over those threads. */
#include <stdbool.h>

#ifdef __CUDACC__
#define KERNEL static __device__ __forceinline__
#define NOINLINE static __device__ __noinline__
#define TABLE static __device__ const __attribute__((aligned(32)))
#else
#define KERNEL static inline
#define NOINLINE static __attribute__((noinline))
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
#define mask_not(m) (!(m))
#define mask_to_i32(m) ((i32)(m))
#define in_every_lane(m) (m)

#define DEFINE_TYPE(type)                                                                    \
  KERNEL type splat_##type(type x) { return x; }                                             \
  KERNEL type select_##type(mask m, type a, type b) { return m ? a : b; }                    \
  KERNEL type truncated_##type(real x) { return x == x ? (type)x : 0; }                      \
  KERNEL type load_##type(const job_t *job, int buffer, int64_t row, int64_t flight) {       \
    const type *values = (const type *)job->buffers[buffer];                                 \
    return values[job->is_shared[buffer] ? row : row * job->batch_size + flight];            \
  }
DEFINE_TYPE(real)
DEFINE_TYPE(mask)
DEFINE_TYPE(i32)
DEFINE_TYPE(u32)
DEFINE_TYPE(i64)

KERNEL void store(const job_t *job, int buffer, int64_t row, int64_t flight, real x) {
  ((real *)job->buffers[buffer])[row * job->batch_size + flight] = x;
}

/* The last buffer is scratch memory, indexed by warp, slot and thread. It holds the tape. It also
   holds a split kernel's slot arrays: if they were on the stack, the driver would reserve that much
   for every thread that the device can run. An unsplit kernel keeps its slot arrays in registers. */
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
#define SLOT_ARRAY slot *__restrict__
#define TAPED(type, slots, index) slots[index * WARP].as_##type
#define SCRATCH_SLOTS (IS_SPLIT * SLOTS)
#define TAPE_ROW(step) (scratch + (SCRATCH_SLOTS + (step) * TAPE_WIDTH) * WARP)
#if IS_SPLIT
#define HOT NOINLINE
#define DECLARE(slots, offset, size) slot *slots = scratch + offset * WARP
#define AT TAPED
#define MOVE_SLOTS(to, from, size) { slot *const freed = to; to = from, from = freed; }
#else
#define HOT KERNEL
#define DECLARE(slots, offset, size) slot slots[size]
#define AT(type, slots, index) slots[index].as_##type
#define MOVE_SLOTS(to, from, size) _Pragma("unroll") for (int i = 0; i < size; i++) to[i].as_real = from[i].as_real
#endif
#define COLD HOT

KERNEL i32 clamp_index(i32 index, int size) { return index < 0 ? 0 : index < size ? index : size - 1; }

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
/* CUDA's own division and square root call a function for hard cases, and registers spill around
   each call. These versions apply one Newton step to the hardware's estimate instead, using its exact
   residual. A result that is representable is exact, which `floor` relies on. Any other result is
   within one ULP. */
KERNEL real real_reciprocal(real x) { /* the uncorrected estimate, which is enough for derivatives */
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

KERNEL real newton_step(real estimate, real residual, real derivative) {
  const real better = fmaf(residual, real_reciprocal(derivative), estimate);
  return residual != 0 && fabsf(better) < INFINITY ? better : estimate;
}

KERNEL real real_div(real x, real y) {
  real quotient;
  asm("div.full.f32 %0, %1, %2;" : "=f"(quotient) : "f"(x), "f"(y));
  return newton_step(quotient, fmaf(-y, quotient, x), y);
}

KERNEL real real_sqrt(real x) {
  real root;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(x));
  return newton_step(root, fmaf(-root, root, x), root + root);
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

KERNEL void fly(const job_t *job, const int64_t flight, slot *const scratch);

KERNEL void fly_thread(const job_t *job, int64_t warp, int thread) {
  slot *const scratch = (slot *)job->buffers[BUFFERS - 1];
  const int64_t flight = warp * WARP + thread, slots = SCRATCH_SLOTS + job->block_size * TAPE_WIDTH;
  if (flight < job->batch_size) fly(job, flight, scratch + warp * slots * WARP + thread);
}

#ifdef __CUDACC__
/* Blocks of one warp spread a few thousand aircraft over all the multiprocessors. */
static __global__ void __launch_bounds__(WARP) fly_all(const __grid_constant__ job_t job) {
  fly_thread(&job, blockIdx.x, threadIdx.x);
}

/* Run the batch. Return an error message, or NULL on success. */
static const char *launch(const job_t *job, XLA_FFI_CallFrame *frame) {
  XLA_FFI_Stream_Get_Args request = {XLA_FFI_Stream_Get_Args_STRUCT_SIZE, NULL, frame->ctx, NULL};
  if (frame->api->XLA_FFI_Stream_Get(&request)) return "XLA gave no CUDA stream";
  const unsigned blocks = (job->batch_size + WARP - 1) / WARP;
  fly_all<<<blocks, WARP, 0, (cudaStream_t)request.stream>>>(*job);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? NULL : cudaGetErrorString(error);
}
#else
static const char *launch(const job_t *job, XLA_FFI_CallFrame *frame) {
  for (int64_t flight = 0; flight < job->batch_size; flight++) fly_thread(job, flight / WARP, flight % WARP);
  return NULL;
}
#endif
