/* The CPU runtime. Each value is a SIMD vector with one aircraft in each lane, and the vectors are
   divided between threads. `flight` is the index in the batch of a vector's first aircraft. */
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define BYTES 64
#define X86(name) _mm512_##name
typedef __m512i wide;
#elif defined(__AVX2__)
#include <immintrin.h>
#define BYTES 32
#define X86(name) _mm256_##name
typedef __m256i wide;
#else
#define BYTES 16
#ifdef __aarch64__
#include <arm_neon.h>
#define NEON 1
#endif
#endif

#if IS_DOUBLE
typedef int64_t word;
#define LANES (BYTES / 8)
#define BY_PRECISION(f32, f64) f64
#else
typedef int32_t word;
#define LANES (BYTES / 4)
#define BY_PRECISION(f32, f64) f32
#endif

#define VECTOR(type) type __attribute__((vector_size(LANES * sizeof(type))))
typedef VECTOR(scalar) real;
typedef VECTOR(word) mask;
typedef VECTOR(int32_t) i32;
typedef VECTOR(uint32_t) u32;
typedef VECTOR(int64_t) i64;

#define KERNEL static
#define TABLE static const __attribute__((aligned(64)))
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define HOT NOINLINE
#define COLD NOINLINE
#define SLOW_PATH static __attribute__((noinline, cold))
/* In a split kernel, inlining a long function thousands of times would take the compiler a minute. */
#if IS_SPLIT
#define INLINE_UNLESS_SPLIT NOINLINE
#else
#define INLINE_UNLESS_SPLIT INLINE
#endif
#define EACH_LANE for (int i = 0; i < LANES; i++)

#define convert __builtin_convertvector
#define to_mask(comparison) convert(comparison, mask)
#define mask_not(m) (~(m))
#define mask_to_i32(m) (-convert(m, i32))
#define splat_mask(x) ((mask){0} - (word)(x))

/* A splat subtracts zero, because adding zero would turn -0.0 into 0.0. */
#define DEFINE_TYPE(type, element, bits)                                                     \
  INLINE type splat_##type(element x) { return x - (type){0}; }                              \
  INLINE type select_##type(mask m, type a, type b) {                                        \
    const bits chosen = convert(m, bits);                                                    \
    return (type)((bits)b ^ (chosen & ((bits)a ^ (bits)b)));                                 \
  }                                                                                          \
  /* Lanes past the last aircraft fly a copy of it. */                                       \
  NOINLINE type load_##type(const job_t *job, int buffer, int64_t row, int64_t flight) {     \
    const element *values = (const element *)job->buffers[buffer];                           \
    if (job->is_shared[buffer]) return splat_##type(values[row]);                            \
    const int64_t last = job->batch_size - 1 - flight;                                       \
    values += row * job->batch_size + flight;                                                \
    type x;                                                                                  \
    if (last >= LANES - 1) memcpy(&x, values, sizeof x);                                     \
    else EACH_LANE x[i] = values[i < last ? i : last];                                       \
    return x;                                                                                \
  }
DEFINE_TYPE(real, scalar, mask)
DEFINE_TYPE(i32, int32_t, i32)
DEFINE_TYPE(u32, uint32_t, u32)
DEFINE_TYPE(i64, int64_t, i64)

INLINE mask select_mask(mask m, mask a, mask b) { return (m & a) | (~m & b); }

static mask load_mask(const job_t *job, int buffer, int64_t row, int64_t flight) {
  const byte *values = (const byte *)job->buffers[buffer];
  const int64_t batch_size = job->is_shared[buffer] ? 1 : job->batch_size;
  mask m;
  EACH_LANE m[i] = -(word)values[row * batch_size + (flight + i < batch_size ? flight + i : batch_size - 1)];
  return m;
}

NOINLINE void store(const job_t *job, int buffer, int64_t row, int64_t flight, real x) {
  scalar *values = (scalar *)job->buffers[buffer] + row * job->batch_size + flight;
  if (flight + LANES <= job->batch_size) memcpy(values, &x, sizeof x);
  else for (int i = 0; flight + i < job->batch_size; i++) values[i] = x[i];
}

/* Each thread's scratch memory holds the slot arrays, and then the tape. */
typedef union {
  real as_real;
  mask as_mask;
  i32 as_i32;
  u32 as_u32;
  BY_PRECISION(i32, i64) as_i64;
} slot;
#define SLOT_ARRAY slot *__restrict__
#define DECLARE(slots, offset, size) slot *slots = scratch + offset
#define AT(type, slots, index) slots[index].as_##type
#define TAPED AT
#define TAPE_ROW(step) (scratch + SLOTS + (step) * TAPE_WIDTH)
#define MOVE_SLOTS(to, from, size) { slot *const freed = to; to = from, from = freed; }

