// Portable vectors of WIDTH floats, and the functions on them that densities need.
#pragma once

typedef float V __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));
typedef int32_t Mask __attribute__((vector_size(4 * WIDTH), aligned(4)));
typedef uint32_t Bits __attribute__((vector_size(4 * WIDTH), aligned(4)));

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define UNROLLED _Pragma("GCC unroll 16")
#define EACH_OF_FOUR UNROLLED for (int k = 0; k < 4; k++)
#define AT(pointer) (*(V *)(pointer))
#define LOG_ROOT_2PI 0.918938533f

INLINE V all(float x) { return x - (V){0}; }
INLINE V where(Mask m, V a, V b) { return (V)(((Mask)a & m) | ((Mask)b & ~m)); }
INLINE V one_if(Mask m) { return (V)((Mask)all(1) & m); }

// A NaN in x passes through both.
#ifdef X86
INLINE V at_most(V x, V top) { return X86(min)(top, x); }
INLINE V at_least(V x, V bottom) { return X86(max)(bottom, x); }
INLINE V root(V x) { return X86(sqrt)(x); }
#else
INLINE V at_most(V x, V top) { return where(top < x, top, x); }
INLINE V at_least(V x, V bottom) { return where(bottom > x, bottom, x); }
INLINE V root(V x) {
    for (int i = 0; i < WIDTH; i++) x[i] = sqrtf(x[i]);
    return x;
}
#endif

// Keeps x in a register. Without this, x86 compilers read it from memory again for each use.
INLINE V held(V x) {
#ifdef X86
    __asm__("" : "+v"(x));
#endif
    return x;
}

INLINE V magnitude(V x) { return (V)((Mask)x & 0x7fffffff); }
INLINE V clipped(V x, float reach) { return at_least(at_most(x, all(reach)), all(-reach)); }

INLINE float total(V x) {
    float sum = 0;
    UNROLLED for (int i = 0; i < WIDTH; i++) sum += x[i];
    return sum;
}

// A minimax rational function, within 2e-6. It reaches 1 where it is clipped, so that a saturated
// unit has no slope left for its large input to multiply.
// Each step waits for the last, so four vectors take their steps in turn.
INLINE void tanh_of_four(V x[4]) {
    V s[4], over[4], under[4];
    EACH_OF_FOUR x[k] = clipped(x[k], 7.3f);
    EACH_OF_FOUR s[k] = x[k] * x[k];
    EACH_OF_FOUR over[k] = 591.183365f + s[k];
    EACH_OF_FOUR over[k] = 32196.2803f + s[k] * over[k];
    EACH_OF_FOUR over[k] = 262192.615f + s[k] * over[k];
    EACH_OF_FOUR x[k] *= over[k];
    EACH_OF_FOUR under[k] = 5499.2106f + s[k] * 36.6558899f;
    EACH_OF_FOUR under[k] = 119591.418f + s[k] * under[k];
    EACH_OF_FOUR under[k] = 262192.615f + s[k] * under[k];
    EACH_OF_FOUR x[k] /= under[k];
}

// (exp(x) - 1 - x) / x^2, for |x| up to 0.35: a Chebyshev fit.
INLINE V exp_rest(V x) {
    V s = x * x;
    return (0.5f + x * 0.166665766f) +
           s * ((0.041666464f + x * 0.00836324917f) + s * 0.00139337539f);
}

INLINE V vexp(V x) {
    x = clipped(x, 80);
    // Adding 1.5 * 2^23 rounds to a whole number, which is then in the low bits.
    V shifted = x * 1.44269504f + 12582912.f, twos = shifted - 12582912.f;
    V r = x - twos * 0.693359375f + twos * 2.12194440e-4f;
    return (V)(((Bits)shifted + 127) << 23) * (1 + r + r * r * exp_rest(r));
}

// exp(x) - 1 - x
INLINE V exp_excess(V x) {
    return where(magnitude(x) < 0.35f, x * x * exp_rest(x), vexp(x) - 1 - x);
}

