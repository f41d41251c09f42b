// Each family's log density and its slopes, for WIDTH rows of one target.
// The definitions are the JAX ones in `_families`; tests hold these to them. In the derivations,
// L is the log density, and d/dx is its slope by x.
#pragma once

typedef enum {
    GAUSSIAN,
    STUDENT_T,
    LOG_NORMAL,
    MIXTURE,
    POSITIVE_MIXTURE,
    HURDLE,
    GAMMA,
    BETA,
    POISSON,
    NEGATIVE_BINOMIAL,
    BERNOULLI,
    CATEGORICAL,
    ORDINAL,
    BINOMIAL,
    ZERO_INFLATED,
} Family;

typedef struct {
    const float *outputs; // (outputs, TILE), moved on to these rows
    float *slopes;        // the same shape
    const int32_t *argument;
    int arguments;
    int censored; // whether `side` may be other than zero
    V y, weight, offset, side;
    Sloped bend; // for a positive mixture, the softplus of LOG_SHAPE, which no row changes
} Cell;

INLINE V argument(const Cell *c, int j) { return AT(c->outputs + c->argument[j] * TILE); }
INLINE void slope(const Cell *c, int j, V value) {
    AT(c->slopes + c->argument[j] * TILE) = c->weight * value;
}

// The first four are shared by every family with a location and a scale.
enum {
    MEAN,
    LOG_SD,
    STEP,
    LOG_SHAPE,
    SHIFTS,
    RATIOS = 6,
    ODDS = 8,
    TIE = 10,
    MOST_SHIFT,
    KNEE,
    UNIT,
    LOG_UNIT,
    ZERO,
    LOG_EXPOSURE,
    PARTS = 3
};

INLINE V floor_variance(const Cell *c) {
    return argument(c, STEP) * argument(c, STEP) * (1.f / 12);
}

typedef struct {
    V value, factor; // the density is factor * exp(value)
    V by_mean, by_variance;
} Part;

// With z = error / sd, L = f(z) - log(sd), where f(z) = -z^2 / 2. For a censored y, f is the log of
// the tail and there is no log(sd). As dz/dmean = -1 / sd and dz/dvariance = -z / (2 variance):
//   d/dmean = -f' / sd,   d/dvariance = -(f' z + [y is exact]) / (2 variance).
INLINE Part normal_part(const Cell *c, V error, V variance) {
    V inverse = 1 / root(variance), z = error * inverse, exact = one_if(c->side == 0);
    Sloped at = {-0.5f * z * z - LOG_ROOT_2PI, -z};
    if (c->censored) {
        Sloped tail = log_normal_tail(c->side * z);
        at = (Sloped){where(c->side == 0, at.value, tail.value),
                      where(c->side == 0, at.slope, c->side * tail.slope)};
    }
    return (Part){at.value, where(c->side == 0, inverse, all(1)), -at.slope * inverse,
                  -0.5f * (at.slope * z + exact) * inverse * inverse};
}

// Without `student_constant`, which is the same for every row. As `normal_part`, with
// f = -(df + 1) / 2 log(1 + z^2 / df), so f' = -pull z for pull = (df + 1) / (df + z^2), and
//   d/ddf = (pull z^2 / df - log(1 + z^2 / df)) / 2.
INLINE Part student_part(V error, V variance, V df, V *by_df) {
    V inverse = 1 / root(variance), z = error * inverse, square = z * z * (1 / df);
    V log_term = vlog1p(square), pull = (df + 1) / (df + z * z);
    *by_df = 0.5f * (pull * square - log_term);
    return (Part){-0.5f * (df + 1) * log_term, inverse, pull * z * inverse,
                  0.5f * (pull * z * z - 1) * inverse * inverse};
}

