// MCLMC, a block of leapfrog steps at a time. `_methods/leapfrog.py` and
// `_methods/preconditioner.py` define it in JAX and give the reasons; tests hold this to them.
//
// The preconditioner is S = diag(scale) D, where D = I - U' diag(damping) U and the rows of U are
// the chain's directions. They are orthonormal, so D^p scales the part along direction r by
// (1 - damping[r])^p and leaves the rest alone.
#pragma once

typedef struct {
    float *position, *velocity, *gradient, *squares, *directions, *stiffness;
    double lp;
} Point;

typedef struct {
    Size size, rank;
    Point here, there;                 // the ends of a block
    float *scale;                      // (size)
    float kept[MOST_RANK];             // 1 - damping
    float *forces;                     // (STEPS + 1, size): each step's gradient times the scale
    float *push;                       // (size): D^2 times the latest force
    float along[STEPS + 1][MOST_RANK]; // U times each force
} Sampler;

static Point new_point(Arena *arena, Size size, Size rank) {
    Point p = {.position = take(arena, size)};
    p.velocity = take(arena, size), p.gradient = take(arena, size), p.squares = take(arena, size);
    p.directions = take(arena, rank * size), p.stiffness = take(arena, rank);
    return p;
}

static Sampler new_sampler(Arena *arena, Size size, Size rank) {
    Sampler s = {.size = size, .rank = rank};
    s.here = new_point(arena, size, rank), s.there = new_point(arena, size, rank);
    s.scale = take(arena, size), s.push = take(arena, size);
    s.forces = take(arena, (STEPS + 1) * size);
    return s;
}

static void copy_point(Point *to, const Point *from, Size size, Size rank) {
    memcpy(to->position, from->position, sizeof(float) * size);
    memcpy(to->velocity, from->velocity, sizeof(float) * size);
    memcpy(to->gradient, from->gradient, sizeof(float) * size);
    memcpy(to->squares, from->squares, sizeof(float) * size);
    if (rank) memcpy(to->directions, from->directions, sizeof(float) * rank * size);
    if (rank) memcpy(to->stiffness, from->stiffness, sizeof(float) * rank);
    to->lp = from->lp;
}

// along = U v, four rows of U at a time, so that they share the reading of v.
static void project(float *along, const float *directions, Size rank, const float *v, Size size) {
    Size r = 0;
    for (; r + 4 <= rank; r += 4) {
        const float *u = directions + r * size;
        V sums[4][2] = {{{0}}};
        for (Size i = 0; i < size; i += LANES)
            UNROLLED for (int k = 0; k < 4; k++) UNROLLED for (int j = 0; j < VECTORS; j++) {
                sums[k][j % 2] += AT(u + k * size + i + j * WIDTH) * AT(v + i + j * WIDTH);
            }
        UNROLLED for (int k = 0; k < 4; k++) along[r + k] = total(sums[k][0] + sums[k][1]);
    }
    for (; r < rank; r++) along[r] = dot(directions + r * size, v, size);
}

// out = v + U' amounts, four rows of U at a time. `out` may be `v`. The rows are taken last first:
// after `project`, those are the ones still in the cache.
static void add_along(float *out, const float *v, const float *directions, const float *amounts,
                      Size rank, Size size) {
    Size r = rank;
    if (!rank && out != v) memcpy(out, v, sizeof(float) * size);
    for (; r % 4; r--, v = out) {
        const float *u = directions + (r - 1) * size, amount = amounts[r - 1];
        for (Size i = 0; i < size; i += WIDTH) AT(out + i) = AT(v + i) + amount * AT(u + i);
    }
    for (; r; r -= 4, v = out) {
        const float *u = directions + (r - 4) * size;
        const Quad amount = QUAD(amounts + r - 4);
        for (Size i = 0; i < size; i += WIDTH) {
            V sum = AT(v + i);
            UNROLLED for (int k = 0; k < 4; k++) sum += amount[k] * AT(u + k * size + i);
            AT(out + i) = sum;
        }
    }
}

