// The log density over the position: shards of rows on threads, then the prior.
#pragma once

// Denormals slow x86 a hundredfold. The caller's mode is put back on the way out.
#ifdef X86
static unsigned flush_denormals(void) {
    unsigned before = _mm_getcsr();
    _mm_setcsr(before | 0x8040);
    return before;
}
static void restore_denormals(unsigned before) { _mm_setcsr(before); }
#else
static unsigned flush_denormals(void) { return 0; }
static void restore_denormals(unsigned before) { (void)before; }
#endif

typedef struct {
    Network *network;
    atomic_int next;
} Queue;

static void *run_queue(void *given) {
    Queue *queue = given;
    unsigned mode = flush_denormals();
    for (int i; (i = atomic_fetch_add(&queue->next, 1)) < queue->network->rows->shards;)
        run_shard(queue->network, i);
    restore_denormals(mode);
    return NULL;
}

static void run_shards(Network *n) {
    Queue queue = {n, 0};
    pthread_t threads[MOST_SHARDS];
    int started = 0;
    // A thread that cannot start leaves its shards to the others.
    for (int i = 1; i < n->threads && i < n->rows->shards; i++)
        started += !pthread_create(threads + started, NULL, run_queue, &queue);
    run_queue(&queue);
    while (started) pthread_join(threads[--started], NULL);
}

static double log_likelihood(Network *n, const float *position, float *gradient) {
    const Model *m = n->model;
    set_weights(n, position);
    run_shards(n);
    float *restrict sum = n->shards[0].gradient;
    double value = n->shards[0].log_likelihood;
    for (const Shard *s = n->shards + 1; s < n->shards + n->rows->shards; s++) {
        value += s->log_likelihood;
        for (int i = 0; i < m->weights; i++) sum[i] += s->gradient[i];
    }
    value += shared_log_likelihood(m, n->rows, n->weights + m->output_bias, sum + m->output_bias);
    pull_back(n, sum, position, gradient);
    return value;
}

// Without the prior's normalising constant.
static double log_density(Network *n, const float *position, float *restrict gradient) {
    const Model *m = n->model;
    double value = log_likelihood(n, position, gradient);
    for (int i = 0; i < m->size; i++) gradient[i] -= position[i];
    for (int i = 0; i < m->size; i += 1024)
        value -= 0.5 * dot(position + i, position + i, m->size - i < 1024 ? m->size - i : 1024);
    for (const Prior *p = m->priors; p < m->priors + m->prior_count; p++) {
        double u = position[p->entry], power = p->factor * exp(p->rate * u);
        value += p->linear * u + power + 0.5 * (1 - p->square) * u * u;
        gradient[p->entry] += (float)(p->linear + p->rate * power + (1 - p->square) * u);
    }
    return value;
}

EXPORT(double, log_density)(const Work *work, const float *position, float *gradient) {
    Network n = new_network(work, &(Arena){work->scratch, 0});
    return log_density(&n, position, gradient);
}

// outputs (draws, outputs, rows), from positions (draws, size) and extra (draws, rows, width).
EXPORT(void, outputs)
(const Work *work, int32_t draws, const float *positions, const float *extra, float *outputs) {
    const Model *m = work->model;
    Network n = new_network(work, &(Arena){work->scratch, 0});
    const size_t rows = (size_t)work->rows->tiles * TILE;
    for (size_t draw = 0; draw < (size_t)draws; draw++) {
        set_weights(&n, positions + draw * m->size);
        for (size_t first = 0; first < rows; first += TILE) {
            forward(&n, n.shards, first, extra ? extra + (draw * rows + first) * m->width : NULL,
                    m->width);
            for (int o = 0; o < m->outputs; o++)
                memcpy(outputs + (draw * m->outputs + o) * rows + first,
                       n.shards[0].outputs + o * TILE, sizeof(float) * TILE);
        }
    }
}
