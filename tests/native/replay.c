// Runs one call of the kernel, as `replay.py` writes it to standard input, and writes the memory
// back. Each array gets an allocation of its exact size, so AddressSanitizer sees any overrun.
// Usage: replay LIBRARY SYMBOL KIND. The result is a double if KIND is d, else whole or void.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARGUMENTS = 5 };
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
    void *library = count == 4 ? dlopen(given[1], RTLD_NOW) : NULL;
    void *entry = library ? dlsym(library, given[2]) : NULL;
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
    // Block 0 holds the arguments. Pointers and integers go in the same registers on both targets.
    Word a[ARGUMENTS], whole = 0;
    memcpy(a, memory[0], sizeof a);
    double result = 0;
    if (given[3][0] == 'd')
        result = ((double (*)(Word, Word, Word, Word, Word))entry)(a[0], a[1], a[2], a[3], a[4]);
    else
        whole = ((Word (*)(Word, Word, Word, Word, Word))entry)(a[0], a[1], a[2], a[3], a[4]);
    if (given[3][0] != 'd') result = (double)whole;

    fwrite(&result, sizeof result, 1, stdout);
    for (Word i = 0; i < blocks; i++) {
        fwrite(memory[i], 1, sizes[i], stdout);
        free(memory[i]);
    }
    return 0;
}
