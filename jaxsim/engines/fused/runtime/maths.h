/* Vector transcendentals: a reduction to a short range, and there a Taylor series.
   Each is within 4 units in the last place, and keeps inf and NaN as C's does. */

#define PI 3.14159265358979323846
#define MANTISSA_BITS BY_WIDTH(23, 52)
#define BIAS BY_WIDTH(127, 1023)
#define SIGN ((mask)splat_real(-0.0))
#define S(x) ((scalar)(x))

#define DEFINE_ONE(name) \
  static __attribute__((noinline)) real real_##name(real x) { EACH_LANE x[i] = LIBM(name)(x[i]); return x; }
#define DEFINE_TWO(name) \
  static __attribute__((noinline)) real real_##name(real x, real y) { EACH_LANE x[i] = LIBM(name)(x[i], y[i]); return x; }
LIBRARY_FUNCTIONS(DEFINE_ONE, DEFINE_TWO)

INLINE real real_fabs(real x) { return (real)((mask)x & ~SIGN); }
INLINE real flipped(real x, mask by_top_bit) { return (real)((mask)x ^ (by_top_bit & SIGN)); }

/* The first `count` terms, in two chains that the processor runs side by side. */
INLINE real series(real x, const double *terms, int count) {
  const real square = x * x;
  real sums[2] = {splat_real(terms[count - 1]), splat_real(terms[count - 2])};
#pragma GCC unroll 32
  for (int n = 2; n < count; n++) sums[n % 2] = sums[n % 2] * square + S(terms[count - 1 - n]);
  return sums[count % 2] * x + sums[1 - count % 2];
}

/* Adding this leaves the nearest integer in the lowest bits. */
#define ROUNDER BY_WIDTH(0x1.8p23f, 0x1.8p52)

typedef struct { real sin, cos; } angle;

static __attribute__((noinline, cold)) angle angle_from_library(real x, mask is_far, angle a) {
  EACH_LANE if (is_far[i]) a.sin[i] = LIBM(sin)(x[i]), a.cos[i] = LIBM(cos)(x[i]);
  return a;
}

LONG angle angle_of(real x) {
  static const double sine[] = {-1 / 6., 1 / 120., -1 / 5040., 1 / 362880., -1 / 39916800.,
                                1 / 6227020800., -1 / 1307674368000., 1 / 355687428096000.};
  static const double cosine[] = {-1 / 2., 1 / 24., -1 / 720., 1 / 40320., -1 / 3628800.,
                                  1 / 479001600., -1 / 87178291200., 1 / 20922789888000.};
  const real size = real_fabs(x), rounded = size * S(2 / PI) + ROUNDER, turns = rounded - ROUNDER;
  /* pi/2 in parts, the first three so short that their products with `turns` are exact. */
  real r = size - turns * S(BY_WIDTH(0x1.922p+0, 0x1.921fb54442cp+0));
  r -= turns * S(BY_WIDTH(-0x1.2afp-18, 0x1.18469898cc4p-44));
  r -= turns * S(BY_WIDTH(0x1.0b48p-34, 0x1.1701b839a24p-88));
  r -= turns * S(BY_WIDTH(-0x1.ee59d9cceba4p-50, 0x1.2049c1114cf99p-132));
  const real r2 = r * r;
  const real s = r + r * r2 * series(r2, sine, BY_WIDTH(4, 8));
  const real c = 1 + r2 * series(r2, cosine, BY_WIDTH(4, 8));
  const mask quarter = (mask)rounded, is_odd = (quarter & 1) != 0;
  const int to_top = 8 * sizeof(word) - 2;
  const angle a = {flipped(select_real(is_odd, c, s), (quarter << to_top) ^ (mask)x),
                   flipped(select_real(is_odd, s, c), (quarter + 1) << to_top)};
  const mask is_far = size > 1000;
  return __builtin_expect(any(is_far), 0) ? angle_from_library(x, is_far, a) : a;
}

#define LN2_HIGH S(0.693145751953125)
#define LN2_LOW S(1.42860682030941723212e-6)

