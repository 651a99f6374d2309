/* CUDA: a value is a scalar, and each aircraft has a thread.
   A plain C compiler builds the same text into a loop over those threads, for tests without a GPU. */
#include <stdbool.h>

#ifdef __CUDACC__
#define KERNEL static __device__ __forceinline__
#define PIECE static __device__ __noinline__
#define TABLE static __device__ const __attribute__((aligned(32)))
#else
#define KERNEL static inline
#define PIECE static __attribute__((noinline))
#define TABLE static const __attribute__((aligned(32)))
#endif

typedef scalar real;
typedef bool mask;
typedef int32_t i32;
typedef uint32_t u32;
typedef int64_t i64;

#define SHARED(type) type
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

/* The tape is the last buffer. Here it holds only the carry, so only reals. */
typedef int tape_t;
#define record(tape, step, place, type, x) store(job, tape, (step) * TAPE_WIDTH + place, lane, x)
#define recall(tape, step, place, type, x) \
  const real x = ((const real *)job->buffers[tape])[((step) * TAPE_WIDTH + place) * job->lanes + lane]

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
DEFINE_ONE(floor) DEFINE_ONE(log) DEFINE_ONE(sqrt) DEFINE_TWO(atan2) DEFINE_TWO(fmod)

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

KERNEL void fly(const job_t *job, const int64_t lane, const tape_t tape);

#ifdef __CUDACC__
/* Small blocks spread a few thousand aircraft over all the multiprocessors. */
#define BLOCK_THREADS 32

static __global__ void __launch_bounds__(BLOCK_THREADS) fly_all(const __grid_constant__ job_t job) {
  const int64_t lane = (int64_t)blockIdx.x * BLOCK_THREADS + threadIdx.x;
  if (lane < job.lanes) fly(&job, lane, BUFFERS - 1);
}

/* Returns an error's text, or NULL. */
static const char *launch(const job_t *job, XLA_FFI_CallFrame *frame) {
  XLA_FFI_Stream_Get_Args request = {XLA_FFI_Stream_Get_Args_STRUCT_SIZE, NULL, frame->ctx, NULL};
  if (frame->api->XLA_FFI_Stream_Get(&request)) return "XLA gave no CUDA stream";
  const unsigned blocks = (job->lanes + BLOCK_THREADS - 1) / BLOCK_THREADS;
  fly_all<<<blocks, BLOCK_THREADS, 0, (cudaStream_t)request.stream>>>(*job);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? NULL : cudaGetErrorString(error);
}
#else
static const char *launch(const job_t *job, XLA_FFI_CallFrame *frame) {
  for (int64_t lane = 0; lane < job->lanes; lane++) fly(job, lane, BUFFERS - 1);
  return NULL;
}
#endif
