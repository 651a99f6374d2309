/* The CPU: a value is a vector of aircraft, and threads share out the vectors. */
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
#define BY_WIDTH(single, twice) twice
#else
typedef int32_t word;
#define LANES (BYTES / 4)
#define BY_WIDTH(single, twice) single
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
#define CALLED static __attribute__((noinline))
#define OFTEN CALLED
#define SELDOM CALLED
#define RARE static __attribute__((noinline, cold))
/* Thousands of copies of a long function would take the compiler a minute. */
#if IN_PIECES
#define LONG CALLED
#else
#define LONG INLINE
#endif
#define EACH_LANE for (int i = 0; i < LANES; i++)

#define convert __builtin_convertvector
#define to_mask(comparison) convert(comparison, mask)
#define negated(m) (~(m))
#define counted(m) (-convert(m, i32))
#define splat_mask(x) ((mask){0} - (word)(x))

/* Subtracting zero keeps the sign of a zero, where adding would lose it. */
#define DEFINE_TYPE(type, element, bits)                                                     \
  INLINE type splat_##type(element x) { return x - (type){0}; }                              \
  INLINE type select_##type(mask m, type a, type b) {                                        \
    const bits chosen = convert(m, bits);                                                    \
    return (type)((bits)b ^ (chosen & ((bits)a ^ (bits)b)));                                 \
  }                                                                                          \
  /* Lanes past the last aircraft fly a copy of it. */                                       \
  CALLED type load_##type(const job_t *job, int buffer, int64_t row, int64_t lane) {         \
    const element *values = (const element *)job->buffers[buffer];                           \
    if (job->is_shared[buffer]) return splat_##type(values[row]);                            \
    const int64_t last = job->lanes - 1 - lane;                                              \
    values += row * job->lanes + lane;                                                       \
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

static mask load_mask(const job_t *job, int buffer, int64_t row, int64_t lane) {
  const byte *values = (const byte *)job->buffers[buffer];
  const int64_t lanes = job->is_shared[buffer] ? 1 : job->lanes;
  mask m;
  EACH_LANE m[i] = -(word)values[row * lanes + (lane + i < lanes ? lane + i : lanes - 1)];
  return m;
}

CALLED void store(const job_t *job, int buffer, int64_t row, int64_t lane, real x) {
  scalar *values = (scalar *)job->buffers[buffer] + row * job->lanes + lane;
  if (lane + LANES <= job->lanes) memcpy(values, &x, sizeof x);
  else for (int i = 0; lane + i < job->lanes; i++) values[i] = x[i];
}

/* Each thread's scratch memory holds the areas, and then the tape. */
typedef union {
  real as_real;
  mask as_mask;
  i32 as_i32;
  u32 as_u32;
  BY_WIDTH(i32, i64) as_i64;
} slot;
#define AREA slot *__restrict__
#define DECLARE(area, offset, size) slot *area = scratch + offset
#define AT(type, area, place) area[place].as_##type
#define TAPED AT
#define TAPE_ROW(step) (scratch + SLOTS + (step) * TAPE_WIDTH)
#define TAKE(to, from, size) { slot *const freed = to; to = from, from = freed; }

/* A constant. On Arm, building one in a register or saving it on the stack takes a vector unit's
   turn, and a load doesn't. So each use loads a variable of its own, which the compiler can't fold. */
#ifdef NEON
#define K(x) ({ static real k __attribute__((used)) = {BY_WIDTH(FOUR, TWO)(x)}; k; })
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

/* NaN passes through. The bound is a number. */
#if defined(NEON)
INLINE real real_at_least(real x, real bound) { return BY_WIDTH(vmaxq_f32, vmaxq_f64)(x, bound); }
INLINE real real_at_most(real x, real bound) { return BY_WIDTH(vminq_f32, vminq_f64)(x, bound); }
#elif defined(X86)
INLINE real real_at_least(real x, real bound) { return BY_WIDTH(X86(max_ps), X86(max_pd))(bound, x); }
INLINE real real_at_most(real x, real bound) { return BY_WIDTH(X86(min_ps), X86(min_pd))(bound, x); }
#else
INLINE real real_at_least(real x, real bound) { return select_real(x < bound, bound, x); }
INLINE real real_at_most(real x, real bound) { return select_real(x > bound, bound, x); }
#endif

#if defined(NEON)
#define DEFINE_INSTRUCTION(name, neon, x86) \
  INLINE real real_##name(real x) { return BY_WIDTH(neon##_f32, neon##_f64)(x); }
#elif defined(X86)
#define DEFINE_INSTRUCTION(name, neon, x86) \
  INLINE real real_##name(real x) { return BY_WIDTH(X86(x86##_ps), X86(x86##_pd))(x); }
