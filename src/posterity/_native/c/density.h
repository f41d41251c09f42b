// The log density over the position, and its gradient.
#pragma once

// The shards are added in a fixed order, so that no sum depends on the number of threads.
static double log_likelihood(Crew *crew, const float *position, float *gradient) {
    Network *n = crew->network;
    const Model *m = n->model;
    const Size width = m->width;
    set_weights(n, position);
    for (Size l = 0; l < m->layers; l++)
        turn_matrix(n->turned_dense + l * width * width, width,
                    n->weights + m->dense + l * (width + 1) * width, width, width, width);
    run_shards(crew);
    float *sum = n->shards[0].gradient;
    double value = n->shards[0].log_likelihood;
    for (const Shard *s = n->shards + 1; s < n->shards + n->shard_count; s++) {
        value += s->log_likelihood;
        for (Size i = -n->before; i < n->length - n->before; i += WIDTH)
            AT(sum + i) += AT(s->gradient + i);
    }
    const double weight = n->rows->total_weight * n->tile_count / n->rows->tiles;
    value += shared_log_likelihood(m, weight, n->weights + m->output_bias, sum + m->output_bias);
    pull_back(n, sum, position, gradient);
    return value;
}

// Without the prior's normalising constant. Every entry u first gets a standard normal's -u^2 / 2,
// with the slope -u. An entry with another prior then has that term taken back and its own added.
static double log_density(Crew *crew, const float *position, float *gradient) {
    const Model *m = crew->network->model;
    double value = log_likelihood(crew, position, gradient);
    for (Size i = 0; i < m->size; i += WIDTH) AT(gradient + i) -= AT(position + i);
    // In short runs, since a long sum in single precision would blur the energy.
    for (Size i = 0; i < m->size; i += 1024)
        value -= 0.5 * dot(position + i, position + i, m->size - i < 1024 ? m->size - i : 1024);
    for (const Prior *p = m->priors; p < m->priors + m->prior_count; p++) {
        double u = position[p->entry], power = p->factor * exp(p->rate * u);
        value += p->linear * u + power + 0.5 * (1 - p->square) * u * u;
        gradient[p->entry] += (float)(p->linear + p->rate * power + (1 - p->square) * u);
    }
    return value;
}