// log Gamma((df + 1) / 2) - log Gamma(df / 2) - log(pi df) / 2, by recurrence and then a series.
static double student_constant(double log_excess_df) {
    double half = 1 + exp(log_excess_df) / 2, u = 1 / (half + 8), sum = -LOG_ROOT_2PI;
    for (int i = 0; i < 8; i++) sum += log1p(-0.25 / ((half + i + 0.5) * (half + i + 0.5))) / 2;
    return sum + u * (-1. / 8 + u * u * (1. / 192 - u * u / 640));
}

// variance = exp(2 LOG_SD) + floor and df = 2 + exp(LOG_SHAPE), so their slopes by those arguments
// are 2 exp(2 LOG_SD) and df - 2.
INLINE V located(const Cell *c, int student) {
    V own = vexp(2 * argument(c, LOG_SD)), variance = own + floor_variance(c);
    V error = c->y - argument(c, MEAN), by_df;
    Part part;
    if (student) {
        V excess = vexp(argument(c, LOG_SHAPE));
        part = student_part(error, variance, 2 + excess, &by_df);
        slope(c, LOG_SHAPE, by_df * excess);
    } else {
        part = normal_part(c, error, variance);
    }
    slope(c, MEAN, part.by_mean);
    slope(c, LOG_SD, 2 * own * part.by_variance);
    return part.value + vlog(part.factor);
}

// The location is the log of the mean, so log y is normal about MEAN - variance / 2. The variance
// thus also moves the centre, which adds -d/dmean / 2 to its slope.
INLINE V log_normal(const Cell *c) {
    V own = vexp(2 * argument(c, LOG_SD)), variance = own + floor_variance(c), log_y = vlog(c->y);
    Part part = normal_part(c, log_y - argument(c, MEAN) - c->offset + variance / 2, variance);
    slope(c, MEAN, part.by_mean);
    slope(c, LOG_SD, own * (2 * part.by_variance - part.by_mean));
    return part.value + vlog(part.factor) - one_if(c->side == 0) * log_y;
}

INLINE void mixture_shares(const Cell *c, V *share) {
    V first = vexp(argument(c, ODDS)), second = vexp(argument(c, ODDS + 1));
    share[0] = 1 / (1 + first + second), share[1] = first * share[0], share[2] = second * share[0];
}

// L = log sum_k share_k p_k. With blame_k = share_k p_k / exp(L), the slope by anything within part
// k is blame_k times that part's own, and the slope by log odds k is blame_k - share_k.
INLINE V blended(Part *part, const V *share, V *blame, V divisor) {
    V top = at_least(at_least(part[0].value, part[1].value), part[2].value), sum = all(1e-35f);
    UNROLLED for (int k = 0; k < PARTS; k++) {
        sum += blame[k] = share[k] * part[k].factor * vexp(part[k].value - top);
    }
    V inverse = 1 / sum;
    UNROLLED for (int k = 0; k < PARTS; k++) {
        blame[k] *= inverse, part[k].by_mean *= blame[k], part[k].by_variance *= blame[k];
    }
    return top + vlog(sum / divisor);
}

// The moment score of `_families/blended.py`, times `tie`. With u = error^2 / (2 R variance) it is
// -tie (R log(1 + u) + log(variance) / 2), so for pull = tie / (1 + u):
//   d/dmean = pull error / variance,   d/dvariance = (pull R u - tie / 2) / variance.
INLINE Part moment_score(V error, V variance, V tie) {
    const float reach = 500;
    V inverse = 1 / variance, half_square = 0.5f * error * error * inverse;
    V u = half_square * (1 / reach), pull = tie / (1 + u);
    return (Part){-tie * (reach * vlog1p(u) + 0.5f * vlog(variance)), all(1),
                  pull * error * inverse, (pull * half_square - 0.5f * tie) * inverse};
}