// out = D^power v, for a power of -1, 1 or 2. `along` gets U v.
static void damp(const Sampler *s, float *out, const float *v, float *along, int power) {
    float amounts[MOST_RANK];
    project(along, s->here.directions, s->rank, v, s->size);
    for (Size r = 0; r < s->rank; r++) {
        float kept = s->kept[r];
        amounts[r] = along[r] * ((power < 0 ? 1 / kept : power > 1 ? kept * kept : kept) - 1);
    }
    add_along(out, v, s->here.directions, amounts, s->rank, s->size);
}

// As `Curvature.preconditioner`.
static void set_preconditioner(Sampler *s, float least) {
    double sum = 0;
    for (Size i = 0; i < s->size; i += WIDTH)
        sum += total(AT(s->scale + i) = vlog(AT(s->here.squares + i) + least));
    const float mean = (float)(sum / s->size);
    for (Size i = 0; i < s->size; i += WIDTH)
        AT(s->scale + i) = vexp(0.5f * (mean - AT(s->scale + i)));
    float softest = INFINITY;
    for (Size r = 0; r < s->rank; r++) softest = fminf(softest, s->here.stiffness[r]);
    for (Size r = 0; r < s->rank; r++) s->kept[r] = sqrtf(softest / s->here.stiffness[r]);
}

// Scales v to the length |length|, and reverses it if that is negative. Returns its old length.
static float set_length(float *v, float length, Size size) {
    const float old = sqrtf(dot(v, v, size)), factor = length / old;
    for (Size i = 0; i < size; i += WIDTH) AT(v + i) *= factor;
    return old;
}

typedef struct {
    double before, after;
} Gain;

// As `_turn`: turns the velocity for `time`, and gives the kinetic energy gained before and after
// `split`. The velocity u is held as D u, and the force is f = D g, where g is `force`. Then
// f.f = g.(D^2 g) and u.f = (D u).g, and D u is a blend of itself and D^2 g: one damping a step.
static Gain turn(float *velocity, const float *force, const float *push, Size size, double time,
                 double split) {
    double spare = size - 1, strength = sqrt(fabs(dot(force, push, size))) + 1e-30;
    double along = dot(velocity, force, size) / strength, gained[2];
    for (int k = 0; k < 2; k++) {
        double angle = (k ? time : split) * strength / spare;
        gained[k] = spare * (angle + log1p((1 - along) / 2 * expm1(-2 * angle)));
    }
    double turned = -expm1(-time * strength / spare);
    double norm = 2 - (1 - along) * turned * (2 - turned);
    float toward = (float)(turned * (2 - turned + along * turned) / strength / norm);
    float kept = (float)(2 * (1 - turned) / norm);
    for (Size i = 0; i < size; i += WIDTH)
        AT(velocity + i) = toward * AT(push + i) + kept * AT(velocity + i);
    return (Gain){gained[0], gained[1] - gained[0]};
}

// STEPS steps from `here` to `there`. Returns the mean square of their energy errors.
static double leapfrogs(Sampler *s, Crew *crew, float step, float scale_rate) {
    const Size size = s->size;
    const Point from = s->here, to = s->there;
    const float *scale = s->scale;
    float unused[MOST_RANK];
    memcpy(to.position, from.position, sizeof(float) * size);
    for (Size i = 0; i < size; i += WIDTH) {
        AT(to.squares + i) = (1 - scale_rate) * AT(from.squares + i);
        AT(s->forces + i) = AT(scale + i) * AT(from.gradient + i);
    }
    damp(s, to.velocity, from.velocity, unused, 1);
    double energy = 0, errors = 0, lp = from.lp;
    for (int k = 0; k <= STEPS; k++) {
        float *force = s->forces + k * size;
        if (k) {
            for (Size i = 0; i < size; i += WIDTH)
                AT(to.position + i) += step * AT(scale + i) * AT(to.velocity + i);
            lp = log_density(crew, to.position, to.gradient);
            for (Size i = 0; i < size; i += WIDTH) {
                V slope = AT(to.gradient + i);
                AT(force + i) = AT(scale + i) * slope;
                AT(to.squares + i) += scale_rate / STEPS * slope * slope;
            }
        }
        damp(s, s->push, force, s->along[k], 2);
        // One turn closes a step and opens the next; the energy is read between the two.
        Gain gain =
            turn(to.velocity, force, s->push, size, k % STEPS ? step : step / 2, k ? step / 2 : 0);
        double error = energy + gain.before - lp;
        errors += k ? error * error / STEPS : 0;
        energy = lp + gain.after;
    }
    damp(s, to.velocity, to.velocity, unused, -1);
    s->there.lp = lp;
    return errors;
}

