// Adam's steps and a block of MCLMC's. `_methods/mclmc.py` defines both, and tunes them.
#pragma once

typedef struct {
    Network network;
    float *forces; // (STEPS + 1, size): each step's gradient times the scale
    float *push;   // (size): the latest of them, damped twice
} Sampler;

static Sampler new_sampler(const Work *work, Arena *arena) {
    Sampler s = {.network = new_network(work, arena)};
    s.forces = take(arena, (STEPS + 1) * (size_t)work->model->size);
    s.push = take(arena, work->model->size);
    return s;
}

EXPORT(size_t, scratch_size)(const Work *work) {
    Arena arena = {NULL, 0};
    new_sampler(work, &arena);
    return arena.used;
}

// Climbs the likelihood, with a unit normal round the anchor in place of the prior.
EXPORT(void, adam)(const Work *work, const Adam *adam) {
    unsigned mode = flush_denormals();
    Sampler s = new_sampler(work, &(Arena){work->scratch, 0});
    float *position = adam->position, *gradient = s.push;
    for (int step = adam->first; step < adam->first + adam->count; step++) {
        log_likelihood(&s.network, position, gradient);
        float rate = adam->rate * (1 - (float)step / adam->total) / (1 - powf(0.9f, step + 1.f));
        float unbias = 1 / (1 - powf(0.99f, step + 1.f));
        for (int i = 0; i < work->model->size; i += WIDTH) {
            V g = AT(adam->free + i) * (AT(gradient + i) - AT(position + i) + AT(adam->anchor + i));
            V mean = AT(adam->mean + i) = 0.9f * AT(adam->mean + i) + 0.1f * g;
            V square = AT(adam->square + i) = 0.99f * AT(adam->square + i) + 0.01f * g * g;
            AT(position + i) += rate * mean / (root(unbias * square) + 1e-8f);
        }
    }
    restore_denormals(mode);
}

static void project(float *along, const float *directions, int rank, const float *v, int size) {
    for (int r = 0; r < rank; r++) along[r] = dot(directions + r * (size_t)size, v, size);
}

// out = v - U' amounts. `out` may be `v`.
static void subtract(float *out, const float *v, const float *directions, const float *amounts,
                     int rank, int size) {
    for (int i = 0; i < size; i += LANES) {
        V sums[2][VECTORS] = {{{0}}};
        for (int r = 0; r < rank; r += 2) UNROLLED for (int k = 0; k < 2; k++) {
                const float *u = directions + (r + k) * (size_t)size + i;
                if (r + k < rank) UNROLLED for (int j = 0; j < VECTORS; j++) {
                        sums[k][j] += amounts[r + k] * AT(u + j * WIDTH);
                    }
            }
        UNROLLED for (int j = 0; j < VECTORS; j++) {
            AT(out + i + j * WIDTH) = AT(v + i + j * WIDTH) - sums[0][j] - sums[1][j];
        }
    }
}

// Scales v by (1 - damping)^power along each direction. `along` gets its lengths along them.
static void damp(float *out, const float *v, float *along, const Chain *chain, const Block *block,
                 float power, int size) {
    float amounts[MOST_RANK];
    project(along, chain->directions, block->rank, v, size);
    for (int r = 0; r < block->rank; r++)
        amounts[r] = along[r] * (1 - powf(1 - block->damping[r], power));
    subtract(out, v, chain->directions, amounts, block->rank, size);
}

typedef struct {
    double before, after;
} Gain;

// Turns the velocity for `time`; gives the kinetic energy gained before and after `split`.
// The velocity is held damped, as the position takes it, so one damping a step serves both.
static Gain turn(float *velocity, const float *force, const float *push, int size, double time,
                 double split) {
    double spare = size - 1, strength = sqrt(fabs(dot(force, push, size))) + 1e-30;
    double along = dot(velocity, force, size) / strength, gained[2];
    for (int k = 0; k < 2; k++) {
        double angle = (k ? time : split) * strength / spare;
        gained[k] = spare * (angle + log1p((1 - along) / 2 * expm1(-2 * angle)));
    }
    double turned = -expm1(-time * strength / spare),
           norm = 2 - (1 - along) * turned * (2 - turned);
    float toward = (float)(turned * (2 - turned + along * turned) / strength / norm);
    float kept = (float)(2 * (1 - turned) / norm);
    for (int i = 0; i < size; i += WIDTH)
        AT(velocity + i) = toward * AT(push + i) + kept * AT(velocity + i);
    return (Gain){gained[0], gained[1] - gained[0]};
}