// Part k lies at MEAN + sd (shift_k - middle), where middle = sum_k share_k shift_k. So
//   d/dshift_k = sd (by_mean_k - share_k by_mean), with by_mean the sum over the parts,
// and log odds k also moves `middle`, by share_k (shift_k - middle). LOG_SD acts through every
// part's scale, as its ratio does, and through sd times every shift.
INLINE V mixture(const Cell *c) {
    V log_sd = argument(c, LOG_SD), sd = vexp(log_sd), excess = vexp(argument(c, LOG_SHAPE));
    V share[PARTS], blame[PARTS], by_df[PARTS], own[PARTS] = {sd * sd}, middle = all(0);
    V floor = floor_variance(c);
    Sloped shift[PARTS] = {{{0}, {0}}}, log_scale[PARTS];
    Part part[PARTS];
    mixture_shares(c, share);
    UNROLLED for (int k = 1; k < PARTS; k++) {
        shift[k] = bounded(argument(c, SHIFTS + k - 1), 4);
        log_scale[k] = levelled(log_sd + argument(c, RATIOS + k - 1), 1, 1);
        own[k] = vexp(2 * log_scale[k].value);
        middle += share[k] * shift[k].value;
    }
    UNROLLED for (int k = 0; k < PARTS; k++) {
        V error = c->y - argument(c, MEAN) - sd * (shift[k].value - middle);
        part[k] = student_part(error, own[k] + floor, 2 + excess, &by_df[k]);
    }
    V value = blended(part, share, blame, all(1));
    V by_shape = excess * (blame[0] * by_df[0] + blame[1] * by_df[1] + blame[2] * by_df[2]);

    // The variance of the whole is sum_k share_k second_k, with second_k = tails variance_k +
    // away_k^2. The moment score's slopes through it are added to those of each part.
    V tails = 1 + 2 / excess, second[PARTS], away[PARTS], whole = all(0), within = all(0);
    UNROLLED for (int k = 0; k < PARTS; k++) {
        away[k] = sd * (shift[k].value - middle), within += share[k] * (own[k] + floor);
        whole += share[k] * (second[k] = tails * (own[k] + floor) + away[k] * away[k]);
    }
    Part score = moment_score(c->y - argument(c, MEAN), whole, argument(c, TIE));
    UNROLLED for (int k = 0; k < PARTS; k++) {
        V by_second = score.by_variance * share[k];
        part[k].by_mean += by_second * 2 * away[k];
        part[k].by_variance += by_second * tails;
        blame[k] += by_second * (second[k] - whole);
    }

    V by_mean = part[0].by_mean + part[1].by_mean + part[2].by_mean;
    V by_log_sd = 2 * own[0] * part[0].by_variance;
    UNROLLED for (int k = 1; k < PARTS; k++) {
        V by_shift = sd * (part[k].by_mean - by_mean * share[k]);
        V by_ratio = 2 * own[k] * part[k].by_variance * log_scale[k].slope;
        slope(c, SHIFTS + k - 1, by_shift * shift[k].slope);
        slope(c, RATIOS + k - 1, by_ratio);
        slope(c, ODDS + k - 1,
              blame[k] - share[k] * (1 + by_mean * sd * (shift[k].value - middle)));
        by_log_sd += by_ratio + by_shift * shift[k].value;
    }
    slope(c, MEAN, by_mean + score.by_mean);
    slope(c, LOG_SD, by_log_sd);
    slope(c, LOG_SHAPE, by_shape - score.by_variance * within * (tails - 1));
    return value + score.value;
}

