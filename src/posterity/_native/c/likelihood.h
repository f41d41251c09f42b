// The two functions through which the network meets the families.
#pragma once

// The weighted log likelihood of the TILE rows from `first`. `outputs` is (outputs + constants,
// TILE), and `slopes`, of the same shape, gets the derivative by each of them.
static float tile_log_likelihood(const Model *m, const Tiles *rows, size_t first,
                                 const float *outputs, float *slopes) {
    V sum = {0};
    for (int t = 0; t < m->targets; t++) {
        const int32_t *argument = m->argument + t * m->arguments;
        Sloped bend = {{0}, {0}};
        if (m->family == POSITIVE_MIXTURE || m->family == HURDLE)
            bend = softplus(AT(outputs + argument[LOG_SHAPE] * TILE));
        for (int r = 0; r < TILE; r += WIDTH) {
            size_t cell = t * (size_t)rows->tiles * TILE + first + r;
            Cell c = {
                .outputs = outputs + r,
                .slopes = slopes + r,
                .argument = argument,
                .bend = bend,
                .arguments = m->arguments,
                .censored = rows->side != NULL,
                .y = AT(rows->y + cell),
                .weight = AT(rows->weight + first + r),
                .offset = rows->offset ? AT(rows->offset + first + r) : all(0),
                .side = rows->side ? AT(rows->side + cell) : all(0),
            };
            sum += c.weight * family_log_density((Family)m->family, &c);
        }
    }
    return total(sum);
}

// The terms that are the same for every row. `biases` holds each output's bias, which for a
// constant output is its value. The derivatives by them are added to `slopes`.
static double shared_log_likelihood(const Model *m, double weight, const float *biases,
                                    float *slopes) {
    double value = 0;
    if (m->family == STUDENT_T || m->family == MIXTURE)
        for (int t = 0; t < m->targets; t++) {
            int df = m->argument[t * m->arguments + LOG_SHAPE];
            double u = biases[df], rise = student_constant(u + 1e-4) - student_constant(u - 1e-4);
            value += weight * student_constant(u);
            slopes[df] += (float)(weight * rise / 2e-4);
        }
    return value;
}
