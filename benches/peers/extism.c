// Times Extism through its C API. The argument is the echo guest, and the output is JSON in seconds.

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void *extism_compiled_plugin_new(const uint8_t *wasm, uint64_t size, const void **functions, uint64_t count, bool wasi, char **error);
void *extism_plugin_new_from_compiled(const void *compiled, char **error);
int32_t extism_plugin_call(void *plugin, const char *name, const uint8_t *input, uint64_t size);
uint64_t extism_plugin_output_length(void *plugin);
const uint8_t *extism_plugin_output_data(void *plugin);
void extism_plugin_free(void *plugin);

enum { ROUNDS = 7, MEBIBYTE = 1 << 20 };

static uint8_t wasm[8 * MEBIBYTE], input[MEBIBYTE];
static void *compiled, *kept;
static char *error;

static void echo(void *plugin, uint64_t size) {
    if (!plugin || extism_plugin_call(plugin, "echo", input, size) != 0 || extism_plugin_output_length(plugin) != size ||
        extism_plugin_output_data(plugin)[size - 1] != 'x') {
        fprintf(stderr, "the echo failed: %s\n", error ? error : "its result is wrong");
        exit(1);
    }
}

static void small(void) { echo(kept, 16); }

static void large(void) { echo(kept, MEBIBYTE); }

static void instance(void) {
    void *plugin = extism_plugin_new_from_compiled(compiled, &error);
    echo(plugin, 16);
    extism_plugin_free(plugin);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

// The median of the rounds' means.
static double each(void (*work)(void), int times) {
    double means[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double began = now();
        for (int i = 0; i < times; i++) work();
        means[round] = (now() - began) / times;
    }
    qsort(means, ROUNDS, sizeof *means, ascending);
    return means[ROUNDS / 2];
}

int main(int count, char **arguments) {
    FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
    if (!file) return 2;
    memset(input, 'x', sizeof input);
    compiled = extism_compiled_plugin_new(wasm, fread(wasm, 1, sizeof wasm, file), NULL, 0, false, &error);
    kept = compiled ? extism_plugin_new_from_compiled(compiled, &error) : NULL;
    printf("{\"small\": %g, ", each(small, 20000));
    printf("\"large\": %g, ", each(large, 50));
    printf("\"instance\": %g}\n", each(instance, 500));
}