/* K(x) is a vector constant. On Arm, building a constant in a register or spilling it occupies a
   vector unit, and a load doesn't. Each use therefore loads its own variable, which the compiler
   can't fold. */
#ifdef NEON
#define K(x) ({ static real k __attribute__((used)) = {BY_PRECISION(FOUR, TWO)(x)}; k; })
#define TWO(x) (scalar)(x), (scalar)(x)
#define FOUR(x) TWO(x), TWO(x)
#else
#define K(x) splat_real(x)
#endif

INLINE int any(mask m) {
#if defined(NEON)
  return ((uint64x2_t)vpmaxq_u32((uint32x4_t)m, (uint32x4_t)m))[0] != 0;
#elif BYTES == 64
  return _mm512_test_epi32_mask((__m512i)m, (__m512i)m) != 0;
#elif BYTES == 32
  return _mm256_movemask_epi8((__m256i)m) != 0;
#else
  word all = 0;
  EACH_LANE all |= m[i];
  return all != 0;
#endif
}

INLINE int every(mask m) {
#if defined(NEON)
  return ((uint64x2_t)vpminq_u32((uint32x4_t)m, (uint32x4_t)m))[0] == UINT64_MAX;
#else
  return !any(~m);
#endif
}

#define likely(m) __builtin_expect(every(m), 1)
#define in_every_lane(m) __builtin_expect_with_probability(every(m), 1, 0.999)

/* A NaN in x is returned unchanged. The bound must not be NaN. */
#if defined(NEON)
INLINE real real_at_least(real x, real bound) { return BY_PRECISION(vmaxq_f32, vmaxq_f64)(x, bound); }
INLINE real real_at_most(real x, real bound) { return BY_PRECISION(vminq_f32, vminq_f64)(x, bound); }
#elif defined(X86)
INLINE real real_at_least(real x, real bound) { return BY_PRECISION(X86(max_ps), X86(max_pd))(bound, x); }
INLINE real real_at_most(real x, real bound) { return BY_PRECISION(X86(min_ps), X86(min_pd))(bound, x); }
#else
INLINE real real_at_least(real x, real bound) { return select_real(x < bound, bound, x); }
INLINE real real_at_most(real x, real bound) { return select_real(x > bound, bound, x); }
#endif

#if defined(NEON)
#define DEFINE_INSTRUCTION(name, neon, x86) \
  INLINE real real_##name(real x) { return BY_PRECISION(neon##_f32, neon##_f64)(x); }
#elif defined(X86)
#define DEFINE_INSTRUCTION(name, neon, x86) \
  INLINE real real_##name(real x) { return BY_PRECISION(X86(x86##_ps), X86(x86##_pd))(x); }
#else
#define DEFINE_INSTRUCTION(name, neon, x86) \
  INLINE real real_##name(real x) { EACH_LANE x[i] = LIBM(name)(x[i]); return x; }
#endif
DEFINE_INSTRUCTION(sqrt, vsqrtq, sqrt)
DEFINE_INSTRUCTION(floor, vrndmq, floor)
DEFINE_INSTRUCTION(ceil, vrndpq, ceil)

/* These convert to an integer as XLA does: NaN gives 0, and a value out of range saturates. */
#define DEFINE_TRUNCATED(type, low, high)                                                   \
  INLINE type truncated_##type(real x) {                                                    \
    const mask is_low = x <= (scalar)(low), is_high = x >= (scalar)(high);                  \
    const type inside = convert(select_real(is_low | is_high | (x != x), (real){0}, x), type); \
    return select_##type(is_low, splat_##type(low), select_##type(is_high, splat_##type(high), inside)); \
  }
#if defined(NEON) && !IS_DOUBLE
INLINE i32 truncated_i32(real x) { return vcvtq_s32_f32(x); }
#else
DEFINE_TRUNCATED(i32, INT32_MIN, INT32_MAX)
#endif
DEFINE_TRUNCATED(u32, 0, UINT32_MAX)
DEFINE_TRUNCATED(i64, INT64_MIN, INT64_MAX)

/* Table look-ups. `size` is a compile-time constant, so the tests on it are optimised away. The
   pick functions need an index that is within the table. */
INLINE i32 clamp_index(i32 index, int size) {
#if defined(NEON) && !IS_DOUBLE
  return vminq_s32(vmaxq_s32(index, splat_i32(0)), splat_i32(size - 1));
#elif defined(X86) && !IS_DOUBLE
  return (i32)X86(min_epi32)(X86(max_epi32)((wide)index, (wide)splat_i32(0)), (wide)splat_i32(size - 1));
#else
  index &= index > 0;
  return index - ((index - (size - 1)) & (index >= size));
#endif
}