// Part k of log y lies at log(mean) - log(whole) + shift_k, where whole = sum_k mass_k and mass_k =
// share_k exp(shift_k + variance_k / 2). Whatever raises log(mass_k) thus lowers every part, which
// adds -by_mean mass_k / whole to its slope. The mean is softplus(bend + along) / softplus(bend),
// with along = unit MEAN / rate, where rate = d log softplus(bend) / dbend, whose own logarithm has
// the slope 1 - sigmoid(bend) - rate.
INLINE V positive_mixture(const Cell *c, V *by_offset) {
    V unit = argument(c, UNIT), bend = argument(c, LOG_SHAPE);
    Sloped base = c->bend;
    V along = unit * base.value / base.slope * argument(c, MEAN);
    Sloped mean = softplus(at_least(bend + along, all(-60)));

    V log_sd = argument(c, LOG_SD) + argument(c, LOG_UNIT), share[PARTS], blame[PARTS];
    V ratio[PARTS] = {{0}, argument(c, RATIOS), argument(c, RATIOS + 1)};
    V own[PARTS], variance[PARTS], height[PARTS], mass[PARTS], sd = all(0), whole = all(0);
    V floor = floor_variance(c);
    Sloped shift[PARTS] = {{{0}, {0}}}, log_scale[PARTS];
    Part part[PARTS];
    mixture_shares(c, share);
    UNROLLED for (int k = 0; k < PARTS; k++) {
        log_scale[k] = levelled(log_sd + ratio[k], argument(c, KNEE)[0], 0.8f);
        V scale = vexp(log_scale[k].value);
        own[k] = scale * scale, variance[k] = own[k] + floor;
        if (k)
            shift[k] = bounded(sd * argument(c, SHIFTS + k - 1), argument(c, MOST_SHIFT)[0]);
        else
            sd = scale;
        height[k] = vexp(shift[k].value + 0.5f * variance[k]);
        whole += mass[k] = share[k] * height[k];
    }
    V over = c->y * base.value / mean.value * vexp(-c->offset), error = vlog(over * whole);
    UNROLLED for (int k = 0; k < PARTS; k++) {
        part[k] = normal_part(c, error - shift[k].value, variance[k]);
    }
    V value = blended(part, share, blame, where(c->side == 0, c->y, all(1))), by_log_sd = all(0);

    // The moment score is of y / mean. Part k's own mean is size_k times the whole's, so the
    // variance of y / mean is sum_k share_k second_k, with second_k = size_k^2 (exp(variance_k) -
    // 1)
    // + (size_k - 1)^2. Its slopes through that are added to those of each part.
    V tie = one_if(c->side == 0) * argument(c, TIE);
    V size[PARTS], grown[PARTS], second[PARTS], spread = all(0);
    UNROLLED for (int k = 0; k < PARTS; k++) {
        size[k] = height[k] / whole, grown[k] = exp_excess(variance[k]) + variance[k];
        second[k] = size[k] * size[k] * grown[k] + (size[k] - 1) * (size[k] - 1);
        spread += share[k] * second[k];
    }
    Part score = moment_score(over - 1, spread, tie);
    UNROLLED for (int k = 0; k < PARTS; k++) {
        V by_second = score.by_variance * share[k];
        V by_size = by_second * 2 * size[k] * (size[k] * grown[k] + size[k] - 1 - spread);
        part[k].by_mean += by_size;
        part[k].by_variance += 0.5f * by_size + by_second * size[k] * size[k] * (grown[k] + 1);
        blame[k] += by_second * (second[k] - spread * (2 * size[k] - 1));
    }
    value += score.value + tie * vlog(over / c->y);

    V by_mean = part[0].by_mean + part[1].by_mean + part[2].by_mean, pull = by_mean / whole;
    UNROLLED for (int k = 0; k < PARTS; k++) {
        V by_ratio = own[k] * (2 * part[k].by_variance - pull * mass[k]) * log_scale[k].slope;
        by_log_sd += by_ratio;
        if (!k) continue;
        V by_shift = (part[k].by_mean - pull * mass[k]) * shift[k].slope * sd;
        by_log_sd += by_shift * argument(c, SHIFTS + k - 1) * log_scale[0].slope;
        slope(c, SHIFTS + k - 1, by_shift);
        slope(c, RATIOS + k - 1, by_ratio);
        slope(c, ODDS + k - 1, blame[k] - share[k] * (1 - by_mean) - pull * mass[k]);
    }
    by_mean += score.by_mean * over - tie;
    V steep = one_if(bend + along > -60) * mean.slope / mean.value, rate = base.slope / base.value;
    *by_offset = by_mean;
    slope(c, MEAN, by_mean * steep * unit / rate);
    slope(c, LOG_SD, by_log_sd);
    slope(c, LOG_SHAPE, by_mean * (steep * (1 + along * (rate - 1 + base.slope)) - rate));
    return value;
}

