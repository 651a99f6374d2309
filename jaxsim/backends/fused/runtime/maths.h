/* Vectorised transcendental functions for the CPU. Each reduces its argument to a short range and
   evaluates a polynomial there: a minimax fit in float32, and a Taylor series in float64. Each is
   accurate to 4 ULP, and treats inf and NaN as the C library does. If every lane is already in the
   short range, a branch skips the reduction. Both paths give the same bits, so no aircraft's result
   depends on the other lanes. */

#define PI 3.14159265358979323846
#define MANTISSA_BITS BY_PRECISION(23, 52)
#define BIAS BY_PRECISION(127, 1023)
#define SIGN ((mask)K(-0.0))

#define DEFINE_ONE(name) \
  static __attribute__((noinline)) real real_##name(real x) { EACH_LANE x[i] = LIBM(name)(x[i]); return x; }
#define DEFINE_TWO(name) \
  static __attribute__((noinline)) real real_##name(real x, real y) { EACH_LANE x[i] = LIBM(name)(x[i], y[i]); return x; }
LIBRARY_FUNCTIONS(DEFINE_ONE, DEFINE_TWO)

#ifdef NEON
INLINE real real_fabs(real x) { return BY_PRECISION(vabsq_f32, vabsq_f64)(x); }
#else
INLINE real real_fabs(real x) { return (real)((mask)x & ~SIGN); }
#endif
INLINE real real_div(real x, real y) { return x / y; }
INLINE real real_reciprocal(real x) { return K(1) / x; }
INLINE real flip_sign(real x, mask sign_source) { return (real)((mask)x ^ (sign_source & SIGN)); }

/* Evaluate a polynomial by Horner's rule, in an even and an odd chain that can run in parallel. */
#define SERIES(x, ...) series(x, (const double[]){__VA_ARGS__}, sizeof (double[]){__VA_ARGS__} / sizeof(double))
INLINE real series(real x, const double *terms, int count) {
  const real square = x * x;
  real sums[2] = {splat_real(terms[count - 1]), splat_real(terms[count - 2])};
#pragma GCC unroll 32
  for (int n = 2; n < count; n++) sums[n % 2] = sums[n % 2] * square + (scalar)terms[count - 1 - n];
  return sums[count % 2] * x + sums[1 - count % 2];
}

#if IS_DOUBLE
#define SINE(z) SERIES(z, -1 / 6., 1 / 120., -1 / 5040., 1 / 362880., -1 / 39916800., 1 / 6227020800., \
                       -1 / 1307674368000., 1 / 355687428096000.)
#define COSINE(z) SERIES(z, -1 / 2., 1 / 24., -1 / 720., 1 / 40320., -1 / 3628800., 1 / 479001600., \
                         -1 / 87178291200., 1 / 20922789888000.)
#define EXPONENTIAL(r) SERIES(r, 1 / 2., 1 / 6., 1 / 24., 1 / 120., 1 / 720., 1 / 5040., 1 / 40320., 1 / 362880., \
                              1 / 3628800., 1 / 39916800., 1 / 479001600., 1 / 6227020800.)
#define LOGARITHM(z) SERIES(z, 2 / 3., 2 / 5., 2 / 7., 2 / 9., 2 / 11., 2 / 13., 2 / 15., 2 / 17., 2 / 19., 2 / 21.)
#define ARCTANGENT(z) SERIES(z, -1 / 3., 1 / 5., -1 / 7., 1 / 9., -1 / 11., 1 / 13., -1 / 15., 1 / 17., -1 / 19., 1 / 21., \
                             -1 / 23., 1 / 25., -1 / 27., 1 / 29., -1 / 31., 1 / 33., -1 / 35., 1 / 37., -1 / 39.)
#else
#define SINE(z) (K(-0.166666549) + z * (K(0.00833217228) + z * K(-0.000195164792)))
#define COSINE(z) (K(-0.499998838) + z * (K(0.0416557203) + z * K(-0.00135910861)))
#define EXPONENTIAL(r) \
  (K(0.499999934) + r * K(0.166665205) + r * r * (K(0.0416683899) + r * K(0.00836873576) + r * r * K(0.001381456)))
#define LOGARITHM(z) (K(0.666667764) + z * (K(0.399775376) + z * K(0.298718426)))
#define ARCTANGENT(z) (K(-0.333329552) + z * (K(0.199779241) + z * (K(-0.138798269) + z * K(0.0806022856))))
#endif

/* Adding this constant to a value leaves the nearest integer in the mantissa's lowest bits. */
#define ROUNDER K(BY_PRECISION(0x1.8p23f, 0x1.8p52))

typedef struct { real sin, cos; } angle;

SLOW_PATH angle angle_from_library(real x, mask is_far, angle a) {
  EACH_LANE if (is_far[i]) a.sin[i] = LIBM(sin)(x[i]), a.cos[i] = LIBM(cos)(x[i]);
  return a;
}

INLINE angle small_angle(real r) {
  const real z = r * r;
  return (angle){r * (K(1) + z * SINE(z)), K(1) + z * COSINE(z)};
}