// One step of subspace iteration on the differences of successive forces.
static void learn_directions(const Sampler *s, float along[][MOST_RANK], const Chain *from,
                             Chain *to, const Block *block, int size) {
    float mix[MOST_RANK][STEPS + 1] = {{0}}, overlap[MOST_RANK];
    for (int r = 0; r < block->rank; r++) {
        for (int k = 2; k <= STEPS; k++) {
            float change = (along[k][r] - along[k - 1][r]) * block->direction_rate / (STEPS - 1);
            mix[r][k] += change, mix[r][k - 1] -= change;
        }
        float kept = (1 - block->direction_rate) * from->stiffness[r];
        for (size_t i = r * (size_t)size; i < (r + 1) * (size_t)size; i += WIDTH)
            AT(to->directions + i) = kept * AT(from->directions + i);
    }
    product(VECTORS, to->directions, (Strided){to->directions, size, 1},
            (Strided){mix[0], STEPS + 1, 1}, s->forces, block->rank, STEPS + 1, size);
    for (int r = 0; r < block->rank; r++) {
        float *u = to->directions + r * (size_t)size;
        // Twice, since once leaves rounding that the stiffest directions would magnify.
        for (int pass = 0; pass < 2; pass++) {
            project(overlap, to->directions, r, u, size);
            subtract(u, u, to->directions, overlap, r, size);
        }
        float length = to->stiffness[r] = sqrtf(dot(u, u, size));
        for (int i = 0; i < size; i += WIDTH) AT(u + i) *= 1 / length;
    }
}

// STEPS leapfrog steps from one chain into another. Gives the mean square of their energy errors.
EXPORT(double, leapfrogs)(const Work *work, const Block *block, const Chain *from, Chain *to) {
    unsigned mode = flush_denormals();
    const int size = work->model->size;
    const float step = block->step_size, *scale = block->scale;
    Sampler s = new_sampler(work, &(Arena){work->scratch, 0});
    float along[STEPS + 1][MOST_RANK], unused[MOST_RANK], *velocity = to->velocity;
    for (int i = 0; i < size; i += WIDTH) {
        AT(velocity + i) = block->memory * AT(from->velocity + i) + AT(block->noise + i);
        AT(to->position + i) = AT(from->position + i);
        AT(to->gradient + i) = AT(from->gradient + i);
        AT(to->squares + i) = (1 - block->scale_rate) * AT(from->squares + i);
    }
    float shrink = 1 / sqrtf(dot(velocity, velocity, size));
    for (int i = 0; i < size; i += WIDTH) AT(velocity + i) *= shrink;
    damp(velocity, velocity, unused, from, block, 1, size);

    double energy = 0, errors = 0;
    to->log_density = from->log_density;
    for (int k = 0; k <= STEPS; k++) {
        float *force = s.forces + k * (size_t)size, rate = k ? block->scale_rate / STEPS : 0;
        if (k) {
            for (int i = 0; i < size; i += WIDTH)
                AT(to->position + i) += step * AT(scale + i) * AT(velocity + i);
            to->log_density = log_density(&s.network, to->position, to->gradient);
        }
        for (int i = 0; i < size; i += WIDTH) {
            AT(force + i) = AT(scale + i) * AT(to->gradient + i);
            AT(to->squares + i) += rate * AT(to->gradient + i) * AT(to->gradient + i);
        }
        damp(s.push, force, along[k], from, block, 2, size);
        // One turn closes a step and opens the next; the energy is read between the two.
        Gain gain =
            turn(velocity, force, s.push, size, k % STEPS ? step : step / 2, k ? step / 2 : 0);
        double error = energy + gain.before - to->log_density;
        errors += k ? error * error / STEPS : 0;
        energy = to->log_density + gain.after;
    }
    damp(velocity, velocity, unused, from, block, -1, size);
    learn_directions(&s, along, from, to, block, size);
    restore_denormals(mode);
    return errors;
}