// ZERO is the logit of a zero at the typical exposure, so at `times` that exposure the chance of a
// zero is exp(-rate), with rate = times softplus(-ZERO). With some = 1 - exp(-rate),
//   L = -rate for y = 0, and log(some) + amount otherwise.
// The amount's offset is log(times) - softplus(ZERO) - log(some), so ZERO also acts through that.
INLINE V hurdle(const Cell *c) {
    V zero = one_if(c->y == 0), more = c->offset - argument(c, LOG_EXPOSURE), by_offset;
    Sloped typical = softplus(-argument(c, ZERO));
    V times = vexp(more), rate = at_least(times * typical.value, all(1e-30f)), none = vexp(-rate);
    V some = where(rate < 1, rate - exp_excess(-rate), 1 - none), log_some = vlog(some);
    Cell positive = *c;
    positive.y += zero, positive.weight *= 1 - zero;
    positive.offset = more - (typical.value + argument(c, ZERO)) - log_some;
    V amount = positive_mixture(&positive, &by_offset);
    V by_rate = where(c->y == 0, all(-1), (1 - by_offset) * none / some);
    slope(c, ZERO, -by_rate * times * typical.slope - (1 - zero) * by_offset * (1 - typical.slope));
    return where(c->y == 0, -rate, log_some + amount);
}

// LOG_SD is the log of sd / mean, and the shape is k = (mean / sd)^2. With gap = log(y / mean),
//   L = log(k / 2 pi) / 2 - stirling(k) - k (exp(gap) - 1 - gap) - log y,
// so d/dMEAN = k (exp(gap) - 1), and d/dk = 1 / 2k - stirling'(k) - excess, times -2 own k^2.
INLINE V gamma_family(const Cell *c) {
    V log_y = vlog(c->y), gap = log_y - argument(c, MEAN) - c->offset, excess = exp_excess(gap);
    V own = vexp(2 * argument(c, LOG_SD)), shape = 1 / (own + floor_variance(c));
    Sloped rest = stirling(shape);
    slope(c, MEAN, shape * (excess + gap));
    slope(c, LOG_SD, own * shape * (2 * shape * (rest.slope + excess) - 1));
    return 0.5f * vlog(shape) - LOG_ROOT_2PI - rest.value - shape * excess - log_y;
}

// MEAN is a logit, and LOG_SD is minus half the log concentration. For a = mean whole and b = whole
// - a, the usual slope is d/da = digamma(whole) - digamma(a) + log y, and likewise for b. Here
// digamma(x) = log x - 1 / 2x + stirling'(x), and log(y / mean) = up + gap / mean. Then
// da/dMEAN = -db/dMEAN = a (1 - mean), and d log(whole) / dLOG_SD = -2 own whole.
INLINE V beta(const Cell *c) {
    V half_step = 0.5f * argument(c, STEP), own = vexp(2 * argument(c, LOG_SD));
    V y = where(c->y == 0, half_step, where(c->y == 1, 1 - half_step, c->y));
    V not_y = where(c->y == 1, half_step, 1 - y), whole = 1 / (own + 4 * floor_variance(c));
    V odds = vexp(argument(c, MEAN)), rest = 1 / (1 + odds), mean = odds * rest;
    V a = mean * whole, b = rest * whole, gap = y * rest - not_y * mean;
    V up = log_excess(gap / mean, y / mean), down = log_excess(-gap / rest, not_y / rest);
    Sloped of_a = stirling(a), of_b = stirling(b), of_whole = stirling(whole);
    V by_a = up + 0.5f / a - of_a.slope, by_b = down + 0.5f / b - of_b.slope;
    slope(c, MEAN, a * rest * (by_a - by_b) + whole * gap);
    slope(c, LOG_SD, -2 * own * whole * (a * by_a + b * by_b + whole * of_whole.slope - 0.5f));
    return of_whole.value - of_a.value - of_b.value + a * up + b * down - LOG_ROOT_2PI +
           0.5f * vlog(a * rest) - vlog(y * not_y);
}