LONG real real_exp(real x) {
  static const double terms[] = {1 / 2., 1 / 6., 1 / 24., 1 / 120., 1 / 720., 1 / 5040., 1 / 40320., 1 / 362880.,
                                 1 / 3628800., 1 / 39916800., 1 / 479001600., 1 / 6227020800.};
  const real most = splat_real(BY_WIDTH(110, 760)); /* beyond this the result is 0 or inf anyway */
  x = real_at_least(real_at_most(x, most), -most);
  const real rounded = x * S(1.44269504088896340736) + ROUNDER, twos = rounded - ROUNDER;
  const real r = (x - twos * LN2_HIGH) - twos * LN2_LOW;
  const real y = 1 + (r + r * r * series(r, terms, BY_WIDTH(6, 12)));
  /* In two factors, each of which is a normal number. */
  const mask power = (mask)rounded - (mask)splat_real(ROUNDER), half = power >> 1;
  return y * (real)((half + BIAS) << MANTISSA_BITS) * (real)((power - half + BIAS) << MANTISSA_BITS);
}

static const double ODD_RECIPROCALS[] = {
    1 / 3.,  1 / 5.,  1 / 7.,  1 / 9.,  1 / 11., 1 / 13., 1 / 15., 1 / 17., 1 / 19., 1 / 21.,
    1 / 23., 1 / 25., 1 / 27., 1 / 29., 1 / 31., 1 / 33., 1 / 35., 1 / 37., 1 / 39.};

/* Like XLA, it takes a denormal number for zero. */
LONG real real_log(real x) {
  const mask twos = ((mask)x - (mask)splat_real(0.70710678118654752440)) >> MANTISSA_BITS;
  const real m = (real)((mask)x - (twos << MANTISSA_BITS));
  const real k = (real)(twos + (mask)splat_real(ROUNDER)) - ROUNDER;
  const real f = m - 1, s = f / (m + 1), s2 = s * s;
  /* ln m = 2 atanh s, and 2s = f - sf. */
  const real y = k * LN2_HIGH + (f + (k * LN2_LOW + s * (2 * s2 * series(s2, ODD_RECIPROCALS, BY_WIDTH(4, 10)) - f)));
  const scalar least = BY_WIDTH(0x1p-126f, 0x1p-1022);
  const real edge = select_real(x <= -least, splat_real(NAN), select_real(x < least, splat_real(-INFINITY), x));
  return select_real((x >= least) & (x < S(INFINITY)), y, edge);
}

LONG real real_atan2(real y, real x) {
  const real across = real_fabs(x), up = real_fabs(y);
  const mask is_steep = up > across;
  const real small = select_real(is_steep, across, up), large = select_real(is_steep, up, across);
  /* Above pi/8 the angle is measured from the diagonal. Halves can't overflow in a sum. */
  const mask is_wide = small > S(0.41421356237309504880) * large;
  real t = select_real(is_wide, S(0.5) * (small - large), small) /
           select_real(is_wide, S(0.5) * small + S(0.5) * large, large);
  const mask is_diagonal = small == large; /* also both 0, or both inf */
  t = (real)((mask)t & ~is_diagonal);
  const real t2 = -(t * t);
  real a = t + t * t2 * series(t2, ODD_RECIPROCALS, BY_WIDTH(7, 19));
  a += (real)((mask)splat_real(PI / 4) & (is_wide | (small == S(INFINITY))));
  a = select_real(is_steep, S(PI / 2) - a, a);
  return flipped(select_real((mask)x < 0, S(PI) - a, a), (mask)y);
}

INLINE real real_atan(real x) { return real_atan2(x, splat_real(1)); }
INLINE real real_asin(real x) { return real_atan2(x, real_sqrt((1 - x) * (1 + x))); }
INLINE real real_acos(real x) { return real_atan2(real_sqrt((1 - x) * (1 + x)), x); }

static __attribute__((noinline, cold)) real fmod_from_library(real x, real y) {
  EACH_LANE x[i] = LIBM(fmod)(x[i], y[i]);
  return x;
}

/* Exact. Wrapping an angle takes one subtraction at most. */
LONG real real_fmod(real x, real y) {
  const real size = real_fabs(x), period = real_fabs(y);
  if (__builtin_expect(any(~(size < 2 * period)), 0)) return fmod_from_library(x, y);
  return flipped(select_real(size < period, size, size - period), (mask)x);
}
