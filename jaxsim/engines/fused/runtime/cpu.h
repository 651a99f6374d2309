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
#define PIECE static __attribute__((noinline))
#define SHARED(type) static __thread type /* too large for a stack */
/* Thousands of copies of a long function would take the compiler a minute. */
#if IN_PIECES
#define LONG PIECE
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
    return (type)((chosen & (bits)a) | (~chosen & (bits)b));                                 \
  }                                                                                          \
  /* Lanes past the last aircraft fly a copy of it. */                                       \
  PIECE type load_##type(const job_t *job, int buffer, int64_t row, int64_t lane) {         \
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

PIECE void store(const job_t *job, int buffer, int64_t row, int64_t lane, real x) {
  scalar *values = (scalar *)job->buffers[buffer] + row * job->lanes + lane;
  if (lane + LANES <= job->lanes) memcpy(values, &x, sizeof x);
  else for (int i = 0; lane + i < job->lanes; i++) values[i] = x[i];
}

typedef real *tape_t;
#define record(tape, step, place, type, x) memcpy(&tape[(step) * TAPE_WIDTH + place], &x, sizeof x)
#define recall(tape, step, place, type, x) \
  type x;                                  \
  memcpy(&x, &tape[(step) * TAPE_WIDTH + place], sizeof x)

INLINE int any(mask m) {
#if defined(NEON)
  return vmaxvq_u32((uint32x4_t)m) != 0;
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

#define in_every_lane(m) __builtin_expect(!any(~(m)), 1)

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

#if defined(NEON) && !IS_DOUBLE
/* NEON has no gather, but it picks bytes out of up to four registers in one instruction. They must
   be neighbours, and compilers spill to make them so: fixed ones cost less. */
INLINE uint8x16_t pick_bytes(const byte *table, int size, uint8x16_t at) {
  uint8x16_t found;
  if (size <= 16) return vqtbl1q_u8(vld1q_u8(table), at);
  if (size <= 32)
    __asm__("ldp q30, q31, [%1]\n\ttbl %0.16b, {v30.16b, v31.16b}, %2.16b"
            : "=w"(found) : "r"(table), "w"(at) : "v30", "v31");
  else
    __asm__("ldp q28, q29, [%1]\n\tldp q30, q31, [%1, 32]\n\ttbl %0.16b, {v28.16b-v31.16b}, %2.16b"
            : "=w"(found) : "r"(table), "w"(at) : "v28", "v29", "v30", "v31");
  return found;
}
#endif

LONG real pick_scalar(const scalar *table, int size, i32 index) {
#if defined(NEON) && !IS_DOUBLE
  const u32 bytes = (u32)index * 0x04040404 + 0x03020100;
  if (size <= 16) return (real)pick_bytes((const byte *)table, 4 * size, (uint8x16_t)bytes);
#elif BYTES == 64 && !IS_DOUBLE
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

typedef struct { real at[4]; } row;

LONG row pick_row(const scalar *table, i32 index) {
  row r;
#if defined(NEON) && !IS_DOUBLE
  const real *rows = (const real *)table;
  const uint64_t low = ((uint64x2_t)index)[0], high = ((uint64x2_t)index)[1];
  const real a = rows[(uint32_t)low], b = rows[low >> 32], c = rows[(uint32_t)high], d = rows[high >> 32];
  const real ac01 = vzip1q_f32(a, c), bd01 = vzip1q_f32(b, d);
  const real ac23 = vzip2q_f32(a, c), bd23 = vzip2q_f32(b, d);
  r.at[0] = vzip1q_f32(ac01, bd01), r.at[1] = vzip2q_f32(ac01, bd01);
  r.at[2] = vzip1q_f32(ac23, bd23), r.at[3] = vzip2q_f32(ac23, bd23);
#else
  EACH_LANE {
    const scalar *found = table + 4 * index[i];
    r.at[0][i] = found[0], r.at[1][i] = found[1], r.at[2][i] = found[2], r.at[3][i] = found[3];
  }
#endif
  return r;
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
#if defined(NEON) && !IS_DOUBLE
  if (size <= 64) return (i32)pick_bytes(table, size, (uint8x16_t)(index | ~0xff));
#elif defined(X86) && !IS_DOUBLE
  const i32 words = pick_int32_t((const int32_t *)table, (size + 3) / 4, index >> 2);
  return (words >> ((index & 3) << 3)) & 0xff;
#endif
  EACH_LANE index[i] = table[index[i]];
  return index;
}

KERNEL void fly(const job_t *job, const int64_t lane, const tape_t tape);

typedef struct {
  const job_t *job;
  int64_t next, share; /* in lanes */
} queue_t;

static void *work(void *argument) {
  queue_t *queue = (queue_t *)argument;
  const job_t *job = queue->job;
  tape_t tape = (tape_t)aligned_alloc(BYTES, BYTES * (job->block * TAPE_WIDTH + 1));
  if (!tape) return NULL;
  int64_t first;
  while ((first = __atomic_fetch_add(&queue->next, queue->share, __ATOMIC_RELAXED)) < job->lanes)
    for (int64_t lane = first; lane < first + queue->share && lane < job->lanes; lane += LANES)
      fly(job, lane, tape);
  free(tape);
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
  const int64_t vectors = (job->lanes + LANES - 1) / LANES;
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
  return queue.next < job->lanes ? "no memory for the gradient's tape" : NULL;
}