INLINE_UNLESS_SPLIT angle any_angle(real x) {
  const real magnitude = real_fabs(x), rounded = magnitude * K(2 / PI) + ROUNDER, quadrants = rounded - ROUNDER;
  /* Subtract the multiple of pi/2 in four parts (Cody-Waite reduction). The first three have so few
     bits that their products with `quadrants` are exact. */
  real r = magnitude - quadrants * K(BY_PRECISION(0x1.922p+0, 0x1.921fb54442cp+0));
  r -= quadrants * K(BY_PRECISION(-0x1.2afp-18, 0x1.18469898cc4p-44));
  r -= quadrants * K(BY_PRECISION(0x1.0b48p-34, 0x1.1701b839a24p-88));
  r -= quadrants * K(BY_PRECISION(-0x1.ee59d9cceba4p-50, 0x1.2049c1114cf99p-132));
  const angle small = small_angle(r);
  const mask quadrant = (mask)rounded, is_odd = (quadrant & 1) != 0;
  const int to_top = 8 * sizeof(word) - 2;
  const angle a = {flip_sign(select_real(is_odd, small.cos, small.sin), (quadrant << to_top) ^ (mask)x),
                   flip_sign(select_real(is_odd, small.sin, small.cos), (quadrant + 1) << to_top)};
  const mask is_far = magnitude > K(1000);
  return __builtin_expect(any(is_far), 0) ? angle_from_library(x, is_far, a) : a;
}

INLINE_UNLESS_SPLIT angle angle_of(real x) { return likely(x * x < K(0.615)) ? small_angle(x) : any_angle(x); }

#define LN2_HIGH K(0.693145751953125)
#define LN2_LOW K(1.42860682030941723212e-6)

INLINE_UNLESS_SPLIT real real_exp(real x) {
  /* Beyond these bounds the result is 0 or inf anyway. */
  x = real_at_least(real_at_most(x, K(BY_PRECISION(110, 760))), K(BY_PRECISION(-110, -760)));
  const real rounded = x * K(1.44269504088896340736) + ROUNDER, exponent = rounded - ROUNDER;
  const real r = (x - exponent * LN2_HIGH) - exponent * LN2_LOW;
  const real y = K(1) + (r + r * r * EXPONENTIAL(r));
  /* Apply the power of two as two factors, so that each is a normal number. */
  const mask power = (mask)rounded - (mask)ROUNDER, half = power >> 1;
  return y * (real)((half + BIAS) << MANTISSA_BITS) * (real)((power - half + BIAS) << MANTISSA_BITS);
}

/* Like XLA, this treats a denormal number as zero. */
INLINE_UNLESS_SPLIT real real_log(real x) {
  const mask exponent = ((mask)x - (mask)K(0.70710678118654752440)) >> MANTISSA_BITS;
  const real m = (real)((mask)x - (exponent << MANTISSA_BITS));
  const real k = BY_PRECISION(convert(exponent, real), (real)(exponent + (mask)ROUNDER) - ROUNDER);
  const real f = m - K(1), s = f / (m + K(1)), z = s * s;
  /* ln m = 2 atanh s, and 2s = f - sf. */
  const real y = k * LN2_HIGH + (f + k * LN2_LOW - s * (f - z * LOGARITHM(z)));
  const real min_normal = K(BY_PRECISION(0x1p-126f, 0x1p-1022));
  const mask is_normal = between(x, min_normal, K(INFINITY));
  if (in_every_lane(is_normal)) return y;
  return select_real(is_normal, y, select_real(x <= -min_normal, K(NAN), select_real(x < min_normal, K(-INFINITY), x)));
}

#define TAN_PI_OVER_8 K(0.41421356237309504880)

INLINE real small_atan(real t) {
  const real z = t * t;
  return t * (K(1) + z * ARCTANGENT(z));
}

INLINE_UNLESS_SPLIT real any_atan2(real y, real x) {
  const real abs_x = real_fabs(x), abs_y = real_fabs(y);
  const mask is_steep = abs_y > abs_x;
  const real small = select_real(is_steep, abs_x, abs_y), large = select_real(is_steep, abs_y, abs_x);
  /* Above pi/8 the angle is measured from the diagonal. Halving first prevents overflow. */
  const mask is_wide = small > TAN_PI_OVER_8 * large;
  real t = select_real(is_wide, K(0.5) * (small - large), small) /
           select_real(is_wide, K(0.5) * small + K(0.5) * large, large);
  const mask is_diagonal = small == large; /* also true if both are 0, or both are inf */
  real a = small_atan((real)((mask)t & ~is_diagonal));
  a = select_real(is_wide | (small == K(INFINITY)), a + K(PI / 4), a);
  a = select_real(is_steep, K(PI / 2) - a, a);
  return flip_sign(select_real((mask)x < 0, K(PI) - a, a), (mask)y);
}

INLINE_UNLESS_SPLIT real real_atan2(real y, real x) {
  return likely(real_fabs(y) < TAN_PI_OVER_8 * x) ? small_atan(y / x) : any_atan2(y, x);
}

INLINE real real_atan(real x) { return real_atan2(x, K(1)); }
INLINE real real_asin(real x) { return real_atan2(x, real_sqrt((1 - x) * (1 + x))); }
INLINE real real_acos(real x) { return real_atan2(real_sqrt((1 - x) * (1 + x)), x); }

SLOW_PATH real fmod_from_library(real x, real y) {
  EACH_LANE x[i] = LIBM(fmod)(x[i], y[i]);
  return x;
}

/* The result is exact. The fast path is for wrapping an angle, which needs at most one subtraction. */
INLINE_UNLESS_SPLIT real real_fmod(real x, real y) {
  const real magnitude = real_fabs(x), period = real_fabs(y);
  if (__builtin_expect(any(~(magnitude < 2 * period)), 0)) return fmod_from_library(x, y);
  return flip_sign(select_real(magnitude < period, magnitude, magnitude - period), (mask)x);
}