#else
#define DEFINE_INSTRUCTION(name, neon, x86) \
  INLINE real real_##name(real x) { EACH_LANE x[i] = LIBM(name)(x[i]); return x; }
#endif
DEFINE_INSTRUCTION(sqrt, vsqrtq, sqrt)
DEFINE_INSTRUCTION(floor, vrndmq, floor)
DEFINE_INSTRUCTION(ceil, vrndpq, ceil)

/* As XLA converts: NaN gives 0, and a value out of range the nearer end. */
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

/* Look-ups. `size` is a constant, so one branch of each is left. An index is within its table. */
INLINE i32 within(i32 index, int size) {
#if defined(NEON) && !IS_DOUBLE
  return vminq_s32(vmaxq_s32(index, splat_i32(0)), splat_i32(size - 1));
#elif defined(X86) && !IS_DOUBLE
  return (i32)X86(min_epi32)(X86(max_epi32)((wide)index, (wide)splat_i32(0)), (wide)splat_i32(size - 1));
#else
  index &= index > 0;
  return index - ((index - (size - 1)) & (index >= size));
#endif
}

LONG real pick_scalar(const scalar *table, int size, i32 index) {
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

LONG i32 pick_int32_t(const int32_t *table, int size, i32 index) {
#if IS_DOUBLE
  EACH_LANE index[i] = table[index[i]];
  return index;
#else
  return (i32)pick_scalar((const scalar *)table, size, index);
#endif
}

LONG i32 pick_byte(const byte *table, int size, i32 index) {
#if defined(X86) && !IS_DOUBLE
  const i32 words = pick_int32_t((const int32_t *)table, (size + 3) / 4, index >> 2);
  return (words >> ((index & 3) << 3)) & 0xff;
#endif
  EACH_LANE index[i] = table[index[i]];
  return index;
}

/* Look-ups that remember their interval. A search is for one lane, i. */
INLINE mask between(real x, real low, real high) { return (low <= x) & (x < high); }
INLINE int held_within(int index, int size) { return index < 0 ? 0 : index < size ? index : size - 1; }

/* How many keys are at or below x. `edges` are the keys between two infinities. It narrows the
   ends to that interval. */
RARE int interval_of(scalar x, const scalar *edges, int keys, real *low, real *high, int i) {
  int found = 0;
  for (int bit = 1 << (31 - __builtin_clz(keys)); bit; bit >>= 1)
    if (found + bit <= keys && edges[found + bit] <= x) found += bit;
  if (edges[found] > (*low)[i]) (*low)[i] = edges[found];
  if (edges[found + 1] < (*high)[i]) (*high)[i] = edges[found + 1];
  return found;
}

KERNEL void fly(const job_t *job, const int64_t lane, slot *const scratch);

typedef struct {
  const job_t *job;
  int64_t next, share; /* in lanes */
} queue_t;

static void *work(void *argument) {
  queue_t *queue = (queue_t *)argument;
  const job_t *job = queue->job;
  slot *scratch = (slot *)aligned_alloc(sizeof(slot), sizeof(slot) * (SLOTS + job->block * TAPE_WIDTH));
  if (!scratch) return NULL;
  int64_t first;
  while ((first = __atomic_fetch_add(&queue->next, queue->share, __ATOMIC_RELAXED)) < job->lanes)
    for (int64_t lane = first; lane < first + queue->share && lane < job->lanes; lane += LANES)
      fly(job, lane, scratch);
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

/* Returns an error's text, or NULL. */
static const char *launch(const job_t *job, XLA_FFI_CallFrame *frame) {
  enum { MOST_THREADS = 256, WORTH_A_THREAD = 1000 /* steps of a vector */, STACK = 16 << 20 };
  const int64_t vectors = (job->lanes - 1) / LANES + 1;
  int64_t count = usable_cores();
  if (count > vectors) count = vectors;
  if (count > vectors * job->steps / WORTH_A_THREAD) count = vectors * job->steps / WORTH_A_THREAD;
  if (count > MOST_THREADS) count = MOST_THREADS;
  /* Shares of several cache lines keep threads from writing to the same ones. */
  const int64_t share = vectors / (16 * count + 1) + 1;
  queue_t queue = {job, 0, LANES * (share < 16 ? share : 16)};

  pthread_t helpers[MOST_THREADS];
  pthread_attr_t roomy;
  pthread_attr_init(&roomy);
  pthread_attr_setstacksize(&roomy, STACK);
  int started = 0;
  while (started + 1 < count && pthread_create(&helpers[started], &roomy, work, &queue) == 0) started++;
  work(&queue);
  while (started > 0) pthread_join(helpers[--started], NULL);
  pthread_attr_destroy(&roomy);
  return queue.next < job->lanes ? "the kernel has no memory for its scratch" : NULL;
}