// As `Curvature.learn`: one step of subspace iteration. With C the differences of successive
// forces, U C' C / (STEPS - 1) is a mix of the forces, whose factors follow from `along`.
static void learn_directions(Sampler *s, float rate) {
    const Size size = s->size;
    const Point from = s->here, to = s->there;
    float mix[MOST_RANK][STEPS] = {{0}}, overlap[MOST_RANK];
    for (Size r = 0; r < s->rank; r++) {
        for (int k = 1; k < STEPS; k++) {
            float change = (s->along[k + 1][r] - s->along[k][r]) * rate / (STEPS - 1);
            mix[r][k] += change, mix[r][k - 1] -= change;
        }
        const float kept = (1 - rate) * from.stiffness[r];
        for (Size i = r * size; i < (r + 1) * size; i += WIDTH)
            AT(to.directions + i) = kept * AT(from.directions + i);
    }
    any_product(to.directions, (Strided){to.directions, size, 1}, (Strided){mix[0], STEPS, 1},
                s->forces + size, s->rank, STEPS, size);
    for (Size r = 0; r < s->rank; r++) {
        float *u = to.directions + r * size;
        // Gram-Schmidt. A pass leaves rounding in proportion to what it removes, and the stiffest
        // directions would magnify that. So where it removes much, a second pass follows.
        for (int pass = 0; pass < 2; pass++) {
            float removed = 0;
            project(overlap, to.directions, r, u, size);
            for (Size k = 0; k < r; k++) removed += overlap[k] * overlap[k], overlap[k] *= -1;
            add_along(u, u, to.directions, overlap, r, size);
            if (removed < dot(u, u, size)) break;
        }
        to.stiffness[r] = set_length(u, 1, size);
    }
}

static int is_finite(const Point *p, Size size, Size rank) {
    V sum = {0};
    for (Size i = 0; i < size; i += WIDTH)
        sum += (AT(p->position + i) + AT(p->velocity + i)) +
               (AT(p->gradient + i) + AT(p->squares + i));
    int finite = isfinite(p->lp + total(sum));
    for (Size r = 0; r < rank; r++) finite &= isfinite(p->stiffness[r]) && p->stiffness[r] > 0;
    return finite;
}

static double clip(double x, double low, double high) { return fmin(fmax(x, low), high); }

// Block number `b`: its steps, whether they stand, and the tuning of the step size.
static void run_block(Sampler *s, Crew *crew, Sampling *job, Size b) {
    const Size size = s->size;
    float *velocity = s->here.velocity;
    set_preconditioner(s, (float)job->least_curvature);
    for (Size i = 0; i < size; i += WIDTH)
        AT(velocity + i) = (float)job->memory * AT(velocity + i) + AT(job->noise + b * size + i);
    set_length(velocity, 1, size);
    const float step = (float)(job->step_size * job->caution * job->jitter[b]);
    const double error = leapfrogs(s, crew, step, job->scale_rate[b]);
    learn_directions(s, job->direction_rate[b]);

    // As `Dynamics.error_ratio`.
    const double rounding = pow(8 * FLT_EPSILON * s->there.lp, 2);
    const double ratio = job->jitter[b] == 0 ? 0 : error / (job->target[b] * size + rounding);
    const int sound = is_finite(&s->there, size, s->rank) && ratio < job->tolerance[b];
    if (sound) {
        const Point spent = s->here;
        s->here = s->there, s->there = spent;
    } else {
        set_length(velocity, -1, size);
    }

    // As `Dynamics.tuned`.
    double miss = job->searching[b] ? clip(log(ratio), -4, 4) : fmin(ratio - 1, 10);
    miss = sound ? miss * (job->caution == 1) : 10;
    job->step_size *= exp(-job->step_rate[b] * miss / 6);
    job->caution = clip(job->caution * (sound ? 1.25 : 0.5), 1e-3, 1);
    job->undone += !sound && job->sampling[b];

    memcpy(job->positions + b * size, s->here.position, sizeof(float) * size);
    job->lps[b] = s->here.lp, job->diverging[b] = !sound;
}
