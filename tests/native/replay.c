// Runs one call of the kernel, as `replay.py` writes it to standard input, and writes the memory
// back. Usage: replay LIBRARY SYMBOL. The first two blocks of memory are the call's arguments.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t Word;

static void take(void *into, Word bytes) {
    if (fread(into, 1, bytes, stdin) != bytes) exit(2);
}

static Word word(void) {
    Word value;
    take(&value, sizeof value);
    return value;
}

int main(int count, char **given) {
    void *library = count == 3 ? dlopen(given[1], RTLD_NOW) : NULL;
    void (*entry)(void *, void *) = library ? dlsym(library, given[2]) : NULL;
    if (!entry) return fprintf(stderr, "%s\n", dlerror()), 2;

    Word blocks = word(), sizes[blocks];
    char *memory[blocks];
    for (Word i = 0; i < blocks; i++) {
        memory[i] = malloc(sizes[i] = word());
        take(memory[i], sizes[i]);
    }
    for (Word links = word(); links; links--) {
        Word holder = word(), offset = word();
        memcpy(memory[holder] + offset, &memory[word()], sizeof(char *));
    }
    entry(memory[0], memory[1]);
    for (Word i = 0; i < blocks; i++) fwrite(memory[i], 1, sizes[i], stdout);
    return 0;
}
