// From a position to the buffer of weights, and from the gradient by the weights back again.
#pragma once

// Most stretches are the hidden lanes of one row, which at the least width hold eight floats but
// not sixteen.
typedef float Octet __attribute__((vector_size(32), aligned(4), may_alias));
#define OCTET(pointer) (*(Octet *)(pointer))

INLINE void set_stretch(const Stretch *s, const Network *n, const float *position) {
    const float scale = n->scales[s->scale], *centre = n->model->centre + s->place;
    const float *multiplier = n->model->multiplier + s->start, *z = position + s->start;
    const Size length = s->length, width = n->model->width;
    float *w = n->weights + s->place;
    for (Size row = s->rows; row--;
         w += width, centre += width, multiplier += length, z += length) {
        if (length == 1)
            *w = *centre + scale * *multiplier * *z;
        else if (length < 8)
            for (Size i = 0; i < length; i++) w[i] = centre[i] + scale * multiplier[i] * z[i];
        else
            for (Size next = 0; next < length; next += 8) {
                Size i = next < length - 8 ? next : length - 8; // The last eight overlap.
                OCTET(w + i) = OCTET(centre + i) + scale * OCTET(multiplier + i) * OCTET(z + i);
            }
    }
}

// An entry z with a sign stands for sign softplus(3 z) / 3, whose slope is sign sigmoid(3 z).
static void enforce_signs(Network *n, const float *position) {
    for (Size i = 0; i < n->model->size; i += WIDTH) {
        const V z = AT(position + i), sign = AT(n->model->sign + i);
        const Sloped bent = softplus(3 * z);
        AT(n->entries + i) = where(sign == 0, z, sign * bent.value * (1.f / 3));
        AT(n->entry_slopes + i) = where(sign == 0, all(1), sign * bent.slope);
    }
}

static void set_weights(Network *n, const float *position) {
    const Model *m = n->model;
    if (m->sign) enforce_signs(n, position), position = n->entries;
    const Size width = m->width;
    float *w = n->weights;
    for (Size i = 0; i < m->scale_count; i++) {
        Scale s = m->scales[i];
        float parent = s.parent < 0 ? 0 : position[s.parent];
        n->scales[i] = s.floor + expf(s.spread * position[s.own] + parent);
    }
    n->scales[m->scale_count] = 1;
    for (Size i = 0; i < m->stretch_count; i++) set_stretch(m->stretches + i, n, position);
    for (const Curve *c = m->curves; c < m->curves + m->curve_count; c++)
        any_product(w + c->values, ZEROS, (Strided){m->bases + c->basis, c->terms, 1},
                    w + c->coefficients, c->knots, c->terms, width);
    for (Size k = 0; k < n->rows->pair_count; k++) {
        const float *a = w + n->rows->pairs[2 * k], *b = w + n->rows->pairs[2 * k + 1];
        for (Size j = 0; j < width; j += WIDTH) AT(w - (k + 1) * width + j) = AT(a + j) + AT(b + j);
    }
}

// A weight's slope by its entry z is scale * multiplier. As it depends on scale and z through their
// product alone, the slope by log(scale) is z times the slope by z. Returns the sum of those.
INLINE float pull_stretch(const Stretch *s, const Network *n, const float *by_weights,
                          const float *position, float *gradient) {
    static const float unseen[] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
    const float scale = n->scales[s->scale], *by_w = by_weights + s->place;
    const float *multiplier = n->model->multiplier + s->start, *z = position + s->start;
    const Size length = s->length, width = n->model->width;
    float *g = gradient + s->start, sum = 0;
    Octet sums = {0};
    for (Size row = s->rows; row--; by_w += width, g += length, multiplier += length, z += length) {
        if (length == 1)
            sum += (*g = scale * *multiplier * *by_w) * *z;
        else if (length < 8)
            for (Size i = 0; i < length; i++)
                sum += (g[i] = scale * multiplier[i] * by_w[i]) * z[i];
        else
            for (Size next = 0; next < length; next += 8) {
                Size i = next < length - 8 ? next : length - 8;
                Octet own = OCTET(g + i) = scale * OCTET(multiplier + i) * OCTET(by_w + i);
                sums +=
                    own * OCTET(z + i) * OCTET(unseen + 8 - (next - i)); // An overlap counts once.
            }
    }
    if (length < 8) return sum;
    return ((sums[0] + sums[4]) + (sums[1] + sums[5])) +
           ((sums[2] + sums[6]) + (sums[3] + sums[7]));
}

// The steps of `set_weights` in reverse. It overwrites parts of `by_weights`.
static void pull_back(Network *n, float *by_weights, const float *position, float *gradient) {
    const Model *m = n->model;
    const Size width = m->width;
    if (m->sign) position = n->entries;
    // A sum hands its slope to both of its terms. Later pairs may be made of earlier ones.
    for (Size k = n->rows->pair_count - 1; k >= 0; k--) {
        float *a = by_weights + n->rows->pairs[2 * k], *b = by_weights + n->rows->pairs[2 * k + 1];
        for (Size j = 0; j < width; j += WIDTH) {
            V slope = AT(by_weights - (k + 1) * width + j);
            AT(a + j) += slope, AT(b + j) += slope;
        }
    }
    // values = B coefficients, so the slope by the coefficients is B' times that by the values.
    for (const Curve *c = m->curves; c < m->curves + m->curve_count; c++)
        any_product(by_weights + c->coefficients, ZEROS,
                    (Strided){m->bases + c->basis, 1, c->terms}, by_weights + c->values, c->terms,
                    c->knots, width);
    memset(gradient, 0, sizeof(float) * m->size);
    memset(n->scale_slopes, 0, sizeof(float) * (m->scale_count + 1));
    for (const Stretch *s = m->stretches; s < m->stretches + m->stretch_count; s++)
        n->scale_slopes[s->scale] += pull_stretch(s, n, by_weights, position, gradient);
    // scale = floor + exp(u), so d log(scale) / du = 1 - floor / scale.
    for (Size i = 0; i < m->scale_count; i++) {
        Scale s = m->scales[i];
        float by_u = n->scale_slopes[i] * (1 - s.floor / n->scales[i]);
        gradient[s.own] += s.spread * by_u;
        if (s.parent >= 0) gradient[s.parent] += by_u;
    }
    if (m->sign)
        for (Size i = 0; i < m->size; i += WIDTH) AT(gradient + i) *= AT(n->entry_slopes + i);
}
