// Threads that share the shards of every gradient in one call. A call takes hundreds of gradients,
// so starting them costs nothing; and as none outlives the call, a process may fork between calls.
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
    unsigned callers_mode;
    pthread_t helpers[MOST_SHARDS];
    int helper_count;
    pthread_mutex_t lock; // guards all that follows
    pthread_cond_t posted, finished;
    Size untaken, unfinished; // shards
    int dismissed;
} Crew;

// Called with the lock held.
static void take_shards(Crew *crew) {
    while (crew->untaken) {
        Size index = --crew->untaken;
        pthread_mutex_unlock(&crew->lock);
        run_shard(crew->network, index);
        pthread_mutex_lock(&crew->lock);
        if (!--crew->unfinished) pthread_cond_signal(&crew->finished);
    }
}

static void *help(void *given) {
    Crew *crew = given;
    flush_denormals();
    pthread_mutex_lock(&crew->lock);
    for (take_shards(crew); !crew->dismissed; take_shards(crew))
        pthread_cond_wait(&crew->posted, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

static void hire(Crew *crew, Network *n, Size threads) {
    *crew = (Crew){.network = n, .callers_mode = flush_denormals()};
    pthread_mutex_init(&crew->lock, NULL);
    pthread_cond_init(&crew->posted, NULL), pthread_cond_init(&crew->finished, NULL);
    // A thread that cannot start leaves its shards to the others.
    for (Size i = 1; i < threads && i < n->shard_count; i++)
        crew->helper_count += !pthread_create(crew->helpers + crew->helper_count, NULL, help, crew);
}

static void run_shards(Crew *crew) {
    pthread_mutex_lock(&crew->lock);
    crew->untaken = crew->unfinished = crew->network->shard_count;
    pthread_cond_broadcast(&crew->posted);
    take_shards(crew);
    while (crew->unfinished) pthread_cond_wait(&crew->finished, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
}

static void dismiss(Crew *crew) {
    pthread_mutex_lock(&crew->lock);
    crew->dismissed = 1;
    pthread_cond_broadcast(&crew->posted);
    pthread_mutex_unlock(&crew->lock);
    while (crew->helper_count) pthread_join(crew->helpers[--crew->helper_count], NULL);
    pthread_cond_destroy(&crew->posted), pthread_cond_destroy(&crew->finished);
    pthread_mutex_destroy(&crew->lock);
    restore_denormals(crew->callers_mode);
}