// 2 atanh(z) - 2 z, for |z| up to about 0.18.
INLINE V log_rest(V z) {
    V s = z * z;
    return z * s * ((2.f / 3 + s * (2.f / 5)) + s * s * (2.f / 7 + s * (2.f / 9)));
}

// For positive x.
INLINE V vlog(V x) {
    Mask twos = (((Mask)x & 0x7fffffff) - 0x3f3504f3) >> 23;
    V m = (V)(((Mask)x & 0x7fffffff) - twos * (1 << 23)), z = (m - 1) / (m + 1);
    return __builtin_convertvector(twos, V) * 0.693147181f + 2 * z + log_rest(z) + 0 * x;
}

INLINE V vlog1p(V x) {
    V sum = 1 + x;
    return vlog(sum) + (x - (sum - 1)) / sum;
}

// log(ratio) - x for ratio = 1 + x, each given to its own precision.
INLINE V log_excess(V x, V ratio) {
    V z = x / (2 + x);
    return where(magnitude(x) < 0.3f, log_rest(z) - x * z, vlog(ratio) - x);
}

typedef struct {
    V value, slope;
} Sloped;

INLINE Sloped softplus(V x) {
    V small = vexp(-magnitude(x));
    return (Sloped){at_least(x, all(0)) + vlog1p(small), where(x > 0, all(1), small) / (1 + small)};
}

// x itself up to the knee; beyond it, rising by at most `room`.
INLINE Sloped levelled(V x, float knee, float room) {
    V past = at_least(x - knee, all(0)), shrink = room / (room + past);
    return (Sloped){at_most(x, all(knee)) + past * shrink, shrink * shrink};
}

INLINE Sloped bounded(V x, float reach) {
    V shrink = reach / (reach + magnitude(x));
    return (Sloped){x * shrink, shrink * shrink};
}

// What Stirling's formula leaves of log Gamma(x). Densities written with it do not cancel.
INLINE Sloped stirling(V x) {
    Mask low = x < 4;
    V small = where(low, x, all(1)), far = where(low, x + 4, x), u = 1 / far, s = u * u;
    V outer = small * (small + 3), inner = outer + 2, log_ratio = vlog(far / small);
    V steps = (small - 0.5f) * log_ratio + vlog(far * far / outer * (far * far / inner)) - 4;
    V slopes = log_ratio + 0.5f / small - 0.5f * u - (2 * small + 3) * (1 / outer + 1 / inner);
    return (Sloped){
        u * (1.f / 12 - s * (1.f / 360 - s * (1.f / 1260))) + where(low, steps, all(0)),
        -s * (1.f / 12 - s * (1.f / 120 - s * (1.f / 252))) + where(low, slopes, all(0))};
}

// log P(Z > z) for a standard normal. The polynomial is a Chebyshev fit, within 3e-7.
INLINE Sloped log_normal_tail(V z) {
    static const float terms[] = {2.49345394e-4f, -4.63113673e-4f, -1.52114576e-3f, 3.12877156e-3f,
                                  6.79306905e-3f, -0.0148997607f,  -0.0419104717f,  0.0714637777f,
                                  0.698591089f,   -1.41457885f};
    V t = 3 / (3 + magnitude(z)), sum = all(0);
    UNROLLED for (int i = 0; i < 10; i++) sum = sum * (2 * t - 1) + terms[i];
    V scaled = t * vexp(sum), bell = vexp(-0.5f * z * z), beyond = scaled * bell;
    return (Sloped){where(z > 0, vlog(scaled) - 0.5f * z * z, vlog1p(-beyond)),
                    -0.398942280f * where(z > 0, 1 / scaled, bell / (1 - beyond))};
}

// Each lane is 1 or -1, by a hash (Wellons's lowbias32) of its number, counting from `first`.
INLINE V coin_flips(uint32_t first) {
    Bits x;
    for (int i = 0; i < WIDTH; i++) x[i] = first + i;
    x = (x ^ x >> 16) * 0x7feb352du, x = (x ^ x >> 15) * 0x846ca68bu;
    return (V)((x & 0x80000000u) | (Bits)all(1));
}
