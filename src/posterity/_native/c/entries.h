// What Python calls. Given a null `scratch`, each only sets `scratch_size` to the floats it needs.
#pragma once

static int only_counting(Work *work, const Arena *arena) {
    work->scratch_size = arena->used;
    return !arena->base;
}

EXPORT(evaluate)(Work *work, Evaluation *job) {
    Arena arena = {work->scratch, 0};
    Network n = new_network(work, &arena);
    if (only_counting(work, &arena)) return;
    Crew crew;
    hire(&crew, &n, work->threads);
    job->log_density = log_density(&crew, job->position, job->gradient);
    dismiss(&crew);
}

EXPORT(predict)(Work *work, Prediction *job) {
    Arena arena = {work->scratch, 0};
    Network n = new_network(work, &arena);
    if (only_counting(work, &arena)) return;
    const Model *m = work->model;
    const Size rows = work->rows->tiles * TILE;
    for (Size draw = 0; draw < job->draws; draw++) {
        float *kept = job->buffers ? job->buffers + draw * job->line_floats : NULL;
        if (job->positions) {
            set_weights(&n, job->positions + draw * m->size);
            if (kept) memcpy(kept, n.weights, sizeof(float) * m->weights);
        } else {
            n.weights = kept;
        }
        for (Size first = 0; first < rows; first += TILE) {
            const float *extra = job->extra ? job->extra + (draw * rows + first) * m->width : NULL;
            const int few = job->wanted - first <= LANES;
            (few ? forward_few : forward)(&n, n.shards, first / TILE, extra);
            for (Size o = 0; o < m->outputs; o++)
                memcpy(job->outputs + (draw * m->outputs + o) * rows + first,
                       n.shards[0].outputs + o * TILE, sizeof(float) * (few ? LANES : TILE));
        }
    }
}

// Adam on the likelihood, with a unit normal round the anchor in place of the prior. As
// `_engine/adam.py`.
//
// With seeds, a step of stride h adds noise of variance 2 h. That is Langevin's dynamics with
// Adam's preconditioner (Li et al. 2016), which spreads over the density and does not climb to its
// mode.
EXPORT(ascend)(Work *work, Ascent *job) {
    Arena arena = {work->scratch, 0};
    Network n = new_network(work, &arena);
    const Size size = work->model->size, tiles = work->rows->tiles;
    float *position = job->position, *gradient = take(&arena, size);
    if (only_counting(work, &arena)) return;
    if (job->batch < tiles) n.tile_count = job->batch, n.shard_count = 1;
    const float batches = (float)tiles / n.tile_count;
    // No sd is more than the prior's 1, so a noisy step need never be longer than the rate.
    const float least_square = job->seeds ? 1 : 1e-16f;
    Crew crew;
    hire(&crew, &n, work->threads);
    for (Size done = 0, step = job->first; done < job->count; done++, step++) {
        n.first_tile = step * n.tile_count % tiles;
        log_likelihood(&crew, position, gradient);
        float rate =
            (float)(job->rate * (1 - (double)step / job->total) / (1 - pow(0.9, step + 1)));
        float unbias = (float)(1 / (1 - pow(0.99, step + 1)));
        for (Size i = 0; i < size; i += WIDTH) {
            V g = batches * AT(gradient + i) - AT(position + i) + AT(job->anchor + i);
            g *= AT(job->free + i);
            V mean = AT(job->mean + i) = 0.9f * AT(job->mean + i) + 0.1f * g;
            V square = AT(job->square + i) = 0.99f * AT(job->square + i) + 0.01f * g * g;
            V stride = AT(job->free + i) * rate / root(unbias * square + least_square);
            AT(position + i) += stride * mean;
            if (job->seeds)
                AT(position + i) += root(2 * stride) * coin_flips(job->seeds[done] + (uint32_t)i);
        }
    }
    dismiss(&crew);
}

EXPORT(sample)(Work *work, Sampling *job) {
    Arena arena = {work->scratch, 0};
    Network n = new_network(work, &arena);
    Sampler s = new_sampler(&arena, work->model->size, job->rank);
    if (only_counting(work, &arena)) return;
    // The steps work on a copy of the chain that starts on cache lines.
    Point chain = {job->position,   job->velocity,  job->gradient, job->squares,
                   job->directions, job->stiffness, job->lp};
    copy_point(&s.here, &chain, s.size, s.rank);
    Crew crew;
    hire(&crew, &n, work->threads);
    for (Size b = 0; b < job->count; b++) run_block(&s, &crew, job, b);
    dismiss(&crew);
    copy_point(&chain, &s.here, s.size, s.rank);
    job->lp = chain.lp;
}