// A Poisson count whose mean is exp(log_mean) / unit: two parts that keep their precision apart.
// With gap = log(mean / y), L = L(mean = y) - y (exp(gap) - 1 - gap), and d/dlog(mean) = y - mean.
INLINE Sloped poisson_count(V count, V log_mean, V unit) {
    V y = at_least(count, all(1)), gap = log_mean - vlog(y * unit), excess = exp_excess(gap);
    V peak = -0.5f * vlog(y) - LOG_ROOT_2PI - stirling(y).value;
    return (Sloped){where(count > 0, peak - y * excess, -vexp(gap)),
                    -where(count > 0, y * (excess + gap), vexp(gap))};
}

// Arguments: the log mean, and the log of its baseline.
INLINE V poisson(const Cell *c) {
    Sloped found = poisson_count(c->y, argument(c, 0) + c->offset, vexp(-argument(c, 1)));
    slope(c, 0, found.slope);
    return found.value;
}

// The offset is the log of the trials. Successes and failures are two Poisson counts, given their
// sum. For p = sigmoid(logit), d log(p) = (1 - p) dlogit and d log(1 - p) = -p dlogit.
INLINE V binomial(const Cell *c) {
    V trials = vexp(c->offset);
    trials = __builtin_convertvector(__builtin_convertvector(trials + 0.5f, Mask), V);
    Sloped yes = softplus(-argument(c, 0)), no = softplus(argument(c, 0));
    Sloped successes = poisson_count(c->y, -yes.value, 1 / trials);
    Sloped failures = poisson_count(trials - c->y, -no.value, 1 / trials);
    slope(c, 0, successes.slope * yes.slope - failures.slope * no.slope);
    return successes.value + failures.value - poisson_count(trials, all(0), 1 / trials).value;
}

typedef struct {
    V value, by_log_mean, by_log_r;
} Count;

// Arguments: those of the Poisson, and the log concentration r. With gap = (y - mean) / (r + mean),
//   d/dlog(mean) = r gap,   d/dr = digamma(y + r) - digamma(r) + log(r / (r + mean)) - gap,
// where digamma(x) = log x - 1 / 2x + stirling'(x).
INLINE Count spread_count(const Cell *c, V offset) {
    V mean = vexp(argument(c, 0) + offset) * vexp(argument(c, 1));
    V r = vexp(argument(c, 2)), n = c->y + r;
    V y = at_least(c->y, all(1)), gap = (c->y - mean) / (r + mean), ratio = n / (r + mean);
    V excess = log_excess(gap, ratio);
    Sloped of_n = stirling(n), of_r = stirling(r);
    V positive = of_n.value - of_r.value - stirling(y).value + 0.5f * vlog(r / (y * n)) -
                 LOG_ROOT_2PI + y * log_excess(-r * gap / y, ratio * mean / y);
    return (Count){r * excess + where(c->y > 0, positive, r * gap), r * gap,
                   r * (of_n.slope - of_r.slope + excess) + 0.5f * c->y / n};
}

INLINE V negative_binomial(const Cell *c) {
    Count count = spread_count(c, c->offset);
    slope(c, 0, count.by_log_mean), slope(c, 2, count.by_log_r);
    return count.value;
}