INLINE_UNLESS_SPLIT real pick_scalar(const scalar *table, int size, i32 index) {
#if BYTES == 64 && !IS_DOUBLE
  if (size <= 16) return _mm512_permutexvar_ps((wide)index, _mm512_load_ps(table));
  if (size <= 32)
    return _mm512_permutex2var_ps(_mm512_load_ps(table), (wide)index, _mm512_load_ps(table + 16));
  return _mm512_i32gather_ps((wide)index, table, 4);
#elif BYTES == 32 && !IS_DOUBLE
  if (size <= 8) return _mm256_permutevar8x32_ps(_mm256_load_ps(table), (wide)index);
  return _mm256_i32gather_ps(table, (wide)index, 4);
#endif
  real x;
  EACH_LANE x[i] = table[index[i]];
  return x;
}

INLINE_UNLESS_SPLIT i32 pick_int32_t(const int32_t *table, int size, i32 index) {
#if IS_DOUBLE
  EACH_LANE index[i] = table[index[i]];
  return index;
#else
  return (i32)pick_scalar((const scalar *)table, size, index);
#endif
}

INLINE_UNLESS_SPLIT i32 pick_byte(const byte *table, int size, i32 index) {
#if defined(X86) && !IS_DOUBLE
  const i32 words = pick_int32_t((const int32_t *)table, (size + 3) / 4, index >> 2);
  return (words >> ((index & 3) << 3)) & 0xff;
#endif
  EACH_LANE index[i] = table[index[i]];
  return index;
}

/* Helpers for look-ups that cache their interval. A search handles one lane, i. */
INLINE mask between(real x, real low, real high) { return (low <= x) & (x < high); }
INLINE int clamp_lane_index(int index, int size) { return index < 0 ? 0 : index < size ? index : size - 1; }

/* Return how many breakpoints are at or below x, and narrow [low, high) to the interval that holds
   x. `edges` is the list of breakpoints, with -inf before it and inf after it. */
SLOW_PATH int interval_of(scalar x, const scalar *edges, int breakpoints, real *low, real *high, int i) {
  int count = 0;
  for (int bit = 1 << (31 - __builtin_clz(breakpoints)); bit; bit >>= 1)
    if (count + bit <= breakpoints && edges[count + bit] <= x) count += bit;
  if (edges[count] > (*low)[i]) (*low)[i] = edges[count];
  if (edges[count + 1] < (*high)[i]) (*high)[i] = edges[count + 1];
  return count;
}

KERNEL void fly(const job_t *job, const int64_t flight, slot *const scratch);

typedef struct {
  const job_t *job;
  int64_t next, chunk; /* the next flight to take, and how many flights a thread takes at once */
} queue_t;

static void *worker(void *argument) {
  queue_t *queue = (queue_t *)argument;
  const job_t *job = queue->job;
  slot *scratch = (slot *)aligned_alloc(sizeof(slot), sizeof(slot) * (SLOTS + job->block_size * TAPE_WIDTH));
  if (!scratch) return NULL;
  int64_t first;
  while ((first = __atomic_fetch_add(&queue->next, queue->chunk, __ATOMIC_RELAXED)) < job->batch_size)
    for (int64_t flight = first; flight < first + queue->chunk && flight < job->batch_size; flight += LANES)
      fly(job, flight, scratch);
  free(scratch);
  return NULL;
}

static int64_t usable_cores(void) {
  const char *setting = getenv("JAXSIM_THREADS");
  if (setting && atoi(setting) > 0) return atoi(setting);
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return sysconf(_SC_NPROCESSORS_ONLN);
}

/* Run the batch. Return an error message, or NULL on success. */
static const char *launch(const job_t *job, XLA_FFI_CallFrame *frame) {
  enum { MAX_THREADS = 256, MIN_STEPS_PER_THREAD = 1000 /* vector steps */, STACK_BYTES = 16 << 20 };
  const int64_t vectors = (job->batch_size - 1) / LANES + 1;
  int64_t count = usable_cores();
  if (count > vectors) count = vectors;
  if (count > vectors * job->steps / MIN_STEPS_PER_THREAD) count = vectors * job->steps / MIN_STEPS_PER_THREAD;
  if (count > MAX_THREADS) count = MAX_THREADS;
  /* A chunk spans several cache lines, so that threads seldom write to the same line. */
  const int64_t chunk = vectors / (16 * count + 1) + 1;
  queue_t queue = {job, 0, LANES * (chunk < 16 ? chunk : 16)};

  pthread_t threads[MAX_THREADS];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  int started = 0;
  while (started + 1 < count && pthread_create(&threads[started], &attributes, worker, &queue) == 0) started++;
  worker(&queue);
  while (started > 0) pthread_join(threads[--started], NULL);
  pthread_attr_destroy(&attributes);
  return queue.next < job->batch_size ? "the kernel could not allocate its scratch memory" : NULL;
}