// The fourth argument is the logit of an extra zero, which raises the count's log mean by
// norm = softplus(logit). L = count - norm, plus softplus(logit - count) for y = 0. The slope of
// that last term is the chance that this zero is an extra one, and the count gets the rest.
INLINE V zero_inflated(const Cell *c) {
    Sloped norm = softplus(argument(c, 3));
    Count count = spread_count(c, c->offset + norm.value);
    Sloped extra = softplus(argument(c, 3) - count.value),
           rest = softplus(count.value - argument(c, 3));
    V share = where(c->y == 0, rest.slope, all(1)), by_log_mean = share * count.by_log_mean;
    slope(c, 0, by_log_mean), slope(c, 2, share * count.by_log_r);
    slope(c, 3, one_if(c->y == 0) * extra.slope + (by_log_mean - 1) * norm.slope);
    return where(c->y == 0, argument(c, 3) + rest.value, count.value) - norm.value;
}

// L = -softplus(-logit) for y = 1 and -softplus(logit) for y = 0; the slope of softplus is a
// sigmoid.
INLINE V bernoulli(const Cell *c) {
    V sign = 1 - 2 * c->y;
    Sloped loss = softplus(sign * argument(c, 0));
    slope(c, 0, -sign * loss.slope);
    return -loss.value;
}

// L = logit_y - log sum_k exp(logit_k), so d/dlogit_k = [y = k] - probability_k.
INLINE V categorical(const Cell *c) {
    V top = argument(c, 0), sum = all(0), chosen = all(0);
    for (int k = 1; k < c->arguments; k++) top = at_least(argument(c, k), top);
    for (int k = 0; k < c->arguments; k++) sum += vexp(argument(c, k) - top);
    for (int k = 0; k < c->arguments; k++) {
        V is = one_if(c->y == (float)k);
        chosen += is * (argument(c, k) - top);
        slope(c, k, is - vexp(argument(c, k) - top) / sum);
    }
    return chosen - vlog(sum);
}

// How far gap k moves the cut below y.
INLINE V gap_share(const Cell *c, int k) {
    return one_if(c->y > (float)k) - (float)(c->arguments - k) / (float)c->arguments;
}

// Arguments: the location, and the log of each gap between cuts. The cuts average zero. With `past`
// the location less the cut below y, and `width` the distance to the cut above,
//   p = sigmoid(past) - sigmoid(past - width) = sigmoid(past) sigmoid(width - past) (1 - e^-width).
// The first class lacks the first factor and the last class the second; both lack the third.
INLINE V ordinal(const Cell *c) {
    V below = all(0), width = all(0);
    for (int k = 1; k < c->arguments; k++) {
        V gap = vexp(argument(c, k));
        below += gap_share(c, k) * gap, width += one_if(c->y == (float)k) * gap;
    }
    V past = argument(c, 0) - below, not_first = one_if(c->y > 0);
    V not_last = one_if(c->y < (float)c->arguments);
    Sloped under = softplus(-past), over = softplus(past - width);
    V by_location = not_first * under.slope - not_last * over.slope;
    V inside = where(width > 0, width - exp_excess(-width), all(1));
    V by_width = over.slope + (1 - inside) / inside;
    slope(c, 0, by_location);
    for (int k = 1; k < c->arguments; k++) {
        V by_gap = one_if(c->y == (float)k) * by_width - gap_share(c, k) * by_location;
        slope(c, k, by_gap * vexp(argument(c, k)));
    }
    return vlog(inside) - not_first * under.value - not_last * over.value;
}

INLINE V family_log_density(Family family, const Cell *c) {
    switch (family) {
        case GAUSSIAN: return located(c, 0);
        case STUDENT_T: return located(c, 1);
        case LOG_NORMAL: return log_normal(c);
        case MIXTURE: return mixture(c);
        case POSITIVE_MIXTURE: return positive_mixture(c, &(V){0});
        case HURDLE: return hurdle(c);
        case GAMMA: return gamma_family(c);
        case BETA: return beta(c);
        case POISSON: return poisson(c);
        case NEGATIVE_BINOMIAL: return negative_binomial(c);
        case BERNOULLI: return bernoulli(c);
        case CATEGORICAL: return categorical(c);
        case ORDINAL: return ordinal(c);
        case BINOMIAL: return binomial(c);
        case ZERO_INFLATED: return zero_inflated(c);
    }
    return all(NAN);
}
